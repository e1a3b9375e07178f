"""The filter says which object it is and exactly where. The network says how large it is, and follows what deforms."""

from collections.abc import Sequence
from dataclasses import dataclass

from keepsight.values import Box
from keepsight_trackers.algorithm import Algorithm, Estimate, Target, View
from keepsight_trackers.eco.algorithm import EcoHc, EcoTarget
from keepsight_trackers.eco.options import EcoHcOptions
from keepsight_trackers.frame import Frame
from keepsight_trackers.fusion.options import FusionOptions
from keepsight_trackers.siamese.regression import Proposals, Regression, RegressionTarget
from keepsight_trackers.stages import Runner
from keepsight_trackers.usual import Usual

P = dict(scale="filter", pull=0.3, size=0.15, switch=1.0, span=48, factor=4.5, nrate=0.01, teach=1.0, mix=0.5, seen=0.5, lean=0.0, weak=1.0, lr=0.011)


@dataclass(kw_only=True, eq=False)
class FusionTarget(Target):
    """Both parts' targets, and their peaks."""

    filtered: EcoTarget
    matched: RegressionTarget
    filter_usual: Usual
    network_usual: Usual
    peaks: tuple[float, float] = (0, 0)
    """The filter's and the network's, at the place that `locate` last gave."""
    log: tuple = ()


class Fusion(Algorithm[FusionTarget]):
    """Both look around the same box."""

    later_share = 0.8

    def __init__(self, options: FusionOptions, runner: Runner) -> None:
        self.p = p = dict(P)
        self.seen_above = p["seen"]
        self._filter = EcoHc(EcoHcOptions(scale=p["scale"], learning_rate=p["lr"], search_factor=p["factor"]), runner)
        self._filter.least_span = p["span"]
        self._network = Regression(options.regression, runner.sibling())

    def start(self, frame: Frame, box: Box) -> FusionTarget:
        filtered, matched = self._filter.start(frame, box), self._network.start(frame, box)
        [by_filter] = self._filter.locate([View(filtered, frame, box)])
        [by_network] = self._network.locate([View(matched, frame, box)])
        return FusionTarget(
            filtered=filtered,
            matched=matched,
            filter_usual=Usual(by_filter.peak * self._filter.later_share),
            network_usual=Usual(by_network.peak * self._network.later_share),
            cg_iterations=filtered.take_iterations(),
        )

    def locate(self, views: Sequence[View[FusionTarget]]) -> list[Estimate]:
        filtered = self._filter.locate([View(target.filtered, frame, box) for target, frame, box in views])
        matched = [View(target.matched, frame, box) for target, frame, box in views]
        proposals = self._network.propose(matched, [estimate.box for estimate in filtered])
        return [self._join(*each) for each in zip(views, filtered, proposals, strict=True)]

    def learn(self, views: Sequence[View[FusionTarget]]) -> None:
        self._filter.learn([View(target.filtered, frame, box) for target, frame, box in views])
        for target, _, _ in views:
            target.filter_usual.add(target.peaks[0])
            target.network_usual.add(target.peaks[1], self.p["nrate"])
            target.cg_iterations += target.filtered.take_iterations()

    def _join(self, view: View[FusionTarget], filtered: Estimate, proposals: Proposals) -> Estimate:
        p = self.p
        (target, frame, box), (best, near) = view, proposals
        sure = target.filter_usual.share(filtered.peak)
        n_best, n_near = (target.network_usual.share(each.peak) for each in proposals)
        apart = best.box.overlap(filtered.box) < 0.3
        if apart and min(n_best, 1) - n_near > p["switch"] * sure:
            chosen, n, base, pull, sure = best, n_best, box, 1.0, 0.0
        else:
            chosen, n = (near, n_near) if apart else (best, n_best)
            base, n1 = filtered.box, min(n, 1)
            pull = p["pull"] * n1 / (p["pull"] * n1 + (1 - p["pull"]) * min(sure, 1) ** (2 * p["weak"]) + 1e-6)
            if chosen.box.overlap(filtered.box) < 0.3:
                pull = 0
        x, y = (a + pull * (b - a) for a, b in zip(filtered.box.center, chosen.box.center, strict=True))
        rate = p["size"] * min(pull / p["pull"], 2.5) * min(n, 1)
        fused = self._network.resized(frame, base, Box.from_center(x, y, *chosen.box[2:]), rate)
        region = target.filtered.region(box)
        teach = 1 if pull == 1 else p["teach"]
        px, py = target.filtered.place
        target.filtered.place = (
            px + teach * (x - filtered.box.center[0]) / region.width,
            py + teach * (y - filtered.box.center[1]) / region.height,
        )
        target.peaks = filtered.peak, chosen.peak
        target.log = sure, n, pull, n_best, n_near
        return Estimate(fused, p["mix"] * min(sure, 1.2) + (1 - p["mix"]) * min(n, 1.2))
