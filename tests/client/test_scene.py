import cv2
import numpy as np
import pytest

from keepsight.scene import Scene


@pytest.mark.parametrize("index", [0, 130, 379, 381, 5000])
def test_the_box_encloses_the_red_car_closely(index):
    scene = Scene()
    blue, green, red = cv2.split(scene.frame(index).astype(np.int16))
    painted = ((red > 120) & (red > 4 * green) & (red > 3 * blue)).astype(np.uint8)
    painted = cv2.morphologyEx(painted, cv2.MORPH_CLOSE, np.ones((5, 5)))
    body = max(cv2.connectedComponentsWithStats(painted)[2][1:], key=lambda stats: stats[4])
    # The body's corners are rounded, so a turned car is a little smaller than its box.
    assert body[:2] + body[2:4] / 2 == pytest.approx(scene.box(index).center, abs=2)
    assert body[2:4] == pytest.approx(scene.box(index)[2:], rel=0.2)


def test_size_and_length_do_not_change_what_happens():
    large, small = Scene(), Scene(320, 180, frames=50)
    assert np.array(small.box(40)) * 4 == pytest.approx(np.array(large.box(40)))
    shrunk = cv2.resize(large.frame(40), (320, 180), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(shrunk, small.frame(40)).mean() < 4


@pytest.mark.parametrize("size", [(64, 64), (321, 243), (360, 640)])
def test_the_target_stays_in_a_frame_of_any_shape(size):
    scene = Scene(*size, frames=2000)
    assert scene.frame(7).shape == (size[1], size[0], 3)
    boxes = np.array([scene.box(index) for index in range(0, len(scene), 10)])
    assert (boxes[:, :2] > 0).all()
    assert (boxes[:, :2] + boxes[:, 2:] < size).all()


def test_the_seed_decides_the_scene():
    first, again, other = (Scene(160, 90, seed=seed).frame(3) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_wood_hides_the_car_when_the_scene_says_so():
    scene = Scene(640, 360, wood=True)
    hidden = [index for index in range(len(scene)) if scene.is_hidden(index)]
    assert len(hidden) > 40
    for index, shows in [(hidden[0] - 18, True), *((each, False) for each in hidden[::4]), (hidden[-1] + 18, True)]:
        _, green, red = cv2.split(scene.frame(index).astype(np.int16))
        assert ((red > 140) & (red > 4 * green)).any() == shows  # tail lights are darker
