"""Saving any tracker's targets, to go on exactly where they stopped, on any device. See docs/snapshots.md."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from keepsight.errors import BadOptionError, CapacityError, KeepsightError
from keepsight_trackers.engine import Engine
from keepsight_trackers.registry import Config, configure
from keepsight_trackers.snapshot.container import VERSION, SnapshotError, pack, unpack
from keepsight_trackers.snapshot.graph import Reader, Writer
from keepsight_trackers.snapshot.rehearsal import layout
from keepsight_trackers.supervisor import Track

__all__ = ["VERSION", "Snapshot", "SnapshotError", "layout", "read", "save"]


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
        try:
            algorithm, expected = engine.algorithm(self.config), layout(engine, self.config)
            with _refusing():
                tracks = {n: Reader(algorithm, expected, arrays).read(tree) for n, tree in self._trees.items()}
        except (torch.OutOfMemoryError, MemoryError):
            raise CapacityError(f"{engine.device} has no memory for the snapshot's targets") from None
        if arrays.read(1):
            raise SnapshotError("the snapshot is damaged: it holds more bytes than its arrays need")
        return tracks


def read(data: bytes) -> Snapshot:
    """Open what `save` gave. Raises `SnapshotError`."""
    return Snapshot(data)


@contextmanager
def _refusing() -> Iterator[None]:
    """A document with a right checksum can still be any JSON at all, and then fails with one of Python's own errors."""
    try:
        yield
    except BadOptionError as error:
        raise SnapshotError(f"the snapshot's tracker cannot be run by this release: {error!s:.300}") from None
    except KeepsightError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise SnapshotError(f"the snapshot is malformed: {error!r:.200}") from None
