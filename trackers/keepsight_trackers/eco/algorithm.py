"""ECO's three verbs: the geometry and the schedule, on the host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from keepsight.values import Box
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.eco.factorization import principal_components
from keepsight_trackers.eco.features import Deep, HandCrafted
from keepsight_trackers.eco.model import FIRST_ROUNDS, FIRST_STEPS, Model
from keepsight_trackers.eco.options import EcoHcOptions
from keepsight_trackers.eco.penalty import gaussian_label, squared_penalty
from keepsight_trackers.features.colour_names import is_gray
from keepsight_trackers.frame import Frame
from keepsight_trackers.scale_filter import ScaledTarget, ScaleFilter
from keepsight_trackers.stages import Inputs, Runner

MAX_SHARE = 0.7
"""The most of a sample's side that a box may fill. The sample is stretched to hold a longer one."""
SIZE_STEP = 1.025


@dataclass(kw_only=True, eq=False)
class EcoTarget(ScaledTarget):
    """The host's part of a target. A place is x and y from a sample's middle, in shares of its side."""

    share: tuple[float, float]
    """The box's width and height as shares of the sample's."""
    gray: bool = False
    size: int = 0
    """At which of the searched sizes `locate` last found it."""
    place: tuple[float, float] = (0, 0)
    """Where `locate` last found it."""
    waiting: list[tuple[float, float]] = field(default_factory=list)
    """Its place in each sample that waits for the next training."""

    def region(self, box: Box) -> Box:
        """The part of the frame that is sampled around a box."""
        return Box.from_center(*box.center, box.width / self.share[0], box.height / self.share[1])

    def correct(self, searched: Box, x: float, y: float) -> None:
        """Learn it so many pixels from where `locate` found it around that box."""
        region = self.region(searched)
        self.place = self.place[0] + x / region.width, self.place[1] + y / region.height


class EcoHc(Algorithm[EcoTarget]):
    """ECO on hand-crafted features."""

    features: ClassVar[type[HandCrafted]] = HandCrafted
    least_span = 96
    """The searched square's least side, in the first frame's pixels. A small target moves as far as a large one."""

    def __init__(self, options: EcoHcOptions, runner: Runner) -> None:
        features = self.features(runner.device)
        self._options, self._runner, self._side = options, runner, features.side
        self._model = Model(features, options, runner)
        self._scale_filter = ScaleFilter(runner) if options.scale == "filter" else None
        reach = options.search_steps if options.scale == "search" else 0
        self._sizes = [SIZE_STEP**step for step in sorted(range(-reach, reach + 1), key=abs)]  # a tie keeps the size

    def start(self, frame: Frame, box: Box) -> EcoTarget:
        span = max(self._options.search_factor * math.sqrt(box.width * box.height), self.least_span)
        share = min(box.width / span, MAX_SHARE), min(box.height / span, MAX_SHARE)
        target = EcoTarget(row=self._runner.new_row(), share=share, cg_iterations=FIRST_ROUNDS * FIRST_STEPS)
        # Copies of the first sample bring the first training forward, so that targets that start together do not train
        # together. The box decides how many, since nothing else about the load may change a result.
        target.waiting = [(0.0, 0.0)] * (round(sum(box)) % self._options.train_every)
        view, model = View(target, frame, box), self._model
        patch = frame.patch(target.region(box), self._side, self._side)
        target.gray = is_gray(patch)
        sample = patch, np.array(target.gray, np.int32)

        [covariances] = self._runner.run(model.covariances, [view], lambda _: sample)
        projections = principal_components(covariances, model.blocks)
        label = gaussian_label(model.domain.finest, *share)[None]
        penalties = [squared_penalty(cells, *share)[None] for cells in model.domain.cells]
        self._runner.run(model.start, [view], lambda _: (*sample, label, *projections, *penalties))
        if self._scale_filter:
            self._scale_filter.start(view)
        return target

    def locate(self, views: Sequence[View[EcoTarget]]) -> list[Estimate]:
        probes = self._runner.run(self._model.locate, views, self._cut).tolist()
        found = [self._best_size(view, each) for view, each in zip(views, probes, strict=True)]
        return self._scale_filter.resize(views, found) if self._scale_filter else found

    def learn(self, views: Sequence[View[EcoTarget]]) -> None:
        if self._scale_filter:
            self._scale_filter.learn(views)
        self._runner.run(self._model.keep, views, lambda v: (np.array(v.target.size), np.array(len(v.target.waiting))))
        for target, _, _ in views:
            target.waiting.append(target.place)
        due = [view for view in views if len(view.target.waiting) == self._options.train_every]
        # Emptied first, so that a training that fails leaves no target with more samples than it has slots.
        places = {target: np.array(target.waiting, np.float32) for target, _, _ in due}
        for target in places:
            target.waiting.clear()
            target.cg_iterations += self._options.cg_steps
        if due:
            self._runner.run(self._model.train, due, lambda view: (places[view.target],))

    def _cut(self, view: View[EcoTarget]) -> Inputs:
        region = view.target.region(view.box)
        patches = [view.frame.patch(region.scaled(size), self._side, self._side) for size in self._sizes]
        return np.array(patches), np.full(len(patches), view.target.gray, np.int32)

    def _best_size(self, view: View[EcoTarget], probes: list[list[float]]) -> Estimate:
        target, frame, box = view
        peaks = [self._model.peaks.refine(probe) for probe in probes]
        target.size = max(range(len(peaks)), key=lambda size: peaks[size].height)
        (height, x, y), factor = peaks[target.size], self._sizes[target.size]
        target.place, region = (x, y), target.region(box.scaled(factor))
        return Estimate(frame.nearest(frame.resized(box, factor).moved(x * region.width, y * region.height)), height)


class Eco(EcoHc):
    """ECO on deep features."""

    features = Deep
