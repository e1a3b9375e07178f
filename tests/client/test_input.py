"""What a session makes of each kind of input is what the library makes of it."""

import cv2
import pytest

from keepsight import BadBoxError, BadFrameError, Packet, Point, RawImage, State
from keepsight.encoding import write_image
from keepsight.image_files import decode_file
from keepsight.v1 import tracking_pb2 as pb
from keepsight_trackers import create
from tests.formats import FORMATS, thermal
from tests.serving import BOX, FRAMES, SCENE, encode
from tests.video import encode_packets

INPUTS = {
    **FORMATS,
    "jpeg": encode,
    "imencode": lambda image: cv2.imencode(".jpg", image)[1],
    "16-bit png": lambda image: encode(thermal(image), ".png"),
}


@pytest.fixture
def session(client):
    return client.session("eco-hc")


@pytest.mark.parametrize("kind", INPUTS)
def test_a_session_and_the_library_agree_from_a_click_on(session, kind):
    first, *rest = map(INPUTS[kind], FRAMES[:4])
    tracker = create("eco-hc")
    target = session.add_target(first, BOX.center)
    assert target.first == tracker.init(first, BOX.center)
    assert [session.update(frame).targets[target.id] for frame in rest] == [tracker.update(frame) for frame in rest]


@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.parametrize("settings", ["bframes=0", "bframes=2:b-adapt=0"])
def test_packets_are_tracked_as_the_frames_that_they_hold(session, codec, settings):
    first, *rest = encode_packets(FRAMES[:9], codec, settings)
    target = session.add_target(first, BOX)
    results = [result for result in session.stream(rest + [Packet(b"", codec)] * 3) if result.has_picture]
    assert len({result.frame_id for result in results}) == len(results) == 8
    for index, result in enumerate(results, 1):
        assert result.size == (640, 360)
        assert result.targets[target.id].state is State.TRACKING
        assert result.targets[target.id].box.overlap(SCENE.box(index)) > 0.8


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("size", [(640, 360), (123, 91)])
@pytest.mark.parametrize("format", ["nv12", "i420"])
def test_yuv_keeps_its_colours_as_jpeg(format, size, full_range):
    luma, *chroma = FORMATS[format](FRAMES[0]).planes
    width, height = size
    planes = [luma[:height, :width], *(plane[: -(-height // 2), : -(-width // 2)] for plane in chroma)]
    image = RawImage(planes, format, full_range=full_range)
    write_image(message := pb.Frame(), image, jpeg=True)
    error = decode_file(message.encoded) - image.to_bgr().astype(float)
    assert abs(error).mean() < 3
    assert abs(error.mean((0, 1))).max() < 0.5


def test_a_refused_frame_or_click_costs_nothing_else(session):
    target = session.add_target(FRAMES[0], BOX)
    with pytest.raises(BadFrameError, match="float"):
        session.update(FRAMES[1] / 255)
    with pytest.raises(BadBoxError, match="outside the 640 x 360 frame"):
        session.add_target(FRAMES[0], Point(700, 10))
    assert list(session.update(RawImage(FRAMES[1][..., ::-1], "rgb")).targets) == [target.id]
