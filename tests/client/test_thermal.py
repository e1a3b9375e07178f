import numpy as np
import pytest

from keepsight.images import BgrConverter, RawImage
from keepsight.scene import Scene
from tests.formats import thermal

SCENE = thermal(Scene(320, 180).frame(0))


def shown(pixels):
    return RawImage(pixels).to_bgr()[..., 0].astype(int)


@pytest.mark.parametrize("offset", [0, 22_000, 57_000])
def test_a_narrow_scene_fills_the_bytes_wherever_it_lies(offset):
    assert len(np.unique(shown(SCENE + offset))) > 150
    assert abs(shown(SCENE + offset) - shown(SCENE)).max() <= 1


@pytest.mark.parametrize(
    ("where", "level"),
    [(np.s_[::7, ::11], 0xFFFF), (np.s_[::13, ::17], 1), (np.s_[:40, :60], 40_000), (np.s_[:, :50], 0)],
    ids=["stuck pixels", "dead pixels", "a fire", "a blank border"],
)
def test_outliers_leave_the_rest_its_contrast(where, level):
    spoiled, rest = SCENE.copy(), np.ones(SCENE.shape, bool)
    spoiled[where], rest[where] = level, False
    assert shown(spoiled)[rest].std() > 0.7 * shown(SCENE)[rest].std()


def test_the_window_moves_slowly_and_gets_there():
    convert = BgrConverter()
    means = [convert(pixels).mean() for pixels in [SCENE] + [SCENE + 60] * 90]
    assert means[1] > means[0] + 15
    assert 0 < means[1] - means[2] < 3
    assert means[-1] == pytest.approx(means[0], abs=1)


@pytest.mark.parametrize(
    "before", [SCENE + 9000, 0 * SCENE, 0 * SCENE + 100, SCENE * 997], ids=["gain", "black", "shutter", "noise"]
)
def test_a_scene_that_the_window_would_hide_is_shown_at_once(before):
    convert = BgrConverter()
    convert(before)
    assert convert(SCENE).std() > 0.7 * shown(SCENE).std()


def test_noise_is_not_amplified():
    assert shown(np.random.default_rng(0).normal(8000, 3, (99, 99)).astype(np.uint16)).std() < 3.5
