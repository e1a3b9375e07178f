"""Saving any tracker's targets, to go on exactly where they stopped, on any device. See docs/snapshots.md."""

import functools
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from keepsight.errors import BadOptionError, CapacityError, KeepsightError
from keepsight.values import Box
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from keepsight_trackers.registry import Config, configure
from keepsight_trackers.snapshot.container import VERSION, SnapshotError, pack, unpack
from keepsight_trackers.snapshot.tree import Node, Reader, Writer, parts
from keepsight_trackers.supervisor import Track

__all__ = ["VERSION", "Snapshot", "SnapshotError", "layout", "read", "save"]

Layout = dict[str, set[str]]


def save(engine: Engine, config: Config, tracks: Mapping[int, Track], notes: Mapping[str, Any] | None = None) -> bytes:
    """Numbered tracks of one configuration, with any JSON `notes` of the caller's. The tracks can go on being used."""
    engine.learn(tracks.values())
    trees, arrays = {}, []
    for number, track in tracks.items():
        writer = Writer(track.algorithm)
        trees[number] = writer.write(track)
        arrays += writer.arrays
    options = config.options.model_dump(mode="json")
    return pack({"tracker": config.name, "options": options, "notes": dict(notes or {}), "tracks": trees}, arrays)


class Snapshot:
    """A snapshot whose checksum, version and options have been checked."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        with _refusing():
            document, self._arrays_at = unpack(data)
            self.config = configure(document["tracker"], document["options"])
            self.notes: dict[str, Any] = dict(document["notes"])
            self._trees = {int(number): tree for number, tree in document["tracks"].items()}

    def restore(self, engine: Engine) -> dict[int, Track]:
        """The tracks. Raises `SnapshotError`, `WeightsError` or `CapacityError`, and harms no other target."""
        arrays = io.BytesIO(self._data)
        arrays.seek(self._arrays_at)
        algorithm = engine.algorithm(self.config)
        expected = layout(engine, self.config)
        with _refusing():
            for tree in self._trees.values():
                _check(tree, expected)
            tracks = {number: Reader(algorithm, arrays).read(tree) for number, tree in self._trees.items()}
        if arrays.read(1) or not all(isinstance(track, Track) for track in tracks.values()):
            raise SnapshotError("the snapshot is malformed: it holds more than tracks")
        return tracks


def read(data: bytes) -> Snapshot:
    """Open what `save` gave. Raises `SnapshotError`."""
    return Snapshot(data)


def layout(engine: Engine, config: Config) -> Layout:
    """The `parts` of a new target of this configuration. The first call starts one."""
    if not (known := _known_layout(config)):
        frame = Frame(np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8))
        track = engine.start(config, frame, Box(32, 32, 32, 32))
        known.update(dict(parts(Writer(track.algorithm).write(track))))
    return known


@functools.lru_cache(64)
def _known_layout(config: Config) -> Layout:
    """Empty until `layout` fills it. All engines share it, since on a CPU each `Tracker.load` makes a new one."""
    return {}


def _check(tree: Node, expected: Layout) -> None:
    """A row of another shape would spoil the pool that it shares. A class that no new target has yet is let by."""
    for part, fields in parts(tree):
        if odd := fields ^ expected.get(part, set() if part.startswith("row") else fields):
            raise SnapshotError(f"the snapshot does not fit its tracker: {part:.100} differs in {sorted(odd)!s:.300}")


@contextmanager
def _refusing() -> Iterator[None]:
    """A document with a right checksum can still be any JSON at all, and then fails with one of Python's own errors."""
    try:
        yield
    except BadOptionError as error:
        raise SnapshotError(f"the snapshot's tracker cannot be run by this release: {error!s:.300}") from None
    except KeepsightError:
        raise
    except (torch.OutOfMemoryError, MemoryError):
        raise CapacityError("there is no memory for the snapshot's targets") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise SnapshotError(f"the snapshot is malformed: {error!r:.200}") from None
