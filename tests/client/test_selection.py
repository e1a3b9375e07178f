"""Targets that start on a past frame, from a point, or from a detector's boxes."""

import asyncio

import numpy as np
import pytest

import keepsight_trackers
from keepsight import AsyncClient, BadBoxError, NotFoundError, Past, Point, State
from keepsight_server.limits import PAST_FRAMES
from tests.serving import BOX, FRAMES, SCENE, encode, expected
from tests.video import encode_packets

OTHER = BOX.moved(150, -40)


@pytest.fixture
def session(client):
    return client.session("kcf")


@pytest.mark.parametrize(
    "footage",
    [lambda: FRAMES, lambda: list(map(encode, FRAMES)), lambda: encode_packets(FRAMES)],
    ids=["raw", "jpeg", "h264"],
)
def test_a_target_clicked_on_an_old_frame_catches_up_as_if_it_had_been_there_all_along(client, session, footage):
    frames, prompt = [(frame, 40_000 * number) for number, frame in enumerate(footage())], client.session("kcf")
    prompt.add_target(frames[0][0], BOX, 0)
    *_, caught_up, wanted = prompt.stream(frames[1:])
    clicked, *_ = session.stream(frames[:-1])
    assert session.add_target(clicked, BOX).first.box == BOX
    session.add_target(Past(15_000), BOX)
    assert session.targets() == dict.fromkeys([1, 2], caught_up.targets[1])
    assert session.update(*frames[-1]).targets == dict.fromkeys([1, 2], wanted.targets[1])


def test_an_earlier_packet_is_a_past_frame_and_does_not_spoil_the_video(session):
    packets = encode_packets(FRAMES)
    session.update(packets[0])
    session.add_target(packets[0], BOX)
    list(session.stream(packets[1:5]))
    session.add_target(packets[0], BOX)
    for result in session.stream(packets[5:]):
        assert result.targets[1] == result.targets[2]
        assert result.targets[1].box.overlap(SCENE.box(result.frame_id - 1)) > 0.6


def test_a_frame_that_is_no_longer_held_is_refused_with_the_limit(session):
    small = FRAMES[0][:32, :32]
    oldest, second, *_ = session.stream([small] * (PAST_FRAMES + 1))
    with pytest.raises(NotFoundError, match=f"frame 1: .*at most {PAST_FRAMES} frames"):
        session.add_target(oldest, (4, 4, 9, 9))
    with pytest.raises(BadBoxError, match="outside"):
        session.add_target(second, BOX)
    assert session.targets() == {}


def test_a_point_gives_the_box_that_the_library_finds(session):
    points = [Point(*BOX.center), BOX.center, Point(*BOX.center, radius=12)]
    wanted = [keepsight_trackers.create("kcf").init(FRAMES[0], point) for point in points]
    assert [target.first for target in session.add_targets(FRAMES[0], [*points, BOX])][:3] == wanted
    with pytest.raises(BadBoxError, match="outside"):
        session.add_target(FRAMES[0], (900, 5))


def test_detections_correct_the_targets_that_they_overlap_and_start_the_others(session):
    session.add_targets(FRAMES[0], [OTHER, BOX.moved(9, 6), OTHER.moved(0, 120)])
    detections = np.array([BOX.moved(-4, 0), BOX.moved(-200, 0), BOX, OTHER])
    assert [target.id for target in session.apply_detections(FRAMES[0], detections)] == [4, 5, 2, 1]
    assert session.apply_detections(FRAMES[0], []) == []
    assert [result.targets[2] for result in session.stream(FRAMES[1:4])] == expected(name="kcf")[:3]
    assert list(session.targets()) == [1, 2, 3, 4, 5]


def test_a_detection_that_agrees_with_a_target_costs_it_nothing_that_it_has_learned(session):
    session.add_target(FRAMES[0], BOX)
    seen = session.update(FRAMES[1]).targets[1]
    assert session.apply_detections(FRAMES[1], [seen.box.moved(1, 0)]) == [(1, seen)]
    assert [target.id for target in session.apply_detections(FRAMES[1], [OTHER, seen.box])] == [2, 1]
    assert session.update(FRAMES[2]).targets[1] == expected(name="kcf")[1]
    hidden = session.update(np.zeros_like(FRAMES[0])).targets[1]
    [target] = session.apply_detections(FRAMES[3], [hidden.box])
    assert (hidden.state, target.id, target.first.state) == (State.COASTING, 1, State.TRACKING)


def test_a_slow_detectors_boxes_are_matched_on_the_frame_that_it_saw(server):
    async def run():
        async with AsyncClient(server.address) as client, client.session("kcf") as session:
            await session.add_target(FRAMES[0], BOX)
            seen, *_, last = [result async for result in session.stream(FRAMES[1:])]
            assert last.targets[1].box.overlap(seen.targets[1].box) < 0.9
            [target] = await session.apply_detections(
                seen, [seen.targets[1].box.moved(1, 0)], min_overlap=0.9, keep_overlap=1
            )
            now = (await session.targets())[target.id]
            assert (target.id, now.state) == (1, State.TRACKING)
            assert now.box.overlap(SCENE.box(len(FRAMES) - 1)) > 0.6

    asyncio.run(run())


def test_video_that_begins_between_key_frames_claims_nothing_until_the_next(session):
    session.add_target(FRAMES[9], SCENE.box(9))
    results = list(session.stream(encode_packets(FRAMES)[7:12]))
    states = [(result.has_picture, result.targets[1].state) for result in results]
    assert states == [(False, State.COASTING)] * 3 + [(True, State.TRACKING)] * 2
    assert results[-1].size == (640, 360)
