"""How far the whole picture moved between two frames, by phase correlation of their thumbnails."""

import weakref

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.values import Box
from keepsight_trackers.frame import Frame

Thumbnail = NDArray[np.float32]
Shift = tuple[float, float]

WIDTH, HEIGHT = 96, 64
LEAST_RESPONSE = 0.3
"""Of a perfect 1. Unrelated pictures seldom reach it."""
_WINDOW = np.sqrt(np.outer(np.hanning(HEIGHT), np.hanning(WIDTH)), dtype=np.float32)


class Glance:
    """One frame's thumbnail and shifts. All the targets in the frame share it, so each is worked out once."""

    def __init__(self, frame: Frame) -> None:
        doubled = frame.patch(Box(0, 0, frame.width, frame.height), 2 * WIDTH, 2 * HEIGHT, channels=1)
        gray = cv2.resize(doubled, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)
        self.thumbnail: Thumbnail = (gray - np.float32(cv2.mean(gray)[0])) * _WINDOW
        self._steps = frame.width / WIDTH, frame.height / HEIGHT
        self._shifts: dict[bytes, Shift | None] = {}

    def shift_since(self, earlier: Thumbnail) -> Shift | None:
        """In the frame's pixels, or None if the two pictures have too little in common."""
        if (key := earlier.tobytes()) not in self._shifts:
            (x, y), response = cv2.phaseCorrelate(earlier, self.thumbnail)
            self._shifts[key] = (x * self._steps[0], y * self._steps[1]) if response > LEAST_RESPONSE else None
        return self._shifts[key]


_glances: weakref.WeakKeyDictionary[Frame, Glance] = weakref.WeakKeyDictionary()


def glance_at(frame: Frame) -> Glance:
    """It lives as long as the frame."""
    return _glances.get(frame) or _glances.setdefault(frame, Glance(frame))
