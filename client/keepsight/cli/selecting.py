"""How `keepsight track` gets its targets: from its options, or from the console."""

import re
import sys
from typing import Annotated
from urllib.parse import urlsplit

from typer import Option

from keepsight.cli.terminal import printable
from keepsight.errors import BadBoxError
from keepsight.values import Box, Point

Boxes = Annotated[
    list[str] | None, Option("--box", metavar="X,Y,W,H", help="A target on the first frame, in pixels. Repeatable.")
]
Points = Annotated[
    list[str] | None, Option("--point", metavar="X,Y", help="The same, with its size estimated. Repeatable.")
]

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[?::1\]?")
_HOST = re.compile(r"(?:\w+:/+)?(\[.+\]|[^:/]+)(?::\d+)?")


def parse_selections(boxes: list[str] | None, points: list[str] | None) -> list[Box | Point]:
    """The boxes, and then the points."""
    return [*map(_parse_box, boxes or ()), *map(_parse_point, points or ())]


def _parse_box(text: str) -> Box:
    try:
        return Box.of(_numbers(text))
    except ValueError:
        raise BadBoxError(f"--box takes X,Y,W,H in pixels, with W and H above 0; got {text!r}") from None


def _parse_point(text: str) -> Point:
    try:
        x, y = _numbers(text)
        return Point.of(x, y)
    except ValueError:
        raise BadBoxError(f"--point takes X,Y in pixels; got {text!r}") from None


def _numbers(text: str) -> list[float]:
    """Also as Python prints a tuple or a list."""
    return [float(part) for part in re.split(r"\s*[,;]\s*|\s+", text.strip("()[] "))]


def console_address(bound_url: str, session_id: str, server: str) -> str:
    """Where a session's page is. The server knows only what it has bound, and we know the name that reaches it."""
    url, named = urlsplit(bound_url), _HOST.fullmatch(server)
    host, remark = named[1] if named else "localhost", ""
    if _LOOPBACK.fullmatch(url.hostname or "") and not _LOOPBACK.fullmatch(host):
        remark = " (on the server's own machine)"
    elif url.hostname in ("0.0.0.0", "::") or url.scheme == "https":  # a certificate is made out to that name
        url = url._replace(netloc=f"{host}:{url.port}")
    return f"{url.scheme}://{url.netloc}/#{session_id}{remark}"


def announce_console(bound_url: str, session_id: str, server: str, *, waiting: bool) -> None:
    """Print the page's address, on standard error."""
    lead = "Waiting on the first frame. Select a target at" if waiting else "Watch, and select targets, at"
    print(lead, printable(console_address(bound_url, session_id, server)), file=sys.stderr, flush=True)
