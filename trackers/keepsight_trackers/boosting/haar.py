"""Haar-like features on integral images. A feature is a number: its row in one catalogue that all targets share."""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from keepsight_trackers.frame import Pixels

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

PATCH = 32
"""The side of the square that features are laid out on. Every box is resampled to it."""
WIDTH = 3 * PATCH
"""The width of every image that patches are read from, so that a feature's corners are fixed offsets."""
FEATURES = 16_384
MIN_AREA = 9
SHAPES = ([[1, -1]], [[1], [-1]], [[1, -1, -1, 1]], [[1], [-1], [-1], [1]], [[1, -1], [-1, 1]])
"""The sign of each equal cell in two edges, two lines and a checkerboard."""

_STRIDE = WIDTH + 1
_MOST_CORNERS = 9


def _catalogue() -> tuple[NDArray[np.uint32], NDArray[np.int32]]:
    """Each feature's corners as offsets into an integral image, and their weights: both (FEATURES, 9)."""
    corners = np.zeros((len(SHAPES), _MOST_CORNERS, 2), np.int64)
    weights = np.zeros((len(SHAPES), _MOST_CORNERS), np.int32)
    for index, signs in enumerate(SHAPES):
        # Summation by parts: the weights on the integral image are the mixed differences of those on the pixels.
        steps = np.diff(np.diff(np.pad(signs, 1), axis=0), axis=1)
        count = np.count_nonzero(steps)
        corners[index, :count], weights[index, :count] = np.argwhere(steps), steps[steps != 0]

    rng, draws = np.random.default_rng(0), 8 * FEATURES
    shapes, starts = rng.integers(len(SHAPES), size=draws), rng.integers(PATCH, size=(draws, 2))
    cells = rng.triangular(0, 0, PATCH, (draws, 2)).astype(np.int64)
    sizes = corners.max(1)[shapes] * cells
    kept = np.flatnonzero((starts + sizes <= PATCH).all(1) & (sizes.prod(1) >= MIN_AREA))[:FEATURES]
    offsets = (starts[kept, None] + corners[shapes[kept]] * cells[kept, None]) @ (_STRIDE, 1)
    return offsets.astype(np.uint32), weights[shapes[kept]]


_OFFSETS, _WEIGHTS = _catalogue()


def integrate(image: Pixels) -> NDArray[np.int32]:
    """The flat integral image of a gray (rows, WIDTH) image. Integers keep it exact."""
    return np.asarray(cv2.integral(image, sdepth=cv2.CV_32S), np.int32).ravel()


class Patches(NamedTuple):
    """Squares of side `PATCH` that lie wholly inside one image."""

    integral: NDArray[np.int32]
    left: Indices
    top: Indices

    def values(self, features: Indices) -> NDArray[np.int32]:
        """Σ sign × pixel for each feature on each patch, as (*features.shape, patches)."""
        origins = (self.top * _STRIDE + self.left).astype(np.uint32)
        values = np.empty((features.size, len(origins)), np.int32)
        _read(self.integral, origins, features.ravel(), _OFFSETS, _WEIGHTS, values)
        return values.reshape(*features.shape, -1)


@njit(cache=True, nogil=True)
def _read(
    integral: NDArray[np.int32],
    origins: NDArray[np.uint32],
    features: Indices,
    offsets: NDArray[np.uint32],
    weights: NDArray[np.int32],
    values: NDArray[np.int32],
) -> None:
    # Unsigned offsets spare numba its test for a negative index on every read.
    for row in range(len(features)):
        feature = features[row]
        for patch in range(len(origins)):
            value = 0
            for corner in range(_MOST_CORNERS):
                value += weights[feature, corner] * integral[origins[patch] + offsets[feature, corner]]
            values[row, patch] = value
