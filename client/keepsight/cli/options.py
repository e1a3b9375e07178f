"""Options that several commands share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Annotated

from typer import Option

from keepsight.errors import BadInputError, BadOptionError

TrackerName = Annotated[str | None, Option("--tracker", metavar="NAME", help="`keepsight trackers` lists them.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A tracker's option. Repeatable.")]
Server = Annotated[str | None, Option("--server", metavar="HOST:PORT", help="Track on this server.")]
Device = Annotated[str, Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N. Not with --server.")]


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    """KEY=VALUE texts as a tracker's options."""
    options = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals or not key.strip():
            raise BadOptionError(f"--set takes KEY=VALUE; got {setting!r}")
        options[key.strip()] = value.strip()
    return options


@contextmanager
def server_address(
    server: str | None, tracker: str | None, options: Mapping[str, str], device: str, workers: int | None = 1
) -> Iterator[str]:
    """The address given or, failing that, that of a private server which lasts as long as the block."""
    if server:
        yield server
        return
    installed = entry_points(group="keepsight.servers")
    if not installed:
        raise BadInputError("only keepsight's client is installed, so name a server with --server HOST:PORT")
    configure = installed["configure"].load()
    default = configure(tracker) if tracker else configure()
    config = configure(default.name, options)
    config.fetch_weights()  # here, so that a failure is one line and not also a warning from each worker
    # Warmed, or a live target would move on while its first frame waited. A server warms a tracker's defaults.
    warm = [config.name] if all(weights.local() for weights in default.options.weights) else []
    with installed["private"].load()(warm, device=device, workers=workers) as private:
        yield private.address
