"""One clip through the library, the two SDKs or the command line, against the same clocks."""

import asyncio
import csv
import itertools
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.processes import cpu_seconds, workers
from keepsight import AsyncClient, Client, State
from keepsight_trackers import create

KEEPSIGHT = Path(sys.executable).with_name("keepsight")


class Timing(NamedTuple):
    """Milliseconds, each as (CPU of every process, elapsed)."""

    start: np.ndarray | None
    """To start one target."""
    frame: np.ndarray
    """To follow one target for one frame."""
    as_meant: bool
    """Whether the targets were tracked in the timed frames or, in a lost case, lost."""


def pids_of(server):
    return [server.pid, *workers(server.pid)] if server else []


class Stopwatch:
    """Read before the targets start, and after each frame, the first included."""

    def __init__(self, server=None):
        self.pids = pids_of(server)
        self._began, self._marks, self._states = None, [], []

    def begin(self):
        self._began = self._now()

    def mark(self, states):
        self._marks.append(self._now())
        self._states.append(list(states))

    def timing(self, case):
        first, last = case.lead, case.lead + case.timed
        meant = np.array(self._states[first + 1 : last + 1]) == (State.LOST if case.lost_s else State.TRACKING)
        start = None if self._began is None else (self._marks[0] - self._began) / case.targets
        return Timing(start, (self._marks[last] - self._marks[first]) / case.timed / case.targets, meant.mean() >= 0.9)

    def _now(self):
        return 1000 * np.array([time.process_time() + cpu_seconds(*self.pids), time.perf_counter()])


def library(clip, name, options, server=None):
    watch, trackers = Stopwatch(), [create(name, **options) for _ in clip.boxes]
    first, *rest = clip.pictures[: 1 + clip.case.lead + clip.case.timed]
    watch.begin()
    watch.mark([tracker.init(first.image, box).state for tracker, box in zip(trackers, clip.boxes, strict=True)])
    for picture in rest:
        watch.mark([tracker.update(*picture).state for tracker in trackers])
    return watch.timing(clip.case)


def sdk(clip, name, options, server):
    watch, (first, *rest) = Stopwatch(server), clip.pictures[: 1 + clip.case.lead + clip.case.timed]
    with Client(server.address) as client, client.session(name, options=options) as session:
        watch.begin()
        watch.mark(target.first.state for target in session.add_targets(first.image, clip.boxes, 0))
        for picture in rest:
            watch.mark(seen.state for seen in session.update(*picture).targets.values())
    return watch.timing(clip.case)


def async_sdk(clip, name, options, server):
    watch, (first, *rest) = Stopwatch(server), clip.pictures[: 1 + clip.case.lead + clip.case.timed]

    async def follow():
        async with AsyncClient(server.address) as client, client.session(name, options=options) as session:
            watch.begin()
            watch.mark(target.first.state for target in await session.add_targets(first.image, clip.boxes, 0))
            for picture in rest:
                watch.mark(seen.state for seen in (await session.update(*picture)).targets.values())

    asyncio.run(follow())
    return watch.timing(clip.case)


def command(clip, name, options, server):
    """The clocks are read as its rows arrive."""
    settings = [f"--set={key}={value}" for key, value in options.items()]
    line = [*track_command(clip), "--tracker", name, *settings, "--server", server.address]
    watch = Stopwatch(server)
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        watch.pids.append(process.pid)
        rows = csv.DictReader(process.stdout)
        while frame := list(itertools.islice(rows, clip.case.targets)):
            watch.mark(State(row["state"]) for row in frame)
        if process.wait():
            raise RuntimeError(process.stderr.read())
    return watch.timing(clip.case)


def track_command(clip):
    return [KEEPSIGHT, "track", clip.file, *(f"--box={','.join(map(str, box))}" for box in clip.boxes)]


INTERFACES = {"Library": library, "SDK": sdk, "Async SDK": async_sdk, "Command": command}
