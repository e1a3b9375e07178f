import cv2
import numpy as np
import pytest

from keepsight import KeepsightError
from keepsight_trackers import Tracker, create
from keepsight_trackers.frame import Frame
from tests.formats import FORMATS, thermal
from tests.trackers.tracking import FRAMES, follow


@pytest.mark.parametrize("format", ["bgr", "nv12"])
@pytest.mark.parametrize(("side", "size"), [(4000, (640, 360)), (480, (480, 270)), (160, (160, 90))])
def test_a_preview_is_the_whole_picture_and_never_larger(format, side, size):
    preview = Frame(FORMATS[format](FRAMES[0])).preview(side)
    assert cv2.absdiff(preview, cv2.resize(FRAMES[0], size, interpolation=cv2.INTER_AREA)).mean() < 3


def test_a_snapshot_keeps_the_thermal_window():
    frames, tracker = [thermal(frame, 7800 + 30 * index) for index, frame in enumerate(FRAMES[:6])], create("kcf")
    with pytest.raises(KeepsightError, match="init"):
        tracker.save()
    follow(tracker, frames[:4])
    twin = Tracker.load(tracker.save())
    assert np.array_equal(*([each.update(frame).box for frame in frames[4:]] for each in (tracker, twin)))
