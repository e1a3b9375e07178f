"""The maximum of a score that is given as a Fourier series: a grid search, then Newton's method."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from keepsight_trackers.fourier import frequencies, multiplicity
from keepsight_trackers.stages import Runner


class Peak(NamedTuple):
    """A maximum. Its place is in periods, from -½ up to ½."""

    height: float
    x: float
    y: float


class PeakFinder:
    """`probe` is part of a stage, and `refine` finishes on the host, where a dozen scalar operations cost nothing."""

    def __init__(self, cells: int, runner: Runner) -> None:
        self._cells = cells
        rows, columns = frequencies(cells)
        # For each grid point, exp(ikφ) and its first two derivatives per cell: (N², 3, frequencies).
        steps = [2j * np.pi * k.ravel() / cells for k in (rows, columns)]
        down, right = (k ** np.arange(3)[:, None] * np.exp(k * np.arange(cells)[:, None, None]) for k in steps)
        self._down = runner.constant(down.repeat(cells, 0))
        self._right = runner.constant(np.tile((right * multiplicity(cells)).mT, (cells, 1, 1)))
        # Rows that start at frequency -N/2 make every other row of an inverse DFT change sign.
        self._signs = runner.constant((-1.0) ** rows)

    def probe(self, score: Tensor) -> Tensor:
        """(n, N, N/2 + 1) -> (n, 10): the derivatives ∂ʸ∂ˣS, y and x from 0 to 2, at the best grid point; its index."""
        best = torch.fft.irfft2(score).mul_(self._signs).flatten(1).argmax(1)
        table = torch.bmm(torch.bmm(self._down.index_select(0, best), score), self._right.index_select(0, best))
        return torch.cat([table.real.flatten(1), best[:, None]], 1)

    def on_grid(self, probed: list[float]) -> Peak:
        """The best grid point."""
        y, x = ((index / self._cells + 0.5) % 1 - 0.5 for index in divmod(probed[-1], self._cells))
        return Peak(probed[0], x, y)

    def refine(self, probed: list[float]) -> Peak:
        """The maximum, by one Newton step on log S, which is exact for a Gaussian."""
        s, gx, hxx, gy, hxy, _, hyy, *_ = probed
        _, x, y = self.on_grid(probed)
        # The Hessian of log S, times S².
        xx, xy, yy = s * hxx - gx * gx, s * hxy - gx * gy, s * hyy - gy * gy
        determinant = xx * yy - xy * xy
        if s > 0 and xx < 0 and determinant > 0:
            dx = min(max(s * (xy * gy - yy * gx) / determinant, -1), 1)
            dy = min(max(s * (xy * gx - xx * gy) / determinant, -1), 1)
            s, x, y = s + (gx * dx + gy * dy) / 2, x + dx / self._cells, y + dy / self._cells
        return Peak(s, x, y)
