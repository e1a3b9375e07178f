"""One target, followed in the caller's own process."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from keepsight.errors import KeepsightError
from keepsight.image_files import pixels_of
from keepsight.images import Image
from keepsight.thermal import Levels
from keepsight.values import DEFAULT_FRAME_US, Observation, Point, selection_of
from keepsight_trackers.frame import Frame
from keepsight_trackers.registry import DEFAULT_TRACKER, Config, configure

if TYPE_CHECKING:
    from keepsight_trackers.supervisor import Track


class Tracker:
    """Call `init` with the first frame and the target's box, then `update` with each later frame.

    A frame is an array, a `RawImage`, or the bytes of a JPEG or PNG file.
    """

    def __init__(self, config: Config, device: str = "cpu") -> None:
        from keepsight_trackers.engine import engine_and_lock  # torch takes a second to load

        self.config = config
        self._engine, self._lock = engine_and_lock("cpu" if config.entry.cpu_only else device)
        with self._lock:
            self._algorithm = self._engine.algorithm(config)  # which lives as long as something holds it
        self._track: Track | None = None
        self._time_us = 0
        self._levels: Levels | None = None

    def init(self, frame: Image, box: Point | Iterable[float], capture_time_us: int = 0) -> Observation:
        """Start on the target in a box (x, y, width, height) or at a point (x, y). Calling it again starts afresh."""
        first = Frame(pixels_of(frame), capture_time_us)
        with self._lock:
            self._track = self._engine.start(self.config, first, first.select(selection_of(box)))
        self._time_us, self._levels = capture_time_us, first.levels
        return self._track.first

    def update(self, frame: Image, capture_time_us: int | None = None) -> Observation:
        """Find the target in the next frame. With no capture time, a thirtieth of a second is taken to have passed."""
        if self._track is None:
            raise KeepsightError("call init(frame, box) before update(frame)")
        time_us = self._time_us + DEFAULT_FRAME_US if capture_time_us is None else capture_time_us
        latest = Frame(pixels_of(frame), time_us, self._levels)
        with self._lock:
            [seen] = self._engine.locate([(self._track, latest)])
            self._engine.learn([self._track])
        self._time_us, self._levels = time_us, latest.levels
        return seen

    def save(self) -> bytes:
        """A snapshot, from which `load` goes on exactly where this tracker is."""
        from keepsight_trackers import snapshot

        if self._track is None:
            raise KeepsightError("call init(frame, box) before save()")
        notes = {"time_us": int(self._time_us), "levels": self._levels}
        with self._lock:
            return snapshot.save(self._engine, self.config, {0: self._track}, notes)

    @classmethod
    def load(cls, data: bytes, *, device: str = "cpu") -> Self:
        """The tracker that `save` described. Raises `SnapshotError`."""
        from keepsight_trackers import snapshot

        saved = snapshot.read(data)
        tracker = cls(saved.config, device)
        with tracker._lock:
            tracks = list(saved.restore(tracker._engine).values())
        match tracks, saved.notes:
            case [track], {"time_us": int(time_us), "levels": None}:
                tracker._track, tracker._time_us = track, time_us
            case [track], {"time_us": int(time_us), "levels": [float(low), float(high)]} if low < high:
                tracker._track, tracker._time_us, tracker._levels = track, time_us, Levels(low, high)
            case _:
                raise snapshot.SnapshotError("the snapshot is not that of one Tracker")
        return tracker


def create(name: str = DEFAULT_TRACKER, *, device: str = "cpu", **options: object) -> Tracker:
    """A tracker by name, with its options as keywords. `keepsight trackers` lists both."""
    return Tracker(configure(name, options), device)
