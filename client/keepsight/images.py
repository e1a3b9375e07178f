"""Uncompressed pixels in the formats that cameras give: the one place that says which arrays are frames."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.errors import BadFrameError
from keepsight.packets import Packet
from keepsight.thermal import Levels
from keepsight.values import Box, Size

Pixels = NDArray[np.uint8]
Array = NDArray[Any]
Colour = Sequence[float]
PixelFormat = Literal["gray", "gray16", "bgr", "bgr16", "bgra", "rgb", "rgba", "nv12", "i420"]

MAX_SIDE = 16_384
MAX_PIXELS = 1 << 26
"""Twice as many as 8K has."""


class _Layout(NamedTuple):
    channels: tuple[int, ...]
    """Of each plane. Planes after the first have half its width and height."""
    dtype: str = "uint8"
    to_bgr: int | None = None
    to_gray: int | None = cv2.COLOR_BGR2GRAY


_LAYOUTS: dict[PixelFormat, _Layout] = {
    "gray": _Layout((1,), "uint8", cv2.COLOR_GRAY2BGR, None),
    "gray16": _Layout((1,), "uint16", cv2.COLOR_GRAY2BGR, None),
    "bgr": _Layout((3,)),
    "bgr16": _Layout((3,), "uint16"),
    "bgra": _Layout((4,), "uint8", cv2.COLOR_BGRA2BGR, cv2.COLOR_BGRA2GRAY),
    "rgb": _Layout((3,), "uint8", cv2.COLOR_RGB2BGR, cv2.COLOR_RGB2GRAY),
    "rgba": _Layout((4,), "uint8", cv2.COLOR_RGBA2BGR, cv2.COLOR_RGBA2GRAY),
    "nv12": _Layout((1, 2)),
    "i420": _Layout((1, 1, 1)),
}
_REVERSED: dict[PixelFormat, PixelFormat] = {"bgr": "rgb", "rgb": "bgr"}
_ADVICE = {
    "f": "floats have no agreed range, so scale them yourself, as in (255 * frame).astype('uint8')",
    "b": "for a mask, give frame.astype('uint8') * 255",
}


def _yuv_matrix(black: int, luma_span: int, chroma_span: int) -> Array:
    """(B, G, R) = matrix · (Y, U, V, 1), by BT.601."""
    spans = luma_span, chroma_span, chroma_span
    gains = np.array([[1, 1.772, 0], [1, -0.344136, -0.714136], [1, 0, 1.402]]) * 255 / spans
    return np.column_stack([gains, -gains @ (black, 128, 128)])


_VIDEO_RANGE, _FULL_RANGE = _yuv_matrix(16, 219, 224), _yuv_matrix(0, 255, 255)


class RawImage:
    """An array and its format, such as `RawImage(array, "rgb")`. Raises `BadFrameError` if they do not agree.

    With no format, an array is taken as OpenCV takes it: gray, BGR or BGRA. NV12 and I420 are one array with
    3/2 of the picture's rows, or a tuple of their planes; `full_range` says that they use 0 to 255, not 16 to 235.
    """

    def __init__(
        self, pixels: Array | Sequence[Array], format: PixelFormat | None = None, *, full_range: bool = False
    ) -> None:
        several = format is not None and isinstance(pixels, tuple | list)
        planes = [_checked(plane) for plane in (pixels if several else [pixels])]
        format = _usual_format(planes[0]) if format is None else format
        layout = _layout_of(format)
        if len(planes) == 1 < len(layout.channels):
            planes = _split(planes[0], format)
        self.height, self.width = planes[0].shape[:2] if planes else (0, 0)
        check_size(self.width, self.height)
        shapes = _shapes(layout, self.width, self.height)
        if [(plane.shape, plane.dtype.name) for plane in planes] != [(shape, layout.dtype) for shape in shapes]:
            given = " and ".join(f"{plane.dtype.name} {plane.shape}" for plane in planes)
            raise BadFrameError(f"{format} takes {' and '.join(f'{layout.dtype} {s}' for s in shapes)}; got {given}")
        if format in _REVERSED and planes[0].strides[2] < 0:  # frame[..., ::-1], which is slow to copy
            format, planes = _REVERSED[format], [planes[0][..., ::-1]]
        self.format: PixelFormat = format
        self.full_range = full_range
        self.planes = tuple(_in_rows(plane, layout.dtype) for plane in planes)

    @classmethod
    def of(cls, image: "Image") -> "RawImage":
        """The image itself, or a plain array as OpenCV takes it. Raises `BadFrameError` for anything else."""
        return image if isinstance(image, RawImage) else cls(_checked(image))

    @classmethod
    def from_buffer(
        cls,
        data: bytes | bytearray | memoryview,
        width: int,
        height: int,
        format: PixelFormat,
        stride: int = 0,
        *,
        full_range: bool = False,
    ) -> "RawImage":
        """A view of a driver's buffer, whose planes follow one another and whose rows are `stride` bytes apart.

        A stride of 0 means no padding. I420's U and V rows are half as far apart. 16-bit pixels are little-endian.
        """
        layout = _layout_of(format)
        check_size(width, height)
        dtype, shapes = np.dtype(layout.dtype).newbyteorder("<"), _shapes(layout, width, height)
        sides = [(shape[0], shape[1] * n * dtype.itemsize) for shape, n in zip(shapes, layout.channels, strict=True)]
        if stride and stride < sides[0][1]:
            raise BadFrameError(f"a {format} row of {width} pixels takes {sides[0][1]} bytes; the stride is {stride}")
        strides = [stride] + [stride if format == "nv12" else -(-stride // 2)] * (len(sides) - 1)
        steps = [max(step, row) for step, (_, row) in zip(strides, sides, strict=True)]
        sizes = [step * rows for step, (rows, _) in zip(steps, sides, strict=True)]
        length, last_padding = memoryview(data).nbytes, steps[-1] - sides[-1][1]
        if not sum(sizes) - last_padding <= length <= sum(sizes):
            what = f"a {width} x {height} {format} frame" + (f" with a stride of {stride}" if stride else "")
            raise BadFrameError(f"{what} takes {sum(sizes):,} bytes; got {length:,}")
        rows = [np.ndarray(side, np.uint8, data, sum(sizes[:i]), (steps[i], 1)) for i, side in enumerate(sides)]
        planes = [plane.view(dtype).reshape(shape) for plane, shape in zip(rows, shapes, strict=True)]
        return cls(planes, format, full_range=full_range)

    @property
    def size(self) -> Size:
        """Width and height."""
        return self.width, self.height

    @property
    def nbytes(self) -> int:
        """The bytes of its pixels, without padding."""
        return sum(plane.nbytes for plane in self.planes)

    @property
    def is_16_bit(self) -> bool:
        """Whether its pixels need `Levels` to become bytes."""
        return self.planes[0].itemsize == 2

    def levels(self, previous: Levels | None = None) -> Levels | None:
        """The window for a 16-bit picture, in a stream whose last frame had `previous`."""
        return Levels.following(previous, self.planes[0]) if self.is_16_bit else None

    def sample(
        self, region: Box, size: Size, levels: Levels | None, *, gray: bool = False, fill: Colour | None = None
    ) -> Pixels:
        """`region` resampled to `size`, as BGR or gray. No other pixels are converted.

        What lies outside the picture is `fill` or, with none, a repeat of the border.
        """
        regions = [region] + [Box(*(value / 2 for value in region))] * (len(self.planes) - 1)
        fills = [None] * len(self.planes) if fill is None else self._stored(fill, levels)
        planes = [_warp(plane, part, size, each) for plane, part, each in zip(self.planes, regions, fills, strict=True)]
        return self._convert(planes, levels, gray=gray)

    def to_bgr(self, levels: Levels | None = None) -> Pixels:
        """The whole picture as BGR, which may be the very array that was given."""
        first, *halves = self.planes
        doubled = [cv2.resize(plane, None, fx=2, fy=2)[: self.height, : self.width] for plane in halves]
        return self._convert([first, *doubled], levels, gray=False)

    def __repr__(self) -> str:
        return f"RawImage({self.width} x {self.height} {self.format})"

    @property
    def _yuv_to_bgr(self) -> Array:
        return _FULL_RANGE if self.full_range else _VIDEO_RANGE

    def _stored(self, colour: Colour, levels: Levels | None) -> list[Colour]:
        """A BGR colour as each plane would hold it. A gray plane takes the first number."""
        if len(self.planes) > 1:
            y, u, v = np.linalg.solve(self._yuv_to_bgr[:, :3], colour - self._yuv_to_bgr[:, 3]).tolist()
            return [(y,), (u, v)] if self.format == "nv12" else [(y,), (u,), (v,)]
        if levels:
            return [[levels.low + value / 255 * (levels.high - levels.low) for value in colour]]
        return [colour[::-1] if self.format.startswith("rgb") else colour]

    def _convert(self, planes: Sequence[Array], levels: Levels | None, *, gray: bool) -> Pixels:
        pixels, layout = planes[0], _LAYOUTS[self.format]
        if len(planes) > 1:
            pixels = cv2.transform(cv2.merge(planes), self._yuv_to_bgr)
        elif self.is_16_bit:
            pixels = (levels or Levels.following(None, self.planes[0])).apply(pixels)
        conversion = layout.to_gray if gray else layout.to_bgr
        return np.asarray(pixels if conversion is None else cv2.cvtColor(pixels, conversion), np.uint8)


Image = Array | RawImage | bytes | bytearray | memoryview | Packet
"""What a session takes for a frame: pixels, the bytes of a JPEG or PNG file, or a packet of video."""


class BgrConverter:
    """Converts one stream's whole frames to BGR, for showing. It keeps the window for 16-bit pixels between them."""

    def __init__(self) -> None:
        self._levels: Levels | None = None

    def __call__(self, image: Image) -> Pixels:
        """A BGR array is returned as it is. Raises `BadFrameError` for what is still compressed."""
        raw = RawImage.of(image)
        self._levels = raw.levels(self._levels)
        return raw.to_bgr(self._levels)


