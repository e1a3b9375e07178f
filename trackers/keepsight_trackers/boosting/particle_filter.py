"""A particle filter over places. Particles are relative to the last estimate, so they follow a box that is moved."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from keepsight_trackers.boosting.haar import Floats
from keepsight_trackers.boosting.window import REACH

SHARPNESS = 10.0
MOMENTUM = 0.8
VELOCITY_NOISE, POSITION_NOISE = 0.05, 0.1
"""Standard deviations a frame, in target sizes."""
SCALE_NOISE = 0.5
"""In scale steps."""
EXPLORERS = 0.2
"""The share of particles that are thrown anywhere in reach, in case the motion model is wrong."""


def weights(scores: Floats) -> Floats:
    """w ∝ exp(SHARPNESS × score), summing to 1."""
    odds = np.exp(SHARPNESS * (scores - scores.max()))
    return np.asarray(odds / odds.sum())


@dataclass(eq=False)
class Particles:
    """Call `predict` once a frame, and then `resample` or `coast`."""

    places: Floats
    """(particles, 3)."""
    velocities: Floats
    """(particles, 2), in patch pixels a frame."""
    coasting: bool = False

    @classmethod
    def at_rest(cls, count: int) -> Self:
        """All on the target."""
        return cls(np.zeros((count, 3)), np.zeros((count, 2)))

    def predict(self, size: Floats, steps: int, rng: np.random.Generator) -> Floats:
        """v ← MOMENTUM·v + noise, x ← x + v + noise. `size` (2,) is the target's √area along each axis of the patch."""
        count = len(self.places)
        noise = rng.standard_normal((5, count)).T
        spread = POSITION_NOISE * (2 if self.coasting else 1)
        self.velocities = MOMENTUM * self.velocities + noise[:, :2] * (VELOCITY_NOISE * size)
        moves = np.column_stack([self.velocities + noise[:, 2:4] * (spread * size), noise[:, 4] * SCALE_NOISE])
        limits = np.array([REACH, REACH, steps], np.float64)
        self.places = np.minimum(np.maximum(self.places + moves, -limits), limits)
        explorers = np.flatnonzero(rng.random(count) < EXPLORERS)
        self.places[explorers, :2] = rng.uniform(-REACH, REACH, (len(explorers), 2))
        return self.places

    def resample(self, scores: Floats, estimate: Floats, rng: np.random.Generator) -> None:
        """Systematic resampling by the `weights` of the scores. The estimate becomes the origin."""
        count = len(self.places)
        chosen = weights(scores).cumsum()[:-1].searchsorted((np.arange(count) + rng.random()) / count)
        self.places, self.velocities = self.places.take(chosen, 0) - estimate, self.velocities.take(chosen, 0)
        self.coasting = False

    def coast(self) -> Floats:
        """With nothing seen, the place that the motion model expects, which becomes the origin."""
        self.places = self.places - self.places.mean(0)
        self.coasting = True
        return np.append(self.velocities.mean(0), 0)
