import itertools
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepsight import Box, State
from keepsight_trackers import configure, create
from keepsight_trackers.engine import Engine
from keepsight_trackers.evaluation import find_sequences
from keepsight_trackers.frame import Frame
from keepsight_trackers.supervisor.miniature import TILE_PIXELS, Tile, tile_regions
from keepsight_trackers.supervisor.search import Search
from keepsight_trackers.supervisor.surroundings import Surroundings
from tests.trackers.tracking import BOX, FRAMES, follow, iou

FRAME_US = 33_333
CAR = Frame(FRAMES[0]).patch(BOX, 47, 27)
FIELD = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8), (0, 0), 1.5)


def with_car(*boxes, paint=CAR):
    frame = FIELD.copy()
    for x, y in (map(round, box[:2]) for box in boxes):
        frame[y : y + 27, x : x + 47] = paint
    return frame


def is_on(seen, box):
    return seen.state is State.TRACKING and seen.box.overlap(box) > 0.5


def panned(pixels):
    return np.roll(FRAMES[0], pixels, 1)


def covered(frame, box):
    x, y, width, height = (round(value) for value in box.scaled(1.3))
    frame = frame.copy()
    frame[max(y, 0) : y + height, max(x, 0) : x + width] = frame.mean((0, 1))
    return frame


@pytest.mark.parametrize("frame_us", [FRAME_US, 100_000])
def test_velocity_is_in_pixels_a_second(frame_us):
    tracker = create()
    tracker.init(FRAMES[0], BOX, capture_time_us=5)
    seen = [tracker.update(panned(3 * i), 5 + i * frame_us) for i in range(1, 15)]
    assert tuple(seen[-1].velocity) == pytest.approx((3e6 / frame_us, 0), abs=0.2e6 / frame_us)


@pytest.mark.parametrize("told", [True, False])
def test_dropped_frames_are_bridged_at_once_by_knowing_the_time(told):
    tracker = create("eco-hc")
    follow(tracker, [with_car(BOX.moved(15 * i, 0)) for i in range(12)])
    seen = tracker.update(with_car(there := BOX.moved(15 * 24, 0)), 24 * FRAME_US if told else None)
    assert is_on(seen, there) == told


@pytest.mark.parametrize("recover", [True, False])
def test_a_jolt_of_the_camera_is_followed_at_once(name, recover):
    seen = follow(create(name, recover=recover), [FRAMES[0]] * 3 + [np.roll(FRAMES[0], (-70, 150), (0, 1))])
    assert is_on(seen[-1], BOX.moved(150, -70)) == recover


def test_the_camera_is_measured_once_for_all_targets(monkeypatch):
    engine, first, correlate, calls = Engine(), Frame(FRAMES[0]), cv2.phaseCorrelate, []
    monkeypatch.setattr(cv2, "phaseCorrelate", lambda *pair: calls.append(1) or correlate(*pair))
    tracks, frame = [engine.start(configure("kcf"), first, BOX.moved(i, 0)) for i in range(5)], Frame(FRAMES[1])
    engine.locate([(track, frame) for track in tracks])
    assert len(calls) == 1


def test_a_hidden_target_is_not_claimed_and_is_found_where_it_returns(name):
    there = BOX.moved(260, -130)
    seen = follow(create(name), [with_car(BOX)] * 6 + [with_car()] * 31 + [with_car(there)] * 4)
    assert State.TRACKING not in {each.state for each in seen[5:36]}
    assert seen[35].state is State.LOST
    assert is_on(seen[-1], there)


def test_a_target_that_is_long_gone_is_sought_on_every_third_frame_and_still_found(monkeypatch):
    tracker, searches, propose = create("kcf"), [], Search.propose
    monkeypatch.setattr(Search, "propose", lambda *given: searches.append(given[1].time_us) or propose(*given))
    follow(tracker, [with_car(BOX)] * 6)
    times = [seconds * 1_000_000 + i * FRAME_US for seconds in (9, 11) for i in range(9)]
    assert {tracker.update(with_car(), time_us).state for time_us in times} == {State.LOST}
    assert searches == times[:9] + times[9::3]
    there = BOX.moved(260, -130)
    seen = [tracker.update(with_car(there)) for _ in range(15)]
    assert is_on(seen[-2], there)
    assert is_on(seen[-1], there)


