"""A loaded network with its dropout: the torch half that every Siamese tracker shares."""

import functools
import hashlib
import pkgutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from keepsight.errors import WeightsError
from keepsight.images import Colour, Pixels
from keepsight.values import Box
from keepsight_trackers.features.colour_names import is_gray
from keepsight_trackers.frame import Frame
from keepsight_trackers.siamese.checkpoints import fill, read_tensors
from keepsight_trackers.siamese.dropout import Encoder, draw_masks
from keepsight_trackers.siamese.networks.network import Network
from keepsight_trackers.siamese.options import Dropout, SiameseOptions
from keepsight_trackers.siamese.runtime import exported
from keepsight_trackers.stages import Runner, State, TensorTarget


@dataclass(kw_only=True, eq=False)
class SiameseTarget(TensorTarget):
    """Its template is never updated."""

    fill: Colour | None
    """What stands for whatever is outside a frame."""

    def patch(self, frame: Frame, region: Box, side: int, *, gray: bool) -> Pixels:
        """BGR, with or without its colour."""
        patch = frame.patch(region, side, side, 1 if gray else 3, fill=self.fill)
        return np.asarray(cv2.cvtColor(patch, cv2.COLOR_GRAY2BGR), np.uint8) if gray else patch


def lacks_colour(frame: Frame, box: Box) -> bool:
    """Whether the video is gray around this box."""
    return is_gray(frame.patch(box.scaled(4), 32, 32))


def choose_fill(frame: Frame, box: Box) -> Colour | None:
    """The frame's mean colour, as in training, unless the box crosses the frame's edge or reaches two opposite ones.

    The line between picture and fill would then be part of the target, so the border is repeated instead.
    """
    left, top, right, bottom = box.corners
    crosses = max(-left, right - frame.width) > box.width / 10 or max(-top, bottom - frame.height) > box.height / 10
    if crosses or box.width > 0.9 * frame.width or box.height > 0.9 * frame.height:
        return None
    blue, green, red, _ = cv2.mean(frame.patch(Box(0, 0, frame.width, frame.height), 96, 96))
    return int(blue), int(green), int(red)


class Matcher:
    """Raises `WeightsError`."""

    def __init__(self, options: SiameseOptions, runner: Runner) -> None:
        name, path = options.source.network, options.source.weights.fetch()
        self.network = load_network(name, path, runner.device)
        self._kind, self._encoder = options.dropout, None
        masks = draw_masks(options.dropout, *self.network.kernel_shape)
        if options.encoders:
            on_host = load_network(name, path, torch.device("cpu"))
            encoder = _load_encoder(options.encoders.fetch(), options.dropout, masks, on_host)
            self._encoder, masks = encoder.to(runner.device), encoder.masks
        self._masks = masks.to(runner.device)
        self._forward = self.network if runner.batched else exported(self.network, len(masks))

    def remember(self, state: State, patch: Tensor, gray_patch: Tensor, size: Tensor) -> None:
        """A stage that makes the template, and another without colour for when the camera turns gray at dusk."""
        kernels = self.network.template(torch.stack([patch, gray_patch], 1).flatten(0, 1))
        state["kernels"], state["size"] = kernels.unflatten(0, (-1, 2)).contiguous(), size

    def maps(self, state: State, patches: Tensor, gray: Tensor) -> Tensor:
        """Patches (n, sizes, side, side, 3) -> (n * sizes, passes or 1 if joined, outputs, cells, cells)."""
        kernels = torch.where(gray[:, None, None, None] > 0, state["kernels"][:, 1], state["kernels"][:, 0])
        kernels, size = (each.repeat_interleave(patches.shape[1], 0) for each in (kernels, state["size"]))
        maps = self._forward(patches.flatten(0, 1), kernels[:, None] * self._masks, size)
        if self._encoder:
            return self._encoder(maps)[:, None]
        return maps.mean(1, keepdim=True) if self._kind == "mc" else maps


def build_network(name: str) -> Network:
    """A `Source.network` with random weights."""
    with torch.random.fork_rng([]):
        network: Network = pkgutil.resolve_name(f"{__package__}.networks.{name}")()
    return network


def load_network(name: str, path: Path, device: torch.device) -> Network:
    """One copy for each device, until its file changes."""
    return _load_network(name, path, path.stat().st_ctime_ns, device)


@functools.lru_cache(16)
def _load_network(name: str, path: Path, changed_ns: int, device: torch.device) -> Network:
    network = build_network(name)
    fill(network, network.translate(read_tensors(path)), path)
    return network.requires_grad_(False).eval().to(device)


def fingerprint(network: Network) -> Tensor:
    """Stored with encoders, which are of use only with the weights that they were trained on."""
    weights = b"".join(tensor.numpy(force=True).tobytes() for tensor in network.parameters())
    return torch.from_numpy(np.array(bytearray(hashlib.sha256(weights).digest())))


def _load_encoder(path: Path, kind: Dropout, masks: Tensor, network: Network) -> Encoder:
    tensors, encoder = read_tensors(path), Encoder(masks, network.outputs)
    if "network" not in tensors or not torch.equal(tensors["network"], fingerprint(network)):
        raise WeightsError(f"{path} was trained on other weights: run `keepsight train --encoders-for` on these")
    fill(encoder, {name.removeprefix(f"{kind}."): tensor for name, tensor in tensors.items()}, path)
    return encoder.requires_grad_(False).eval()
