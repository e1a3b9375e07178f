"""How a frame's picture travels: as it was given or, where the link is worth sparing, compressed."""

from typing import get_args

import cv2
import numpy as np
import simplejpeg

from keepsight.errors import BadFrameError
from keepsight.image_files import file_bytes
from keepsight.images import Array, Image, PixelFormat, RawImage
from keepsight.packets import Codec, Packet
from keepsight.thermal import Levels
from keepsight.v1 import tracking_pb2 as pb
from keepsight.wire import MAX_FRAME_BYTES

JPEG_QUALITY = 90
FORMAT_NUMBERS = {name: pb.PixelFormat.Value(f"PIXEL_FORMAT_{name.upper()}") for name in get_args(PixelFormat)}
CODEC_NUMBERS = {name: pb.Codec.Value(f"CODEC_{name.upper()}") for name in get_args(Codec)}
FORMATS: dict[int, PixelFormat] = {number: name for name, number in FORMAT_NUMBERS.items()}
CODECS: dict[int, Codec] = {number: name for name, number in CODEC_NUMBERS.items()}
_VIDEO_LUMA, _VIDEO_CHROMA = Levels(16, 235), Levels(15.5, 239.5)  # which leaves gray at 128


def write_image(message: pb.Frame, image: Image, *, jpeg: bool) -> None:
    """Fill `message` in place, since copies cost. Pixels go raw unless `jpeg`. Raises `BadFrameError`."""
    if isinstance(image, Packet):
        _check_length(len(image.data))
        message.video.codec = CODEC_NUMBERS[image.codec]
        message.video.packets.append(image.data)
    elif (data := file_bytes(image)) is not None:
        _check_length(len(data))
        message.encoded = data
    elif jpeg:
        message.encoded = _compressed(RawImage.of(image))
    else:
        _write_raw(message.raw, RawImage.of(image))


def _write_raw(message: pb.RawImage, image: RawImage) -> None:
    _check_length(image.nbytes)
    message.width, message.height = image.size
    message.format, message.full_range = FORMAT_NUMBERS[image.format], image.full_range
    message.data = b"".join(np.ascontiguousarray(plane, plane.dtype.newbyteorder("<")).data for plane in image.planes)


def _compressed(image: RawImage) -> bytes:
    """JPEG has only 8 bits, so 16 go as PNG."""
    if image.is_16_bit:
        data = cv2.imencode(".png", image.planes[0])[1].tobytes()
    elif len(image.planes) > 1:
        data = simplejpeg.encode_jpeg_yuv_planes(*_jpeg_planes(image), JPEG_QUALITY)
    else:
        pixels = image.planes[0] if image.format == "gray" else image.to_bgr()
        data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
    _check_length(len(data))
    return data


def _jpeg_planes(image: RawImage) -> list[Array]:
    """Y, U and V from 0 to 255. JPEG holds these itself, so a detour through BGR would only double the time."""
    luma, *chroma = image.planes
    if not image.full_range:
        luma, chroma = _VIDEO_LUMA.apply(luma), [_VIDEO_CHROMA.apply(plane) for plane in chroma]
    return [luma, *(cv2.split(chroma[0]) if image.format == "nv12" else chroma)]


def _check_length(length: int) -> None:
    if length > MAX_FRAME_BYTES:
        raise BadFrameError(f"a frame may take at most {MAX_FRAME_BYTES:,} bytes; got {length:,}")
