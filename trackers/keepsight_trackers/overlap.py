"""Intersection over union."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def overlap(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """IoU = |a ∩ b| / |a ∪ b| of boxes (..., 4) as x, y, width and height; 0 where either is NaN."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    return np.asarray(np.fmax(shared / (a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - shared), 0))
