"""What cameras and operators do to every tracker. `test_contract.py` and `test_supervisor.py` have the rest."""

import functools
import gc
import weakref

import cv2
import numpy as np
import pytest

from keepsight import Box, State
from keepsight_trackers import create
from tests.formats import FORMATS, gray, thermal
from tests.trackers.tracking import BOX, FRAMES, SCENE, follow

tracker_of = functools.lru_cache(maxsize=1)(create)


@functools.cache
def in_colour(name):
    return follow(tracker_of(name), FRAMES[:7])


def assert_same_track(seen, name):
    assert {each.state for each in seen} == {State.TRACKING}
    assert min(each.box.overlap(other.box) for each, other in zip(seen, in_colour(name), strict=False)) > 0.8


def moved(dx=0, scale=1):
    """The first frame, zoomed about the target and then panned."""
    matrix = cv2.getRotationMatrix2D(BOX.center, 0, scale) + np.array([[0, 0, dx], [0, 0, 0]])
    return cv2.warpAffine(FRAMES[0], matrix, (640, 360), borderMode=cv2.BORDER_REFLECT)


def test_the_colour_format_may_change_with_every_frame(name):
    formats = ["nv12", "rgb", "i420", "bgra", "nv12", "rgba"]
    frames = [FORMATS[format](frame) for format, frame in zip(formats, FRAMES, strict=False)]
    assert_same_track(follow(tracker_of(name), frames), name)


def test_a_switch_to_gray_at_dusk_keeps_the_track(name):
    assert_same_track(follow(tracker_of(name), FRAMES[:3] + [gray(frame) for frame in FRAMES[3:7]]), name)


def test_thermal_frames_keep_the_track_through_drift_and_a_calibration(name):
    frames = [thermal(frame, base) for frame, base in zip(FRAMES, [7800, 7805, 7810, 21_000, 21_005], strict=False)]
    assert_same_track(follow(tracker_of(name), frames), name)


def test_a_click_starts_a_target_of_about_the_right_size(name):
    seen = follow(tracker_of(name), FRAMES[:4], BOX.moved(4, -2).center)[-1]
    assert seen.state is State.TRACKING
    assert seen.box.overlap(SCENE.box(3)) > 0.5


@pytest.mark.parametrize("case", ["half outside", "whole frame"])
def test_a_box_at_the_frames_edge_tracks(name, case):
    left = round(BOX.center[0]) if case == "half outside" else 0
    box, step = (BOX.moved(-left + 0.37, 0.61), 2) if left else (Box(0, 0, 640, 360), 12)
    seen = follow(tracker_of(name), [moved(step * index)[:, left:] for index in range(4)], box)[-1]
    assert seen.state is State.TRACKING
    assert 1 * step < seen.box.center[0] - box.center[0] < 5 * step
    assert seen.box.overlap(box.moved(3 * step, 0)) > 0.7


@pytest.mark.parametrize("rate", [0.98, 1.02], ids=["recedes", "nears"])
def test_the_box_follows_the_targets_size(name, rate):
    seen = follow(tracker_of(name), [moved(scale=rate**index) for index in range(13)])[-1]
    grown = np.sqrt(seen.box.width * seen.box.height / (BOX.width * BOX.height))
    assert 0.4 < np.log(grown) / np.log(rate**12) < 1.6


@pytest.mark.parametrize(("name", "scale"), [("eco-hc", "fixed"), ("kcf", "fixed"), ("boost", False)])
def test_a_box_keeps_its_size_only_where_an_option_says_so(name, scale):
    seen = follow(create(name, scale=scale), [moved(scale=1.03**index) for index in range(5)])
    assert seen[-1].box[2:] == pytest.approx(BOX[2:])


@pytest.mark.parametrize("side", [1, 4])
def test_a_box_of_a_few_pixels_gives_a_result(name, side):
    for seen in follow(tracker_of(name), FRAMES[:3], Box.from_center(*BOX.center, side, side)):
        assert Box.of(seen.box).overlap(Box(0, 0, 640, 360)) > 0


@pytest.mark.parametrize("size", [(426, 240), (640, 480)], ids=["smaller", "another shape"])
def test_the_resolution_may_change(name, size):
    seen = follow(tracker_of(name), FRAMES[:2] + [cv2.resize(frame, size) for frame in FRAMES[2:5]])[-1]
    assert seen.state is State.TRACKING
    assert seen.box.normalized(size).overlap(SCENE.box(4).normalized((640, 360))) > 0.65


def test_updates_keep_no_frames_and_add_no_state(name):
    tracker, frames, sizes = tracker_of(name), [], []
    tracker.init(FRAMES[0], BOX)
    for index in range(1, 13):
        tracker.update(frame := FRAMES[index].copy())
        frames.append(weakref.ref(frame))
        if index % 6 == 0:
            sizes.append(len(tracker.save()))
    gc.collect(1)
    assert not any(frame() is not None for frame in frames[:-1])
    assert sizes[1] < 1.01 * sizes[0] + 200
