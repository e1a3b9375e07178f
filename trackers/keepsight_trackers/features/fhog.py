"""Felzenszwalb's histograms of oriented gradients: 18 signed bins, 9 unsigned bins and 4 texture energies a cell."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.features.fhog_kernel import BINS, CHANNELS, CLIP, TEXTURE, fhog_kernel


class Fhog:
    """fHOG of square patches whose side is a whole number of cells, and at least two."""

    channels = CHANNELS

    def __init__(self, side: int, cell: int, device: torch.device) -> None:
        self.side, self.cell = side, cell
        self._floor = 1e-4 / (4 * cell**4)
        self._bin_table, self._shares = _bin_table(), _shares(side, cell)
        self._bins = torch.from_numpy(self._bin_table).to(device)
        # The pooling matrix (cells, side) spreads each pixel's two shares over the cells before and after it.
        before = (np.arange(side) + cell // 2) // cell
        pooling = np.zeros((side // cell + 2, side), np.float32)
        pooling[before, np.arange(side)], pooling[before + 1, np.arange(side)] = self._shares
        self._pooling = torch.from_numpy(pooling[1:-1]).to(device)

    def __call__(self, patches: Tensor) -> Tensor:
        """uint8 (n, side, side, colours) -> (n, 31, cells, cells)."""
        if not patches.is_cpu:
            return self.in_torch(patches)
        maps = fhog_kernel(patches.contiguous().numpy(), self.cell, self._bin_table, self._shares, self._floor)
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


def _bin_table() -> NDArray[np.uint8]:
    """The nearest of 18 directions to (dx, dy), at index 511 (dy + 255) + dx + 255."""
    steps = np.arange(-255, 256)
    angle = np.arctan2(steps[:, None], steps)
    # A vertical gradient lies between two bins. The nudge sends both of its signs to the same unsigned bin.
    return np.asarray(np.round(angle * BINS / (2 * np.pi) + 1e-9) % BINS, np.uint8).ravel()


def _shares(side: int, cell: int) -> NDArray[np.float32]:
    """(2, side): the bilinear share of each pixel's vote for the cell centre before it, and for the one after."""
    before, fraction = np.divmod((np.arange(side) + 0.5) / cell - 0.5, 1)
    at_border = np.isin([before, before + 1], [0, side // cell - 1])
    return np.asarray([1 - fraction, fraction] * np.where(at_border, 8 / 7, 1) / cell, np.float32)
