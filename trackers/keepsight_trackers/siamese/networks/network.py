"""What the tracking loops and the training ask of a network, and the operations that networks share."""

import math
from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

TEMPLATE_SIDE, SEARCH_SIDE = 127, 255


ANCHORS = ((104, 32), (88, 40), (64, 64), (40, 80), (32, 96))


def context_side(width: float, height: float) -> float:
    """The side of the square around a box that becomes the template."""
    margin = (width + height) / 2
    return math.sqrt((width + margin) * (height + margin))


class Network(nn.Module, ABC):
    """Patches are BGR uint8, (n, side, side, 3). Each of a target's `passes` has its own masked copy of the kernels."""

    graph: str
    """The name of its exported graph, which all weights of the same shapes share."""
    stride: int
    kernel_shape: tuple[int, int]
    """The kernels' channels and side."""
    outputs: int
    cells: int
    """The side of its maps, for a search patch of `SEARCH_SIDE`."""

    def translate(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """A checkpoint's tensors under this module's names."""
        return tensors

    @abstractmethod
    def template(self, patch: Tensor) -> Tensor:
        """The kernels that are correlated with the search features: (n, channels, k, k)."""

    @abstractmethod
    def forward(self, patch: Tensor, kernels: Tensor, size: Tensor) -> Tensor:
        """Kernels (n, passes, channels, k, k) -> maps (n, passes, outputs, cells, cells). The backbone runs once.

        `size` (n, 2) is the width and height of the box in the template, in its pixels.
        """


class BoxNetwork(Network):
    """A network that gives a score and a box for each of its anchors in each cell."""

    absent_logit = 0.0
    """Its usual best logit where the target is absent."""

    @abstractmethod
    def candidates(self, maps: Tensor) -> Tensor:
        """(..., outputs, cells, cells) -> (..., 5, anchors, cells, cells): logit, x, y, width and height.

        A box is in pixels of the search patch, and x and y run from its cell to its middle.
        """

    def grid(self, cells: int, device: torch.device) -> Tensor:
        """(2, 1, cells, cells): each cell's x and y from the middle of the search patch."""
        steps = self.stride * (torch.arange(cells, device=device, dtype=torch.float32) - cells // 2)
        return torch.stack(torch.meshgrid(steps, steps, indexing="xy"))[:, None]


def planes(patch: Tensor) -> Tensor:
    """Bytes (n, side, side, 3) -> floats (n, 3, side, side)."""
    return patch.permute(0, 3, 1, 2).float()


def depthwise_correlation(search: Tensor, kernels: Tensor, padding: int = 0) -> Tensor:
    """Each channel with its own kernel: (n, c, h, w) and (n, passes, c, k, k) -> (n * passes, c, h', w')."""
    n, passes, channels = kernels.shape[:3]
    weights = kernels.transpose(1, 2).flatten(0, 2)[:, None]
    maps = F.conv2d(search.flatten(0, 1)[None], weights, padding=padding, groups=n * channels)
    return maps.view(n, channels, passes, *maps.shape[2:]).transpose(1, 2).flatten(0, 1)


def pixelwise_correlation(search: Tensor, kernels: Tensor) -> Tensor:
    """Each kernel cell's dot product with each search cell: -> (n * passes, k * k, h, w)."""
    products = kernels.flatten(3).transpose(2, 3) @ search.flatten(2)[:, None]
    return products.flatten(0, 1).unflatten(2, search.shape[2:])


def from_anchors(logits: Tensor, offsets: Tensor, anchors: Tensor) -> Tensor:
    """(x, y) = t·a and (w, h) = a·exp t, for logits (..., 1, a, h, w), offsets (..., 4, a, h, w), anchors (2, a)."""
    sizes = anchors[:, :, None, None]
    moves, growths = offsets.chunk(2, -4)
    return torch.cat([logits, moves * sizes, growths.exp() * sizes], -4)


def fold_norms(network: nn.Module) -> None:
    """Fold each batch norm, as it stands, into the convolution before it."""
    for layers in network.eval().modules():
        if isinstance(layers, nn.Sequential):
            for i in range(1, len(layers)):
                convolution, norm = layers[i - 1], layers[i]
                if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    layers[i - 1], layers[i] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
