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
from keepsight_trackers.tune import P

CELL = 4


class Kcf(Algorithm[ScaledTarget]):
    """Ridge regression on all cyclic shifts of a gray patch's fHOG, through a Gaussian kernel."""

    def __init__(self, options: KcfOptions, runner: Runner) -> None:
        self._options, self._runner = options, runner
        self.cells = cells = P("cells", 32)
        self.window = P("window", 2.5)
        self._fhog = Fhog(cells * CELL, CELL, runner.device)
        self._kernel = GaussianKernel(cells, Fhog.channels, runner)
        self._peaks = PeakFinder(cells, runner)
        self._scale_filter = ScaleFilter(runner) if options.scale == "filter" else None
        self._hann = runner.constant(np.outer(np.hanning(cells), np.hanning(cells)))
        bell = np.exp(-0.5 * (np.fft.fftfreq(cells) * self.window / P("sig", 0.1)) ** 2)
        self._label = torch.from_numpy(np.fft.rfft2(np.outer(bell, bell))).to(runner.device)

    def start(self, frame: Frame, box: Box) -> ScaledTarget:
        view = View(ScaledTarget(row=self._runner.new_row()), frame, box)
        self._runner.run(self._start, [view], self._cut)
        if self._scale_filter:
            self._scale_filter.start(view)
        return view.target

    def locate(self, views: Sequence[View[ScaledTarget]]) -> list[Estimate]:
        moved, peaks = [], []
        for view, probe in zip(views, self._runner.run(self._locate, views, self._cut).tolist(), strict=True):
            peak, x, y = self._peaks.refine(probe) if self._options.subcell else self._peaks.on_grid(probe)
            region = self._region(view.box)
            moved.append(View(view.target, view.frame, view.frame.nearest(view.box.moved(x * region.width, y * region.height))))
            peaks.append(peak)
        boxes = self._scale_filter.resize(moved) if self._scale_filter else [view.box for view in moved]
        return [Estimate(box, peak) for box, peak in zip(boxes, peaks, strict=True)]

    def learn(self, views: Sequence[View[ScaledTarget]]) -> None:
        self._runner.run(self._learn, views, self._cut)
        if self._scale_filter:
            self._scale_filter.learn(views)

    def fitted_label(self, kernel: Tensor) -> Tensor:
        """The spectrum that the filter is taught to give, for a patch with this k̂ˣˣ."""
        return self._label

    def response(self, state: State, patch: Tensor) -> Tensor:
        """α̂ k̂ᶻˣ: (n, side, side) -> (n, N, N/2 + 1)."""
        return self._kernel.between(self._features(patch), state["template"]).mul_(state["alpha"])

    def _region(self, box):
        a = (box.height / box.width) ** P("iso", 0.0)
        return Box.from_center(*box.center, box.width * self.window * a, box.height * self.window / a)

    def _cut(self, view: View[ScaledTarget]) -> Inputs:
        side = self.cells * CELL
        return (view.frame.patch(self._region(view.box), side, side, channels=P("ch", 1)).reshape(side, side, -1),)

    def _features(self, patch: Tensor) -> Tensor:
        return torch.fft.rfft2(self._fhog(patch).mul_(self._hann))

    def _train(self, patch: Tensor) -> tuple[Tensor, Tensor]:
        """x̂, and α̂ = ŷ / (k̂ˣˣ + λ)."""
        x = self._features(patch)
        kernel = self._kernel.with_itself(x)
        return x, self.fitted_label(kernel) / (kernel + P("ridge", losses.RIDGE))

    def _start(self, state: State, patch: Tensor) -> None:
        state["template"], state["alpha"] = self._train(patch)

    def _locate(self, state: State, patch: Tensor) -> Tensor:
        return self._peaks.probe(self.response(state, patch).to(torch.complex64).roll(self.cells // 2, 1) / self.cells**2)

    def _learn(self, state: State, patch: Tensor) -> None:
        for name, new in zip(("template", "alpha"), self._train(patch), strict=True):
            state[name] = state[name].mul_(1 - self._options.learning_rate).add_(new, alpha=self._options.learning_rate)


class RobustKcf(Kcf):
    """KCF that fits the label less an error map, which is found afresh on every frame."""

    loss: ClassVar[losses.Loss]

    def __init__(self, options: RobustKcfOptions, runner: Runner) -> None:
        super().__init__(options, runner)
        self._tau, self._iterations = options.tau, options.iterations

    def fitted_label(self, kernel: Tensor) -> Tensor:
        return self._label - losses.error_map(kernel, self._label, type(self).loss, self._tau, self._iterations)


class KcfL1(RobustKcf):
    loss = losses.l1


class KcfElasticNet(RobustKcf):
    loss = losses.elastic_net


class KcfL21(RobustKcf):
    loss = losses.l21
