"""Live feeds, which outlast the connection that they come by."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing

import cv2

from keepsight.errors import SourceError
from keepsight.sources.playback import Picture

FIRST_RETRY_S, LAST_RETRY_S = 0.1, 2.0

Pictures = Generator[Picture, None, None]


def read_camera(name: str) -> Pictures:
    """A local camera's frames, by its number or device, until it fails with `SourceError`."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # each backend would report its own failure
    camera = cv2.VideoCapture(int(name)) if name.isdecimal() else cv2.VideoCapture(name)
    try:
        if not camera.isOpened():
            raise SourceError(f"cannot open camera {name}")
        start = None
        while (image := camera.read()[1]) is not None:
            now = time.monotonic_ns()
            start = start or now
            yield Picture(image, (now - start) // 1000)
        raise SourceError(f"camera {name} stopped sending frames")
    finally:
        camera.release()


def reconnecting(
    first: Pictures, connect: Callable[[], Pictures], on_notice: Callable[[str], None], closed: threading.Event
) -> Pictures:
    """The pictures of one connection after another, on one clock that runs through the outages, until `closed`.

    A feed that fails before its first picture was probably misnamed, so that failure is raised.
    """
    last: tuple[int, float] | None = None
    """The latest picture's time, and when it came."""
    offset_us, retry_s = 0, 0.0
    while not closed.wait(retry_s):
        try:
            with closing(connect() if retry_s else first) as pictures:
                for image, time_us in pictures:
                    if closed.is_set():
                        return
                    if retry_s and last:
                        outage_s, retry_s = time.monotonic() - last[1], 0.0
                        offset_us = last[0] + round(outage_s * 1e6) - time_us
                        on_notice(f"the feed is back after {outage_s:.1f} s")
                    last = time_us + offset_us, time.monotonic()
                    yield Picture(image, last[0])
            if not retry_s:
                return
        except SourceError as error:
            if last is None:
                raise
            if not retry_s and not closed.is_set():
                on_notice(f"{error}; reconnecting")
        retry_s = min(max(2 * retry_s, FIRST_RETRY_S), LAST_RETRY_S)
