"""JPEG and PNG files as cameras write them. Sizes are checked before any memory is taken, and damage is refused."""

import re
import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import simplejpeg

from keepsight.errors import BadFrameError
from keepsight.images import Array, Image, RawImage, check_size

JPEG, PNG = b"\xff\xd8", b"\x89PNG\r\n\x1a\n"
"""How such files begin."""
MAX_SEGMENTS = 256

_END_OF_IMAGE, _START_OF_SCAN, _APP1 = b"\xff\xd9", 0xFFDA, 0xFFE1
_QUIRKS = re.compile(r"\b1?\d extraneous bytes before marker 0xd[0-7]|Invalid SOS parameters")
"""libjpeg's warnings for what some webcams and phones write in every picture: padded restarts, or an odd header."""
_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
"""The arguments of `turned` for each EXIF orientation."""


def file_bytes(image: Image) -> bytes | None:
    """The frame's bytes if it is a file: bytes of any kind, or the flat array that `cv2.imencode` returns."""
    if isinstance(image, np.ndarray):
        return image.tobytes() if image.ndim == 1 and image.dtype == np.uint8 else None
    return bytes(image) if isinstance(image, bytes | bytearray | memoryview) else None


def pixels_of(image: Image) -> RawImage:
    """A frame's pixels, decoded if it is a file. Raises `BadFrameError`."""
    data = file_bytes(image)
    return RawImage.of(image if data is None else decode_file(data))


def decode_file(data: bytes) -> Array:
    """A JPEG's or PNG's pixels, gray or BGR and of 8 or 16 bits, as a viewer shows them. Raises `BadFrameError`."""
    if data.startswith(JPEG):
        return _jpeg(data)
    if data.startswith(PNG):
        _check_png(data)
        return decode_with_opencv(data)
    raise BadFrameError(f"the frame's {len(data):,} bytes are neither a JPEG nor a PNG")


def decode_with_opencv(data: bytes) -> Array:
    """The pixels of any file that OpenCV reads. Raises `BadFrameError`."""
    with suppress(cv2.error):
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
        if image is not None:
            return image
    raise BadFrameError("the file is damaged, or is not an image")


def turned(image: Array, transpose: bool, mirror: bool, flip: bool) -> Array:
    """The image transposed, then with left and right swapped, then with top and bottom swapped."""
    if transpose:
        image = cv2.transpose(image)
    return cv2.flip(image, -1 if mirror and flip else int(mirror)) if mirror or flip else image


def _jpeg(data: bytes) -> Array:
    # simplejpeg is the faster, and refuses damage that OpenCV would paint over.
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data)
        check_size(width, height)
        try:
            image: Array = simplejpeg.decode_jpeg(data, "BGR")
        except ValueError as error:
            # Only the first warning is told, so after a quirk all that can be checked is that the file has its end.
            if _QUIRKS.search(str(error)) and data.rfind(_END_OF_IMAGE) > data.rfind(_START_OF_SCAN.to_bytes(2)):
                image = simplejpeg.decode_jpeg(data, "BGR", strict=False)
            elif "extraneous bytes" in str(error):
                image = _unpadded(data)
            else:
                raise
    except BadFrameError:
        raise
    except (ValueError, KeyError) as error:
        raise BadFrameError(f"the JPEG is damaged: {error}") from None
    return turned(image, *_TURNS.get(_orientation(data), (False, False, False)))


def _unpadded(jpeg: bytes) -> Array:
    """Hardware encoders fill their buffer before the end marker. Damage leaves spare bytes too, but not all alike."""
    body = jpeg[: jpeg.rfind(_END_OF_IMAGE)]
    filler = body[-1:]
    bare = body.rstrip(filler)
    for own in (2, 1):  # the picture's own last bytes may look like filler
        with suppress(ValueError):
            return np.asarray(simplejpeg.decode_jpeg(bare + filler * own + _END_OF_IMAGE, "BGR"))
    return np.asarray(simplejpeg.decode_jpeg(bare + _END_OF_IMAGE, "BGR"))


def _orientation(jpeg: bytes) -> int:
    """The EXIF orientation, or 1 where there is none that can be read."""
    at = len(JPEG)
    with suppress(struct.error):
        for _ in range(MAX_SEGMENTS):
            marker, length = struct.unpack_from(">HH", jpeg, at)
            if marker == _START_OF_SCAN:
                break
            if marker == _APP1 and jpeg.startswith(b"Exif\0\0", at + 4):
                return _first_directory(jpeg[at + 10 : at + 2 + length]).get(_ORIENTATION_TAG, 1)
            at += 2 + length
    return 1


def _first_directory(tiff: bytes) -> dict[int, int]:
    """The picture's own tags, each with its first 16 bits. The second directory is the thumbnail's."""
    order = "<" if tiff.startswith(b"II") else ">"
    [start] = struct.unpack_from(f"{order}I", tiff, 4)
    [count] = struct.unpack_from(f"{order}H", tiff, start)
    return dict(struct.iter_unpack(f"{order}H6xH2x", tiff[start + 2 : start + 2 + 12 * count]))


def _check_png(data: bytes) -> None:
    """libpng finds the same damage, but only after taking the memory, and it prints to the terminal."""
    at, kind, view = len(PNG), b"", memoryview(data)
    try:
        while kind != b"IEND":
            length, kind = struct.unpack_from(">I4s", data, at)
            if kind == b"IHDR":
                check_size(*struct.unpack_from(">II", data, at + 8))
            [checksum] = struct.unpack_from(">I", data, at + 8 + length)
            if kind[:1].isupper() and checksum != zlib.crc32(view[at + 4 : at + 8 + length]):
                raise BadFrameError(f"the PNG is damaged: the checksum of the chunk at byte {at:,} is wrong")
            if not kind.isalpha():
                raise BadFrameError(f"the PNG is damaged: there is no chunk at byte {at:,}")
            at += 12 + length
    except struct.error:
        raise BadFrameError("the PNG is damaged: it is cut short") from None
