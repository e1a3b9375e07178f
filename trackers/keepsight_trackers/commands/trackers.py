"""`keepsight trackers`."""

import shutil
import textwrap
from typing import Annotated

from typer import Argument

from keepsight.cli.terminal import print_table


def trackers(name: Annotated[str | None, Argument(help="Show this tracker's options.")] = None) -> None:
    """List the trackers, or one tracker's options."""
    from keepsight_trackers.registry import DEFAULT_TRACKER, TRACKERS, configure

    if name is None:
        marks = {DEFAULT_TRACKER: " (the default)"}
        print_table(["tracker", ""], [(key, entry.summary + marks.get(key, "")) for key, entry in TRACKERS.items()])
        print("\n`keepsight trackers NAME` shows a tracker's options.")
        return
    entry, width = configure(name).entry, min(shutil.get_terminal_size().columns, 120)
    print(f"{name}: {entry.summary}\n\nOptions for --set, with their defaults:")
    for option in entry.options.describe():
        print(f"\n  {option.name}={option.default}  ({option.allowed})")
        print(textwrap.fill(option.description, width, initial_indent=" " * 6, subsequent_indent=" " * 6))
