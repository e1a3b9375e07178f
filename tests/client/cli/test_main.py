import os

import pytest

from tests.footage import assert_refused, keepsight


def test_help_lists_every_command_and_loads_nothing_heavy():
    done = keepsight("--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    listed = {line.split()[0] for line in done.stdout.split("Commands:")[1].strip().splitlines()}
    assert listed >= {"bench", "demo", "eval", "models", "serve", "track", "trackers"}
    assert "...\n" not in done.stdout.split("Commands:")[1]
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numba", "grpc", "av", "matplotlib", "pydantic", "cv2", "numpy"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["trak"], "trak"), (["track"], "SOURCE"), (["eval", ".", "--results", "r", "--jobs", "0"], "--jobs")],
)
def test_a_mistake_in_the_arguments_is_one_line(arguments, cause):
    assert_refused(keepsight(*arguments), cause)


def test_a_files_name_stays_text():
    assert_refused(keepsight("track", "[red]a\n\x1b[2J.mp4", "--box", "1,1,9,9"), r"[red]a\n\x1b[2J.mp4")
