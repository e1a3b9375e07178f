"""Where frames come from: video files, folders of images, cameras and network streams."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from keepsight.errors import SourceError
from keepsight.images import Array
from keepsight.sources.feeds import Pictures, read_camera, reconnecting
from keepsight.sources.folders import footage_of, list_images, read_image
from keepsight.sources.playback import Picture, Playback
from keepsight.values import DEFAULT_FRAME_US

__all__ = ["Picture", "Source", "footage_of", "is_feed", "open_source", "paced", "timed"]

log = logging.getLogger(__name__)

_URL = re.compile(r"(rtsps?|rtmps?|rtp|srt|udp|tcp|https?)://")
# The login and the query. Where a ? comes before an @, there is no telling which holds the other, so all goes.
_SECRETS = re.compile(r"(?<=://).*\?.*@.*|(?<=://).*@|\?.*")


@dataclass(frozen=True)
class Source:
    """An open source of frames."""

    pictures: Iterator[Picture]
    count: int | None
    """The number of frames, where the source states it."""
    live: bool
    """Frames come whether or not they are read."""


@contextmanager
def open_source(
    name: str | Path,
    *,
    packets: bool = False,
    packets_above: int = 0,
    threaded: bool = True,
    on_notice: Callable[[str], None] = log.warning,
) -> Iterator[Source]:
    """Open a video file, an image folder, a camera's number or device, or a URL. Raises `SourceError`.

    With `packets`, a video of more than `packets_above` pixels a frame comes in the form that is cheapest to send:
    undecoded if it is H.264 or H.265 with no B-frames, and otherwise as its decoder's I420. A turned one stays BGR.
    If `threaded`, a video file is decoded on all cores. A feed never is, since each thread holds a frame back.
    A live feed that fails is opened again until it works; `on_notice` is told when it goes and when it is back.
    """
    path, name, closed = Path(name), str(name), threading.Event()
    pictures: Pictures
    video, play = None, partial(Playback, packets_above=packets_above if packets else math.inf)
    if _URL.match(name):
        label = _SECRETS.sub("", name)
        connect = partial(play, name, label, is_file=False, threaded=False)
        video = connect()
        pictures, count, live = video.pictures(), video.count, video.live
        if live:
            pictures = reconnecting(pictures, lambda: connect().pictures(), on_notice, closed)
    elif (path := footage_of(path)).is_dir():
        images = list_images(path)
        if not images:
            raise SourceError(f"{path} holds no images, no img folder and no single video")
        pictures, count, live = timed(map(read_image, images)), len(images), False
    elif is_feed(name):
        pictures = reconnecting(read_camera(name), partial(read_camera, name), on_notice, closed)
        count, live = None, True
    else:
        # Absolute, or FFmpeg would take the start of a name like "12:30.mp4" for a protocol.
        video = play(str(path.absolute()), str(path), is_file=True, threaded=threaded)
        pictures, count, live = video.pictures(), video.count, False
    try:
        yield Source(pictures, count, live)
    finally:
        # A reader closes its own device, so that none is closed under a thread that still waits on a stalled feed.
        closed.set()
        with suppress(ValueError):  # raised if a thread is inside the reader
            pictures.close()
            if video:  # a reader that never began has closed nothing
                video.close()


def is_feed(name: str) -> bool:
    """Whether this names a URL or a camera, rather than something on disk."""
    return bool(_URL.match(name)) or Path(name).is_char_device() or (name.isdecimal() and not Path(name).exists())


def timed(images: Iterable[Array]) -> Pictures:
    """Images that have no times of their own, at 30 a second."""
    return (Picture(image, index * DEFAULT_FRAME_US) for index, image in enumerate(images))


def paced(pictures: Iterable[Picture]) -> Iterator[Picture]:
    """The pictures, each held back until its time, as a camera would give them."""
    start = None
    for picture in pictures:
        start = start or time.monotonic() - picture.time_us / 1e6
        time.sleep(max(start + picture.time_us / 1e6 - time.monotonic(), 0))
        yield picture
