"""One pass of one tracker over one sequence, in this process or through a server."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepsight.images import Pixels
from keepsight.values import Box, Observation, State
from keepsight_trackers.evaluation.corruption import Corruption
from keepsight_trackers.evaluation.sequence import Sequence
from keepsight_trackers.evaluation.truth import FILE_ORIGIN, Boxes
from keepsight_trackers.registry import Config
from keepsight_trackers.tracker import Tracker

DECIMALS = 4

_loaded_tracker = functools.lru_cache(maxsize=4)(Tracker)


@dataclass(frozen=True)
class Run:
    """What a tracker said of each frame."""

    boxes: Boxes
    claimed: NDArray[np.bool_]
    """(frames,): whether the state was TRACKING."""
    peaks: NDArray[np.float64]
    """The raw peak of each frame after the one that the target started on."""

    @classmethod
    def of(cls, observations: Iterable[Observation], skipped: int = 0) -> "Run":
        """From a target's first observation on. `skipped` frames came before it."""
        seen = list(observations)
        boxes = [(np.nan,) * 4] * skipped + [each.box for each in seen]
        claimed = [False] * skipped + [each.state is State.TRACKING for each in seen]
        return cls(np.array(boxes), np.array(claimed), np.array([each.peak for each in seen[1:]]))

    @property
    def saved_boxes(self) -> NDArray[np.float64]:
        """The boxes as `save` writes them: rounded, and counting from 1 like the ground truth."""
        return np.asarray(np.round(self.boxes + FILE_ORIGIN, DECIMALS))

    def save(self, folder: Path, name: str) -> None:
        """Write the boxes and the claims to the two `result_files`."""
        folder.mkdir(parents=True, exist_ok=True)
        boxes_file, claims_file = result_files(folder, name)
        np.savetxt(boxes_file, self.saved_boxes, f"%.{DECIMALS}f", ",")
        np.savetxt(claims_file, self.claimed, "%d")


def result_files(folder: Path, name: str) -> tuple[Path, Path]:
    """Where a sequence's boxes and claims are saved."""
    return folder / f"{name}.txt", folder / f"{name}_tracking.txt"


def run(
    sequence: Sequence,
    config: Config,
    *,
    server: str | None = None,
    access: Mapping[str, Any] | None = None,
    device: str = "cpu",
    corruption: Corruption | None = None,
    on_frame: Callable[[], None] = lambda: None,
) -> Run:
    """Start on the first frame that shows the target, and follow it unaided to the end.

    `access` holds the keywords of the server's `Client`, such as its token.
    Runs in one process share a tracker, so that its weights load once: make them one at a time.
    """
    skipped, box = sequence.start

    def frames() -> Iterator[Pixels]:
        for index, image in islice(enumerate(sequence.frames()), skipped, None):
            on_frame()
            yield corruption.apply(image, sequence.name, index) if corruption else image

    if server:
        return Run.of(_through_server(frames(), box, config, server, access or {}), skipped)
    return Run.of(_in_process(frames(), box, config, device), skipped)


def _in_process(frames: Iterator[Pixels], box: Box, config: Config, device: str) -> Iterator[Observation]:
    tracker = _loaded_tracker(config, device)
    yield tracker.init(next(frames), box)
    yield from map(tracker.update, frames)


def _through_server(
    frames: Iterator[Pixels], box: Box, config: Config, server: str, access: Mapping[str, Any]
) -> Iterator[Observation]:
    from keepsight.client import Client  # gRPC is loaded only where it is used

    options = config.options.model_dump(exclude_unset=True)
    # Raw frames, whatever the link, since JPEG would change the scores.
    with Client(server, **access) as client, client.session(config.name, options=options, jpeg=False) as session:
        target = session.add_target(next(frames), box)
        yield target.first
        for result in session.stream(frames):
            if result.error:
                raise result.error
            yield result.targets[target.id]
