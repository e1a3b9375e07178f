"""`keepsight demo`."""

import itertools
import statistics
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from keepsight.cli.options import Device, TrackerName, server_address
from keepsight.cli.terminal import printable, progress
from keepsight.values import Observation, State


def demo(
    tracker: TrackerName = None,
    frames: Annotated[int, Option(min=2, max=108_000, help="The scene's length, at 30 frames a second.")] = 300,
    video: Annotated[Path, Option(dir_okay=False, help="Where the annotated video goes.")] = Path("keepsight-demo.mp4"),
    device: Device = "auto",
) -> None:
    """Track a car in a rendered drone scene. Start here.

    The frames go through a real server, and the car passes under trees. Needs no download.
    """
    import numpy as np

    from keepsight.client import Client
    from keepsight.following import follow
    from keepsight.scene import Scene
    from keepsight.sources import timed
    from keepsight.video import VideoWriter
    from keepsight_trackers.evaluation import Run, score
    from keepsight_trackers.registry import DEFAULT_TRACKER, configure

    name, scene = configure(tracker or DEFAULT_TRACKER).name, Scene(frames=frames, wood=True)
    film = VideoWriter(video)
    print(f"Starting a server for {name}. The first start compiles it, and takes longer.", flush=True)
    with server_address(None, name, {}, device) as address, Client(address) as client:
        print(f"Streaming {frames} frames of {scene.width} x {scene.height} to {address} over gRPC.", flush=True)
        started, track_us = time.perf_counter(), []
        observations: list[Observation] = []
        with closing(film), progress("tracking", frames) as advance:
            for step in follow(client.session(name), timed(scene), [scene.box(0)]):
                film.write(step.picture, step.targets)
                observations += step.targets.values()
                track_us.append(step.track_us)
                advance(step.number + 1)
        fps = frames / (time.perf_counter() - started)

    hidden = [index for index in range(frames) if scene.is_hidden(index)]
    truth = np.array([scene.box(index) for index in range(frames)])
    truth[hidden] = np.nan
    scores = score(Run.of(observations), truth)
    print(f"\nAccuracy  AUC {scores.auc:.3f}, precision {scores.precision:.3f}, average overlap {scores.overlap:.3f}")
    if hidden:
        claimed = sum(observations[index].state is State.TRACKING for index in hidden)
        print(f"Honesty   trees hid the car in {len(hidden)} frames, and {claimed} of those were claimed as tracked")
        print(f"States    {_timeline(observations)}")
    print(f"Speed     {statistics.median(track_us[1:]) / 1000:.1f} ms to find the target in a frame (median)")
    print(f"          {fps:.0f} fps in all, with rendering, transport, learning and writing the video")
    print(f"Video     {printable(str(video))}")


def _timeline(observations: list[Observation]) -> str:
    """The first few states, each with the frame on which it began."""
    spells = itertools.groupby(enumerate(observations), lambda each: each[1].state)
    return ", ".join(f"{state.name} at {next(frames)[0]}" for state, frames in itertools.islice(spells, 8))
