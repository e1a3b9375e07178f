"""The strong classifier, which serves as the on-line classifier of both trackers and as the prior."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from keepsight_trackers.boosting.haar import FEATURES, Floats, Indices, Patches
from keepsight_trackers.boosting.selectors import MEAN, RESERVES, STATISTICS, replace_worst, train


class Classifier(NamedTuple):
    """What an ensemble's selectors had picked at one moment. Each array is (selectors,)."""

    features: Indices
    thresholds: Floats
    weights: Floats
    """α / Σα, negated where the target lies below the threshold."""

    def margins(self, patches: Patches) -> Floats:
        """H̄(x) = Σ αₙ hₙ(x) / Σ αₙ for each patch, from -1 to 1."""
        above = patches.values(self.features) > self.thresholds[:, None]
        return np.asarray(2 * np.einsum("n,np->p", self.weights, above) - self.weights.sum())


@dataclass(eq=False)
class Ensemble:
    """Selectors, each with its own pool of weak classifiers."""

    features: Indices
    """(selectors, weak classifiers)."""
    pools: Floats
    """(selectors, weak classifiers, STATISTICS)."""
    picks: Indices
    votes: Floats
    lessons: int = 0

    @classmethod
    def untrained(cls, selectors: int, pool: int, rng: np.random.Generator) -> Self:
        """Random features and no votes."""
        features = rng.integers(FEATURES, size=(selectors, pool + RESERVES))
        pools = np.zeros((*features.shape, STATISTICS))
        return cls(features, pools, np.zeros(selectors, np.int64), np.zeros(selectors))

    def learn(
        self, patches: Patches, order: Indices, teacher: Floats, rng: np.random.Generator, *, semi_supervised: bool
    ) -> None:
        """Train on the patches in the given order, then try one reserve of each pool. See `selectors.train`."""
        train(self.pools, self.picks, self.votes, patches.values(self.features), order, teacher, semi_supervised)
        selectors, size = self.features.shape
        reserve = size - RESERVES + self.lessons % RESERVES
        newcomers = np.asarray(rng.integers(FEATURES, size=selectors))
        replace_worst(self.pools, self.picks, self.features, reserve, newcomers)
        self.lessons += 1

    def classifier(self) -> Classifier:
        """A copy of the present picks, which later learning does not change."""
        picked = np.arange(len(self.picks)), self.picks
        background, target = self.pools[picked][:, MEAN : MEAN + 2].T
        weights = np.sign(target - background) * self.votes / (self.votes.sum() or 1)
        return Classifier(self.features[picked], (background + target) / 2, weights)
