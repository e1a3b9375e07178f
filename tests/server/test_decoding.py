import contextlib
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight import BadFrameError
from keepsight_server.decoding import decode
from keepsight_server.messages import Picture
from tests.serving import FRAMES, encode

IMAGE = FRAMES[0][:91, :123]
JPEG, PNG = encode(IMAGE), encode(IMAGE, ".png")


def with_orientation(order, orientation):
    tiff = (b"II" if order == "<" else b"MM") + struct.pack(
        f"{order}HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0
    )
    return JPEG[:2] + b"\xff\xe1" + struct.pack(">H", len(tiff) + 8) + b"Exif\0\0" + tiff + JPEG[2:]


FILES = {
    "jpeg": JPEG,
    "png": PNG,
    "gray jpeg": encode(IMAGE[..., 0]),
    "progressive": cv2.imencode(".jpg", IMAGE, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1].tobytes(),
    "upright": with_orientation("<", 1),
    "turned": with_orientation("<", 6),
    "upside down, big-endian": with_orientation(">", 3),
}


@pytest.mark.parametrize("name", FILES)
def test_files_decode_to_opencvs_pixels(name):
    reference = cv2.imdecode(np.frombuffer(FILES[name], np.uint8), cv2.IMREAD_COLOR)
    assert np.array_equal(decode(Picture(FILES[name])), reference)


def test_a_header_that_claims_too_many_pixels_is_refused():
    size_at = JPEG.index(b"\xff\xc0") + 5
    jpeg = JPEG[:size_at] + struct.pack(">HH", 30_000, 30_000) + JPEG[size_at + 4 :]
    png = PNG[:16] + struct.pack(">II", 30_000, 30_000) + PNG[24:]
    for picture in (Picture(jpeg), Picture(png), Picture(b"", (30_000, 30_000, 3))):
        with pytest.raises(BadFrameError, match="30000 x 30000"):
            decode(picture)


@pytest.mark.parametrize("data", [JPEG[:-500], JPEG[:900] + JPEG[1400:], JPEG[:2], PNG[:-500], PNG[:20]], ids=len)
def test_missing_bytes_are_refused(data):
    with pytest.raises(BadFrameError, match="damaged"):
        decode(Picture(data))


def test_raw_pixels_must_fill_their_shape():
    with pytest.raises(BadFrameError, match="takes 60 bytes; got 59"):
        decode(Picture(bytes(59), (4, 5, 3)))


@given(st.sampled_from(list(FILES.values())), st.integers(0, 700), st.binary(min_size=1, max_size=8))
def test_any_damage_gives_a_picture_or_a_refusal(data, at, noise):
    with contextlib.suppress(BadFrameError):
        assert decode(Picture(data[:at] + noise + data[at + len(noise) :])).ndim == 3
