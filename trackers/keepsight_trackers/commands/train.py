"""`keepsight train`."""

import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from keepsight.cli.options import Device, Settings, parse_settings
from keepsight.cli.terminal import printable
from keepsight.errors import BadInputError

NETWORK_PAIRS, ADAPTING_PAIRS, ENCODER_PAIRS = 153_600, 15_360, 3_840


def train(
    data: Annotated[Path, Argument(help="Stills beside boxes.csv, or annotated sequences as `eval` takes them.")],
    out: Annotated[Path, Option(metavar="FOLDER", file_okay=False, help="Where the weights go.")],
    adapt: Annotated[bool, Option("--adapt", help="Go on from the siamrpn in use. It needs no download.")] = False,
    encoders_for: Annotated[
        str | None, Option(metavar="TRACKER", help="Train this Siamese tracker's dropout encoders instead.")
    ] = None,
    settings: Settings = None,
    pairs: Annotated[
        int | None,
        Option(
            min=1,
            max=10**9,
            help="Pairs of patches to learn from.",
            show_default=f"{NETWORK_PAIRS}; {ADAPTING_PAIRS} to adapt; {ENCODER_PAIRS} for encoders",
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32)] = 0,
    device: Device = "auto",
) -> None:
    """Train the siamrpn network, or a tracker's dropout encoders. After a kill, the same command goes on."""
    import torch

    from keepsight_trackers.engine import choose_device
    from keepsight_trackers.registry import configure
    from keepsight_trackers.siamese.options import SiameseOptions
    from keepsight_trackers.training import recipe
    from keepsight_trackers.weights import FOLDER_VARIABLE

    options = configure(encoders_for or "siamrpn", parse_settings(settings)).options
    if not isinstance(options, SiameseOptions):
        raise BadInputError(f"{encoders_for} has no encoders: --encoders-for takes a Siamese tracker")
    if adapt and encoders_for:
        raise BadInputError("--adapt is for the network, and --encoders-for leaves that as it is: give one of them")
    count = pairs or (ENCODER_PAIRS if encoders_for else ADAPTING_PAIRS if adapt else NETWORK_PAIRS)
    torch.set_flush_denormal(True)
    marks: list[tuple[int, float]] = []

    def report(done: int, loss: float) -> None:
        marks[1:] = [(done, time.monotonic())]  # the first round and the last
        (first, began), (_, now) = marks[0], marks[-1]
        left = f", {(count - done) * (now - began) / (done - first) / 60:.0f} min left" if done > first else ""
        print(f"{done} of {count} pairs, loss {loss:.3f}{left}", file=sys.stderr, flush=True)

    plan = recipe.Recipe(count, seed, adapt, options.source if encoders_for else None)
    path = recipe.train(plan, data, out, choose_device(device), report)
    print(printable(f"wrote {path}; trackers use it once {FOLDER_VARIABLE} is set to {out.resolve()}"))
