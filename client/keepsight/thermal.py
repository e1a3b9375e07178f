"""The window that brings 16-bit pixels down to 8 bits. A thermal scene fills only a few hundred of their levels."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

GRID = 64
"""About this many pixels are sampled along each side."""
RATE = 0.05
"""How far the window moves, with each frame, toward that frame's own."""
MARGIN = 0.15
FENCE = 2
"""Pixels further than this from the middle 80%, in spans of that middle, are ignored: a fire, or the sun."""
TOO_WIDE = 8
"""A window this many times wider than a frame needs is given up at once."""
LEAST_SPAN = 255.0
"""A narrower window would show nothing more, and would only amplify the noise."""


class Levels(NamedTuple):
    """The 16-bit values that become black and white."""

    low: float
    high: float

    @classmethod
    def following(cls, previous: "Levels | None", pixels: NDArray[Any]) -> "Levels":
        """The window for these pixels, in a stream whose last frame had `previous`."""
        grid = pixels[:: max(len(pixels) // GRID, 1), :: max(pixels.shape[1] // GRID, 1)]
        samples = np.sort(grid[(grid > 0) & (grid < 0xFFFF)])  # the extremes are dead pixels and blank borders
        if not samples.size:
            return previous or cls(0.0, LEAST_SPAN)
        low, high = _central(samples, 0.8)
        reach = FENCE * (high - low)
        low, high = _central(samples[(samples >= low - reach) & (samples <= high + reach)], 0.98)
        span = max((high - low) * (1 + 2 * MARGIN), LEAST_SPAN)
        own = cls((low + high - span) / 2, (low + high + span) / 2)
        # After a shutter calibration or a change of gain, a slow window would leave the picture blank for seconds.
        if previous is None or previous.high - previous.low > TOO_WIDE * span:
            return own
        if np.mean((samples >= previous.low) & (samples <= previous.high)) < 0.5:
            return own
        return cls(*(old + RATE * (new - old) for old, new in zip(previous, own, strict=True)))

    def apply(self, pixels: NDArray[Any]) -> NDArray[np.uint8]:
        """The pixels as bytes."""
        gain = 255 / (self.high - self.low)
        return np.asarray(cv2.addWeighted(pixels, gain, pixels, 0, -gain * self.low, dtype=cv2.CV_8U), np.uint8)


def _central(ordered: NDArray[Any], share: float) -> tuple[float, float]:
    """The least and the greatest of the middle `share` of sorted values."""
    cut = int(ordered.size * (1 - share) / 2)
    return float(ordered[cut]), float(ordered[-1 - cut])
