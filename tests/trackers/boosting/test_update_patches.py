from itertools import combinations
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.boosting.options import UpdatePatches
from keepsight_trackers.boosting.update_patches import CORNERS, Scan, choose
from keepsight_trackers.boosting.window import BOX, MAX_OVERLAP, REACH, grid
from keepsight_trackers.evaluation.metrics import overlap


@pytest.mark.parametrize("method", get_args(UpdatePatches))
@given(st.integers(0, 2**32))
def test_the_tracked_patch_comes_first_and_no_two_overlap_much(method, seed):
    rng = np.random.default_rng(seed)
    places = choose(method, Scan(rng.uniform(-REACH, REACH, (200, 3)), rng.uniform(-1, 1, 200)), rng)
    assert not places[0].any()
    assert not places[:, 2].any()
    boxes = [np.array([[x, y, BOX, BOX]]) for x, y, _ in places]
    assert max(overlap(a, b) for a, b in combinations(boxes, 2)) <= MAX_OVERLAP


def test_distractors_are_the_other_peaks_in_order():
    places, peaks = grid(REACH), np.array([[0, 0, 0], [25, 3, 0], [-20, -20, 0], [0, 28, 0], [-27, 15, 0]])
    margins = np.max([-0.1 * rank - np.abs(places - peak).sum(1) for rank, peak in enumerate(peaks)], axis=0)
    assert np.array_equal(choose("distractors", Scan(places, margins), np.random.default_rng(0)), peaks)


def test_corners_stand_in_when_every_place_is_on_the_target():
    scan = Scan(grid(2), np.ones(25))
    assert np.array_equal(choose("distractors", scan, np.random.default_rng(0)), CORNERS)
