"""`keepsight bench`."""

import re
from typing import Annotated, Any

from typer import Option

from keepsight.cli.access import client_options, takes_access
from keepsight.cli.options import Device, Server, Settings, TrackerName, parse_settings, server_address
from keepsight.errors import BadInputError, CapacityError

MAX_SIDE = 8192
_ROW = "{:>7}  {:>8}  {:>8}  {:>8}  {:>7}  {}"


@takes_access
def bench(
    server: Server = None,
    cameras: Annotated[
        list[int] | None,
        Option(min=1, metavar="N", help="How many to run. Repeatable.", show_default="search for the most held"),
    ] = None,
    fps: Annotated[float, Option(min=0, max=1000, help="Each camera's rate. 0 is lossless, at full speed.")] = 30,
    size: Annotated[str, Option(metavar="WxH", help="The size of the JPEG frames.")] = "1280x720",
    tracker: TrackerName = None,
    settings: Settings = None,
    targets: Annotated[int, Option(min=1, max=512, help="Targets on each camera.")] = 1,
    seconds: Annotated[float, Option(min=0.1, help="How long each run is measured.")] = 5,
    p99_ms: Annotated[float, Option("--p99-ms", min=0, help="Cameras are held if p99 latency is within this.")] = 50,
    device: Device = "auto",
    **access: Any,
) -> None:
    """Load a server with simulated cameras.

    Prints throughput, latency, drops and the most cameras held.
    """
    from keepsight.load import Clip, Load, most_held, run_load

    options, shape = parse_settings(settings), _parse_size(size)
    access = client_options(server, **access)
    with server_address(server, tracker, options, device, workers=None) as address:
        load = Load(Clip.render(*shape), fps, seconds, tracker, options, targets, access)
        print(_ROW.format("cameras", "frames/s", "p50 ms", "p99 ms", "dropped", "held"), flush=True)

        def holds(count: int) -> bool:
            try:
                report = run_load(address, load, count)
            except CapacityError:
                print(_ROW.format(count, *"----", "no: past the server's limits"), flush=True)
                return False
            figures = (f"{figure:.1f}" for figure in (report.throughput, report.latency_ms(50), report.latency_ms(99)))
            held = report.holds(p99_ms)
            print(_ROW.format(count, *figures, f"{report.drop_share:.1%}", "yes" if held else "no"), flush=True)
            return held

        most = max(filter(holds, cameras), default=0) if cameras else most_held(holds)
    scope = ", of those tried" if cameras else ""
    print(f"Most cameras held{scope}: {most} (p99 within {p99_ms:g} ms, 1% dropped at most)")


def _parse_size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,5})\s*[xX×,]\s*(\d{1,5})\s*", text)
    if not sides or not all(64 <= int(side) <= MAX_SIDE for side in sides.groups()):
        raise BadInputError(f"--size takes WIDTHxHEIGHT, each from 64 to {MAX_SIDE}; got {text!r}")
    return int(sides[1]), int(sides[2])
