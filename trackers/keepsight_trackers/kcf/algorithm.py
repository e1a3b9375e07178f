"""KCF's three verbs. The robust trackers differ from it only in the label that they fit."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from keepsight.values import Box
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.features.fhog import Fhog
from keepsight_trackers.frame import Frame
from keepsight_trackers.kcf import losses
from keepsight_trackers.kcf.kernel import GaussianKernel
from keepsight_trackers.kcf.options import KcfOptions, RobustKcfOptions
from keepsight_trackers.peak import PeakFinder
from keepsight_trackers.scale_filter import ScaledTarget, ScaleFilter
from keepsight_trackers.stages import Inputs, Runner, State

CELL, CELLS = 4, 32
SPAN = 3
"""The sampled window's size, in target sizes."""
LABEL_WIDTH = 0.1
"""The label's σ, in target sizes."""


class Kcf(Algorithm[ScaledTarget]):
    """Ridge regression on all cyclic shifts of a patch's fHOG, through a Gaussian kernel."""

    seen_above = 0.5

    def __init__(self, options: KcfOptions, runner: Runner) -> None:
        self._options, self._runner = options, runner
        self._fhog = Fhog(CELLS * CELL, CELL, runner.device)
        self._kernel = GaussianKernel(CELLS, Fhog.channels, runner)
        self._peaks = PeakFinder(CELLS, runner)
        self._scale_filter = ScaleFilter(runner) if options.scale == "filter" else None
        self._window = runner.constant(np.outer(np.hanning(CELLS), np.hanning(CELLS)))
        bell = np.exp(-0.5 * (np.fft.fftfreq(CELLS) * SPAN / LABEL_WIDTH) ** 2)
        self._label = torch.from_numpy(np.fft.rfft2(np.outer(bell, bell))).to(runner.device)

    def start(self, frame: Frame, box: Box) -> ScaledTarget:
        view = View(ScaledTarget(row=self._runner.new_row()), frame, box)
        self._runner.run(self._start, [view], cut)
        if self._scale_filter:
            self._scale_filter.start(view)
        return view.target

    def locate(self, views: Sequence[View[ScaledTarget]]) -> list[Estimate]:
        found, read = [], self._peaks.refine if self._options.subcell else self._peaks.on_grid
        for (_, frame, box), probe in zip(views, self._runner.run(self._locate, views, cut).tolist(), strict=True):
            (height, x, y), region = read(probe), _region(box)
            found.append(Estimate(frame.nearest(box.moved(x * region.width, y * region.height)), height / CELLS**2))
        return self._scale_filter.resize(views, found) if self._scale_filter else found

    def learn(self, views: Sequence[View[ScaledTarget]]) -> None:
        self._runner.run(self._learn, views, cut)
        if self._scale_filter:
            self._scale_filter.learn(views)

    def fitted_label(self, kernel: Tensor) -> Tensor:
        """The spectrum of the response that the filter is taught to give, on a patch with this k̂ˣˣ."""
        return self._label

    def response(self, state: State, patch: Tensor) -> Tensor:
        """The spectrum α̂ k̂ᶻˣ: (targets, side, side, 3) -> (targets, N, N/2 + 1)."""
        return self._kernel.between(self._features(patch), state["template"]).mul_(state["alpha"])

    def _features(self, patch: Tensor) -> Tensor:
        return torch.fft.rfft2(self._fhog(patch).mul_(self._window))

    def _train(self, patch: Tensor) -> tuple[Tensor, Tensor]:
        """x̂, and α̂ = ŷ / (k̂ˣˣ + λ)."""
        x = self._features(patch)
        kernel = self._kernel.with_itself(x)
        return x, self.fitted_label(kernel) / (kernel + losses.RIDGE)

    def _start(self, state: State, patch: Tensor) -> None:
        state["template"], state["alpha"] = self._train(patch)

    def _locate(self, state: State, patch: Tensor) -> Tensor:
        return self._peaks.probe(self.response(state, patch).to(torch.complex64).roll(CELLS // 2, 1))

    def _learn(self, state: State, patch: Tensor) -> None:
        rate = self._options.learning_rate
        for name, new in zip(("template", "alpha"), self._train(patch), strict=True):
            state[name] = state[name].mul_(1 - rate).add_(new, alpha=rate)


class RobustKcf(Kcf):
    """KCF that fits the label less an error map, which is found afresh on every frame."""

    loss: ClassVar[losses.Loss]

    def __init__(self, options: RobustKcfOptions, runner: Runner) -> None:
        super().__init__(options, runner)
        self._tau, self._iterations = options.tau, options.iterations

    def fitted_label(self, kernel: Tensor) -> Tensor:
        return self._label - losses.error_map(kernel, self._label, type(self).loss, self._tau, self._iterations)


class KcfL1(RobustKcf):
    """For abrupt, large changes, such as occlusion."""

    loss = losses.l1


class KcfElasticNet(RobustKcf):
    """For both abrupt and gradual changes."""

    loss = losses.elastic_net


class KcfL21(RobustKcf):
    """For changes that are coherent in space."""

    loss = losses.l21


def cut(view: View[ScaledTarget]) -> Inputs:
    """The window around a view's box."""
    return (view.frame.patch(_region(view.box), CELLS * CELL, CELLS * CELL),)


def _region(box: Box) -> Box:
    """A window whose shape is half way from the box's to a square, so that a thin target has room to move sideways."""
    widening = (box.height / box.width) ** 0.25
    return Box.from_center(*box.center, box.width * SPAN * widening, box.height * SPAN / widening)
