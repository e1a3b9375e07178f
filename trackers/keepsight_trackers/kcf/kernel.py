"""The Gaussian kernel between one feature map and every cyclic shift of another."""

import numpy as np
import torch
from torch import Tensor

from keepsight_trackers.fourier import multiplicity
from keepsight_trackers.stages import Runner

WIDTH = 0.5


class GaussianKernel:
    """k̂ᶻˣ = DFT exp(-‖z - shifted x‖² / (σ² N² D)), for spectra (n, D, N, N/2 + 1) in `rfft2`'s order.

    The result (n, N, N/2 + 1) is in double precision, since its weak frequencies are compared with a ridge of 1e-4.
    """

    def __init__(self, cells: int, channels: int, runner: Runner) -> None:
        self._gain = -1 / (WIDTH**2 * cells**2 * channels)
        self._parseval = runner.constant(np.tile(multiplicity(cells).repeat(2), channels * cells) / cells**2)

    def between(self, z: Tensor, x: Tensor) -> Tensor:
        """k̂ᶻˣ."""
        return self._of_distances(_correlate(z, x).mul_(-2).add_(self._squared_norm(z) + self._squared_norm(x)))

    def with_itself(self, x: Tensor) -> Tensor:
        """k̂ˣˣ, which is real."""
        products = _correlate(x, x)
        return self._of_distances((products[:, :1, :1] - products).mul_(2)).real

    def _squared_norm(self, spectrum: Tensor) -> Tensor:
        parts = spectrum.view(torch.float32).view(len(spectrum), 1, -1)
        return torch.bmm(parts * self._parseval, parts.mT)

    def _of_distances(self, distances: Tensor) -> Tensor:
        return torch.fft.rfft2(distances.mul_(self._gain).exp_())


def _correlate(z: Tensor, x: Tensor) -> Tensor:
    """⟨z, shifted x⟩ for every shift: (n, N, N)."""
    return torch.fft.irfft2(x.conj_physical().mul_(z).sum(1)).double()
