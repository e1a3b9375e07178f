"""Which arrays are frames. The library and the SDK both ask `RawImage`, so the SDK's route is checked beside it."""

import contextlib
from typing import get_args

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from keepsight import BadFrameError, Box
from keepsight.encoding import write_image
from keepsight.images import PixelFormat, RawImage
from keepsight.packets import Packet
from keepsight.scene import Scene
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.decoding import decode, pictures_of
from tests.formats import FORMATS, gray, i420, nv12, thermal

IMAGE = Scene(320, 180).frame(0)
EACH_FORMAT = pytest.mark.parametrize("format", get_args(PixelFormat))


def sent(image, *, jpeg=False):
    message = pb.Frame()
    write_image(message, image, jpeg=jpeg)
    return message


def received(image, *, jpeg=False):
    return decode(*pictures_of(sent(image, jpeg=jpeg)))


def assert_same(image, other):
    assert (image.format, image.full_range) == (other.format, other.full_range)
    assert all(np.array_equal(*planes) for planes in zip(image.planes, other.planes, strict=True))


@pytest.mark.parametrize("format", ["bgr", "bgra", "rgb", "rgba"])
def test_packed_formats_give_the_very_pixels(format):
    assert np.array_equal(FORMATS[format](IMAGE).to_bgr(), IMAGE)


@pytest.mark.parametrize(("format", "code"), [("nv12", cv2.COLOR_YUV2BGR_NV12), ("i420", cv2.COLOR_YUV2BGR_I420)])
def test_yuv_agrees_with_opencv(format, code):
    blocks = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    array = {"nv12": nv12, "i420": i420}[format](blocks)
    assert cv2.absdiff(RawImage(array, format).to_bgr(), cv2.cvtColor(array, code))[4::8, 4::8].max() <= 1


def test_full_range_yuv_agrees_with_opencv_at_an_odd_size():
    smooth = cv2.GaussianBlur(IMAGE, (0, 0), 4)[:99, :151]
    y, v, u = cv2.split(cv2.cvtColor(smooth, cv2.COLOR_BGR2YCrCb))
    image = RawImage((y, u[::2, ::2], v[::2, ::2]), "i420", full_range=True)
    assert cv2.absdiff(image.to_bgr(), smooth).mean() < 1
    assert_same(received(image), image)


@EACH_FORMAT
def test_a_patch_is_that_of_the_whole_converted_picture(format):
    image, region = FORMATS[format](IMAGE), Box(-30.5, 20.25, 130, 90)
    for options in ({}, {"gray": True}, {"fill": (90, 90, 90) if "gray" in format else (200, 90, 30)}):
        whole = RawImage(image.to_bgr()).sample(region, (64, 48), None, **options)
        assert cv2.absdiff(image.sample(region, (64, 48), image.levels(), **options), whole).mean() < 0.7


@EACH_FORMAT
def test_every_format_arrives_as_it_was_sent(format):
    image = FORMATS[format](IMAGE)
    assert_same(received(image), image)


@EACH_FORMAT
def test_compressed_for_a_link_it_is_much_smaller_or_else_exact(format):
    image = FORMATS[format](IMAGE)
    if image.is_16_bit:
        assert_same(received(image, jpeg=True), image)
    else:
        assert sent(image, jpeg=True).ByteSize() < image.nbytes / 3
        assert cv2.absdiff(received(image, jpeg=True).to_bgr(), image.to_bgr()).mean() < 3


