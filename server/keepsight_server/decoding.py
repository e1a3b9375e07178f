"""From a frame's bytes to its pixels. Sizes are checked before any memory is taken."""

import math
import struct

import cv2
import numpy as np
import simplejpeg

from keepsight.errors import BadFrameError
from keepsight_server.messages import Picture
from keepsight_trackers.frame import Pixels

MAX_PIXELS = 1 << 26
"""Twice as many as 8K has."""
_JPEG = b"\xff\xd8"
_PNG = b"\x89PNG\r\n\x1a\n"


def decode(picture: Picture) -> Pixels:
    """Raw pixels as they are, or a file's as `cv2.imdecode` gives them. Raises `BadFrameError`."""
    data = bytes(picture.data)
    if picture.shape is not None:
        return _raw(data, picture.shape)
    if data.startswith(_JPEG):
        return _jpeg(data)
    if data.startswith(_PNG):
        return _png(data)
    raise BadFrameError(f"the frame's {len(data):,} bytes are neither a JPEG nor a PNG")


def _raw(data: bytes, shape: tuple[int, int, int]) -> Pixels:
    height, width, channels = shape
    _check_size(width, height)
    if len(data) != math.prod(shape):
        size = f"{width} x {height} x {channels}"
        raise BadFrameError(f"a raw {size} frame takes {math.prod(shape):,} bytes; got {len(data):,}")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _jpeg(data: bytes) -> Pixels:
    # simplejpeg is the faster, and refuses damage that OpenCV would paint over.
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data)
        _check_size(width, height)
        image: Pixels = simplejpeg.decode_jpeg(data, "BGR")
    except BadFrameError:
        raise
    except (ValueError, KeyError) as error:
        raise BadFrameError(f"the JPEG is damaged: {error}") from None
    return _opencv(data, "JPEG") if _is_turned(data) else image


def _is_turned(jpeg: bytes) -> bool:
    """Whether there is an EXIF orientation other than upright, which only OpenCV applies."""
    start = jpeg.find(b"Exif\0\0", 0, 1024) + 6
    if start < 6:
        return False
    order = "<" if jpeg[start : start + 2] == b"II" else ">"
    entry = struct.pack(f"{order}HHI", 0x0112, 3, 1)  # the tag, its type and its count
    at = jpeg.find(entry, start, start + (1 << 16))
    return at > 0 and not jpeg.startswith(struct.pack(f"{order}H", 1), at + len(entry))


def _png(data: bytes) -> Pixels:
    if data[12:16] != b"IHDR" or len(data) < 24:
        raise BadFrameError("the PNG is damaged: it has no header")
    _check_size(*struct.unpack_from(">II", data, 16))
    return _opencv(data, "PNG")


def _opencv(data: bytes, kind: str) -> Pixels:
    # ANYDEPTH keeps 16-bit pixels, so that they are refused by name rather than cut to their top byte.
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        image = None
    if image is None:
        raise BadFrameError(f"the {kind} is damaged")
    return np.asarray(image)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise BadFrameError(f"a frame must have 1 to {MAX_PIXELS:,} pixels; got {width} x {height}")
