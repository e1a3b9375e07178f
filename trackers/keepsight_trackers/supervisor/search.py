"""Proposing places for a target that is not where it should be, from a small picture of it, at a bounded cost."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.images import Pixels
from keepsight.values import Box
from keepsight_trackers.frame import Frame

SIDE, CONTEXT = 10, 1.15
"""The small picture's side, and how many times the box it shows. The frame is shrunk by as much to be searched."""
TILE_PIXELS = 192 * 192
"""The most of the shrunk frame that one search covers."""
RATE = 0.15
COLOUR_WEIGHT, DISTANCE_WEIGHT = 0.15, 0.2
REMEMBERED = 16
"""How many proposals pass before a place may be proposed again."""


class Search:
    """Searches take turns: one around the expected place, then the next tile of the frame."""

    def __init__(self, frame: Frame, box: Box) -> None:
        self._picture = _shrunk(frame, box.scaled(CONTEXT), SIDE, SIDE).astype(np.float32)
        self._turn = 0
        self._tried: list[complex] = []

    def learn(self, frame: Frame, box: Box) -> None:
        """The target was seen here."""
        self._picture += RATE * (_shrunk(frame, box.scaled(CONTEXT), SIDE, SIDE) - self._picture)

    def start_over(self) -> None:
        """Forget which places have been proposed."""
        self._tried.clear()

    def propose(self, frame: Frame, around: Box, pan: complex, reach: float, clear: float) -> Box | None:
        """The likeliest place that is between `clear` box sizes and `reach` pixels from `around`, and not yet tried.

        Tried places stay on the ground as it moves by `pan`.
        """
        step_x, step_y = (CONTEXT * each / SIDE for each in around[2:])
        tile, columns, rows = self._next_tile(frame, around, reach, step_x, step_y)
        scores = self._likeness(_shrunk(frame, tile, columns, rows))
        xs = (tile.x + step_x * (SIDE / 2 + np.arange(scores.shape[1]))).astype(np.float32)
        ys = (tile.y + step_y * (SIDE / 2 + np.arange(scores.shape[0]))).astype(np.float32)
        middle = complex(*around.center)
        distances = np.hypot(xs - middle.real, ys[:, None] - middle.imag) / reach
        scores -= DISTANCE_WEIGHT * distances
        scores[distances > 1] = -np.inf
        for place, sizes in [(middle, clear), *((each + pan, 0.75) for each in self._tried)]:
            near = abs(ys - place.imag) < sizes * around.height, abs(xs - place.real) < sizes * around.width
            scores[np.ix_(*near)] = -np.inf
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        if scores[row, column] <= 0:
            return None
        x, y = float(xs[column]), float(ys[row])
        self._tried = [*self._tried[1 - REMEMBERED :], complex(x, y) - pan]
        return frame.nearest(Box.from_center(x, y, around.width, around.height))

    def _next_tile(self, frame: Frame, around: Box, reach: float, step_x: float, step_y: float) -> tuple[Box, int, int]:
        """Its place in the frame, and its shrunk width and height."""
        (x, y), margin = around.center, SIDE // 2
        left, right = max(x - reach, 0) / step_x - margin, min(x + reach, frame.width) / step_x + margin
        top, bottom = max(y - reach, 0) / step_y - margin, min(y + reach, frame.height) / step_y + margin
        wide, tall = math.ceil(right - left), math.ceil(bottom - top)
        rows = min(tall, max(math.isqrt(TILE_PIXELS), TILE_PIXELS // wide))
        columns = min(wide, TILE_PIXELS // rows)
        across, down = (math.ceil((whole - SIDE) / (part - SIDE)) for whole, part in ((wide, columns), (tall, rows)))
        self._turn += 1
        if self._turn % 2 and across * down > 2:
            left = min(max(x / step_x - columns / 2, left), right - columns)
            top = min(max(y / step_y - rows / 2, top), bottom - rows)
        else:
            row, column = divmod((self._turn // 2 if across * down > 2 else self._turn) % (across * down), across)
            left += column * (wide - columns) / max(across - 1, 1)
            top += row * (tall - rows) / max(down - 1, 1)
        return Box(left * step_x, top * step_y, columns * step_x, rows * step_y), columns, rows

    def _likeness(self, tile: Pixels) -> NDArray[np.float32]:
        """Normalised cross-correlation, less a little for a difference in colour, to which that is blind."""
        picture = np.rint(self._picture).astype(np.uint8)
        spread = float(np.square(self._picture - self._picture.mean((0, 1))).sum()) + picture.size
        differences = cv2.sqrt(np.maximum(cv2.matchTemplate(tile, picture, cv2.TM_SQDIFF), 0) / spread)
        return np.asarray(cv2.matchTemplate(tile, picture, cv2.TM_CCOEFF_NORMED) - COLOUR_WEIGHT * differences)


def _shrunk(frame: Frame, region: Box, width: int, height: int) -> Pixels:
    doubled = frame.patch(region, 2 * width, 2 * height)
    return np.asarray(cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
