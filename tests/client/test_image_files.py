import contextlib
import re
import struct

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st

from keepsight import BadFrameError
from keepsight.image_files import decode_file
from keepsight.scene import Scene
from tests.formats import gray, thermal

IMAGE = Scene(320, 180).frame(0)[:91, :123]


def encode(image, suffix=".jpg", *settings):
    return cv2.imencode(suffix, image, settings)[1].tobytes()


def segment(marker, body):
    return struct.pack(">HH", marker, len(body) + 2) + body


def with_orientation(orientation, order="<", before=b""):
    start = b"Exif\0\0" + (b"II" if order == "<" else b"MM")
    tiff = struct.pack(f"{order}HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0)
    return JPEG[:2] + before + segment(0xFFE1, start + tiff) + JPEG[2:]


JPEG, PNG = encode(IMAGE), encode(IMAGE, ".png")
PROGRESSIVE = encode(IMAGE, ".jpg", cv2.IMWRITE_JPEG_PROGRESSIVE, 1)
RESTARTS = encode(IMAGE, ".jpg", cv2.IMWRITE_JPEG_RST_INTERVAL, 2)
FILES = {
    "jpeg": JPEG,
    "png": PNG,
    "png with alpha": encode(cv2.cvtColor(IMAGE, cv2.COLOR_BGR2BGRA), ".png"),
    "gray jpeg": encode(gray(IMAGE)),
    "progressive": PROGRESSIVE,
    "restart markers": RESTARTS,
    "4:2:2": encode(IMAGE, ".jpg", cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422),
    "4:1:1": encode(IMAGE, ".jpg", cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411),
    **{f"orientation {number}": with_orientation(number) for number in range(10)},
    "big-endian exif": with_orientation(6, ">"),
    "exif after a long segment": with_orientation(8, before=segment(0xFFE2, bytes(5000))),
}


@pytest.mark.parametrize("name", FILES)
def test_files_decode_to_opencvs_pixels(name):
    reference = cv2.imdecode(np.frombuffer(FILES[name], np.uint8), cv2.IMREAD_COLOR)
    assert np.array_equal(decode_file(FILES[name]), reference)


@pytest.mark.parametrize("image", [gray(IMAGE), thermal(IMAGE), IMAGE * np.uint16(16)])
def test_a_png_keeps_its_depth(image):
    assert np.array_equal(decode_file(encode(image, ".png")), image)


def test_mjpeg_needs_no_huffman_tables():
    bare = JPEG[: JPEG.index(b"\xff\xc4")] + JPEG[JPEG.index(b"\xff\xda") :]
    assert len(bare) < len(JPEG) - 400
    assert np.array_equal(decode_file(bare), decode_file(JPEG))


@pytest.mark.parametrize("clean", [JPEG, PROGRESSIVE], ids=["baseline", "progressive"])
@pytest.mark.parametrize("filler", [b"\0", b"\xff", b"\xaa"])
def test_padding_before_or_after_the_end_marker_changes_nothing(clean, filler):
    for padding in (filler * length for length in (*range(1, 20), 5000)):
        for padded in (clean + padding, clean[:-2] + padding + clean[-2:], clean[:-2] + padding + clean[-2:] + padding):
            assert np.array_equal(decode_file(padded), decode_file(clean))


@pytest.mark.parametrize("progressive", [0, 1])
def test_padding_is_taken_however_the_picture_ends(progressive):
    for left in range(60):
        clean = encode(IMAGE[:, left:], ".jpg", cv2.IMWRITE_JPEG_PROGRESSIVE, progressive)
        assert np.array_equal(decode_file(clean[:-2] + bytes(20) + clean[-2:]), decode_file(clean))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (b"\xff\xd1", b"\0\0\0\0\xff\xd1"),
        (b"\3\x11\0\x3f\0", b"\3\x11\0\0\0"),
    ],
    ids=["padded restarts", "scan parameters"],
)
def test_a_cameras_quirk_is_not_damage_and_does_not_hide_a_cut(usual, odd):
    quirky = RESTARTS.replace(usual, odd)
    with pytest.raises(ValueError, match="JPEG"):
        simplejpeg.decode_jpeg(quirky)
    assert np.array_equal(decode_file(quirky), decode_file(RESTARTS))
    with pytest.raises(BadFrameError, match="damaged"):
        decode_file(quirky[:-500])


def test_what_follows_the_picture_is_ignored():
    assert np.array_equal(decode_file(JPEG + encode(IMAGE[:9]) + b"trailer"), decode_file(JPEG))
    assert np.array_equal(decode_file(PNG + bytes(99)), IMAGE)


def test_a_header_that_claims_too_many_pixels_is_refused():
    size_at = JPEG.index(b"\xff\xc0") + 5
    jpeg = JPEG[:size_at] + struct.pack(">HH", 30_000, 30_000) + JPEG[size_at + 4 :]
    for data in (jpeg, PNG[:16] + struct.pack(">II", 30_000, 30_000) + PNG[24:]):
        with pytest.raises(BadFrameError, match="30000 x 30000"):
            decode_file(data)


@pytest.mark.parametrize(
    "data",
    [
        JPEG[:-500],
        JPEG[:2],
        JPEG[:900] + JPEG[1400:],
        JPEG[:1400] + JPEG[900:],
        JPEG[:-900] + bytes(9000) + JPEG[-2:],
        RESTARTS[:1400] + RESTARTS[1350:],
        PNG[:-500],
        PNG[:20],
        re.sub(rb"(?s)(?<=IDAT.{500}).", b"?", PNG),
    ],
    ids=len,
)
def test_damage_is_refused(data):
    with pytest.raises(BadFrameError, match="damaged"):
        decode_file(data)


@given(st.sampled_from(list(FILES.values())), st.integers(0, 700), st.binary(min_size=1, max_size=8))
def test_any_damage_gives_a_picture_or_a_refusal(data, at, noise):
    with contextlib.suppress(BadFrameError):
        assert decode_file(data[:at] + noise + data[at + len(noise) :]).ndim == 3
