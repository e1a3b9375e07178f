"""One video file, or one connection to a stream, read with FFmpeg."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain
from typing import NamedTuple, TypeAlias

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from av.video.reformatter import ColorRange, VideoReformatter

from keepsight.errors import BadFrameError, SourceError
from keepsight.image_files import turned
from keepsight.images import Array, RawImage
from keepsight.packets import Codec, Packet
from keepsight.values import DEFAULT_FRAME_US

NETWORK_TIMEOUT_S = 10
RTSP_STALL_S = 3
"""A camera that is silent for this long is taken to be gone. Other protocols may deliver in bursts."""

# RTSP describes its streams itself, and FFmpeg's usual study of them would leave the first frame a second old.
# Sound is not asked for, since it would hide a frozen picture.
_RTSP_OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "fpsprobesize": "0",
    "analyzeduration": "100000",
    "allowed_media_types": "video",
}
_CAMERA_FORMATS = ("rtsp", "mpjpeg")
_CODECS: dict[str, Codec] = {"h264": "h264", "hevc": "h265"}
_I420 = ("yuv420p", "yuvj420p")
_UPRIGHT = False, False, False
_VideoPacket: TypeAlias = "av.Packet[av.VideoStream]"


class Picture(NamedTuple):
    """A frame, and its time since the source's first."""

    image: Array | RawImage | Packet
    """BGR, or 16-bit pixels as they were stored. Where packets were asked for, it may be a packet or I420."""
    time_us: int


