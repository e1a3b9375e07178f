"""What holds for every tracker."""

import functools
import gc
import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keepsight import BadBoxError, BadFrameError, Box, KeepsightError, State
from keepsight.scene import Scene
from keepsight_trackers import configure, create
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from tests.trackers.tracking import BOX, FRAMES, SCENE, follow, iou


def test_follows_the_car(name):
    seen = follow(create(name), FRAMES)
    assert all(each.state is State.TRACKING for each in seen)
    assert min(iou(each.box, SCENE.box(i)) for i, each in enumerate(seen, 1)) > 0.6


def test_follows_it_on_gray_video(name):
    seen = follow(create(name), [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in FRAMES[:20]])
    assert iou(seen[-1].box, SCENE.box(19)) > 0.6


def test_follows_it_at_4k(name):
    scene = Scene(3840, 2160, frames=6)
    assert iou(follow(create(name), list(scene), scene.box(0))[-1].box, scene.box(5)) > 0.7


@pytest.mark.parametrize(
    "layout",
    [
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
        np.asfortranarray,
        lambda frame: np.pad(frame, ((0, 0), (0, 7), (0, 0)))[:, :-7],
        lambda frame: frame[::-1, :, ::-1].copy()[::-1, :, ::-1],
    ],
    ids=["bgra", "fortran", "padded rows", "reversed strides"],
)
def test_the_layout_of_a_frame_does_not_matter(name, layout):
    tracker = create(name)
    assert follow(tracker, [layout(frame) for frame in FRAMES[:3]]) == follow(tracker, FRAMES[:3])


def test_a_second_init_equals_a_fresh_start(name):
    used = create(name)
    follow(used, FRAMES[10:18], Box(40, 50, 60, 30))
    assert follow(used, FRAMES[:9]) == follow(create(name), FRAMES[:9])


def test_the_callers_thread_count_is_kept_and_changes_no_box(name):
    alone = follow(create(name), FRAMES[:8])
    torch.set_num_threads(3)
    try:
        assert follow(create(name), FRAMES[:8]) == alone
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)


def test_targets_do_not_affect_each_other_and_learning_may_wait(name):
    engine, config = Engine(), configure(name)
    mine, other = (engine.start(config, Frame(FRAMES[0]), box) for box in (BOX, Box(40, 50, 60, 30)))
    seen = []
    for index in range(1, 9):
        frame = Frame(FRAMES[index], index * 33_333)
        seen.append(engine.locate([(other, frame), (mine, frame)])[1])
    assert seen == follow(create(name), FRAMES[:9])


sides = st.floats(1, 700)


@settings(max_examples=6)
@given(st.floats(0, 639), st.floats(0, 359), sides, sides)
@example(320, 180, 1, 1)
@example(320, 180, 4, 4)
@example(0, 0, 50, 50)
@example(320, 180, 640, 360)
@example(320, 180, 600, 1)
def test_any_box_that_touches_the_frame_gives_a_sound_result(name, x, y, width, height):
    for seen in follow(create(name, recover=False), FRAMES[:3], Box.from_center(x, y, width, height)):
        assert Box.of(seen.box) == seen.box
        assert 0 <= seen.confidence <= 1
        assert math.isfinite(seen.peak)


@pytest.mark.parametrize("level", [0, 255])
def test_a_flat_picture_breaks_nothing(name, level):
    flat = np.full_like(FRAMES[0], level)
    for seen in follow(create(name, recover=False), [flat] * 8 + FRAMES[:2]):
        assert Box.of(seen.box) == seen.box
        assert math.isfinite(seen.peak)


def test_a_target_started_on_a_flat_picture_is_never_claimed(name):
    black = 0 * FRAMES[0]
    assert {each.state for each in follow(create(name), [black] * 3 + FRAMES[:2])} == {State.COASTING}


def test_the_track_goes_on_at_another_resolution(name):
    seen = follow(create(name), FRAMES[:4] + [cv2.resize(frame, (960, 540)) for frame in FRAMES[4:8]])[-1]
    assert seen.state is State.TRACKING
    assert iou(seen.box, np.multiply(SCENE.box(7), 1.5)) > 0.7


@pytest.mark.parametrize("hidden_from", [1, 15])
def test_a_blank_picture_is_neither_claimed_nor_learned(name, hidden_from):
    still, blank = FRAMES[0], np.full_like(FRAMES[0], 90)
    seen = follow(create(name), [still] * hidden_from + [blank] * 35 + [still])
    hidden = seen[hidden_from - 1 : -1]
    assert [each.state for each in hidden] == [State.COASTING] * 30 + [State.LOST] * 5
    assert not any(each.cg_iterations for each in hidden[1:])
    assert seen[-1].state is State.TRACKING
    assert iou(seen[-1].box, BOX) > 0.7


def test_a_dropped_target_and_its_configuration_are_freed(name):
    engine = Engine()
    track = engine.start(configure(name), Frame(FRAMES[0]), BOX)
    engine.locate([(track, Frame(FRAMES[1]))])
    algorithm = weakref.ref(track.algorithm)
    del track
    gc.collect()
    assert algorithm() is None


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((10, 10, 0, 5), "above 0"),
        ((10, 10, math.nan, 5), "finite"),
        ((10, 10, 5), "four numbers"),
        (None, "four numbers"),
        ((640, 10, 5, 5), "outside the 640 x 360 frame"),
        ((0.2, 0.3, 0.1, 0.1), "at least 1 pixel"),
        ((0, 0, 1e9, 5), "twice as large"),
    ],
)
def test_a_bad_box_is_refused_and_the_old_target_goes_on(box, cause):
    tracker = create()
    tracker.init(FRAMES[0], BOX)
    with pytest.raises(BadBoxError, match=cause):
        tracker.init(FRAMES[0], box)
    assert [tracker.update(FRAMES[1])] == follow(create(), FRAMES[:2])


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "numpy array"),
        (FRAMES[1] / 255, "uint8"),
        (FRAMES[1].transpose(2, 0, 1), "channels"),
        (FRAMES[1][:0], "sides"),
    ],
    ids=["none", "float", "planar", "empty"],
)
def test_a_bad_frame_is_refused_and_the_target_goes_on(frame, cause):
    tracker = create()
    tracker.init(FRAMES[0], BOX)
    with pytest.raises(BadFrameError, match=cause):
        tracker.update(frame)
    assert [tracker.update(FRAMES[1])] == follow(create(), FRAMES[:2])


def test_update_before_init_says_so():
    with pytest.raises(KeepsightError, match="init"):
        create().update(FRAMES[0])


def test_trackers_on_a_device_that_batches_share_its_pool_from_any_thread(monkeypatch):
    monkeypatch.setattr("keepsight_trackers.engine.Engine", functools.partial(Engine, batched=True))
    monkeypatch.setattr("keepsight_trackers.engine._shared", {})
    trackers, boxes = [create("kcf") for _ in range(12)], [BOX.moved(i, 0) for i in range(12)]
    assert len({tracker._algorithm for tracker in trackers}) == 1
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(follow, trackers, [FRAMES[:5]] * 12, boxes))
    assert together == [follow(trackers[0], FRAMES[:5], box) for box in boxes]
