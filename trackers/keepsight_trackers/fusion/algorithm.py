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

P = dict(scale="filter", lo=.25, hi=.55, p0=.2, p1=.9, s0=.1, s1=.4, gap=0.4, wait=3, jump=.7, seen=0.48, lr=0.011, span=48, factor=4.5, rob=1, mix=.45, strong=0, keep=1, floor=.07, inst=.3, sf=1)


@dataclass(kw_only=True, eq=False)
class FusionTarget(Target):
    """Both parts' targets, and their peaks."""

    filtered: EcoTarget
    matched: RegressionTarget
    filter_usual: Usual
    dissent: int = 0
    off: complex = 0j
    noff: complex = 0j
    dissents: bool = False
    peaks: tuple[float, float] = (0, 0)
    """The filter's and the network's, at the place that `locate` last gave."""
    log: tuple = ()


class Fusion(Algorithm[FusionTarget]):
    """Both look around the same box."""

    calibrated = True

    def __init__(self, options: FusionOptions, runner: Runner) -> None:
        self.p = p = dict(P)
        self.seen_above = p["seen"]
        self._strong = p["strong"] or {"siamrpn": (-4, 6), "nanotrack": (1.0, 7.5)}[options.network]
        self._filter = EcoHc(EcoHcOptions(scale=p["scale"], learning_rate=p["lr"], search_factor=p["factor"]), runner)
        self._filter.least_span = p["span"]
        self._network = Regression(options.regression, runner.sibling())

    def start(self, frame: Frame, box: Box) -> FusionTarget:
        filtered, matched = self._filter.start(frame, box), self._network.start(frame, box)
        [by_filter] = self._filter.locate([View(filtered, frame, box)])
        return FusionTarget(
            filtered=filtered,
            matched=matched,
            filter_usual=Usual(by_filter.peak * self._filter.later_share),
            cg_iterations=filtered.take_iterations(),
        )

    def locate(self, views: Sequence[View[FusionTarget]]) -> list[Estimate]:
        filtered = self._filter.locate([View(target.filtered, frame, box) for target, frame, box in views])
        matched = [View(target.matched, frame, box.moved(target.off.real, target.off.imag)) for target, frame, box in views]
        proposals = self._network.propose(matched, [estimate.box for estimate in filtered])
        return [self._join(*each) for each in zip(views, filtered, proposals, strict=True)]

    def learn(self, views: Sequence[View[FusionTarget]]) -> None:
        self._filter.learn([View(target.filtered, frame, box) for target, frame, box in views])
        for target, _, _ in views:
            target.filter_usual.add(target.peaks[0])
            target.dissent = (target.dissent + 1) * target.dissents
            target.off = target.noff * self.p["keep"]
            target.cg_iterations += target.filtered.take_iterations()

    def _join(self, view: View[FusionTarget], filtered: Estimate, proposals: Proposals) -> Estimate:
        p = self.p
        (target, frame, box), (best, near) = view, proposals
        sure = min(max((filtered.peak - p["floor"]) / max(target.filter_usual.peak - p["floor"], .05), 0), 1)
        n_best, n_near = (min(max((each.peak - self._strong[0]) / (self._strong[1] - self._strong[0]), 0), 1) for each in proposals)
        apart = best.box.overlap(filtered.box) < 0.3
        chosen, n = (near, n_near) if apart else (best, n_best)
        level = target.filter_usual.peak + p["inst"] * (filtered.peak - target.filter_usual.peak)
        lead = 1 - min(max((level - p["lo"]) / (p["hi"] - p["lo"]), 0), 1)
        target.dissents = apart and n_best - n_near > p["gap"] * (1.25 - lead)
        if target.dissents and (target.dissent >= p["wait"] * (1 - lead) * 1.5 or sure + n_near < p["jump"]):
            chosen, n, pull, sure, lead = best, n_best, 1.0, 0.0, 1
            agree = best.box.overlap(Box.from_center(*best.box.center, *box[2:]))
        else:
            agree = chosen.box.overlap(filtered.box)
            w = p["p0"] + lead * (p["p1"] - p["p0"])
            n1 = w * n * min(agree / 0.5, 1) ** (1 - lead)
            pull = n1 / (n1 + (1 - w) * sure + 1e-6)
        base = box.scaled((filtered.box.width / box.width) ** (1 - lead * p["sf"]))
        x, y = (a + pull * (b - a) for a, b in zip(filtered.box.center, chosen.box.center, strict=True))
        rate = (p["s0"] + lead * (p["s1"] - p["s0"])) * n * min(agree / 0.75, 1) ** p["rob"]
        fused = self._network.resized(frame, base, Box.from_center(x, y, *chosen.box[2:]), rate)
        target.noff = complex(*chosen.box.center) - complex(x, y)
        region = target.filtered.region(box)
        px, py = target.filtered.place
        target.filtered.place = (
            px + (x - filtered.box.center[0]) / region.width,
            py + (y - filtered.box.center[1]) / region.height,
        )
        target.peaks = filtered.peak, chosen.peak
        target.log = sure, n, pull, n_best, n_near, filtered.peak, best.peak, near.peak, *filtered.box, *best.box, *near.box
        return Estimate(fused, p["mix"] * sure + (1 - p["mix"]) * n)