class Playback:
    """An open video. `label` is its address for messages, without any password. Raises `SourceError`.

    If its pictures have more pixels than `packets_above`, they are given in the form that is cheapest to send.
    """

    def __init__(self, address: str, label: str, *, is_file: bool, threaded: bool, packets_above: float) -> None:
        is_rtsp = address.startswith("rtsp")
        self._label, self._stall_s = label, None if is_file else RTSP_STALL_S if is_rtsp else NETWORK_TIMEOUT_S
        timeouts = None if is_file else (NETWORK_TIMEOUT_S, self._stall_s)
        options = _RTSP_OPTIONS if is_rtsp else {}
        try:  # older cameras write their tags in code pages of their own
            self._container = av.open(address, "r", options=options, timeout=timeouts, metadata_errors="replace")
        except av.FFmpegError as error:
            raise SourceError(f"cannot open {label}: {_cause(error, NETWORK_TIMEOUT_S)}") from None
        # FFmpeg plays a text file as a video of a terminal.
        if not self._container.streams.video or self._container.format.name == "tty":
            self._container.close()
            raise SourceError(f"{label} holds no video")
        self._stream = self._container.streams.video[0]
        self.count = self._stream.frames or None
        self.live = not is_file and not self._container.duration
        decoder = self._stream.codec_context
        # A feed's size may be unknown until its first picture, and is then 0.
        self._for_sending = bool(decoder) and max(decoder.width * decoder.height, 1) > packets_above
        self._codec = _CODECS.get(decoder.name) if self._for_sending and not decoder.has_b_frames else None
        if threaded and not self._codec:
            self._stream.thread_type = "AUTO"
        self._frames = 0
        self._damaged_at: int | None = None

    def pictures(self) -> Generator[Picture, None, None]:
        """Every frame. Damage heals at the next key frame, so it is read past; a recording's is raised at its end."""
        rate, tick = self._stream.guessed_rate, self._stream.time_base
        step_us = round(1e6 / rate) if rate else DEFAULT_FRAME_US
        time_us = -step_us
        stamp_us: int | None = None
        try:
            for image, pts in self._images():
                last_us, stamp_us = stamp_us, None if pts is None or tick is None else round(pts * tick * 1_000_000)
                if last_us is not None and stamp_us is not None and stamp_us > last_us:
                    time_us += stamp_us - last_us
                else:  # bare H.264 has no stamps, and those of joined recordings start again
                    time_us += step_us
                self._frames += 1
                yield Picture(image, time_us)
            if self.live and self._container.format.name in _CAMERA_FORMATS:
                raise SourceError(f"cannot read more of {self._label}: it closed the connection")
        except (av.FFmpegError, TimeoutError) as error:
            raise SourceError(f"cannot read more of {self._label}: {_cause(error, self._stall_s)}") from None
        finally:
            self.close()
        if self._damaged_at is not None and not self.live:
            read = f"{self._frames} frames could be read"
            raise SourceError(f"{self._label} is cut short or damaged near frame {self._damaged_at}; {read}")

    def close(self) -> None:
        """Free the file or the connection, as `pictures` does when it ends."""
        self._container.close()

    def _images(self) -> Iterator[tuple[Array | RawImage | Packet, int | None]]:
        """With their stamps. The first frame is always decoded, since only that shows whether packets can stand in."""
        reformatter = VideoReformatter()  # one for all frames, since setting it up costs more than converting
        packets, turns = self._packets(), None
        for packet in packets:
            for frame in self._decode(packet):
                if turns is None:
                    turns = _turns(frame)
                    in_step = packet.is_keyframe and frame.pts == packet.pts
                    if self._codec and in_step and turns == _UPRIGHT and not self._stream.codec_context.has_b_frames:
                        yield from self._forwarded(chain([packet], packets), self._codec)
                        return
                stamp = self._stamp(frame)
                if self._for_sending and turns == _UPRIGHT and frame.format.name in _I420:
                    yield i420_of(frame), stamp
                else:
                    format = "gray16le" if frame.format.name.startswith("gray1") else "bgr24"
                    yield turned(reformatter.reformat(frame, format=format).to_ndarray(), *turns), stamp

    def _packets(self) -> Iterator[_VideoPacket]:
        asked_at = time.monotonic()
        recent: deque[_VideoPacket] = deque(maxlen=3)
        for packet in self._container.demux(self._stream):
            # At a timeout, FFmpeg hands over what its parser holds, and would report it only after a second one.
            if self._stall_s and time.monotonic() - asked_at >= self._stall_s:
                raise TimeoutError
            # Where recordings are joined, MPEG-TS marks one of the last packets before the stamps start again.
            if recent and packet.dts is not None and packet.dts < (recent[-1].dts or 0):
                recent.clear()
            recent.append(packet)
            if len(recent) == recent.maxlen and recent[0].is_corrupt:
                self._note_damage()
            yield packet
            asked_at = time.monotonic()
        if any(packet.is_corrupt for packet in recent):
            self._note_damage()

    def _decode(self, packet: _VideoPacket) -> list[av.VideoFrame]:
        try:
            return self._stream.decode(packet)
        except av.InvalidDataError:
            if self._frames:  # a recording of a feed starts between key frames
                self._note_damage()
            return []

    def _forwarded(self, packets: Iterator[_VideoPacket], codec: Codec) -> Iterator[tuple[Packet, int | None]]:
        """In Annex B form, with the parameter sets before every key frame."""
        filters = BitStreamFilterContext(f"{self._stream.codec_context.name}_mp4toannexb,dump_extra", self._stream)
        for packet in packets:
            try:
                filtered = filters.filter(packet) if packet.size and not packet.is_discard else []
                forwarded = [(Packet(bytes(each), codec), self._stamp(each)) for each in filtered]
            except (av.FFmpegError, BadFrameError):
                self._note_damage()
            else:
                yield from forwarded

    def _stamp(self, unit: "av.VideoFrame | _VideoPacket") -> int | None:
        """AVI has no display times, and those that FFmpeg makes up are out of order or a frame ahead."""
        return unit.dts if self._container.format.name == "avi" else unit.pts

    def _note_damage(self) -> None:
        if self._damaged_at is None:
            self._damaged_at = self._frames


def i420_of(frame: av.VideoFrame) -> RawImage:
    """A view of a decoder's own planes. Only 10-bit, 4:2:2 and the like are converted."""
    if frame.format.name not in _I420:
        # Some releases of FFmpeg would narrow a full range, and still mark it as full.
        frame = frame.reformat(format="yuvj420p" if frame.format.name.startswith("yuvj") else "yuv420p")
    planes = [np.asarray(memoryview(plane)).reshape(-1, plane.line_size)[:, : plane.width] for plane in frame.planes]
    return RawImage(planes, "i420", full_range=frame.color_range == ColorRange.JPEG)


def _cause(error: av.FFmpegError | TimeoutError, timeout_s: float | None) -> str:
    timed_out = isinstance(error, av.ExitError) or not error.strerror
    return f"nothing came for {timeout_s} s" if timed_out else str(error.strerror)


def _turns(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """The arguments of `turned` for the tag with which phones and gimbals ask players to turn or mirror a picture."""
    tag = frame.side_data.get("DISPLAYMATRIX")
    if tag is None:
        return _UPRIGHT
    # (x', y') = (x, y) · matrix, to the nearest quarter turn.
    (a, b), (c, d) = np.frombuffer(bytes(tag), np.int32).reshape(3, 3)[:2, :2].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
