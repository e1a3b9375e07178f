import itertools

import numpy as np
import pytest

from keepsight import Box, State
from keepsight_trackers import create
from keepsight_trackers.evaluation import find_sequences
from tests.trackers.tracking import BOX, FRAMES, follow, iou

FRAME_US = 33_333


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
def test_dropped_frames_are_bridged_only_by_knowing_the_time(told):
    tracker = create()
    follow(tracker, [panned(15 * i) for i in range(12)])
    seen = tracker.update(panned(15 * 19), 19 * FRAME_US if told else None)
    assert (iou(seen.box, BOX.moved(15 * 19, 0)) > 0.7) == told
    assert (seen.state is State.TRACKING) == told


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
    seen = follow(create(), [panned(3 * i) for i in range(10)] + [0 * FRAMES[0]] * 20)
    last, coasting = seen[8].box, [each.box for each in seen[9:]]
    assert last.x + 15 < coasting[-2].x == coasting[-1].x
    assert {box[2:] for box in coasting} == {last[2:]}


def test_without_recover_the_target_is_always_claimed_and_confidence_still_falls():
    seen = follow(create(recover=False), [FRAMES[0], FRAMES[1], covered(FRAMES[1], BOX)])
    assert [each.state for each in seen] == [State.TRACKING] * 2
    assert seen[1].confidence < 0.5 < seen[0].confidence


@pytest.mark.parametrize("sequence", ["ground/Crossing", "ground/David3", "aerial/car10"])
@pytest.mark.parametrize("tracker", ["eco-hc", "kcf"])
def test_a_covered_real_target_is_not_claimed_and_is_taken_up_again(shared, tracker, sequence):
    [footage] = find_sequences(shared / "footage" / sequence)
    truth, hidden = [Box(*row) for row in footage.truth[:22]], range(12, 18)
    frames = list(itertools.islice(footage.frames(), len(truth)))
    frames = [covered(frame, truth[i]) if i in hidden else frame for i, frame in enumerate(frames)]
    seen = follow(create(tracker), frames, truth[0])
    assert [i for i, each in enumerate(seen, 1) if each.state is not State.TRACKING] == list(hidden)
    assert iou(seen[-1].box, truth[-1]) > 0.5
