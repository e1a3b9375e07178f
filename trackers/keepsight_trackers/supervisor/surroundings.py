"""What stood around a target while it was in sight. None of that can be the target, however like it."""

import math

from keepsight.values import Box
from keepsight_trackers.frame import Frame
from keepsight_trackers.supervisor.miniature import CONTEXT, Tile, miniature, tile_regions

WANDER = 1.5
"""How many box sizes a thing may have strayed from its place."""
ALIKE, TWIN, TIE = 0.55, 0.8, 0.1
"""The likeness that shows two things at one place to be the same, that shows it anywhere, and that is no difference."""


class Surroundings:
    """One shrunk picture, with the target's box in it."""

    def __init__(self, frame: Frame, box: Box, pan: complex) -> None:
        _, region = tile_regions(frame, box, math.inf)
        self._tile, self._box, self._pan = Tile.cut(frame, region, box), box, pan

    def include(self, frame: Frame, candidate: Box, pan: complex) -> bool:
        """Whether a candidate was already there, as something else, by tracing it back to this picture."""
        box, place, moved = self._box, complex(*candidate.center), pan - self._pan
        picture = miniature(frame, candidate)
        likeness = self._tile.compare(picture)
        as_target = likeness.best_around(complex(*box.center), box, 0.5)
        likeness.scores[likeness.around(complex(*box.center), box, 0.7)] = -1
        # It may have stayed on the ground, or kept pace with the camera.
        if max(likeness.best_around(each, box, WANDER) for each in (place - moved, place)) > max(as_target, ALIKE):
            return True
        as_twin, twin = likeness.best()
        if as_twin < max(as_target - TIE, TWIN):
            return False
        # It could be a twin that has come from further off, unless that twin is still where it was.
        twin += moved
        there = Box.from_center(twin.real, twin.imag, *box[2:]).scaled(CONTEXT * (1 + 2 * WANDER))
        return Tile.cut(frame, there, box).compare(picture).best()[0] < as_twin - 2 * TIE
