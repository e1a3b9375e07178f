"""`keepsight track`."""

import sys
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from keepsight.cli.access import client_options, takes_access
from keepsight.cli.mavlink import Component, Delay, Mavlink, System, open_link
from keepsight.cli.options import Device, Server, Settings, TrackerName, parse_settings, server_address
from keepsight.cli.selecting import Boxes, Points, announce_console, parse_selections
from keepsight.cli.terminal import show_notices

MAX_BGR_PIXELS = 1920 * 1088
"""BGR gives exactly the library's boxes, but in larger frames it costs many times what tracking does."""


@takes_access
def track(
    name: Annotated[
        str, Argument(metavar="SOURCE", help="A video file, a folder of images, a camera's number or an RTSP address.")
    ],
    boxes: Boxes = None,
    points: Points = None,
    tracker: TrackerName = None,
    settings: Settings = None,
    out: Annotated[Path | None, Option(dir_okay=False, help="Write the boxes to this .csv or .jsonl file.")] = None,
    video: Annotated[Path | None, Option(dir_okay=False, help="Write an annotated .mp4 video.")] = None,
    live: Annotated[
        bool | None,
        Option("--live/--lossless", help="Drop frames to keep up, or track all.", show_default="live for cameras"),
    ] = None,
    device: Device = "auto",
    server: Server = None,
    jpeg: Annotated[
        bool | None,
        Option("--jpeg/--raw", help="How frames travel to the server.", show_default="what suits the source and link"),
    ] = None,
    mavlink: Mavlink = None,
    system: System = 1,
    component: Component = 100,
    delay: Delay = 0,
    **access: Any,
) -> None:
    """Follow targets through a video, images, a camera or a stream.

    With neither --box nor --point, select targets in the console, whose address is printed.
    With neither --out nor --video, the boxes go to standard output as CSV.
    """
    selections, options = parse_selections(boxes, points), parse_settings(settings)
    access = client_options(server, **access)

    from keepsight.cli.outputs import Outputs
    from keepsight.client import Client
    from keepsight.connection import sends_jpeg
    from keepsight.following import follow
    from keepsight.sources import footage_of, is_feed, open_source, paced

    show_notices()
    feed = is_feed(name)
    outputs = Outputs(Path(name) if feed else footage_of(Path(name)), out, video)
    file_stays_here = not feed and not (server and sends_jpeg(server, None))
    opening = open_source(
        name, packets=jpeg is None and not outputs.needs_pixels, packets_above=MAX_BGR_PIXELS if file_stays_here else 0
    )
    with ExitStack() as stack:
        link = stack.enter_context(open_link(mavlink, system, component)) if mavlink else None
        # A file is opened first, to fail early. A feed is opened last, so that its first frame is fresh.
        source = None if feed else stack.enter_context(opening)
        address = stack.enter_context(server_address(server, tracker, options, device))
        client = stack.enter_context(Client(address, **access))
        source = source or stack.enter_context(opening)
        is_live = (source.live or link is not None) if live is None else live
        session = client.session(tracker, options=options, live=is_live, jpeg=jpeg)

        # A recording plays as a camera would, also for someone who watches in the console and has not said otherwise.
        in_real_time = is_live or link is not None or (live is None and not selections)
        pictures = source.pictures
        if in_real_time and not source.live:  # from the second frame on, since the first waits for its targets
            pictures = chain(islice(pictures, 1), paced(pictures))
        wait = not (selections or source.live or link)
        if link:
            from keepsight.mavlink.camera import follow_as_camera

            steps = follow_as_camera(link, session, pictures, selections, delay)
        else:
            steps = follow(session, pictures, selections, wait=wait)
        if not selections or sys.stderr.isatty():
            announce_console(session.console_url, session.id, address, waiting=wait)
        outputs.record(stack.enter_context(closing(steps)), session.tracker, source.count)
