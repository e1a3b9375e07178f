"""One target, followed in the caller's own process."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from keepsight.errors import KeepsightError
from keepsight.values import DEFAULT_FRAME_US, Box, Observation
from keepsight_trackers.frame import Frame, Pixels
from keepsight_trackers.registry import DEFAULT_TRACKER, Config, configure

if TYPE_CHECKING:
    from keepsight_trackers.supervisor import Track


class Tracker:
    """Call `init` with the first frame and the target's box, then `update` with each later frame."""

    def __init__(self, config: Config, device: str = "cpu") -> None:
        from keepsight_trackers.engine import Engine  # torch takes a second to load

        self.config = config
        self._engine = Engine("cpu" if config.entry.cpu_only else device)
        self._engine.load(config)
        self._track: Track | None = None
        self._time_us = 0

    def init(self, frame: Pixels, box: Iterable[float], capture_time_us: int = 0) -> Observation:
        """Start on the target in `box` (x, y, width, height). Calling it again is a fresh start."""
        self._track = self._engine.start(self.config, Frame(frame, capture_time_us), Box.of(box))
        self._time_us = capture_time_us
        return self._track.first

    def update(self, frame: Pixels, capture_time_us: int | None = None) -> Observation:
        """Find the target in the next frame. With no capture time, a thirtieth of a second is taken to have passed."""
        if self._track is None:
            raise KeepsightError("call init(frame, box) before update(frame)")
        time_us = self._time_us + DEFAULT_FRAME_US if capture_time_us is None else capture_time_us
        [seen] = self._engine.locate([(self._track, Frame(frame, time_us))])
        self._engine.learn([self._track])
        self._time_us = time_us
        return seen


def create(name: str = DEFAULT_TRACKER, *, device: str = "cpu", **options: object) -> Tracker:
    """A tracker by name, with its options as keywords. `keepsight trackers` lists both."""
    return Tracker(configure(name, options), device)
