"""The label that the filter should produce, and the spatial penalty that keeps it on the target."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.fourier import frequencies

FLOOR, AT_EDGE = 1e-4, 0.01
"""w₀ and w₁: the penalty at the target's middle, and at its edge."""
SPARSITY = 0.05
LABEL_NARROWNESS = 12
"""The target's size over the label's σ."""


def gaussian_label(cells: int, width: float, height: float) -> NDArray[np.float32]:
    """ŷ[k] = 2πσ² exp(-2π²σ²|k|²), for a target of this size in periods: (N, N/2 + 1)."""
    (rows, columns), sigma = frequencies(cells), math.sqrt(width * height) / LABEL_NARROWNESS
    return np.asarray(2 * np.pi * sigma**2 * np.exp(-2 * (np.pi * sigma) ** 2 * (rows**2 + columns**2)), np.float32)


def squared_penalty(cells: int, width: float, height: float) -> NDArray[np.float32]:
    """w² on an (N, N) grid, for a target of this size in periods.

    w = w₀ + (w₁ - w₀)((2u/width)² + (2v/height)²), cut to its large Fourier terms and lowered to a minimum of w₀.
    """
    steepness = (AT_EDGE - FLOOR) * 4 / np.array([[height], [width]]) ** 2
    k = np.arange(1, 5)  # later terms are too small for any target
    terms = steepness / (2 * math.pi**2 * k**2)
    terms[terms < SPARSITY * (FLOOR + steepness.sum() / 12)] = 0
    rows, columns = 2 * terms @ np.cos(2 * np.pi * np.outer(k, np.arange(cells)) / cells)
    penalty = rows[:, None] + columns
    return np.asarray((penalty - penalty.min() + FLOOR) ** 2, np.float32)


def penalise(filters: Sequence[Tensor], squared: Sequence[Tensor]) -> list[Tensor]:
    """W f̂ = DFT(w² f) for each block: (targets, channels, N, N/2 + 1), with w² as (targets, 1, N, N)."""
    return [torch.fft.rfft2(torch.fft.irfft2(f).mul_(w)) for f, w in zip(filters, squared, strict=True)]
