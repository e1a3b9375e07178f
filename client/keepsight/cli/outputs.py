"""What `keepsight track` leaves behind: rows, a video, and a line that sums up."""

import sys
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain, combinations
from pathlib import Path

from keepsight.cli.rows import RowWriter
from keepsight.cli.terminal import progress
from keepsight.errors import BadInputError
from keepsight.following import Step
from keepsight.images import RawImage
from keepsight.packets import Packet
from keepsight.sources import Picture, open_source
from keepsight.video import VideoWriter


class Outputs:
    """Checks the names at once, and touches no file until there is a frame for it."""

    def __init__(self, source: Path, out: Path | None, video: Path | None) -> None:
        self._rows = RowWriter(out) if out or not video else None
        self._film = VideoWriter(video) if video else None
        paths = [path for path in (out, video) if path]
        for kept, written in combinations(filter(Path.exists, [source, *paths]), 2):
            if kept.samefile(written):
                raise BadInputError(f"writing {written} would overwrite {kept}; choose another name")
        self._source = source
        self.needs_pixels = video is not None and not source.is_file()
        """Whether steps must bring their pixels, since the video cannot get them by reading the source again."""
        self._shows_progress = bool(paths) or not sys.stdout.isatty()

    def record(self, steps: Iterator[Step], tracker: str, count: int | None) -> None:
        """Write every step. What was written is complete however they end."""
        first = next(steps)  # which may wait for an operator
        with ExitStack() as stack:
            rows = stack.enter_context(closing(self._rows)) if self._rows else None
            film = stack.enter_context(closing(self._film)) if self._film else None
            steps = chain([first], steps)
            if film and isinstance(first.picture.image, Packet | RawImage):
                steps = stack.enter_context(closing(_in_bgr(steps, self._source)))
            started, tracked, seen = time.perf_counter(), 0, 0
            try:
                with progress("tracking", count, shown=self._shows_progress) as advance:
                    for step in steps:
                        if rows:
                            rows.write(step.number, step.picture.time_us, step.targets)
                        if film:
                            film.write(step.picture, step.targets)
                        tracked, seen = tracked + 1, step.number + 1
                        advance(seen)
            finally:
                if tracked:
                    _report(tracker, tracked, seen - tracked, time.perf_counter() - started)


def _in_bgr(steps: Iterator[Step], source: Path) -> Generator[Step, None, None]:
    """The steps, with the pictures of a second reading. That costs less than sending BGR to the server."""
    with open_source(source) as again:
        shown = next(again.pictures)
        for step in steps:
            time_us = step.picture.time_us
            if shown.time_us < time_us:  # matched by time, since a damaged packet gives no picture
                shown = next((each for each in again.pictures if each.time_us >= time_us), shown)
            yield step._replace(picture=Picture(shown.image, time_us))


def _report(tracker: str, tracked: int, dropped: int, seconds: float) -> None:
    drops = f", and dropped {dropped} to keep up" if dropped else ""
    print(
        f"{tracker} tracked {tracked} frames in {seconds:.1f} s ({tracked / seconds:.0f} fps){drops}", file=sys.stderr
    )
