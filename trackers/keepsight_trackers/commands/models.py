"""`keepsight models`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from keepsight.cli.terminal import print_table
from keepsight.errors import BadInputError


def models(
    names: Annotated[list[str] | None, typer.Argument(help="Only these models.", show_default="all")] = None,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Download what is missing; the largest only if named.")
    ] = False,
    to: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Fetch and copy into this folder, to be KEEPSIGHT_MODELS at another site."),
    ] = None,
) -> None:
    """List the pretrained weights that trackers use, and fetch them."""
    from keepsight_trackers.registry import TRACKERS
    from keepsight_trackers.siamese.published import MOBILENET

    needs = {
        tracker: [weights for options in entry.options.choices() for weights in options.weights]
        for tracker, entry in TRACKERS.items()
    } | {"keepsight train": [MOBILENET]}
    known = {weights.name: weights for needed in needs.values() for weights in needed}
    if unknown := [name for name in names or () if name not in known]:
        raise BadInputError(f"there is no model {unknown[0]!r}; choose from {', '.join(known)}")
    rows = []
    for name in names or known:
        weights = known[name]
        path = weights.fetch() if (fetch or to) and (names or not weights.on_request) else weights.local()
        if to and path and path.resolve() != (copy := weights.place_in(to)).resolve():
            copy.parent.mkdir(parents=True, exist_ok=True)
            path = Path(shutil.copyfile(path, copy))
        status = "missing" if path is None else "ready" if weights.matches(path) else "damaged"
        users = ", ".join(tracker for tracker, needed in needs.items() if weights in needed)
        rows.append((name, users, weights.licence, status, str(path or "")))
    print_table(["model", "used by", "licence", "status", "file"], rows)
