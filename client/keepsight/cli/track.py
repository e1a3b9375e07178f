"""`keepsight track`."""

import sys
import time
from contextlib import ExitStack, closing
from itertools import combinations
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from keepsight.cli.options import Device, Server, Settings, TrackerName, parse_box, parse_settings, server_address
from keepsight.cli.rows import ROW_FORMATS, RowWriter
from keepsight.cli.terminal import progress
from keepsight.errors import BadInputError


def track(
    name: Annotated[
        str, Argument(metavar="SOURCE", help="A video file, a folder of images, a camera's number or an RTSP address.")
    ],
    box: Annotated[list[str], Option(metavar="X,Y,W,H", help="A target on the first frame, in pixels. Repeatable.")],
    tracker: TrackerName = None,
    settings: Settings = None,
    server: Server = None,
    out: Annotated[Path | None, Option(dir_okay=False, help="Write the boxes to this .csv or .jsonl file.")] = None,
    video: Annotated[Path | None, Option(dir_okay=False, help="Write an annotated .mp4 video.")] = None,
    live: Annotated[
        bool | None,
        Option("--live/--lossless", help="Drop frames to keep up, or track all.", show_default="live for cameras"),
    ] = None,
    jpeg: Annotated[
        bool | None,
        Option("--jpeg/--raw", help="How frames travel to the server.", show_default="JPEG if live over a network"),
    ] = None,
    device: Device = "auto",
) -> None:
    """Follow targets through a video, images, a camera or a stream.

    With neither --out nor --video, the boxes go to standard output as CSV.
    """
    boxes, options = [parse_box(text) for text in box], parse_settings(settings)

    from keepsight.client import Client
    from keepsight.following import follow
    from keepsight.sources import footage_of, is_feed, open_source, paced
    from keepsight.video import VideoWriter

    _check_outputs(Path(name) if is_feed(name) else footage_of(Path(name)), out, video)
    with ExitStack() as stack:
        # A file is opened first, to fail early. A feed is opened last, so that its first frame is fresh.
        source = None if is_feed(name) else stack.enter_context(open_source(name))
        client = stack.enter_context(Client(stack.enter_context(server_address(server, tracker, device))))
        source = source or stack.enter_context(open_source(name))
        session = client.session(tracker, options=options, live=source.live if live is None else live, jpeg=jpeg)
        pictures = paced(source.pictures) if session.live and not source.live else source.pictures
        steps = stack.enter_context(closing(follow(session, pictures, boxes)))
        rows = stack.enter_context(closing(RowWriter(out))) if out or not video else None
        film = stack.enter_context(closing(VideoWriter(video))) if video else None

        started, tracked, seen = time.perf_counter(), 0, 0
        try:
            with progress("tracking", source.count, shown=bool(out or video) or not sys.stdout.isatty()) as advance:
                for step in steps:
                    if rows:
                        rows.write(step.number, step.picture.time_us, step.targets)
                    if film:
                        film.write(step.picture, step.targets)
                    tracked, seen = tracked + 1, step.number + 1
                    advance(seen)
        finally:
            if tracked:
                _report(session.tracker, tracked, seen - tracked, time.perf_counter() - started)


def _check_outputs(source: Path, out: Path | None, video: Path | None) -> None:
    if out and out.suffix.lower() not in ROW_FORMATS:
        raise BadInputError(f"--out must end in {' or '.join(ROW_FORMATS)}; got {out}")
    if video and video.suffix.lower() != ".mp4":
        raise BadInputError(f"--video must end in .mp4; got {video}")
    outputs = [path for path in (out, video) if path]
    for path in outputs:
        path.parent.mkdir(parents=True, exist_ok=True)
    for kept, written in combinations(filter(Path.exists, [source, *outputs]), 2):
        if kept.samefile(written):
            raise BadInputError(f"writing {written} would overwrite {kept}; choose another name")


def _report(tracker: str, tracked: int, dropped: int, seconds: float) -> None:
    drops = f", and dropped {dropped} to keep up" if dropped else ""
    print(
        f"{tracker} tracked {tracked} frames in {seconds:.1f} s ({tracked / seconds:.0f} fps){drops}", file=sys.stderr
    )
