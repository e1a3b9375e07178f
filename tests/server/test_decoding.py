import contextlib
import ctypes
import functools
import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight import BadFrameError, CapacityError
from keepsight.encoding import write_image
from keepsight.packets import Packet
from keepsight.scene import Scene
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server import decoding
from keepsight_server.camera import Camera
from keepsight_server.decoding import Picture, VideoDecoder, decode, pictures_of
from keepsight_server.memory import Memory
from keepsight_server.messages import Stamp
from tests.video import encode_packets

FRAMES = list(Scene(200, 116, frames=60))[::4]
CODECS = pytest.mark.parametrize("codec", ["h264", "h265"])


@functools.cache
def stream(codec, settings="bframes=0", pixel_format="yuv420p"):
    return [Picture(packet.data, codec=codec) for packet in encode_packets(FRAMES, codec, settings, pixel_format)]


def number_of(image):
    """Which of FRAMES this is."""
    errors = [cv2.absdiff(image.to_bgr(), frame).mean() for frame in FRAMES]
    assert min(errors) < 4
    return int(np.argmin(errors))


def numbers_from(decoder, pictures):
    return [number_of(decoder.feed(picture, None)[0]) for picture in pictures]


def test_a_raw_frame_keeps_its_stride_and_range_on_the_way_to_a_worker():
    rows = np.random.default_rng(0).integers(0, 256, (9, 16), np.uint8)
    raw = pb.RawImage(width=10, height=6, format=pb.PIXEL_FORMAT_NV12, data=rows.tobytes(), stride=16, full_range=True)
    [picture] = pictures_of(pb.Frame(raw=raw))
    image = decode(pickle.loads(pickle.dumps(picture, protocol=5)))
    assert image.full_range
    assert np.array_equal(image.planes[0], rows[:6, :10])
    assert np.array_equal(image.planes[1].reshape(3, 10), rows[6:, :10])


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pb.Frame(), "neither a JPEG nor a PNG"),
        (pb.Frame(raw=pb.RawImage(width=1, height=1, data=b"1")), "format number 0"),
        (pb.Frame(raw=pb.RawImage(width=30_000, height=30_000, format=pb.PIXEL_FORMAT_BGR)), "30000 x 30000"),
        (pb.Frame(raw=pb.RawImage(width=5, height=4, format=pb.PIXEL_FORMAT_BGR, data=bytes(59))), "60 bytes; got 59"),
        (pb.Frame(video=pb.Video(packets=[b"\0\0\1"])), "codec number 0"),
    ],
)
def test_a_malformed_frame_is_refused(frame, cause):
    with pytest.raises(BadFrameError, match=cause):
        decode(*pictures_of(frame))


@CODECS
def test_packets_cross_the_wire_untouched_and_key_frames_are_known(codec):
    frame = pb.Frame()
    for picture in stream(codec):
        write_image(frame, Packet(picture.data, codec), jpeg=True)
    assert pictures_of(frame) == stream(codec)
    assert [index for index, data in enumerate(frame.video.packets) if Packet(data, codec).key] == [0, 10]


@pytest.mark.parametrize(
    ("codec", "pixel_format"),
    [
        ("h264", "yuv420p"),
        ("h264", "yuvj420p"),
        ("h264", "yuv422p"),
        ("h264", "yuvj422p"),
        ("h265", "yuv420p"),
        ("h265", "yuv420p10le"),
    ],
)
def test_each_packet_gives_its_own_picture_at_once(codec, pixel_format):
    decoder = VideoDecoder()
    found = [decoder.feed(picture, tag) for tag, picture in enumerate(stream(codec, pixel_format=pixel_format))]
    assert [(number_of(image), tag) for image, tag in found] == [(index, index) for index in range(len(FRAMES))]


@CODECS
def test_b_frames_come_out_in_order_with_the_first_at_once_and_the_last_on_empty_packets(codec):
    decoder, pictures = VideoDecoder(), stream(codec, "bframes=2:b-adapt=0") + [Picture(b"", codec=codec)] * 4
    found = [decoder.feed(picture, tag) for tag, picture in enumerate(pictures)]
    assert found[0][1] == 0
    assert [number_of(each[0]) for each in found if each] == list(range(len(FRAMES)))
    tags = [each[1] for each in found if each]
    assert tags != sorted(tags) == list(range(len(FRAMES)))


