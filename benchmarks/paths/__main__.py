"""The time of every path through keepsight, as Markdown tables. docs/timings.md has the method."""

import argparse
import functools
import inspect
import os
import tempfile
import time
import timeit
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import torch
from safetensors.torch import load_file

from benchmarks.paths.clips import CASES, Case, Clip
from benchmarks.paths.interfaces import INTERFACES, library, sdk
from benchmarks.paths.programs import waits
from benchmarks.untrained import untrained_weights
from keepsight import Box, Observation, State, Velocity
from keepsight.allocator import keep_freed_memory
from keepsight.video import VideoWriter
from keepsight_server.private import private_server
from keepsight_trackers import DEFAULT_TRACKER, TRACKERS, Tracker, configure, create
from keepsight_trackers.weights import FOLDER_VARIABLE

R50 = "siamrpn-r50"
OPTIONS = {R50: {"checkpoint": "pysot"}}
"""Those weights have no published digest, so a server takes a stand-in for them."""
BRIEF = Case(lead=1, timed=3)
SEEN = Observation(Box(0, 0, 1, 1), State.TRACKING, 1.0, Velocity(0, 0), 0, 1.0)


class Bench:
    """What the sections share: clips, one server, and the timings already made."""

    def __init__(self, trackers, stack):
        self.trackers, self._stack = trackers, stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.clip = functools.cache(lambda case: Clip(case, self.folder))
        self.timing = functools.cache(self._timing)
        self._warm = functools.cache(lambda name: self._follow(name, Case(), library))
        if R50 in trackers:
            self._provide_stand_in()

    @functools.cached_property
    def server(self):
        warm = {DEFAULT_TRACKER, *self.trackers} - {R50}
        server = self._stack.enter_context(private_server(sorted(warm), device="cpu"))
        sdk(self.clip(Case()), DEFAULT_TRACKER, {}, server)  # a server's first session also pays for fresh memory
        return server

    def _timing(self, name, case, interface):
        if interface is library:
            self._warm(name)
        return self._follow(name, case, interface)

    def _follow(self, name, case, interface):
        server = None if interface is library else self.server
        return interface(self.clip(BRIEF if name == R50 else case), name, OPTIONS.get(name, {}), server)

    def _provide_stand_in(self):
        """In a folder of models that also has all that the user's own has."""
        [weights], models = configure(R50, OPTIONS[R50]).options.weights, self.folder / "models"
        weights.place_in(models).parent.mkdir(parents=True)
        with untrained_weights():
            torch.save(load_file(weights.fetch()), weights.place_in(models))
        for path in Path(os.environ.get(FOLDER_VARIABLE) or models).absolute().iterdir():
            if path.name != weights.name:
                (models / path.name).symlink_to(path)
        os.environ[FOLDER_VARIABLE] = str(models)


def trackers_by_interface(bench):
    """Trackers by interface

    Milliseconds of CPU a frame, in the base case.
    """
    yield "Tracker", *INTERFACES
    for name in bench.trackers:
        timings = (bench.timing(name, CASES["base"], interface) for interface in INTERFACES.values())
        yield f"`{name}`", *(marked(each, each.frame[0]) for each in timings)


def cases_by_interface(bench):
    """Cases by interface

    The default tracker: milliseconds for a frame and a target, as CPU / elapsed.
    """
    yield "Case", *INTERFACES
    rows = {
        label: [bench.timing(DEFAULT_TRACKER, case, interface) for interface in INTERFACES.values()]
        for label, case in CASES.items()
    }
    for label, timings in rows.items():
        yield label, *(marked(each, *each.frame) for each in timings)
    yield "starting a target", *("" if each.start is None else figures(*each.start) for each in rows["base"])


def frames(bench):
    """Trackers by case

    Milliseconds of CPU for a frame and a target, in the library.
    """
    return _by_case(bench, CASES, lambda timing: marked(timing, timing.frame[0]))


def starts(bench):
    """Starting a target

    Milliseconds of CPU, in the library.
    """
    cases = {label: case for label, case in CASES.items() if not case.lost_s}
    return _by_case(bench, cases, lambda timing: figures(timing.start[0]))


def _by_case(bench, cases, cell):
    yield "Tracker", *cases
    for name in bench.trackers:
        timed = (case if name != R50 or case == Case() else None for case in cases.values())
        yield f"`{name}`", *(cell(bench.timing(name, case, library)) if case else "" for case in timed)


def commands(bench):
    """Commands

    Seconds, with the default tracker.
    """
    yield "Waiting for", "CPU", "Elapsed"
    for label, seconds in waits(bench.clip(CASES["base"]), bench.clip(CASES["4K"]), bench.server):
        yield label, *map(figures, seconds)


def video(bench):
    """Annotated video

    Milliseconds to draw on a frame and encode it.
    """
    yield "Case", "CPU", "Elapsed"
    for label in "240p", "base", "4K", "50 targets":
        clip = bench.clip(CASES[label])
        targets = {number: SEEN._replace(box=box) for number, box in enumerate(clip.boxes)}
        pictures = [picture._replace(image=picture.image.copy()) for picture in clip.pictures]  # they are drawn on
        cpu, began = time.process_time(), time.perf_counter()
        with closing(VideoWriter(bench.folder / "annotated.mp4")) as writer:
            for picture in pictures:
                writer.write(picture, targets)
        seconds = time.process_time() - cpu, time.perf_counter() - began
        yield label, *(figures(1000 * each / len(pictures)) for each in seconds)


def snapshots(bench):
    """Snapshots

    One target's, with `Tracker.save` and `Tracker.load`.
    """
    yield "Tracker", "MB", "ms of CPU to save", "ms of CPU to load"
    clip = bench.clip(CASES["base"])
    for name in bench.trackers:
        tracker = create(name, **OPTIONS.get(name, {}))
        tracker.init(clip.pictures[0].image, clip.boxes[0])
        data = tracker.save()
        works = tracker.save, functools.partial(Tracker.load, data)
        seconds = (min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3)) for work in works)
        yield f"`{name}`", figures(len(data) / 1e6), *(figures(1000 * each) for each in seconds)


def figures(*values):
    return " / ".join(f"{value:.{0 if value >= 10 else 1 if value >= 1 else 2}f}" for value in values)


def marked(timing, *values):
    return figures(*values) + ("" if timing.as_meant else " †")


SECTIONS = {
    "interfaces": trackers_by_interface,
    "cases": cases_by_interface,
    "frames": frames,
    "starts": starts,
    "commands": commands,
    "video": video,
    "snapshots": snapshots,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.paths", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--trackers", nargs="+", choices=TRACKERS, default=list(TRACKERS))
    arguments = parser.parse_args()
    # As a worker does, so that the library's figures compare with the server's.
    keep_freed_memory()
    cv2.setNumThreads(1)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with ExitStack() as stack:
        bench = Bench(arguments.trackers, stack)
        for section in map(SECTIONS.get, arguments.sections):
            rows = section(bench)
            header = next(rows)
            print(f"### {inspect.getdoc(section)}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
            for row in rows:
                print(f"| {' | '.join(row)} |", flush=True)
            print()


if __name__ == "__main__":
    main()
