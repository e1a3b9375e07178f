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
from keepsight.images import Colour
from keepsight.values import Box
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

    fill: Colour
    """The first frame's mean colour, which stands for whatever is outside a frame."""


def mean_colour(frame: Frame) -> Colour:
    """From a sample of the pixels."""
    blue, green, red, _ = cv2.mean(frame.patch(Box(0, 0, frame.width, frame.height), 96, 96))
    return int(blue), int(green), int(red)


class Matcher:
    """Raises `WeightsError`."""

    def __init__(self, options: SiameseOptions, runner: Runner) -> None:
        self.network = load_network(options.source.network, options.source.weights.fetch(), runner.device)
        self._kind, self._encoder = options.dropout, None
        masks = draw_masks(options.dropout, *self.network.kernel_shape)
        if options.encoders:
            encoder = _load_encoder(options.encoders.fetch(), options.dropout, masks, self.network)
            self._encoder, masks = encoder.to(runner.device), encoder.masks
        self._masks = masks.to(runner.device)
        self._forward = self.network if runner.batched else exported(self.network, len(masks))

    def remember(self, state: State, patch: Tensor, size: Tensor) -> None:
        """A stage that makes the template."""
        state["kernels"], state["size"] = self.network.template(patch).contiguous(), size

    def maps(self, patch: Tensor, kernels: Tensor, size: Tensor) -> Tensor:
        """(n, passes, outputs, cells, cells), with one pass where they have been joined already."""
        maps = self._forward(patch, kernels[:, None] * self._masks, size)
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
