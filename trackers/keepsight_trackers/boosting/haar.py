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
_NONE = (0, 0, 0, 0)
SHAPES = (
    ((0, 0, 2, 1), (1, 0, 2, 1), _NONE),
    ((0, 0, 1, 2), (0, 1, 1, 2), _NONE),
    ((0, 0, 4, 1), (1, 0, 3, 1), _NONE),
    ((0, 0, 1, 4), (0, 1, 1, 3), _NONE),
    ((0, 0, 2, 2), (1, 0, 2, 1), (0, 1, 1, 2)),
)
"""Two edges, two lines and a checkerboard: the whole, then its dark parts, as (left, top, right, bottom) in cells."""

_STRIDE = WIDTH + 1


def _catalogue() -> NDArray[np.uint32]:
    """(FEATURES, 3, 4): the corners of each feature's rectangles, as offsets into an integral image."""
    rng, draws = np.random.default_rng(0), 8 * FEATURES
    shapes, starts = rng.integers(len(SHAPES), size=draws), rng.integers(PATCH, size=(draws, 2))
    cells = rng.triangular(0, 0, PATCH, (draws, 2)).astype(np.int64)
    sizes = np.array(SHAPES)[shapes, 0, 2:] * cells
    kept = np.flatnonzero((starts + sizes <= PATCH).all(1) & (sizes.prod(1) >= MIN_AREA))[:FEATURES]
    left, top, right, bottom = np.array(SHAPES)[shapes[kept]].T
    (x, y), (width, height) = starts[kept].T, cells[kept].T
    corners = [(y + row * height) * _STRIDE + x + column * width for row in (top, bottom) for column in (left, right)]
    return np.ascontiguousarray(np.transpose(corners), np.uint32)


_CORNERS = _catalogue()


def integrate(image: Pixels) -> NDArray[np.int32]:
    """The flat integral image of a gray (rows, WIDTH) image. Integers keep it exact."""
    return np.asarray(cv2.integral(image, sdepth=cv2.CV_32S), np.int32).ravel()


class Patches(NamedTuple):
    """Squares of side `PATCH` that lie wholly inside one image."""

    integral: NDArray[np.int32]
    left: Indices
    top: Indices

    def values(self, features: Indices) -> NDArray[np.int32]:
        """Σ light pixels − Σ dark pixels for each feature on each patch, as (*features.shape, patches)."""
        origins = (self.top * _STRIDE + self.left).astype(np.uint32)
        values = np.empty((features.size, len(origins)), np.int32)
        _read(self.integral, origins, _CORNERS[features.ravel()], values)
        return values.reshape(*features.shape, -1)


@njit(cache=True, nogil=True)
def _read(
    integral: NDArray[np.int32], origins: NDArray[np.uint32], corners: NDArray[np.uint32], values: NDArray[np.int32]
) -> None:
    """Each value is the whole's sum less twice that of the dark parts. Unsigned offsets spare a test on every read."""
    for row in range(len(corners)):
        for part in range(3):
            rectangle = corners[row, part]
            a, b, c, d = rectangle[0], rectangle[1], rectangle[2], rectangle[3]
            if a == d:
                continue
            for patch in range(len(origins)):
                origin = origins[patch]
                total = integral[origin + a] - integral[origin + b] - integral[origin + c] + integral[origin + d]
                values[row, patch] = values[row, patch] - 2 * total if part else total
