import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.boosting.haar import FEATURES, MIN_AREA, PATCH, WIDTH, Patches, integrate

SOME = np.arange(0, FEATURES, 37)


def masks(features):
    """Each feature's weight on each pixel, (features, PATCH, PATCH), read off a lone bright pixel."""
    image = np.zeros((WIDTH, WIDTH), np.uint8)
    image[PATCH, PATCH] = 1
    top, left = PATCH - np.indices((PATCH, PATCH)).reshape(2, -1)
    return Patches(integrate(image), left, top).values(features).reshape(-1, PATCH, PATCH)


def test_features_are_the_five_shapes():
    found = set()
    for mask in masks(SOME):
        inked = mask[mask.any(1)][:, mask.any(0)]
        assert inked.size >= MIN_AREA
        assert inked.sum() == 0
        for axis in (0, 1):
            inked = inked.compress(np.diff(inked, axis=axis, prepend=0).any(1 - axis), axis)
        found.add(str(inked.tolist()))
    assert found == {"[[1, -1]]", "[[1], [-1]]", "[[1, -1, 1]]", "[[1], [-1], [1]]", "[[1, -1], [-1, 1]]"}


@given(st.integers(0, 2**32), st.integers(0, WIDTH - PATCH), st.integers(0, 6000))
def test_a_value_is_exactly_a_sum_of_pixels_even_far_down_a_bright_image(seed, left, top):
    image = np.random.default_rng(seed).integers(200, 256, (top + PATCH, WIDTH), np.uint8)
    values = Patches(integrate(image), np.array([left]), np.array([top])).values(SOME)
    assert np.array_equal(values[:, 0], (masks(SOME) * image[top:, left : left + PATCH]).sum((1, 2)))


def test_no_feature_reads_outside_its_patch():
    image = np.random.default_rng(0).integers(0, 256, (WIDTH, WIDTH), np.uint8)
    image[PATCH : 2 * PATCH, PATCH : 2 * PATCH] = 77
    assert not Patches(integrate(image), np.array([PATCH]), np.array([PATCH])).values(np.arange(FEATURES)).any()