@CODECS
@pytest.mark.parametrize("lost_packets", [False, True])
def test_decoding_starts_and_starts_again_at_a_key_frame(codec, lost_packets):
    decoder, pictures = VideoDecoder(), stream(codec)
    if lost_packets:
        assert numbers_from(decoder, pictures[:3]) == [0, 1, 2]
        decoder.skip_to_key()
    with pytest.raises(BadFrameError, match="waiting for a key frame"):
        decoder.feed(pictures[9], None)
    assert numbers_from(decoder, pictures[10:]) == [10, 11, 12, 13, 14]


@pytest.mark.parametrize(("codec", "first_slice"), [("h264", b"\0\0\1\x65"), ("h265", b"\0\0\1\x28")])
def test_parameter_sets_may_come_in_a_packet_of_their_own(codec, first_slice):
    decoder, (first, second, *_) = VideoDecoder(), stream(codec)
    at = first.data.index(first_slice)
    assert decoder.feed(first._replace(data=first.data[:at]), None) is None
    assert numbers_from(decoder, [first._replace(data=first.data[at:]), second]) == [0, 1]


def test_the_codec_and_the_size_may_change():
    decoder = VideoDecoder()
    [small] = encode_packets([FRAMES[0][:48, :64].copy()])
    pictures = [stream("h265")[0], stream("h264")[0], Picture(small.data, codec="h264")]
    assert [decoder.feed(picture, None)[0].size for picture in pictures] == [(200, 116), (200, 116), (64, 48)]


def test_an_h264_packet_cut_short_is_refused_and_the_stream_heals():
    decoder, pictures = VideoDecoder(), stream("h264")
    numbers_from(decoder, pictures[:9])
    with pytest.raises(BadFrameError, match="damaged"):
        decoder.feed(pictures[9]._replace(data=pictures[9].data[: len(pictures[9].data) // 2]), None)
    assert numbers_from(decoder, pictures[10:12]) == [10, 11]


@CODECS
def test_a_stream_that_declares_too_many_pixels_is_refused(codec, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_VIDEO_SIZE", (160, 120))
    with pytest.raises(BadFrameError, match="160 x 120"):
        VideoDecoder().feed(stream(codec)[0], None)


def test_a_packet_ends_in_the_zeros_that_ffmpeg_reads():
    packet = Packet(stream("h264")[0].data, "h264")
    unit = decoding._padded(packet)
    assert unit.buffer_ptr != np.frombuffer(packet.data, np.uint8).ctypes.data
    assert ctypes.string_at(unit.buffer_ptr, unit.size + 64) == packet.data + bytes(64)


def test_a_full_worker_refuses_video_of_a_new_size_and_spares_that_which_is_under_way(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_HELD", 4)
    memory, pictures = Memory(1 << 30, 1 << 30), stream("h264")
    old, new = Camera(memory), Camera(memory)
    assert all([*(old.read(picture, Stamp(1)) for picture in pictures[:5]), new.read(pictures[0], Stamp(1))])
    with monkeypatch.context() as full:
        full.setattr(memory, "_used_bytes", lambda: 2 << 30)
        with pytest.raises(CapacityError, match="max_worker_mb"):
            new.read(pictures[1], Stamp(1))
        assert number_of(old.read(pictures[5], Stamp(1)).frame.image) == 5
        [small] = encode_packets([FRAMES[0][:48, :64].copy()])
        with pytest.raises(CapacityError, match="max_worker_mb"):
            old.read(Picture(small.data, codec="h264"), Stamp(1))
    assert new.read(pictures[2], Stamp(1)) is None
    assert number_of(new.read(pictures[10], Stamp(1)).frame.image) == 10


@CODECS
@given(st.integers(0, 2), st.integers(0, 120), st.binary(min_size=1, max_size=8))
def test_any_damage_gives_a_picture_or_a_refusal_until_the_next_key_frame(codec, index, at, noise):
    decoder, pictures = VideoDecoder(), stream(codec)[:3]
    data = pictures[index].data
    pictures[index] = Picture(data[:at] + noise + data[at + len(noise) :], codec=codec)
    for picture in pictures:
        with contextlib.suppress(BadFrameError):
            decoder.feed(picture, None)
    assert numbers_from(decoder, stream(codec)[10:12]) == [10, 11]
