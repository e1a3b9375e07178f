"""The two boosting trackers. They differ only in who labels the update patches, and so in the rule of importance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keepsight.values import Box
from keepsight_trackers.algorithm import Algorithm, Estimate, Target, View
from keepsight_trackers.boosting import update_patches, virtual_samples
from keepsight_trackers.boosting.ensemble import Classifier, Ensemble
from keepsight_trackers.boosting.haar import PATCH, Floats, Patches
from keepsight_trackers.boosting.options import BoostOptions, SemiBoostOptions
from keepsight_trackers.boosting.particle_filter import Particles, weights
from keepsight_trackers.boosting.update_patches import Scan
from keepsight_trackers.boosting.window import BOX, CONTEXT, REACH, SCALE_STEP, Window, grid
from keepsight_trackers.frame import Frame

MIN_REGION = 16
"""In frame pixels. A smaller target gets more context, or it would have no texture and outrun its window."""
DISTANCE_COST = 0.7
"""The margin that a place forfeits at one target size away, so that a far look-alike does not win by a hair."""
REFINE_REACH = 2
SCALE_RATE = 0.7
"""The share of a measured change of scale that is taken."""
PRIOR_POOL = 6


@dataclass(kw_only=True, eq=False)
class BoostTarget(Target):
    """Arrays and a generator, shared with no other target."""

    context: tuple[float, float]
    """The region's width and height over the box's."""
    ensemble: Ensemble
    prior: Classifier | None
    particles: Particles | None
    """None for dense search."""
    rng: np.random.Generator
    scan: Scan | None = None
    """The last search, if it found the target."""


class Boost(Algorithm[BoostTarget]):
    """On-line boosting that takes whatever it tracked to be the target."""

    seen_above = 0.3
    semi_supervised = False

    def __init__(self, options: BoostOptions, runner: object) -> None:
        self._options = options
        self._steps = 1 if options.scale else 0
        self._everywhere = grid(REACH, self._steps)
        self._neighbours = grid(REFINE_REACH, self._steps)

    def start(self, frame: Frame, box: Box) -> BoostTarget:
        options, rng = self._options, np.random.default_rng(self._options.seed)
        context = max(CONTEXT, MIN_REGION / box.width), max(CONTEXT, MIN_REGION / box.height)
        lessons = virtual_samples.virtual_lessons(frame, _region(box, context), rng)
        return BoostTarget(
            context=context,
            ensemble=self._trained(options.selectors, options.pool, lessons, rng),
            prior=self._prior(lessons, rng),
            particles=Particles.at_rest(options.particles) if options.search == "particles" else None,
            rng=rng,
        )

    def locate(self, views: Sequence[View[BoostTarget]]) -> list[Estimate]:
        return [self._locate(*view) for view in views]

    def learn(self, views: Sequence[View[BoostTarget]]) -> None:
        for target, frame, box in views:
            if target.scan is None:
                continue
            places = update_patches.choose(self._options.update_patches, target.scan, target.rng)
            patches = Window(frame, _region(box, target.context)).patches(places)
            teacher = update_patches.LABELS if target.prior is None else target.prior.margins(patches)
            target.ensemble.learn(
                patches, update_patches.ORDER, teacher, target.rng, semi_supervised=self.semi_supervised
            )

    def _prior(self, lessons: list[Patches], rng: np.random.Generator) -> Classifier | None:
        return None

    def _trained(self, selectors: int, pool: int, lessons: list[Patches], rng: np.random.Generator) -> Ensemble:
        ensemble, labels = Ensemble.untrained(selectors, pool, rng), virtual_samples.LABELS
        for patches in lessons:
            ensemble.learn(patches, np.arange(len(labels)), labels, rng, semi_supervised=self.semi_supervised)
        return ensemble

    def _locate(self, target: BoostTarget, frame: Frame, box: Box) -> Estimate:
        region, particles = _region(box, target.context), target.particles
        window, classifier = Window(frame, region, self._steps), target.ensemble.classifier()
        size = BOX * math.sqrt(region.width * region.height) / np.array([region.width, region.height])

        places = particles.predict(size, self._steps, target.rng) if particles else self._everywhere
        margins = classifier.margins(window.patches(places))
        scores = margins - np.square(places[:, :2]) @ (DISTANCE_COST / size**2)
        place, peak = self._refine(classifier, window, places[scores.argmax()])

        if peak > 0:
            target.scan = Scan(places - place, margins)
            if particles:
                particles.resample(scores, place, target.rng)
        else:
            target.scan = None
            place = particles.coast() if particles else np.zeros(3)
        x, y, steps = place.tolist()
        moved = box.moved(x * region.width / PATCH, y * region.height / PATCH)
        return Estimate(frame.nearest(frame.resized(moved, SCALE_STEP**steps)), peak)

    def _refine(self, classifier: Classifier, window: Window, best: Floats) -> tuple[Floats, float]:
        """The weighted mean of the places round the best one, and their peak: a patch a pixel off is label noise."""
        places = self._neighbours + best.round() * (1, 1, 0)
        margins = classifier.margins(window.patches(places))
        return weights(margins) @ places * (1, 1, SCALE_RATE), float(margins.max())


class SemiBoost(Boost):
    """On-line boosting that has no labels after the first frame, only the opinion of a prior frozen there."""

    # The prior caps the margin, which therefore sinks as the target's look changes. Its sign is what counts.
    seen_above = 0.05
    semi_supervised = True

    def __init__(self, options: SemiBoostOptions, runner: object) -> None:
        super().__init__(options, runner)
        self._prior_selectors = options.prior_selectors

    def _prior(self, lessons: list[Patches], rng: np.random.Generator) -> Classifier:
        return self._trained(self._prior_selectors, PRIOR_POOL, lessons, rng).classifier()


def _region(box: Box, context: tuple[float, float]) -> Box:
    return Box.from_center(*box.center, box.width * context[0], box.height * context[1])
