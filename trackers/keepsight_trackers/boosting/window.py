"""The search window, and places in it.

A target's *region* is its box with some context, and is what one patch shows. A *place* is a row (x, y, scale) that
says where another region lies from it: x and y in patch pixels, and scale in steps of `SCALE_STEP`.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.values import Box
from keepsight_trackers.boosting.haar import PATCH, WIDTH, Floats, Patches, integrate
from keepsight_trackers.frame import Frame, Pixels

REACH = (WIDTH - PATCH) // 2
"""The furthest that a place can lie on either axis."""
CONTEXT = 1.2
"""A region's side over its box's, so that features can straddle the target's outline."""
BOX = PATCH / CONTEXT
"""The box's side, in patch pixels."""
RIM = 2
"""The pixels that a window gains on each side with each step of scale."""
SCALE_STEP = 1 + 2 * RIM / WIDTH
MAX_OVERLAP = 0.4
"""The IoU up to which two places count as different things."""


def cut(frame: Frame, region: Box, side: int = WIDTH) -> Pixels:
    """(side, side) gray, with the region as the patch in its middle."""
    return frame.patch(region.scaled(side / PATCH), side, side, channels=1)


class Window:
    """The integral images round a region, at its own scale and at `steps` more each way."""

    def __init__(self, frame: Frame, region: Box, steps: int = 0) -> None:
        sides = [WIDTH + 2 * RIM * step for step in range(-steps, steps + 1)]
        # Resizing one gray cut is quicker than cutting each scale from the frame.
        widest = cut(frame, region, sides[-1])
        spans = [slice((len(widest) - side) // 2, (len(widest) + side) // 2) for side in sides]
        levels = [np.asarray(cv2.resize(widest[span, span], (WIDTH, WIDTH)), np.uint8) for span in spans]
        self._steps, self._zooms = steps, np.array(sides) / WIDTH
        self._integral = integrate(np.concatenate(levels))

    def patches(self, places: Floats) -> Patches:
        """The patch nearest to each of (n, 3) places."""
        level = _nearest(places[:, 2], self._steps)
        left, top = _nearest(places[:, :2].T / self._zooms[level], REACH)
        return Patches(self._integral, left, top + level * WIDTH)


def grid(reach: int, steps: int = 0) -> Floats:
    """Every whole place up to `reach` pixels and `steps` scales away, as (n, 3)."""
    return np.mgrid[-reach : reach + 1, -reach : reach + 1, -steps : steps + 1].reshape(3, -1).T.astype(np.float64)


def apart(places: Floats, other: Floats) -> NDArray[np.bool_]:
    """Whether IoU ≤ `MAX_OVERLAP` between the box at each of (n, 3) places and that at another, scale aside."""
    width, height = (np.maximum(BOX - np.abs(places[:, axis] - other[axis]), 0) for axis in (0, 1))
    return np.asarray(width * height <= BOX**2 * 2 * MAX_OVERLAP / (1 + MAX_OVERLAP))


def _nearest(values: Floats, limit: int) -> NDArray[np.int64]:
    """The index of the nearest of the whole numbers from -limit to limit."""
    return (np.minimum(np.maximum(values, -limit), limit) + (limit + 0.5)).astype(np.int64)
