import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.evaluation.corruption import Corruption

GRAY = np.full((120, 160, 3), 128, np.uint8)


@given(height=st.integers(1, 200), width=st.integers(1, 200), percent=st.floats(0, 90))
def test_exactly_the_share_is_corrupted(height, width, percent):
    image = np.full((height, width, 3), 128, np.uint8)
    corrupted = Corruption(percent, salt_and_pepper=True).apply(image, "clip", 0)
    assert (corrupted != 128).any(2).sum() == round(height * width * percent / 100)
    assert set(np.unique(corrupted)) <= {0, 128, 255}
    assert (image == 128).all()


def test_the_noise_is_uniform_in_place_and_value():
    corrupted = Corruption(20).apply(GRAY, "clip", 0)
    changed = (corrupted != GRAY).any(2)
    assert changed.reshape(2, 60, 2, 80).mean((1, 3)) == pytest.approx(np.full((2, 2), 0.2), abs=0.02)
    assert np.percentile(corrupted[changed], [0, 25, 50, 75, 100]) == pytest.approx([0, 64, 128, 191, 255], abs=4)


def test_the_sequence_and_the_frame_are_the_seed():
    first, again, *others = (Corruption(5).apply(GRAY, *seed) for seed in [("a", 0), ("a", 0), ("a", 1), ("b", 0)])
    assert np.array_equal(first, again)
    assert not any(np.array_equal(first, other) for other in others)
