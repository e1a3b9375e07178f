"""From a frame's bytes to its pixels. Sizes are checked before any memory is taken."""

import pickle
from collections import deque
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import av
from av.video.codeccontext import VideoCodecContext

from keepsight.encoding import CODECS, FORMATS
from keepsight.errors import BadFrameError
from keepsight.image_files import decode_file
from keepsight.images import PixelFormat, RawImage
from keepsight.packets import Codec, Packet
from keepsight.sources.playback import i420_of
from keepsight.v1 import tracking_pb2 as pb

Tag = TypeVar("Tag")

MAX_VIDEO_SIZE = 8192, 4352
"""The largest picture of the highest level of either codec. A decoder may keep 16 of them."""
MAX_HELD = 64
"""More packets than any stream reorders, or takes to fill its decoder."""


class Picture(NamedTuple):
    """A frame as it arrived: raw pixels if it has a `format`, a packet if it has a `codec`, and else an image file."""

    data: bytes | memoryview
    format: PixelFormat | None = None
    width: int = 0
    height: int = 0
    stride: int = 0
    full_range: bool = False
    codec: Codec | None = None

    @property
    def is_packet(self) -> bool:
        """Whether it needs its session's `VideoDecoder`."""
        return self.codec is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return Picture, (pickle.PickleBuffer(self.data), *self[1:])  # keeps the data from being copied into the pickle


def pictures_of(frame: pb.Frame, pixels: memoryview | None = None) -> list[Picture]:
    """A frame's one image, or its packets. `pixels` stand for a raw frame's data. Raises `BadFrameError`."""
    if frame.HasField("video"):
        if frame.video.codec not in CODECS:
            raise BadFrameError(f"a video's codec must be H264 or H265; got codec number {frame.video.codec}")
        return [Picture(data, codec=CODECS[frame.video.codec]) for data in frame.video.packets]
    if not frame.HasField("raw"):
        return [Picture(frame.encoded)]
    raw = frame.raw
    if raw.format not in FORMATS:
        names = ", ".join(FORMATS.values()).upper()
        raise BadFrameError(f"a raw frame's format must be one of {names}; got format number {raw.format}")
    return [Picture(pixels or raw.data, FORMATS[raw.format], raw.width, raw.height, raw.stride, raw.full_range)]


def decode(picture: Picture) -> RawImage:
    """The pixels of a raw frame or an image file. Raises `BadFrameError`."""
    if picture.format is None:
        return RawImage(decode_file(bytes(picture.data)))
    return RawImage.from_buffer(
        picture.data, picture.width, picture.height, picture.format, picture.stride, full_range=picture.full_range
    )


class VideoDecoder(Generic[Tag]):
    """One session's H.264 or H.265. Its pictures stay as the decoder left them, in I420."""

    def __init__(self) -> None:
        self._codec: Codec | None = None
        self._context: VideoCodecContext
        self._started = False
        self._count = 0
        self._tags: dict[int, Tag] = {}
        """Of the packets whose pictures have not come out, by their count."""
        self._ready: deque[av.VideoFrame] = deque()
        self._size, self._sized_at = (0, 0), 0

    @property
    def filling(self) -> bool:
        """Whether its pictures are of a new size, so that it may still be taking memory for them."""
        return self._count - self._sized_at < MAX_HELD

    def feed(self, picture: Picture, tag: Tag) -> tuple[RawImage, Tag] | None:
        """Take a packet, and give the next picture with the tag of the packet that it came in. Raises `BadFrameError`.

        That is this very packet, unless the stream has B-frames. None means that no picture is due yet.
        """
        assert picture.codec
        packet = Packet(bytes(picture.data), picture.codec)
        if packet.codec != self._codec:
            self._open(packet.codec)
        try:
            if not packet.data:
                self._ready += self._drain()
                self._started = False
            elif packet.has_picture:
                self._take(packet, tag)
            else:
                with suppress(av.FFmpegError):  # FFmpeg keeps the headers, and then complains of finding no picture
                    self._ready += self._context.decode(_padded(packet))
        except av.FFmpegError:
            too_large = "declares more than {} x {} pixels".format(*MAX_VIDEO_SIZE)
            raise BadFrameError(f"the {packet.codec} packet is damaged, lacks parameter sets or {too_large}") from None
        return self._next()

    def skip_to_key(self) -> None:
        """Packets were lost, so refuse those that come before the next key frame."""
        if self._codec:
            self._context.flush_buffers()
        self._started = False
        self._ready.clear()
        self._tags.clear()

    def _open(self, codec: Codec) -> None:
        self._codec = codec
        self._context = av.CodecContext.create("h264" if codec == "h264" else "hevc", "r")
        self._context.options = {"max_pixels": str(MAX_VIDEO_SIZE[0] * MAX_VIDEO_SIZE[1])}
        self._context.thread_count = 1  # a worker has one core, and each further thread would hold a picture back
        self._context.open()
        self.skip_to_key()

    def _take(self, packet: Packet, tag: Tag) -> None:
        if not (self._started or packet.key):
            raise BadFrameError(f"the {packet.codec} stream is waiting for a key frame")
        self._count += 1
        self._tags[self._count] = tag
        self._tags.pop(self._count - MAX_HELD, None)
        unit = _padded(packet)
        unit.pts = self._count
        self._ready += self._context.decode(unit)
        if not self._started and not self._ready:
            # Targets start on a stream's first picture, so it is forced out. Later ones need it decoded again.
            self._ready += self._drain()
            self._ready += self._context.decode(unit)
        self._started = True
        if (size := (self._context.width, self._context.height)) != self._size:
            self._size, self._sized_at = size, self._count

    def _drain(self) -> list[av.VideoFrame]:
        try:
            return self._context.decode(None)
        finally:
            self._context.flush_buffers()

    def _next(self) -> tuple[RawImage, Tag] | None:
        while self._ready:
            frame = self._ready.popleft()
            if frame.pts in self._tags:
                tag = self._tags.pop(frame.pts)
                if frame.is_corrupt:
                    raise BadFrameError(f"part of the {self._codec} picture is damaged or missing")
                return i420_of(frame), tag
        return None


def _padded(packet: Packet) -> "av.Packet[Any]":
    """FFmpeg reads past a packet's end, and PyAV leaves room for that only in a buffer of its own making."""
    unit = av.Packet(len(packet.data))
    unit.update(packet.data)
    return unit
