"""Many targets of many configurations on one device: the one way in for the library, the server and evaluation."""

import pkgutil
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from keepsight.errors import BadOptionError, CapacityError
from keepsight.values import Box, Observation
from keepsight_trackers.algorithm import Algorithm
from keepsight_trackers.batching import BATCH_SIZES, BatchedRunner
from keepsight_trackers.frame import Frame
from keepsight_trackers.registry import Config
from keepsight_trackers.stages import SoloRunner
from keepsight_trackers.supervisor import Looks, Track

R = TypeVar("R")

WARM_FRAMES = 12
"""Enough to reach the stages that run only now and then, such as ECO's training."""


class Engine:
    """Runs targets, in batches on a GPU and one by one on a CPU. Use it from one thread at a time.

    A `Track` belongs to whoever started it, and dropping it frees its state.
    """

    def __init__(self, device: str = "cpu", *, batched: bool = False) -> None:
        self.device = choose_device(device)
        self.batched = batched or self.device.type != "cpu"
        # Clients choose the options, so an algorithm lives only as long as its targets unless `load` keeps it.
        self._algorithms: weakref.WeakValueDictionary[Config, Algorithm[Any]] = weakref.WeakValueDictionary()
        self._kept: set[Algorithm[Any]] = set()

    def load(self, config: Config) -> None:
        """Build a configuration's algorithm and keep it. Raises `WeightsError`."""
        self._kept.add(self.algorithm(config))

    def warm(self, config: Config) -> None:
        """Load a configuration and run all its code at every batch size, so that no frame waits for a compiler."""
        frame = Frame(np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8))
        sizes = BATCH_SIZES if self.device.type == "cuda" else (1,)
        tracks = [self.start(config, frame, Box(32, 32, 32, 32)) for _ in range(max(sizes))]
        for size in reversed(sizes):
            for _ in range(WARM_FRAMES):
                self.locate([(track, frame) for track in tracks[:size]])
        self.load(config)

    def start(self, config: Config, frame: Frame, box: Box) -> Track:
        """A new target. Raises `BadBoxError`, `WeightsError` or `CapacityError`, and harms no other target."""
        frame.check(box)
        try:
            return Track(self.algorithm(config), frame, box, supervised=config.options.recover)
        except (torch.OutOfMemoryError, MemoryError):
            raise CapacityError(f"{self.device} has no memory for another {config.name} target") from None

    def locate(self, jobs: Sequence[tuple[Track, Frame]]) -> list[Observation]:
        """Find each target in its frame. A target may appear once, and its frame must not change until `learn`."""
        self.learn(track for track, _ in jobs)
        seen = _look({track: track.follow(frame) for track, frame in jobs})
        return [seen[track] for track, _ in jobs]

    def learn(self, tracks: Iterable[Track]) -> None:
        """Do the learning that these targets' last `locate` left. If nobody calls this, their next `locate` does."""
        for algorithm, group in _by_algorithm(tracks).items():
            if lessons := [lesson for track in group if (lesson := track.take_lesson())]:
                algorithm.learn(lessons)

    def algorithm(self, config: Config) -> Algorithm[Any]:
        """The one that all of a configuration's targets share, built if need be. Raises `WeightsError`."""
        algorithm = self._algorithms.get(config)
        if algorithm is None:
            runner = BatchedRunner(self.device) if self.batched else SoloRunner(self.device)
            algorithm = self._algorithms[config] = pkgutil.resolve_name(config.entry.algorithm)(config.options, runner)
            algorithm.runner = runner
        return algorithm


_shared: dict[torch.device, tuple[Engine, threading.Lock]] = {}


def engine_and_lock(device: str) -> tuple[Engine, threading.Lock]:
    """An engine, and the lock to use it under. A GPU has one for all callers, since its streams and graphs are few."""
    engine = Engine(device)
    own = engine, threading.Lock()
    return _shared.setdefault(engine.device, own) if engine.batched else own


def choose_device(name: str) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N`. Raises `BadOptionError` for one that this machine lacks."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if name != "cpu" else []
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    if gpus and name in ("auto", "cuda", *gpus):
        return torch.device(name if name in gpus else gpus[0])
    raise BadOptionError(f"there is no device {name!r}; choose from {', '.join(['auto', 'cpu', *gpus])}")


def _look(looks: Mapping[Track, Looks[R]]) -> dict[Track, R]:
    """Answer every track's looks, a round at a time, so that each round is one batch for each algorithm."""
    results: dict[Track, R] = {}
    answers: dict[Track, Any] = dict.fromkeys(looks)
    while answers:
        views = {}
        for track, answer in answers.items():
            try:
                views[track] = looks[track].send(answer)
            except StopIteration as end:
                results[track] = end.value
        answers = {}
        for algorithm, tracks in _by_algorithm(views).items():
            answers.update(zip(tracks, algorithm.locate([views[track] for track in tracks]), strict=True))
    return results


def _by_algorithm(tracks: Iterable[Track]) -> dict[Algorithm[Any], list[Track]]:
    groups = defaultdict(list)
    for track in tracks:
        groups[track.algorithm].append(track)
    return groups
