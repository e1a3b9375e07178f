"""The maximum of a score that is given as a Fourier series: a grid search, then Newton's method."""

import numpy as np
import torch
from torch import Tensor

from keepsight_trackers.eco.domain import frequencies, multiplicity
from keepsight_trackers.stages import Runner
from keepsight_trackers.tune import P


class PeakFinder:
    """Works on half spectra (n, N, N/2 + 1). Places are (row, column), in periods."""

    def __init__(self, cells: int, runner: Runner) -> None:
        self._cells = cells
        rows, columns = frequencies(cells)
        # Both axes' frequencies in one array, the shorter padded, so that one operation serves both.
        angular = 2j * np.pi * np.stack([rows[:, 0], np.pad(columns, (0, cells - len(columns)))])
        counts = np.stack([np.ones(cells), np.pad(multiplicity(cells), (0, cells - len(columns)))])
        self._angular = runner.constant(angular)
        self._derivatives = runner.constant((counts * angular ** np.arange(3)[:, None, None]).swapaxes(0, 1))
        self._signs = runner.constant((-1.0) ** rows)
        along = np.fft.fftfreq(cells)
        self._places = runner.constant(np.stack(np.meshgrid(along, along, indexing="ij"), -1).reshape(-1, 2))
        self.steps = P("newton", 2)

    def find(self, score: Tensor) -> tuple[Tensor, Tensor]:
        """The place (n, 2) and height (n) of each score's maximum."""
        grid = torch.fft.irfft2(score, norm="forward").mul_(self._signs)
        grid_height, best = grid.flatten(1).max(1)
        place = self._places[best]
        for _ in range(self.steps):
            height, step = self._newton(score, place)
            place = place + step.nan_to_num_(0).clamp_(-0.5 / self._cells, 0.5 / self._cells)
        return place, torch.maximum(height, grid_height)

    def shift(self, place: Tensor) -> Tensor:
        """exp(2πi k·d), (n, N, N/2 + 1): the factor that moves what lies at d to the origin."""
        rows, columns = self._waves(place).unbind(1)
        return rows[:, :, None] * columns[:, None, : self._cells // 2 + 1]

    def _waves(self, place: Tensor) -> Tensor:
        return (self._angular * place[:, :, None]).exp_()

    def _newton(self, score: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
        """The score at `place`, and the Newton step for its logarithm, which is exact for a Gaussian peak."""
        rows, columns = (self._waves(place)[:, :, None] * self._derivatives).unbind(1)
        table = (rows @ score @ columns[:, :, : score.shape[2]].mT).real
        s, x, xx, y, xy, _, yy, _, _ = table.flatten(1).unbind(1)
        # The Hessian of log S, times S².
        xx, yy, xy = (s * xx).addcmul_(x, x, value=-1), (s * yy).addcmul_(y, y, value=-1), (s * xy).addcmul_(x, y, value=-1)
        step = torch.stack([(xy * x).addcmul_(xx, y, value=-1), (xy * y).addcmul_(yy, x, value=-1)], 1)
        return s, step * (s / (xx * yy).addcmul_(xy, xy, value=-1).relu_())[:, None]
