"""Where frames come from: video files, folders of images, cameras and network streams."""

import re
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from keepsight.errors import BadFrameError, SourceError
from keepsight.values import DEFAULT_FRAME_US

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {".avi", ".h264", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
IMAGE_FOLDERS = ("img", "imgs", "images", "color", "frames")
NETWORK_TIMEOUT_S = 10

_URL = re.compile(r"(rtsps?|rtmps?|rtp|srt|udp|tcp|https?)://")
# RTSP describes its streams itself, and FFmpeg's usual study of them would leave the first frame a second old.
_RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "fpsprobesize": "0", "analyzeduration": "100000"}


class Picture(NamedTuple):
    """A BGR frame, and its time since the source's first."""

    image: Pixels
    time_us: int


@dataclass(frozen=True)
class Source:
    """An open source of frames."""

    pictures: Iterator[Picture]
    count: int | None
    """The number of frames, where the source states it."""
    live: bool
    """Frames come whether or not they are read."""


@contextmanager
def open_source(name: str | Path, *, threaded: bool = True) -> Iterator[Source]:
    """Open a video file, an image folder, a camera's number or device, or a URL. Raises `SourceError`.

    If `threaded`, a video file is decoded on all cores. A feed never is, since each thread holds a frame back.
    """
    path, name = Path(name), str(name)
    if _URL.match(name):
        with _open_video(name, re.sub(r"(?<=://).*@|\?.*", "", name), is_file=False, threaded=False) as source:
            yield source
    elif (path := footage_of(path)).is_dir():
        images = list_images(path)
        if not images:
            raise SourceError(f"{path} holds no images, no img folder and no single video")
        yield Source(timed(map(read_image, images)), len(images), live=False)
    elif is_feed(name):
        with _closing(_read_camera(name)) as pictures:
            yield Source(pictures, None, live=True)
    else:
        # Absolute, or FFmpeg would take the start of a name like "12:30.mp4" for a protocol.
        with _open_video(str(path.absolute()), str(path), is_file=True, threaded=threaded) as source:
            yield source


def is_feed(name: str) -> bool:
    """Whether this names a URL or a camera, rather than something on disk."""
    return bool(_URL.match(name)) or Path(name).is_char_device() or (name.isdecimal() and not Path(name).exists())