@pytest.mark.parametrize("tracker", ["fusion", "eco-hc"])
@pytest.mark.parametrize("speed", [0, 4])
def test_a_twin_is_not_taken_for_the_target(tracker, speed):
    twins, there = [BOX.moved(150 + speed * min(i, 35), 60) for i in range(55)], BOX.moved(-90, -120)
    cars = [[BOX]] * 6 + [[]] * 34 + [[there]] * 15
    seen = follow(create(tracker), [with_car(twin, *car) for twin, car in zip(twins, cars, strict=True)])
    assert State.TRACKING not in {each.state for each in seen[5:39]}
    # Once the twin has left its place, nothing tells the two apart.
    assert is_on(seen[-1], there) if not speed else seen[-1].state is State.LOST


@pytest.mark.parametrize("tracker", ["fusion", "eco-hc"])
def test_a_new_car_of_another_colour_is_not_taken(tracker):
    blue = with_car(BOX.moved(20, 0), paint=CAR[..., ::-1])
    seen = follow(create(tracker), [with_car(BOX)] * 6 + [with_car()] * 10 + [blue] * 25)
    assert State.TRACKING not in {each.state for each in seen[5:]}


@settings(max_examples=20)
@given(st.integers(16, 4000), st.integers(16, 2200), st.floats(1, 900), st.floats(1, 900), st.floats(0, 1))
def test_a_search_has_a_bounded_size_and_a_sound_answer(width, height, wide, tall, share):
    frame = Frame(np.broadcast_to(np.resize(FRAMES[0], (1, width, 3)), (height, width, 3)).copy())
    box = Box.from_center(share * width, share * height, wide, tall)
    _, region = tile_regions(frame, box, math.inf)
    assert math.prod(Tile.cut(frame, region, box).pixels.shape[:2]) < 1.1 * TILE_PIXELS
    search = Search(frame, box)
    for _ in range(2):
        place = search.propose(frame, box, 2 * max(wide, tall) + share * width, 0j)
        assert place is None or place.overlap(Box(0, 0, width, height))
    assert Surroundings(frame, box, 0j).include(frame, box, 0j) in (True, False)


def test_a_clock_that_stands_still_or_runs_back_counts_as_one_frame():
    tracker = create()
    tracker.init(FRAMES[0], BOX, capture_time_us=9_000_000)
    assert [tracker.update(frame, 0) for frame in FRAMES[1:5]] == follow(create(), FRAMES[:5])


def test_a_clock_that_is_set_after_the_start_counts_as_one_frame():
    tracker = create()
    tracker.init(FRAMES[0], BOX)
    assert tracker.update(0 * FRAMES[1], 1_800_000_000_000_000).state is State.COASTING


@pytest.mark.parametrize("gap_us", [1, 200])
def test_frames_stamped_in_bursts_do_not_throw_the_box_off(gap_us):
    tracker = create()
    tracker.init(FRAMES[0], BOX)
    for i in range(1, 12):
        seen = tracker.update(panned(3 * i), (i - 1) * FRAME_US + gap_us if i % 2 else i * FRAME_US)
        assert iou(seen.box, BOX.moved(3 * i, 0)) > 0.8


def test_a_coasting_box_moves_on_and_then_stops_at_its_size():
    seen = follow(create(), [panned(3 * i) for i in range(10)] + [0 * FRAMES[0]] * 28)
    last, coasting = seen[8].box, [each.box for each in seen[9:]]
    assert last.x + 15 < coasting[-2].x == coasting[-1].x
    assert {box[2:] for box in coasting} == {last[2:]}


def test_without_recover_the_target_is_always_claimed_and_confidence_still_falls():
    seen = follow(create(recover=False), [FRAMES[0], FRAMES[1], covered(FRAMES[1], BOX)])
    assert [each.state for each in seen] == [State.TRACKING] * 2
    assert seen[1].confidence < 0.5 < seen[0].confidence


@pytest.mark.parametrize("sequence", ["ground/Crossing", "ground/David3", "aerial/car10"])
@pytest.mark.parametrize("tracker", ["fusion", "eco-hc", "kcf"])
def test_a_covered_real_target_is_not_claimed_and_is_taken_up_again(shared, tracker, sequence):
    [footage] = find_sequences(shared / "footage" / sequence)
    truth, hidden = [Box(*row) for row in footage.truth[:22]], range(12, 18)
    frames = list(itertools.islice(footage.frames(), len(truth)))
    frames = [covered(frame, truth[i]) if i in hidden else frame for i, frame in enumerate(frames)]
    seen = follow(create(tracker), frames, truth[0])
    assert [i for i, each in enumerate(seen, 1) if each.state is not State.TRACKING] == list(hidden)
    assert iou(seen[-1].box, truth[-1]) > 0.5
