"""The MAVLink options of `keepsight track`."""

import math
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from keepsight.errors import KeepsightError

if TYPE_CHECKING:
    from keepsight.mavlink.link import Link


def _a_number(seconds: float) -> float:
    if math.isnan(seconds):
        raise BadParameter("it must be a number of seconds")
    return seconds


Mavlink = Annotated[
    str | None,
    Option("--mavlink", metavar="ADDRESS", help="Be a MAVLink tracking camera, such as on udpout:127.0.0.1:14550."),
]
System = Annotated[int, Option("--mavlink-system", metavar="ID", min=1, max=255, help="The vehicle's system id.")]
Component = Annotated[int, Option("--mavlink-component", metavar="ID", min=7, max=255, help="The camera's id.")]
Delay = Annotated[
    float,
    Option(
        "--link-delay",
        metavar="SECONDS",
        min=0,
        max=10,
        callback=_a_number,
        help="How old the ground station's picture is by the time its command arrives.",
    ),
]


@contextmanager
def open_link(address: str, system: int, component: int) -> Iterator["Link"]:
    """The link, for as long as the block lasts. What pymavlink prints meanwhile is kept out of the rows."""
    if not (find_spec("pymavlink") and find_spec("serial")):
        raise KeepsightError("--mavlink needs the mavlink extra: pip install pymavlink pyserial")
    from keepsight.mavlink.link import Link

    with redirect_stdout(sys.stderr), closing(Link(address, system, component)) as link:
        yield link