@EACH_FORMAT
@pytest.mark.parametrize(("padding", "last_row_padded"), [(0, True), (6, True), (64, False)])
def test_a_buffer_with_padded_rows_is_viewed_in_place(format, padding, last_row_padded):
    image = FORMATS[format](IMAGE)
    paddings = [padding] + [padding // 2 if format == "i420" else padding] * 2
    planes = [plane.reshape(len(plane), -1).view(np.uint8) for plane in image.planes]
    data = b"".join(np.pad(plane, ((0, 0), (0, paddings[i]))).tobytes() for i, plane in enumerate(planes))
    data = data if last_row_padded else data[: -paddings[len(planes) - 1]]
    viewed = RawImage.from_buffer(data, 320, 180, format, planes[0].shape[1] + padding)
    assert all(np.shares_memory(plane, np.frombuffer(data, np.uint8)) for plane in viewed.planes)
    assert np.array_equal(viewed.to_bgr(), image.to_bgr())
    assert_same(received(viewed), image)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("array", [IMAGE, gray(IMAGE), thermal(IMAGE)], ids=["bgr", "gray", "gray16"])
@pytest.mark.parametrize(
    "held",
    [
        np.asfortranarray,
        read_only,
        unaligned,
        np.ma.masked_array,
        np.atleast_3d,
        lambda array: array[::-1].copy()[::-1],
        lambda array: array[..., ::-1].copy()[..., ::-1],
        lambda array: array.repeat(2, 0).repeat(2, 1)[::2, ::2],
        lambda array: np.rot90(np.rot90(array).copy(), -1),
        lambda array: array.astype(array.dtype.newbyteorder(">")),
    ],
)
def test_how_an_array_is_held_does_not_matter(array, held):
    expected = RawImage(array).to_bgr()
    assert np.array_equal(RawImage(held(array)).sample(Box(0, 0, 320, 180), (320, 180), None), expected)
    assert np.array_equal(received(held(array)).to_bgr(), expected)
    assert sent(held(array), jpeg=True) == sent(array, jpeg=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (None, "numpy array; got NoneType"),
        (IMAGE.tolist(), "numpy array; got list"),
        ("frame.jpg", "numpy array; got str"),
        (IMAGE / 255, "got float64: floats have no agreed range"),
        (IMAGE > 99, "got bool"),
        (IMAGE.astype(np.int16), "got int16"),
        (IMAGE.astype(np.uint32), "got uint32"),
        (IMAGE.astype(object), "got object"),
        (IMAGE.transpose(2, 0, 1), r"channels first: give frame\.transpose"),
        (IMAGE[None], "a batch"),
        (IMAGE[..., :2], r"1, 3 or 4 channels.*\(180, 320, 2\)"),
        (np.zeros((9, 9, 4), np.uint16), "1 or 3 of uint16"),
        (IMAGE[:0], "320 x 0"),
        (np.broadcast_to(np.uint8(0), (10_000, 10_000)), "10000 x 10000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_frame_is_refused_by_name(array, cause):
    for route in (RawImage.of, sent, lambda array: sent(array, jpeg=True)):
        with pytest.raises(BadFrameError, match=cause):
            route(array)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: RawImage(IMAGE, "yuyv"), "one of gray, .*; got 'yuyv'"),
        (lambda: RawImage(IMAGE, "gray"), r"gray takes uint8 \(180, 320\); got uint8 \(180, 320, 3\)"),
        (lambda: RawImage(thermal(IMAGE), "gray"), "got uint16"),
        (lambda: RawImage(IMAGE, "nv12"), "3/2 height"),
        (lambda: RawImage((gray(IMAGE), gray(IMAGE)), "nv12"), r"\(90, 160, 2\)"),
        (lambda: RawImage.from_buffer(bytes(99), 10, 3, "bgr", 10), "takes 30 bytes; the stride is 10"),
        (lambda: RawImage.from_buffer(bytes(1920 * 1632), 1920, 1080, "nv12"), "takes 3,110,400 bytes; got 3,133,440"),
        (lambda: Packet(b"\0\0\0\x09\x65length", "h264"), "Annex B"),
        (lambda: Packet(b"\0\0\1\x41\x9a" * 3, "h264"), "one picture"),
        (lambda: Packet(b"\0\0\1\x06" * 9999, "h264"), "one picture"),
        (lambda: Packet(b"", "av1"), "h264 or h265"),
        (lambda: Packet("text", "h265"), "must be bytes"),
    ],
)
def test_a_format_that_does_not_fit_is_refused(make, cause):
    with pytest.raises(BadFrameError, match=cause):
        make()


@given(
    arrays.arrays(
        st.sampled_from(["u1", ">u2", "<u2"]) | arrays.scalar_dtypes(),
        arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6),
    ),
    st.sampled_from([None, *FORMATS]),
)
def test_any_array_works_or_is_refused(array, format):
    try:
        image = RawImage(array.T, format)
    except BadFrameError:
        return
    assert image.sample(Box(-1, -1, 4, 4), (5, 3), image.levels()).shape == (3, 5, 3)
    assert np.array_equal(received(image).to_bgr(), image.to_bgr())


@EACH_FORMAT
@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 33))
def test_any_buffer_works_or_is_refused(format, width, height, stride):
    for length in range(0, 200):
        with contextlib.suppress(BadFrameError):
            image = RawImage.from_buffer(bytes(length), width, height, format, stride)
            assert image.to_bgr().shape == (height, width, 3)
