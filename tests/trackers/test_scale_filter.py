import cv2
import pytest

from keepsight_trackers import create
from tests.trackers.tracking import BOX, FRAMES, follow


def zoom(rate):
    x, y = BOX.center
    return [cv2.warpAffine(FRAMES[0], cv2.getRotationMatrix2D((x, y), 0, rate**i), (640, 360)) for i in range(21)]


@pytest.mark.parametrize("rate", [0.98, 1.02])
@pytest.mark.parametrize(("tracker", "scale"), [("eco-hc", "filter"), ("eco-hc", "search"), ("kcf", "filter")])
def test_the_box_follows_a_zoom(tracker, scale, rate):
    assert follow(create(tracker, scale=scale), zoom(rate))[-1].box.width == pytest.approx(
        BOX.width * rate**20, rel=0.05
    )


@pytest.mark.parametrize("tracker", ["eco-hc", "kcf"])
def test_a_fixed_size_stays(tracker):
    assert follow(create(tracker, scale="fixed"), zoom(1.02))[-1].box[2:] == BOX[2:]


def test_the_size_stays_where_nothing_matches():
    assert follow(create("kcf", recover=False), [FRAMES[0], 0 * FRAMES[0]])[-1].box[2:] == BOX[2:]
