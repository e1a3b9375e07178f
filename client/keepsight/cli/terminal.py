"""What commands show: progress on standard error, and tables on standard output."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager


def printable(text: str) -> str:
    """One line with no control characters, since a file's name may hold any."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)  # looked up each time, since a progress bar replaces it


def show_notices() -> None:
    """Print keepsight's warnings, such as that a camera or a link is down, a line each."""
    logging.getLogger("keepsight").addHandler(_Notices())


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Text to the left and numbers to the right. Nothing is cut or wrapped, so that the output can be piped."""
    rows = list(rows)
    cells = [header, *([printable(each) if isinstance(each, str) else f"{each:.3f}" for each in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligners = [str.ljust if isinstance(each, str) else str.rjust for each in (rows[0] if rows else header)]
    for line in cells:
        print("  ".join(align(cell, width) for align, cell, width in zip(aligners, line, widths, strict=True)).rstrip())


@contextmanager
def progress(label: str, total: int | None, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and nothing elsewhere. Call what it gives with the number of frames done."""
    if not shown or not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn(), "frames", TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
