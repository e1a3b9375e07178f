import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight import Box, State
from keepsight_trackers import create
from keepsight_trackers.algorithm import Estimate
from keepsight_trackers.fusion.algorithm import Fusion
from keepsight_trackers.fusion.verdict import History, weigh
from keepsight_trackers.siamese.regression import Proposal, Proposals, Regression
from tests.trackers.tracking import BOX, FRAMES, follow

HERE, BESIDE, THERE = Box(100, 100, 40, 40), Box(103, 100, 44, 40), Box(170, 100, 40, 40)


def verdict(peak, best, near=None, usual=0.6, dissent=0):
    proposals = Proposals(Proposal(*best, 1), Proposal(*(near or best), 1))
    history = History(HERE, usual)
    for _ in range(dissent):
        history.add(usual, history.verdict._replace(dissents=True))
    return weigh(HERE, Estimate(HERE, peak), proposals, history, (0, 10))


def test_the_filter_leads_on_a_rigid_target_and_the_network_on_one_that_deforms():
    rigid, deforming = verdict(0.6, (BESIDE, 10)), verdict(0.2, (BESIDE, 10), usual=0.2)
    assert rigid.pull < 0.3 < 0.8 < deforming.pull
    assert rigid.size_rate < deforming.size_rate
    assert rigid.score == deforming.score == 1


def test_the_filter_alone_cannot_claim_a_target():
    assert verdict(0.6, (BESIDE, -3)).score < Fusion.seen_above


def test_a_look_alike_does_not_draw_the_box_from_a_place_that_both_accept():
    assert verdict(0.6, (THERE, 10), (BESIDE, 8), dissent=9).proposal == BESIDE


@pytest.mark.parametrize(("peak", "dissent", "moves"), [(0.6, 0, False), (0.6, 5, True), (0.15, 0, True)])
def test_the_network_moves_the_box_by_insisting_or_where_the_filter_has_nothing(peak, dissent, moves):
    assert (verdict(peak, (THERE, 10), (BESIDE, 2), dissent=dissent).proposal == THERE) == moves


boxes = st.builds(Box, *[st.floats(0, 200)] * 2, *[st.floats(1, 200)] * 2)
proposals = st.tuples(boxes, st.floats(-30, 30))


@given(st.floats(-1, 2), proposals, proposals, st.floats(1e-6, 2), st.integers(0, 9))
def test_every_share_lies_between_0_and_1(peak, best, near, usual, dissent):
    said = verdict(peak, best, near, usual, dissent)
    assert all(0 <= each <= 1 for each in (said.lead, said.pull, said.size_rate, said.score))


def test_the_network_rests_only_after_it_agreed_with_a_filter_that_leads():
    assert verdict(0.6, (BESIDE, 10)).rests == 2
    assert not verdict(0.2, (BESIDE, 10), usual=0.2).rests
    assert not verdict(0.6, (BESIDE, 3)).rests
    assert not verdict(0.6, (THERE, 10), (BESIDE, 2)).rests


def test_the_network_looks_at_every_third_calm_frame_and_at_all_that_follow_a_doubt(monkeypatch):
    tracker, asked, propose = create(), [], Regression.propose
    follow(tracker, FRAMES[:1])
    monkeypatch.setattr(Regression, "propose", lambda *given: asked.append(len(given[1])) or propose(*given))

    def looks(frame):
        asked.clear()
        tracker.update(frame)
        return any(asked)

    assert [looks(frame) for frame in FRAMES[1:8]] == [True, False, False] * 2 + [True]
    assert [looks(frame) for frame in (0 * FRAMES[8], FRAMES[8])] == [True, True]


def test_the_default_tracker_follows_a_change_of_shape():
    stretches = [np.array([[1, 0, 0], [0, tall, (1 - tall) * BOX.center[1]]]) for tall in 1.02 ** np.arange(25)]
    seen = follow(create(), [cv2.warpAffine(FRAMES[0], each, (640, 360)) for each in stretches])[-1]
    assert seen.state is State.TRACKING
    assert seen.box.height / seen.box.width > 1.15 * BOX.height / BOX.width