def natural_key(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2.jpg before 10.jpg."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"(\d*)(\D*)", name.lower())]


def list_images(folder: Path) -> list[Path]:
    """The folder's images in natural order, hidden ones left out."""
    images = [path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
    return sorted(images, key=lambda path: (natural_key(path.stem), path.name))


def videos_in(folder: Path) -> dict[str, Path]:
    """The folder's video files by their lower-case stems, hidden ones left out."""
    videos = (path for path in folder.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES and path.name[0] != ".")
    return {path.stem.lower(): path for path in sorted(videos) if not path.is_dir()}


def footage_in(folder: Path) -> Path:
    """Where a sequence's folder keeps its frames: in a folder such as img, in a video, or else in itself."""
    for child in sorted(folder.iterdir()):
        if child.name.lower() in IMAGE_FOLDERS and child.is_dir():
            return child
    videos = videos_in(folder)
    if len(videos) == 1:
        return next(iter(videos.values()))
    return videos.get("video") or videos.get(folder.name.lower()) or folder


def footage_of(source: Path) -> Path:
    """What is read for a source on disk: itself, unless it is a folder with no images of its own."""
    return footage_in(source) if source.is_dir() and not list_images(source) else source


def read_image(path: Path) -> Pixels:
    """An image file as BGR, turned as a viewer shows it. Raises `BadFrameError`."""
    data = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        image = None
    if image is None:
        raise BadFrameError(f"{path} is damaged, or is not an image")
    if image.dtype != np.uint8:  # the top byte of a thermal image is nearly blank
        raise BadFrameError(f"{path} has {image.dtype} pixels; convert it to 8 bits")
    return np.asarray(image, np.uint8)


def timed(images: Iterable[Pixels]) -> Iterator[Picture]:
    """Images that have no times of their own, at 30 a second."""
    return (Picture(image, index * DEFAULT_FRAME_US) for index, image in enumerate(images))


def paced(pictures: Iterable[Picture]) -> Iterator[Picture]:
    """The pictures, each held back until its time, as a camera would give them."""
    start = None
    for picture in pictures:
        start = start or time.monotonic() - picture.time_us / 1e6
        time.sleep(max(start + picture.time_us / 1e6 - time.monotonic(), 0))
        yield picture


@contextmanager
def _closing(pictures: Generator[Picture, None, None]) -> Iterator[Iterator[Picture]]:
    """A reader closes its own device, so that none is closed under a thread that still waits on a stalled feed."""
    try:
        yield pictures
    finally:
        with suppress(ValueError):  # raised if a thread is inside the reader
            pictures.close()


def _read_camera(name: str) -> Generator[Picture, None, None]:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # each backend would report its own failure
    camera = cv2.VideoCapture(int(name)) if name.isdecimal() else cv2.VideoCapture(name)
    try:
        if not camera.isOpened():
            raise SourceError(f"cannot open camera {name}")
        start = None
        while (image := camera.read()[1]) is not None:
            now = time.monotonic_ns()
            start = start or now
            yield Picture(np.asarray(image, np.uint8), (now - start) // 1000)
        raise SourceError(f"camera {name} stopped sending frames")
    finally:
        camera.release()


@contextmanager
def _open_video(address: str, label: str, *, is_file: bool, threaded: bool) -> Iterator[Source]:
    """`label` is the address for messages, without its password."""
    options = _RTSP_OPTIONS if address.startswith("rtsp") else {}
    try:
        container = av.open(address, "r", options=options, timeout=None if is_file else NETWORK_TIMEOUT_S)
    except av.FFmpegError as error:
        raise SourceError(f"cannot open {label}: {_cause(error)}") from None
    # FFmpeg plays a text file as a video of a terminal.
    if not container.streams.video or container.format.name == "tty":
        container.close()
        raise SourceError(f"{label} holds no video")
    if threaded:
        container.streams.video[0].thread_type = "AUTO"
    live = not is_file and not container.duration
    with _closing(_read_video(container, label, live=live)) as pictures:
        yield Source(pictures, container.streams.video[0].frames or None, live)


def _read_video(container: InputContainer, label: str, *, live: bool) -> Generator[Picture, None, None]:
    reformatter = VideoReformatter()  # one for all frames, since setting it up costs more than converting
    rate = container.streams.video[0].guessed_rate
    step_us = round(1e6 / rate) if rate else DEFAULT_FRAME_US
    time_us, matrix = 0, None
    stamp_us: int | None = None
    try:
        for index, frame in enumerate(_decode(container, label, live=live)):
            last_us, stamp_us = stamp_us, None if frame.pts is None else round(frame.time * 1e6)
            if index == 0:
                matrix = _display_matrix(frame)
            elif last_us is not None and stamp_us is not None and stamp_us > last_us:
                time_us += stamp_us - last_us
            else:  # bare H.264 has no stamps, and those of joined recordings start again
                time_us += step_us
            image = np.asarray(reformatter.reformat(frame, format="bgr24").to_ndarray(), np.uint8)
            yield Picture(image if matrix is None else _as_shown(image, matrix), time_us)
    except av.FFmpegError as error:
        raise SourceError(f"cannot read more of {label}: {_cause(error)}") from None
    finally:
        container.close()


def _decode(container: InputContainer, label: str, *, live: bool) -> Iterator[av.VideoFrame]:
    """Video heals at its next key frame, so damage is read past. A recording's is reported at its end."""
    count, damaged_at = 0, None
    for packet in container.demux(container.streams.video[0]):
        try:
            frames, damaged = packet.decode(), packet.is_corrupt
        except av.InvalidDataError:
            frames, damaged = [], count > 0  # a recording of a feed starts between key frames
        if damaged and damaged_at is None:
            damaged_at = count
        count += len(frames)
        yield from frames
    if damaged_at is not None and not live:
        raise SourceError(f"{label} is cut short or damaged near frame {damaged_at}; {count} frames could be read")


def _cause(error: av.FFmpegError) -> str:
    return f"nothing came for {NETWORK_TIMEOUT_S} s" if isinstance(error, av.ExitError) else str(error.strerror)


def _display_matrix(frame: av.VideoFrame) -> NDArray[np.int32] | None:
    """The (2, 2) part of the tag with which phones and gimbals ask players to turn or mirror the picture."""
    tag = frame.side_data.get("DISPLAYMATRIX")
    return None if tag is None else np.frombuffer(bytes(tag), np.int32).reshape(3, 3)[:2, :2]


def _as_shown(image: Pixels, matrix: NDArray[np.int32]) -> Pixels:
    """(x', y') = (x, y) · matrix, to the nearest quarter turn."""
    (a, b), (c, d) = matrix
    if abs(b) > abs(a):
        image, a, d = np.asarray(cv2.transpose(image), np.uint8), c, b
    if a < 0 or d < 0:
        image = np.asarray(cv2.flip(image, -1 if a < 0 and d < 0 else int(a < 0)), np.uint8)
    return image
