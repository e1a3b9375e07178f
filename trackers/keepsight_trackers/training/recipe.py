"""One training run, from a folder of data to a file of weights."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import save

from keepsight.errors import BadInputError
from keepsight_trackers.siamese.matcher import load_network
from keepsight_trackers.siamese.networks.nanotrack import NanoTrack
from keepsight_trackers.siamese.networks.network import Network
from keepsight_trackers.siamese.networks.siamrpn import SiamRpn
from keepsight_trackers.siamese.options import NanoTrackOptions, SiamRpnOptions, Source
from keepsight_trackers.siamese.published import SIAMRPN, encoders_for
from keepsight_trackers.training.data import read_subjects
from keepsight_trackers.training.encoders import EncoderCourse
from keepsight_trackers.training.lessons import Course, teach
from keepsight_trackers.training.network import NetworkCourse, untrained_network
from keepsight_trackers.training.pairs import Pairs
from keepsight_trackers.training.subjects import Subject

FORMAT = "1"
ADAPTING_PACE = 0.1


@dataclass(frozen=True)
class Recipe:
    """What to train: the encoders for a network, or else `siamrpn`, afresh or adapted from the one in use."""

    pairs: int
    seed: int = 0
    adapt: bool = False
    encoders_for: Source | None = None


def train(recipe: Recipe, data: Path, out: Path, device: torch.device, report: Callable[[int, float], None]) -> Path:
    """Write the weights into the folder `out`, under the name that trackers look for. Go on from any killed run."""
    path = out / (encoders_for(recipe.encoders_for.weights) if recipe.encoders_for else SIAMRPN).file
    if path.exists():
        raise BadInputError(f"{path} exists: move it away, or choose another folder")
    subjects = read_subjects(data)
    with torch.random.fork_rng([]):
        torch.manual_seed(recipe.seed)
        course = _course(recipe).to(device)
    out.mkdir(parents=True, exist_ok=True)
    checkpoint = path.with_suffix(f".{_identity(recipe, subjects, course)}.checkpoint")
    teach(course, Pairs(subjects, course.occluded), recipe.pairs, recipe.seed, checkpoint, report)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in course.learned().items()}
    (part := path.with_suffix(".part")).write_bytes(save(tensors, {"format": FORMAT}))
    part.replace(path)
    checkpoint.unlink()
    return path


def _course(recipe: Recipe) -> Course:
    if recipe.encoders_for:
        return EncoderCourse(_copy_of(recipe.encoders_for))
    if recipe.adapt:
        network = cast(SiamRpn, _copy_of(SiamRpnOptions().source))
        return NetworkCourse(network.requires_grad_(), None, ADAPTING_PACE)
    network, guide = untrained_network(), cast(NanoTrack, _copy_of(NanoTrackOptions(version="v3").source))
    return NetworkCourse(network, guide.backbone, 1)


def _copy_of(source: Source) -> Network:
    return copy.deepcopy(load_network(source.network, source.weights.fetch(), torch.device("cpu")))


def _identity(recipe: Recipe, subjects: Sequence[Subject], course: Course) -> str:
    """It names the checkpoint, so that a run never goes on from that of other data, settings or starting weights."""
    digest = hashlib.sha256(repr((recipe.pairs, recipe.seed, recipe.adapt)).encode())
    for kind, sightings in subjects:
        digest.update(repr([(kind, each.box, len(each.picture.encoded)) for each in sightings]).encode())
    for tensor in course.learned().values():
        digest.update(tensor.numpy(force=True).tobytes())
    return digest.hexdigest()[:12]
