"""Proposing places for a target that is not where it should be, from a miniature of it, at a bounded cost."""

import math

import numpy as np

from keepsight.images import Pixels
from keepsight.values import Box
from keepsight_trackers.features.colour_names import is_gray
from keepsight_trackers.frame import Frame
from keepsight_trackers.supervisor.miniature import CONTEXT, Tile, miniature, tile_regions

RATE = 0.08
DISTANCE_WEIGHT = 0.2
TINT = 10
"""The levels by which the colour channels may shift apart before a thing looks less like the target."""
REMEMBERED = 16
"""How many searches pass before a place may be proposed again."""


class Search:
    """Searches take turns: one around the expected place, then the next tile of the frame."""

    def __init__(self, frame: Frame, box: Box) -> None:
        self._mean = miniature(frame, box).astype(np.float32)
        self._turn = 0
        self._tried: list[complex] = []

    def learn(self, frame: Frame, box: Box, confidence: float) -> None:
        """The target was seen here. The last sightings before a loss are the worst, so doubtful ones count little."""
        self._mean += RATE * confidence**4 * (miniature(frame, box) - self._mean)
        self._turn, self._tried = 0, []

    def likeness(self, frame: Frame, box: Box) -> float:
        """How like the target the picture is near a box, up to 1. Tint counts, since most cars share a shape."""
        tile, picture = Tile.cut(frame, box.scaled(1.4 * CONTEXT), box), self._picture()
        likeness, _ = tile.compare(picture).best()
        if is_gray(tile.pixels) or is_gray(picture):
            return likeness
        shifts = tile.pixels[4:-4, 4:-4].mean((0, 1)) - picture[2:-2, 2:-2].mean((0, 1))
        return likeness - max(float(shifts.std()) / TINT - 1, 0)

    def propose(self, frame: Frame, expected: Box, reach: float, pan: complex) -> Box | None:
        """The likeliest place within `reach` pixels that has not been tried. Those stay on the ground as it pans."""
        likeness = Tile.cut(frame, self._next_region(frame, expected, reach), expected).compare(self._picture())
        scores, middle = likeness.scores, complex(*expected.center)
        distances = np.hypot(likeness.xs - middle.real, likeness.ys[:, None] - middle.imag) / reach
        scores -= DISTANCE_WEIGHT * distances
        scores[distances > 1] = 0
        for place in (middle, *(each + pan for each in self._tried)):
            scores[likeness.around(place, expected, 0.75)] = 0
        score, place = likeness.best()
        self._tried = [*self._tried[1 - REMEMBERED :], (place if score > 0 else middle) - pan]
        return frame.nearest(Box.from_center(place.real, place.imag, *expected[2:])) if score > 0 else None

    def _picture(self) -> Pixels:
        return np.asarray(np.rint(self._mean), np.uint8)

    def _next_region(self, frame: Frame, box: Box, reach: float) -> Box:
        whole, near = tile_regions(frame, box, reach)
        # Tiles overlap by a miniature, and 1e-6 keeps rounding from adding one.
        sides = zip(whole[2:], near[2:], box.scaled(CONTEXT)[2:], strict=True)
        across, down = (1 + math.ceil((all_ - one) / (one - own) - 1e-6) for all_, one, own in sides)
        self._turn += 1
        if self._turn % 2:
            return near
        row, column = divmod(self._turn // 2 % (across * down), across)
        x = whole.x + column * (whole.width - near.width) / max(across - 1, 1)
        return near._replace(x=x, y=whole.y + row * (whole.height - near.height) / max(down - 1, 1))
