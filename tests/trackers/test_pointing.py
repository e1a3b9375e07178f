from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepsight import BadBoxError, Box
from keepsight_trackers.evaluation import find_sequences
from keepsight_trackers.frame import Frame
from tests.formats import FORMATS
from tests.trackers.tracking import BOX, FRAMES


@pytest.mark.parametrize("box", [Box(300, 100, 16, 16), Box(80, 60, 24, 60), Box(400, 200, 110, 60)])
def test_the_size_comes_from_the_picture(box):
    rng = np.random.default_rng(0)
    image = rng.integers(100, 110, (360, 640, 3), np.uint8)
    x, y, width, height = box
    texture = rng.integers((0, 0, 120), (90, 90, 256), (4, 4, 3), np.uint8)
    image[y : y + height, x : x + width] = cv2.resize(texture, (width, height))
    assert Frame(image).box_at(x + 0.6 * width, y + 0.4 * height).overlap(box) > 0.55


@pytest.mark.parametrize("format", ["nv12", "gray", "gray16"])
def test_the_car_is_found_in_other_formats(format):
    assert Frame(FORMATS[format](FRAMES[0])).box_at(*BOX.center).overlap(BOX) > 0.5


def test_the_estimate_scales_with_the_frame():
    box = Frame(FRAMES[0]).box_at(*BOX.center)
    large = Frame(cv2.resize(FRAMES[0], None, fx=3, fy=3)).box_at(*np.multiply(BOX.center, 3))
    assert large.overlap(Box(*np.multiply(box, 3))) > 0.85


def test_real_targets_are_found(shared):
    overlaps = []
    for sequence in find_sequences(shared / "footage")[::4]:
        skipped, truth = sequence.start
        overlaps.append(Frame(next(islice(sequence.frames(), skipped, None))).box_at(*truth.center).overlap(truth))
    assert np.mean(overlaps) > 0.45


def test_a_radius_gives_its_square():
    assert Frame(FRAMES[0]).box_at(100, 50, 10) == Box(90, 40, 20, 20)


@settings(max_examples=12)
@given(st.integers(1, 99), st.integers(1, 99), st.floats(0, 1), st.floats(0, 1), st.none() | st.floats(1e-9, 1e300))
def test_any_click_in_any_frame_gives_a_box_to_start_from(width, height, x, y, radius):
    frame = Frame(FRAMES[0][:height, :width] * (width % 2))
    frame.check(Box.of(frame.box_at(x * width, y * height, radius)))


def test_a_click_outside_is_refused():
    with pytest.raises(BadBoxError, match=r"\(-1, 5\) lies outside"):
        Frame(FRAMES[0]).box_at(-1, 5)
