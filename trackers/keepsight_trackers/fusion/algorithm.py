"""Fusion's three verbs: a filter that knows its target from its neighbours, and a network that knows it in any pose."""

from collections.abc import Sequence
from dataclasses import dataclass

from keepsight.values import Box
from keepsight_trackers.algorithm import Algorithm, Estimate, Target, View
from keepsight_trackers.eco.algorithm import EcoHc, EcoTarget
from keepsight_trackers.eco.options import EcoHcOptions
from keepsight_trackers.frame import Frame
from keepsight_trackers.fusion.options import FusionOptions
from keepsight_trackers.fusion.verdict import NETWORK_PEAKS, History, Verdict, rest, weigh
from keepsight_trackers.siamese.regression import Regression, RegressionTarget
from keepsight_trackers.stages import Runner

ASPECT_RATE = 0.025
"""How fast a box goes back to its first shape. A network goes on agreeing with a box that an occluder once cut."""


class _Filter(EcoHc):
    least_span = 48  # the network follows a small target's fast moves, so the filter can see less of the background


@dataclass(kw_only=True, eq=False)
class FusionTarget(Target):
    """Both parts' targets, and what lies between them."""

    filtered: EcoTarget
    matched: RegressionTarget
    history: History
    aspect: float
    """The first box's width over its height."""
    stray: tuple[float, float] = (0, 0)
    """The network's own place, from the box's. Searching from there keeps the filter from dragging it along."""
    noted: tuple[float, tuple[float, float], Verdict]
    """The filter's peak, the stray and the verdict of the last `locate`."""
    learned: bool = False
    """Whether that look was accepted. After one that was not, the filter may not answer alone."""


class Fusion(Algorithm[FusionTarget]):
    """Both parts search, unless the network may `rest`. `weigh` joins them, and the filter learns at the joint box."""

    seen_above, calibrated = 0.48, True

    def __init__(self, options: FusionOptions, runner: Runner) -> None:
        self._filter = _Filter(EcoHcOptions(learning_rate=0.011, cg_steps=3), runner)
        self._network, self._ends = Regression(options.regression, runner.sibling()), NETWORK_PEAKS[options.network]

    def start(self, frame: Frame, box: Box) -> FusionTarget:
        filtered, matched = self._filter.start(frame, box), self._network.start(frame, box)
        [itself] = self._filter.locate([View(filtered, frame, box)])
        history, iterations = History(box, itself.peak * self._filter.later_share), filtered.take_iterations()
        return FusionTarget(
            filtered=filtered,
            matched=matched,
            history=history,
            aspect=box.width / box.height,
            noted=(itself.peak, (0, 0), history.verdict),
            cg_iterations=iterations,
        )

    def locate(self, views: Sequence[View[FusionTarget]]) -> list[Estimate]:
        filtered = self._filter.locate([View(target.filtered, frame, box) for target, frame, box in views])
        verdicts = [
            rest(box, estimate, target.stray, target.history) if target.learned else None
            for (target, _, box), estimate in zip(views, filtered, strict=True)
        ]
        asked = [(view, each) for view, each, verdict in zip(views, filtered, verdicts, strict=True) if not verdict]
        matched = [View(target.matched, frame, box.moved(*target.stray)) for (target, frame, box), _ in asked]
        proposals = iter(self._network.propose(matched, [estimate.box for _, estimate in asked]))
        return [
            self._join(view, each, verdict or weigh(view.box, each, next(proposals), view.target.history, self._ends))
            for view, each, verdict in zip(views, filtered, verdicts, strict=True)
        ]

    def learn(self, views: Sequence[View[FusionTarget]]) -> None:
        self._filter.learn([View(target.filtered, frame, box) for target, frame, box in views])
        for target, _, _ in views:
            peak, target.stray, verdict = target.noted
            target.learned = True
            target.history.add(peak, verdict)
            target.cg_iterations += target.filtered.take_iterations()

    def _join(self, view: View[FusionTarget], filtered: Estimate, verdict: Verdict) -> Estimate:
        target, frame, last = view
        (filter_x, filter_y), (network_x, network_y) = filtered.box.center, verdict.proposal.center
        x, y = verdict.pull * (network_x - filter_x), verdict.pull * (network_y - filter_y)
        growth = (filtered.box.width / last.width) ** (1 - verdict.lead)
        stretch = (target.aspect * last.height / last.width) ** (ASPECT_RATE / 2)
        scaled = last._replace(width=last.width * growth * stretch, height=last.height * growth / stretch)
        placed = Box.from_center(filter_x + x, filter_y + y, *verdict.proposal[2:])
        target.filtered.correct(last, x, y)
        target.noted = filtered.peak, (network_x - filter_x - x, network_y - filter_y - y), verdict
        target.learned = False
        return Estimate(self._network.resized(frame, scaled, placed, verdict.size_rate), verdict.score)