def check_size(width: int, height: int) -> None:
    """Raise `BadFrameError` unless a frame may have this size."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_PIXELS):
        limits = f"sides of 1 to {MAX_SIDE:,} pixels, and {MAX_PIXELS:,} pixels at most"
        raise BadFrameError(f"a frame must have {limits}; got {width} x {height}")


def _checked(array: object) -> Array:
    """The array as (height, width) or (height, width, channels), unless no format has such a shape or type."""
    if not isinstance(array, np.ndarray):
        raise BadFrameError(f"a frame's pixels must be a numpy array; got {type(array).__name__}")
    if array.dtype.kind != "u" or array.itemsize > 2:
        advice = _ADVICE.get(array.dtype.kind, "convert them with astype, if their values fit")
        raise BadFrameError(f"a frame's pixels must be uint8 or uint16; got {array.dtype}: {advice}")
    if array.ndim not in (2, 3) or array.shape[2:] > (4,):
        advice = ""
        if array.ndim == 3 and len(array) <= 4:
            advice = ", which has its channels first: give frame.transpose(1, 2, 0), and say if it is RGB"
        elif array.ndim == 4:
            advice = ", which is a batch: give one frame at a time"
        raise BadFrameError(f"a frame must be height x width, with 1, 3 or 4 channels; got shape {array.shape}{advice}")
    return np.asarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _usual_format(array: Array) -> PixelFormat:
    for format, layout in _LAYOUTS.items():
        if (layout.channels, layout.dtype) == (array.shape[2:] or (1,), array.dtype.name):
            return format
    allowed = "1, 3 or 4 channels of uint8, or 1 or 3 of uint16"
    raise BadFrameError(f"a frame must have {allowed}; got {array.dtype.name} of shape {array.shape}")


def _layout_of(format: PixelFormat) -> _Layout:
    if not isinstance(format, str) or format not in _LAYOUTS:
        raise BadFrameError(f"a frame's format must be one of {', '.join(_LAYOUTS)}; got {format!r}")
    return _LAYOUTS[format]


def _shapes(layout: _Layout, width: int, height: int) -> list[tuple[int, ...]]:
    sides = [(height, width)] + [(-(-height // 2), -(-width // 2))] * (len(layout.channels) - 1)
    return [side if n == 1 else (*side, n) for side, n in zip(sides, layout.channels, strict=True)]


def _split(array: Array, format: PixelFormat) -> list[Array]:
    """The planes of OpenCV's one-array form of 4:2:0."""
    if array.ndim != 2 or len(array) % 3 or array.shape[1] % 2:
        raise BadFrameError(f"{format} in one array is 3/2 height x width, both even; got shape {array.shape}")
    height, width = len(array) // 3 * 2, array.shape[1]
    luma, chroma = array[:height], array[height:]
    if format == "nv12":
        return [luma, chroma.reshape(height // 2, width // 2, 2)]
    return [luma, *chroma.reshape(2, height // 2, width // 2)]


def _in_rows(plane: Array, dtype: str) -> Array:
    """OpenCV takes padded rows as they are, but would copy any other layout once for each patch."""
    in_rows = plane[0].flags.c_contiguous and plane.strides[0] >= plane[0].nbytes
    return plane if in_rows and plane.flags.aligned and plane.dtype.isnative else np.array(plane, dtype, order="C")


def _warp(plane: Array, region: Box, size: Size, fill: Colour | None) -> Array:
    x_step, y_step = region.width / size[0], region.height / size[1]
    # OpenCV puts integer coordinates at pixel centres, and a box puts them at pixel corners.
    to_plane = np.array([[x_step, 0, region.x + (x_step - 1) / 2], [0, y_step, region.y + (y_step - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    if fill is None:
        return cv2.warpAffine(plane, to_plane, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.warpAffine(plane, to_plane, size, flags=flags, borderValue=[*map(float, fill)])
