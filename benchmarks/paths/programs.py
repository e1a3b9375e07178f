"""Whole programs, timed as someone at a terminal waits for them."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import psutil

from benchmarks.paths.interfaces import KEEPSIGHT, pids_of, track_command
from benchmarks.processes import cpu_seconds

FIRST_BOX = """
import keepsight_trackers
from keepsight.sources import open_source
with open_source({file!r}) as source:
    print(keepsight_trackers.create().init(next(source.pictures).image, {box}), flush=True)
input()
"""


def to_the_end(line, server=None):
    """Seconds of CPU, those of its children and of the server included, and seconds elapsed."""

    def now():
        return np.array([sum(os.times()[2:4]) + cpu_seconds(*pids_of(server)), time.perf_counter()])

    before = now()
    subprocess.run(line, capture_output=True, check=True)
    return now() - before


def to_first_line(line, server=None, **variables):
    """The same, until it prints something."""
    began, pipe, served = time.perf_counter(), subprocess.PIPE, cpu_seconds(*pids_of(server))
    with subprocess.Popen(line, env=os.environ | variables, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.readline()
        elapsed = time.perf_counter() - began
        children = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        cpu = cpu_seconds(process.pid, *children, *pids_of(server)) - served
        _, complaint = process.communicate(b"\n")
        if process.returncode:
            raise RuntimeError(complaint.decode())
    return np.array([cpu, elapsed])


def waits(clip, large, server):
    """Each thing that is waited for, and its seconds."""
    track = track_command(clip)
    script = [sys.executable, "-c", FIRST_BOX.format(file=str(clip.file), box=tuple(clip.boxes[0]))]
    for words in ["--help"], ["track", "--help"], ["trackers"], ["models"]:
        yield f"`keepsight {' '.join(words)}`", np.min([to_the_end([KEEPSIGHT, *words]) for _ in range(3)], axis=0)
    yield "First box: the library", to_first_line(script)
    yield "First box: `track --server`", to_first_line([*track, "--server", server.address], server)
    yield "First box: `track`", to_first_line(track)
    with tempfile.TemporaryDirectory() as folder:
        yield "First box: `track`, with nothing compiled yet", to_first_line(track, NUMBA_CACHE_DIR=folder)
        yield f"`track`, {len(clip.pictures)} frames of 720p", to_the_end(track)
        for label, each in ("720p", clip), ("4K", large):
            line = [*track_command(each), "--server", server.address, "--video", f"{folder}/seen.mp4"]
            yield f"`track --server --video`, {len(each.pictures)} frames of {label}", to_the_end(line, server)
        np.savetxt(clip.file.with_suffix(".txt"), np.add(clip.truth, (1, 1, 0, 0)), "%g", ",")
        yield (
            f"`eval`, {len(clip.pictures)} frames of 720p",
            to_the_end([KEEPSIGHT, "eval", clip.file, "--results", folder]),
        )
        yield "`demo`", to_the_end([KEEPSIGHT, "demo", "--video", f"{folder}/demo.mp4"])
