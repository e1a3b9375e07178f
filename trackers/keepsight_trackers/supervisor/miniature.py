"""Pictures so shrunk that a target is a few pixels across, where comparing every place is cheap."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.images import Pixels
from keepsight.values import Box
from keepsight_trackers.frame import Frame

SIDE, CONTEXT = 10, 1.15
"""The side of a target's miniature, and how many times its box that shows."""
TILE_PIXELS = 192 * 192
"""The most of a shrunk frame that is ever looked through at once."""
COLOUR_WEIGHT = 0.15


class Likeness(NamedTuple):
    """How like a miniature each place is, up to 1, with the x of each column and the y of each row in the frame."""

    scores: NDArray[np.float32]
    xs: NDArray[np.float32]
    ys: NDArray[np.float32]

    def around(self, place: complex, box: Box, sizes: float) -> tuple[NDArray[np.intp], ...]:
        """An index of the scores within so many box sizes of a place."""
        rows, columns = abs(self.ys - place.imag) < sizes * box.height, abs(self.xs - place.real) < sizes * box.width
        return np.ix_(np.flatnonzero(rows), np.flatnonzero(columns))

    def best_around(self, place: complex, box: Box, sizes: float) -> float:
        """-1 where the picture does not reach."""
        return float(self.scores[self.around(place, box, sizes)].max(initial=-1))

    def best(self) -> tuple[float, complex]:
        """The highest score, and its place."""
        row, column = np.unravel_index(self.scores.argmax(), self.scores.shape)
        return float(self.scores[row, column]), complex(self.xs[column], self.ys[row])


class Tile(NamedTuple):
    """A region of a frame, shrunk."""

    region: Box
    pixels: Pixels

    @classmethod
    def cut(cls, frame: Frame, region: Box, box: Box) -> Self:
        """At the scale of that box's miniature."""
        width, height = (round(whole / part * SIDE / CONTEXT) for whole, part in zip(region[2:], box[2:], strict=True))
        doubled = frame.patch(region, 2 * width, 2 * height)
        return cls(region, np.asarray(cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA), np.uint8))

    def compare(self, picture: Pixels) -> Likeness:
        """Normalised cross-correlation, less a little for a difference in colour, to which that is blind."""
        spread = float(np.square(picture - picture.mean((0, 1))).sum()) + picture.size
        differences = cv2.sqrt(np.maximum(cv2.matchTemplate(self.pixels, picture, cv2.TM_SQDIFF), 0) / spread)
        scores = cv2.matchTemplate(self.pixels, picture, cv2.TM_CCOEFF_NORMED) - COLOUR_WEIGHT * differences
        (x, y, width, height), (rows, columns) = self.region, self.pixels.shape[:2]
        xs, ys = (np.arange(SIDE // 2, each - SIDE // 2 + 1, dtype=np.float32) / each for each in (columns, rows))
        return Likeness(np.asarray(scores, np.float32), x + width * xs, y + height * ys)


def miniature(frame: Frame, box: Box) -> Pixels:
    """(SIDE, SIDE, 3), whatever the box's shape."""
    return Tile.cut(frame, box.scaled(CONTEXT), box).pixels


def tile_regions(frame: Frame, box: Box, reach: float) -> tuple[Box, Box]:
    """All of the frame within `reach` of a box's middle, and as much of that around the box as one tile holds."""
    (x, y), (step_x, step_y) = box.center, (CONTEXT * each / SIDE for each in box[2:])
    left, right = max(x - reach, 0) - step_x * SIDE / 2, min(x + reach, frame.width) + step_x * SIDE / 2
    top, bottom = max(y - reach, 0) - step_y * SIDE / 2, min(y + reach, frame.height) + step_y * SIDE / 2
    wide, tall = (right - left) / step_x, (bottom - top) / step_y
    rows = min(tall, max(TILE_PIXELS**0.5, TILE_PIXELS / wide))
    width, height = min(wide, TILE_PIXELS / rows) * step_x, rows * step_y
    corner = min(max(x - width / 2, left), right - width), min(max(y - height / 2, top), bottom - height)
    return Box.from_corners(left, top, right, bottom), Box(*corner, width, height)
