"""Annotated video that browsers play: H.264, 4:2:0, in an MP4 with its index first."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.stream import VideoStream

from keepsight.drawing import draw_targets
from keepsight.errors import BadInputError, KeepsightError
from keepsight.images import BgrConverter, Pixels
from keepsight.sources import Picture
from keepsight.values import Observation

_TICK = Fraction(1, 90_000)
_BT601 = 6  # FFmpeg's number for the colour matrix that OpenCV converts with


class VideoWriter:
    """Every frame keeps its own time, and takes the first one's size. The file is not touched until there is one."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".mp4":
            raise BadInputError(f"the video's name must end in .mp4; got {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._container = av.open(str(path.absolute()), "w", "mp4", container_options={"movflags": "+faststart"})
        self._stream: VideoStream | None = None
        self._size = 0, 0
        self._ticks = -1
        self._to_bgr = BgrConverter()

    def write(self, picture: Picture, targets: Mapping[int, Observation]) -> None:
        """Add a frame. The targets are drawn on the picture itself, if that is BGR."""
        image = self._to_bgr(picture.image)
        draw_targets(image, targets)
        if self._stream is None:
            self._size = image.shape[1], image.shape[0]
            self._stream = self._add_stream(*self._size)
        frame = av.VideoFrame.from_ndarray(self._planes(image), "yuv420p")
        self._ticks = max(round(picture.time_us / _TICK / 1_000_000), self._ticks + 1)
        frame.pts, frame.time_base = self._ticks, _TICK
        self._encode(self._stream, frame)

    def close(self) -> None:
        """Finish the file."""
        with self._container:
            if self._stream and self._stream.codec_context.is_open:
                self._encode(self._stream, None)

    def _add_stream(self, width: int, height: int) -> VideoStream:
        stream = self._container.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "26"})
        assert isinstance(stream, VideoStream)
        stream.width, stream.height, stream.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        stream.codec_context.time_base = _TICK
        stream.codec_context.colorspace = _BT601
        stream.codec_context.thread_type = "FRAME"  # so that `write` does not wait for the encoder
        return stream

    def _planes(self, image: Pixels) -> Pixels:
        """4:2:0 needs even sides, so an odd one repeats its last row or column."""
        width, height = self._size
        fitted = image if image.shape[:2] == (height, width) else cv2.resize(image, self._size)
        if width % 2 or height % 2:
            fitted = cv2.copyMakeBorder(fitted, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        return np.asarray(cv2.cvtColor(fitted, cv2.COLOR_BGR2YUV_I420), np.uint8)

    def _encode(self, stream: VideoStream, frame: av.VideoFrame | None) -> None:
        try:
            self._container.mux(stream.encode(frame))
        except av.FFmpegError as error:
            raise KeepsightError(f"cannot write {self._path}: {error.strerror}") from None
