"""Felzenszwalb's histograms of oriented gradients: 18 signed bins, 9 unsigned bins and 4 texture energies a cell."""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.features.fhog_kernel import BINS, BORDER, CHANNELS, CLIP, TEXTURE, fhog_kernel


class Fhog:
    """fHOG of square patches of at least 2 x 2 whole cells, whose side in pixels is even."""

    channels = CHANNELS

    def __init__(self, side: int, cell: int, device: torch.device) -> None:
        self.side, self.cell = side, cell
        self._floor = 1e-4 / (4 * cell**4)
        self._bin_table = _bin_table()
        self._bins = torch.from_numpy(self._bin_table).to(device)
        self._pooling = torch.from_numpy(_pooling(side, cell)).to(device)

    def __call__(self, patches: Tensor) -> Tensor:
        """uint8 (n, side, side, colours) -> (n, 31, cells, cells)."""
        if not patches.is_cpu:
            return self.in_torch(patches)
        maps = fhog_kernel(patches.contiguous().numpy(), self.cell, self._bin_table, self._floor)
        return torch.from_numpy(maps)

    def in_torch(self, patches: Tensor) -> Tensor:
        """The body for any device. On a CPU it takes longer than all the rest of a frame, so the kernel runs there."""
        planes = patches.permute(0, 3, 1, 2).float()
        dy, dx = _doubled_gradient(planes, 2), _doubled_gradient(planes, 3)
        power, strongest = (dx * dx + dy * dy).max(1, keepdim=True)
        bins = self._bins[((dy + 255) * 511 + dx + 255).gather(1, strongest).long()]
        votes = planes.new_zeros(len(planes), BINS, self.side, self.side).scatter_(1, bins.long(), power.sqrt() / 2)
        signed = self._pooling @ votes @ self._pooling.T
        unsigned = signed[:, : BINS // 2] + signed[:, BINS // 2 :]
        groups = F.avg_pool2d(unsigned.square().sum(1, keepdim=True), 2, stride=1, divisor_override=1)
        around = F.pad((groups + self._floor).rsqrt(), (1, 1, 1, 1), mode="replicate")
        norms = torch.stack([around[..., :-1, :-1], around[..., :-1, 1:], around[..., 1:, :-1], around[..., 1:, 1:]], 1)
        clipped = (torch.cat([signed, unsigned], 1)[:, None] * norms).clamp(max=CLIP)
        return torch.cat([clipped.sum(1) / 2, TEXTURE * clipped[:, :, :BINS].sum(2)], 1)


def _doubled_gradient(planes: Tensor, axis: int) -> Tensor:
    """p[i + 1] - p[i - 1], with the border pixels repeated."""
    side = planes.shape[axis]
    padded = torch.cat([planes.narrow(axis, 0, 1), planes, planes.narrow(axis, side - 1, 1)], axis)
    return padded.narrow(axis, 2, side) - padded.narrow(axis, 0, side)


@functools.cache
def _bin_table() -> NDArray[np.uint8]:
    """The nearest of 18 directions to (dx, dy), at index 511 (dy + 255) + dx + 255."""
    steps = np.arange(-255, 256)
    angle = np.arctan2(steps[:, None], steps)
    # A vertical gradient lies between two bins. The nudge sends both of its signs to the same unsigned bin.
    return np.asarray(np.round(angle * BINS / (2 * np.pi) + 1e-9) % BINS, np.uint8).ravel()


def _pooling(side: int, cell: int) -> NDArray[np.float32]:
    """(cells, side): the bilinear share of each pixel's vote that goes to each cell, along one axis."""
    distance = (np.arange(side) + 0.5) / cell - 0.5 - np.arange(side // cell)[:, None]
    shares = np.maximum(1 - abs(distance), 0) / cell
    shares[[0, -1]] *= BORDER
    return np.asarray(shares, np.float32)
