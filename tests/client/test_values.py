import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight import BadBoxError, Box
from keepsight.values import Point, selection_of

SIZE = 640, 360
boxes = st.builds(Box, st.floats(-99, 640), st.floats(-99, 360), st.floats(1, 640), st.floats(1, 360))


def test_corners_and_shares():
    box = Box(64, 90, 320, 36)
    assert box.corners == (64, 90, 384, 126)
    assert box.normalized(SIZE) == (0.1, 0.25, 0.5, 0.1)
    assert Point.from_normalized(0.5, 0.5, 0.1, size=SIZE) == (320, 180, 64)


@given(boxes)
def test_conversions_undo_each_other(box):
    assert Box.from_corners(*box.corners) == pytest.approx(box)
    assert Box.from_normalized(*box.normalized(SIZE), SIZE) == pytest.approx(box)


@given(boxes, boxes)
def test_overlap_is_a_symmetric_share(box, other):
    assert 0 <= box.overlap(other) == other.overlap(box) <= 1
    assert box.overlap(box.moved(box.width / 2, 0)) == pytest.approx(1 / 3)


def test_two_numbers_are_a_point_and_four_a_box():
    assert type(selection_of(np.array([3, 4]))) is type(selection_of(Point(3, 4, 5))) is Point
    assert selection_of(iter([1, 2, 3, 4])) == Box(1, 2, 3, 4)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Box.from_corners(200, 100, 30, 40), "left, top, right and bottom"),
        (lambda: Box.from_corners(0, 0, math.nan, 40), "finite"),
        (lambda: Box.from_normalized(200, 100, 30, 40, SIZE), "0 to 1"),
        (lambda: Point.from_normalized(200, 100, size=SIZE), "0 to 1"),
        (lambda: selection_of((1, math.inf)), "finite"),
        (lambda: selection_of(Point(1, 2, 0)), "radius"),
        (lambda: selection_of([(1, 2), (3, 4)]), "two numbers"),
        (lambda: selection_of((1, 2, 3)), "four numbers"),
        (lambda: selection_of("12"), "not text"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(BadBoxError, match=cause):
        make()
