"""Whole programs, timed as someone at a terminal waits for them."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import psutil

from benchmarks.paths.interfaces import KEEPSIGHT, track_command
from benchmarks.processes import cpu_seconds

FIRST_BOX = """
import keepsight_trackers
from keepsight.sources import open_source
with open_source({file!r}) as source:
    print(keepsight_trackers.create().init(next(source.pictures).image, {box}), flush=True)
input()
"""


def to_the_end(line, **variables):
    """Seconds of CPU, its children's included, and seconds elapsed."""
    before, began = os.times(), time.perf_counter()
    subprocess.run(line, env=os.environ | variables, capture_output=True, check=True)
    return np.array([sum(os.times()[2:4]) - sum(before[2:4]), time.perf_counter() - began])


def to_first_line(line, **variables):
    began, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(line, env=os.environ | variables, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.readline()
        elapsed = time.perf_counter() - began
        cpu = cpu_seconds(process.pid, *(child.pid for child in psutil.Process(process.pid).children(recursive=True)))
        _, complaint = process.communicate(b"\n")
        if process.returncode:
            raise RuntimeError(complaint.decode())
    return np.array([cpu, elapsed])


def waits(clip, server):
    """Each thing that is waited for, and its seconds."""
    track = track_command(clip)
    script = [sys.executable, "-c", FIRST_BOX.format(file=str(clip.file), box=tuple(clip.boxes[0]))]
    for words in ["--help"], ["track", "--help"], ["trackers"], ["models"]:
        yield f"`keepsight {' '.join(words)}`", np.min([to_the_end([KEEPSIGHT, *words]) for _ in range(3)], axis=0)
    yield "First box: the library", to_first_line(script)
    yield "First box: `track --server`", to_first_line([*track, "--server", server.address])
    yield "First box: `track`", to_first_line(track)
    with tempfile.TemporaryDirectory() as folder:
        yield "First box: `track`, with nothing compiled yet", to_first_line(track, NUMBA_CACHE_DIR=folder)
        yield f"`track`, to the end of {len(clip.pictures)} frames", to_the_end(track)
        np.savetxt(clip.file.with_suffix(".txt"), np.add(clip.truth, (1, 1, 0, 0)), "%g", ",")
        yield "`eval`, on the same frames", to_the_end([KEEPSIGHT, "eval", clip.file, "--results", folder])
        yield "`demo`", to_the_end([KEEPSIGHT, "demo", "--video", f"{folder}/demo.mp4"])
