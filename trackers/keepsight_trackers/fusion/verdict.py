"""The rules that weigh the filter's answer against the network's."""

import math
from typing import NamedTuple

from keepsight.values import Box
from keepsight_trackers.algorithm import Estimate
from keepsight_trackers.siamese.regression import Proposals
from keepsight_trackers.usual import Usual

Range = tuple[float, float]

NETWORK_PEAKS: dict[str, Range] = {"siamrpn": (0, 11), "nanotrack": (0.5, 7)}
"""What each network gives where the target is absent, and where it is in plain sight."""
NOISE_PEAK, LASTING_RATE = 0.07, 0.005
RIGID_PEAKS = (0.55, 0.25)
"""The filter peaks at the first on a rigid, textured target, and at the second on one that it can barely follow."""
TINY_SIDES = (20, 12)
"""On a target of the second size, in pixels, the filter's peak is mostly the background's."""
PULLS, SIZE_RATES = (0.15, 0.9), (0.08, 0.42)
"""The network's say in place and in size, from the filter's full lead to its own."""
DISSENT_GAPS, DISSENT_FRAMES = (0.5, 0.1), (4.5, 0)
"""Likewise, by how much and for how long it must prefer another place to move the box there."""
SAME_OBJECT, HOPELESS = 0.3, 0.7
FILTER_SHARE = 0.45
"""Of the score. It is too little for a target to be seen by the filter alone, which would go on to learn anything."""
RESTS = 2
"""For how many frames on end the network may be left out."""
CALM_LEAD, CALM_NETWORK, CALM_AGREEMENT, SURE_FILTER = 0.5, 0.4, 0.6, 0.8


class Verdict(NamedTuple):
    """How far to go from the filter's box to the network's `proposal`."""

    proposal: Box
    lead: float
    """From 0, where the filter leads, to 1, where the network does."""
    pull: float
    size_rate: float
    by_filter: float
    by_network: float
    dissents: bool = False
    rests: int = 0
    """For how many of the next frames the filter may answer alone."""

    @property
    def score(self) -> float:
        """From 0 to 1."""
        return _between((self.by_network, self.by_filter), FILTER_SHARE)


class History:
    """How the two parts have fared on one target."""

    def __init__(self, box: Box, filter_peak: float) -> None:
        self.recent = Usual(filter_peak)
        self.lasting = Usual(filter_peak, LASTING_RATE)
        """It decides who leads, so that a spell behind a look-alike does not hand the lead to the network."""
        self.dissent = 0
        """For how many frames the network has preferred somewhere else."""
        self.verdict = Verdict(box, 0.0, 0.0, 0.0, 1.0, 1.0)
        """That of the last sighting."""

    def add(self, filter_peak: float, verdict: Verdict) -> None:
        """One more sighting."""
        self.recent.add(filter_peak)
        self.lasting.add(filter_peak)
        self.dissent, self.verdict = self.dissent + 1 if verdict.dissents else 0, verdict

    def by_filter(self, peak: float) -> float:
        """0 for noise, and 1 from the recent peaks up."""
        return _share(peak, (NOISE_PEAK, max(self.recent.peak, NOISE_PEAK + 0.05)))


def rest(last: Box, filtered: Estimate, stray: tuple[float, float], history: History) -> Verdict | None:
    """The network's last proposal, carried along by the filter, if that is sure and the two have only just agreed."""
    before, by_filter = history.verdict, history.by_filter(filtered.peak)
    if not before.rests or by_filter <= SURE_FILTER or filtered.box.overlap(last) <= SAME_OBJECT:
        return None
    carried = Box.from_center(*filtered.box.center, *before.proposal[2:]).scaled(filtered.box.width / last.width)
    return before._replace(proposal=carried.moved(*stray), pull=0.0, by_filter=by_filter, rests=before.rests - 1)


def weigh(last: Box, filtered: Estimate, proposals: Proposals, history: History, ends: Range) -> Verdict:
    """`last` is the box that both searched around, and `ends` is from `NETWORK_PEAKS`."""
    lead = _share(0.9 * history.lasting.peak + 0.1 * filtered.peak, RIGID_PEAKS)
    lead = max(lead, _share(math.sqrt(last.width * last.height), TINY_SIDES))
    by_filter = history.by_filter(filtered.peak)
    best, near = proposals
    apart = best.box.overlap(filtered.box) < SAME_OBJECT
    proposal, by_network = (near if apart else best).box, _share((near if apart else best).peak, ends)
    dissents = apart and _share(best.peak, ends) - by_network > _between(DISSENT_GAPS, lead)
    if dissents and (history.dissent >= _between(DISSENT_FRAMES, lead) or by_filter + by_network < HOPELESS):
        proposal, by_network, by_filter, lead, pull = best.box, _share(best.peak, ends), 0.0, 1.0, 1.0
        agreement = proposal.overlap(Box.from_center(*proposal.center, last.width, last.height))
    else:
        agreement, say = proposal.overlap(filtered.box), _between(PULLS, lead)
        weight = say * by_network * _share(agreement, (0, 0.5)) ** (1 - lead)
        pull = weight / (weight + (1 - say) * by_filter + 1e-6)
    # A proposal of quite another size most often takes in an occluder or a neighbour.
    size_rate = _between(SIZE_RATES, lead) * by_network * _share(agreement, (0, 0.75))
    calm = not dissents and lead <= CALM_LEAD and by_network > CALM_NETWORK and agreement > CALM_AGREEMENT
    return Verdict(proposal, lead, pull, size_rate, by_filter, by_network, dissents, RESTS if calm else 0)


def _share(value: float, ends: Range) -> float:
    """0 at the first end, and 1 at the second."""
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


def _between(ends: Range, share: float) -> float:
    return ends[0] + share * (ends[1] - ends[0])
