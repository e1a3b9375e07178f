"""Selectors over pools of weak classifiers: the part of on-line boosting that must go one step at a time.

`pools` is (selectors, weak classifiers, 6) and holds the statistics named below. A weak classifier says "target" when
its feature's value is nearer to the target's mean than to the background's. The last `RESERVES` of each pool are
trained like the others, but cannot be picked.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from keepsight_trackers.boosting.haar import Floats, Indices

STATISTICS = 6
MEAN, COUNT = 0, 2
"""Each is followed by its twin: the background's comes first, then the target's."""
WRONG, TOTAL = 4, 5
"""The importance that has been misjudged, and all that has been seen."""

RESERVES = 2
MEMORY = 1000.0
"""The count at which a mean stops settling, so that it can always move."""
MAX_IMPORTANCE = 11.0
GAIN = 2.0
"""Stretches margins, which lie in -1..1, over the bend of tanh."""


@njit(cache=True, nogil=True, error_model="numpy")
def train(
    pools: Floats,
    picks: Indices,
    votes: Floats,
    values: NDArray[np.int32],
    order: Indices,
    teacher: Floats,
    semi_supervised: bool,
) -> None:
    """Pass the patches named by `order` down the selectors, each of which trains its pool, picks and renews its vote.

    `values` is (selectors, weak classifiers, patches), and `teacher` (patches,) holds labels or the prior's margins.
    Supervised, λ starts at 1 and is multiplied by √(ε / (1 − ε)) after a right pick, and divided after a wrong one.
    Semi-supervised, z = tanh(g·teacher) − tanh(g·Hₙ₋₁ / Σα) gives each selector the label sign z and λ = |z|.
    """
    selectors, size, _ = pools.shape
    for patch in order:
        all_votes = 1e-9
        for n in range(selectors):
            all_votes += votes[n]
        belief = math.tanh(GAIN * teacher[patch])
        label, importance, partial = int(belief > 0), 1.0, 0.0
        for n in range(selectors):
            if semi_supervised:
                z = belief - math.tanh(GAIN * partial / all_votes)
                label, importance = int(z > 0), abs(z)
            showings = 1 + importance
            least, pick_is_right = 1.0, False
            for weak in range(size):
                value, count = values[n, weak, patch], pools[n, weak, COUNT + label] + showings
                pools[n, weak, COUNT + label] = count if count < MEMORY else MEMORY
                pools[n, weak, MEAN + label] += (value - pools[n, weak, MEAN + label]) * showings / count
                right = abs(value - pools[n, weak, MEAN + label]) < abs(value - pools[n, weak, MEAN + 1 - label])
                pools[n, weak, WRONG] += importance * (not right)
                pools[n, weak, TOTAL] += importance
                error = _error(pools[n, weak, WRONG], pools[n, weak, TOTAL])
                if error < least and weak < size - RESERVES:
                    least, pick_is_right, picks[n] = error, right, weak
            partial += votes[n] if pick_is_right == label else -votes[n]
            odds = (1 - least) / least if least < 0.5 else 1.0
            votes[n] = math.log(odds)
            if not semi_supervised:
                importance *= math.sqrt(1 / odds if pick_is_right else odds)
                importance = importance if importance < MAX_IMPORTANCE else MAX_IMPORTANCE


@njit(cache=True, nogil=True, error_model="numpy")
def replace_worst(pools: Floats, picks: Indices, features: Indices, reserve: int, newcomers: Indices) -> None:
    """In each pool, a reserve takes the worst unpicked classifier's seat if it errs less. A newcomer takes its own."""
    selectors, size, _ = pools.shape
    for n in range(selectors):
        seat, worst = reserve, _error(pools[n, reserve, WRONG], pools[n, reserve, TOTAL])
        for weak in range(size - RESERVES):
            error = _error(pools[n, weak, WRONG], pools[n, weak, TOTAL])
            if error > worst and weak != picks[n]:
                seat, worst = weak, error
        features[n, seat] = features[n, reserve]
        features[n, reserve] = newcomers[n]
        for statistic in range(STATISTICS):
            pools[n, seat, statistic] = pools[n, reserve, statistic]
            pools[n, reserve, statistic] = 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def _error(wrong: float, total: float) -> float:
    """ε = wrong / (right + wrong), with both starting at 1."""
    return (wrong + 1) / (total + 2)
