"""The choice of the patches that are learned from in each frame."""

from typing import NamedTuple

import numpy as np

from keepsight_trackers.boosting.haar import PATCH, Floats
from keepsight_trackers.boosting.options import UpdatePatches
from keepsight_trackers.boosting.particle_filter import SHARPNESS
from keepsight_trackers.boosting.window import REACH, apart

CORNERS: Floats = np.array([[0, 0, 0], [-1, -1, 0], [1, -1, 0], [-1, 1, 0], [1, 1, 0]]) * (PATCH / 2)
"""The tracked patch, and the corners of a search region of twice its side."""
LABELS = np.array([1.0, -1, -1, -1, -1])
ORDER = np.array([1, 0, 2, 0, 3, 0, 4, 0])
"""Each of the others alternates with the tracked patch, so that the classes are balanced."""

_RANDOM_DRAWS = 32


class Scan(NamedTuple):
    """The places that a search scored, relative to its estimate, and their margins."""

    places: Floats
    margins: Floats


def choose(method: UpdatePatches, scan: Scan, rng: np.random.Generator) -> Floats:
    """(5, 3) places: the tracked patch, and four that lie apart from it and from each other."""
    match method:
        case "distractors":
            return _best_apart(scan.places, scan.margins)
        case "particles":
            # Ranking by log weight plus Gumbel noise is drawing by weight, without replacement.
            return _best_apart(scan.places, SHARPNESS * scan.margins + rng.gumbel(size=len(scan.margins)))
        case "random":
            return _best_apart(rng.uniform(-REACH, REACH, (_RANDOM_DRAWS, 3)), np.zeros(_RANDOM_DRAWS))
        case "corners":
            return CORNERS


def _best_apart(places: Floats, merits: Floats) -> Floats:
    """Non-maximum suppression. Corners stand in if the places run out."""
    chosen = CORNERS.copy()
    for slot in range(1, len(chosen)):
        merits = np.where(apart(places, chosen[slot - 1]), merits, -np.inf)
        best = merits.argmax()
        if merits[best] == -np.inf:
            break
        chosen[slot, :2] = places[best, :2]
    return chosen
