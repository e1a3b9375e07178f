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
FENCE = 1.0
"""How far the window may reach beyond the middle 80% of the pixels, in their span. Fire and the sun lie further."""
TOO_WIDE = 8
LEAST_SPAN = 255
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
        p1, p10, p90, p99 = (float(samples[int(share * samples.size)]) for share in (0.01, 0.1, 0.9, 0.99))
        low, high = max(p1, p10 - FENCE * (p90 - p10)), min(p99, p90 + FENCE * (p90 - p10))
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
