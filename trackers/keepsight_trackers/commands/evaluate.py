"""`keepsight eval`."""

import enum
import math
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from keepsight.cli.access import client_options, takes_access
from keepsight.cli.options import Device, Server, Settings, parse_settings
from keepsight.cli.terminal import printable, progress
from keepsight.errors import BadInputError, KeepsightError

MAX_CORRUPT_PERCENT = 90


class Noise(enum.StrEnum):
    """What a corrupted pixel becomes."""

    UNIFORM = "uniform"
    SALT_AND_PEPPER = "salt-and-pepper"


@takes_access
def evaluate(
    folder: Annotated[Path, Argument(help="One sequence, or a tree of them: OTB, UAV123, GOT-10k, VOT or videos.")],
    results: Annotated[Path, Option(metavar="DIR", file_okay=False, help="Where boxes, scores and plots go.")],
    names: Annotated[
        list[str] | None, Option("--tracker", metavar="NAME", help="Repeat it to compare trackers.")
    ] = None,
    settings: Settings = None,
    server: Server = None,
    corrupt: Annotated[
        str | None, Option(metavar="PERCENT,..", help="Run again with these shares of the pixels corrupted.")
    ] = None,
    noise: Annotated[Noise, Option(help="What a corrupted pixel becomes.")] = Noise.UNIFORM,
    jobs: Annotated[int | None, Option(min=1, max=1024, help="Processes.", show_default="one a core")] = None,
    device: Device = "cpu",
    **access: Any,
) -> None:
    """Score trackers on annotated footage, and draw the plots."""
    from keepsight_trackers.evaluation import Job, find_sequences, run_all
    from keepsight_trackers.evaluation.corruption import Corruption
    from keepsight_trackers.evaluation.report import Report
    from keepsight_trackers.registry import DEFAULT_TRACKER, configure

    started = time.perf_counter()
    configs = [configure(name, parse_settings(settings)) for name in dict.fromkeys(names or [DEFAULT_TRACKER])]
    corruptions = [None, *(Corruption(percent, noise is Noise.SALT_AND_PEPPER) for percent in _percents(corrupt))]
    sequences = find_sequences(folder)
    work = [Job(sequence, config, each) for config in configs for each in corruptions for sequence in sequences]
    report = Report(results, work)
    access = client_options(server, **access)
    if server:
        from keepsight.client import Client

        with Client(server, **access) as client:
            client.trackers()  # so that a server that lets nobody in is one refusal, not one for each sequence
    else:
        for config in configs:
            config.fetch_weights()  # once, rather than in every process

    with (
        progress("evaluating", sum(job.sequence.estimated_length for job in work)) as advance,
        closing(
            run_all(work, processes=jobs, server=server, access=access, device=device, on_progress=advance)
        ) as outcomes,
    ):
        for job, outcome in outcomes:
            report.add(job, outcome)
            if isinstance(outcome, Exception):
                cause = str(outcome) if isinstance(outcome, KeepsightError | OSError) else repr(outcome)
                print(printable(f"failed: {job.sequence.name} with {job.config.name}: {cause}"), file=sys.stderr)

    if report.scores:
        report.publish()
        print(f"\n{report.frames} frames in {time.perf_counter() - started:.1f} s; see {printable(str(results))}")
    if failures := len(work) - len(report.scores):
        raise KeepsightError(f"{failures} of {len(work)} runs failed, and are left out of the scores")


def _percents(text: str | None) -> list[float]:
    """Those above 0, since the clean run is always made."""
    try:
        percents = {float(part.strip(" %")) for part in (text or "0").split(",")}
    except ValueError:
        percents = {math.nan}
    if not all(0 <= percent <= MAX_CORRUPT_PERCENT for percent in percents):
        raise BadInputError(f"--corrupt takes percentages from 0 to {MAX_CORRUPT_PERCENT}, as in 5,10,20; got {text!r}")
    return sorted(percents - {0})
