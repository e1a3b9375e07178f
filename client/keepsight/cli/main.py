"""The `keepsight` program. A command's module imports nothing heavy until the command runs."""

import os
import signal
import sys
from importlib.metadata import EntryPoint, entry_points
from typing import NoReturn

import typer

from keepsight.allocator import keep_freed_memory
from keepsight.cli.terminal import printable
from keepsight.errors import KeepsightError

GROUP = "keepsight.commands"
OWN_COMMANDS = {"bench": "keepsight.cli.bench:bench", "track": "keepsight.cli.track:track"}

# Typer does not export it, and takes it from click in some versions and from its own copy of click in others.
_UsageError = typer.BadParameter.__mro__[1]


def main() -> None:
    """Run the command that the arguments name, and turn a user's mistake into one line."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Nothing here multiplies large matrices, and each idle BLAS thread spins while its process starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    keep_freed_memory()
    arguments = sys.argv[1:] or ["--help"]
    try:
        sys.exit(_application(arguments[0])(arguments, "keepsight", standalone_mode=False))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except KeepsightError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except Exception as error:
        if isinstance(error, _UsageError):
            _fail(error.format_message(), 2)  # type: ignore[attr-defined]
        raise


def _application(wanted: str) -> typer.Typer:
    """Only the wanted command is loaded, or all of them if it is not one."""
    commands = {name: EntryPoint(name, place, GROUP) for name, place in OWN_COMMANDS.items()}
    commands |= {entry.name: entry for entry in entry_points(group=GROUP)}
    application = typer.Typer(
        help="Follow objects in live video.",
        callback=lambda: None,  # without one, a lone command would take the program's place
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name in [wanted] if wanted in commands else sorted(commands):
        application.command(name)(commands[name].load())
    return application


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(status)
