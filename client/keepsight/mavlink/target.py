"""The one target that a tracking camera has, among however many its session has."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from keepsight.client import Session
from keepsight.errors import NotFoundError
from keepsight.mavlink import messages
from keepsight.records import Past
from keepsight.sources import Picture
from keepsight.values import Box, Observation, Point, Size

STALE_S = 2.0
"""With no result for this long, the camera or the server is out of reach, and the last box says nothing."""


class CameraTarget:
    """The target that was selected last, whether by the ground station, the console or the command line."""

    def __init__(self, session: Session, delay_s: float) -> None:
        self.tracker = session.tracker
        self.size: Size | None = None
        """The newest picture's."""
        self._session = session
        self._delay_s = delay_s
        self._clock = 0, 0.0
        self._lock = threading.Lock()
        self._id: int | None = None
        self._as_point = False
        self._seen: Observation | None = None
        self._seen_at = 0.0
        self._newest_in_results = self._newest_known = 0
        self._selecting = False

    @property
    def exists(self) -> bool:
        """Whether anything is being followed."""
        return self._id is not None

    def timing(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        """The same pictures. Their arrival ties the source's clock to ours."""
        for picture in pictures:
            self._clock = picture.time_us, time.monotonic()
            yield picture

    def operators_frame(self) -> Past:
        """The frame that was on the screen for a command that arrives now."""
        time_us, arrived_at = self._clock
        return Past(time_us + round((time.monotonic() - arrived_at - self._delay_s) * 1e6))

    def observe(self, targets: Mapping[int, Observation], size: Size) -> None:
        """Take a frame's results. Ids only rise, so they tell a result that predates the target from its removal."""
        with self._lock:
            self.size = size
            added = [target for target in targets if target > self._newest_known]
            if added and not self._selecting:
                self._id, self._as_point, self._newest_known = min(added), False, max(added)
            self._newest_in_results = max([self._newest_in_results, *targets])
            if self._id is not None and self._id in targets:
                self._seen, self._seen_at = targets[self._id], time.monotonic()
            elif self._id is not None and self._id <= self._newest_in_results:
                self._id = None

    def select(self, frame: Past, selection: Box | Point) -> None:
        """Follow this instead. If it is refused, the old target stays."""
        self._selecting = True
        try:
            target = self._session.add_target(frame, selection)
            caught_up = self._session.targets().get(target.id)
            with self._lock:
                old, self._id, self._as_point = self._id, target.id, isinstance(selection, Point)
                self._newest_known = max(self._newest_known, target.id)
                self._seen, self._seen_at = caught_up, time.monotonic()
        finally:
            self._selecting = False
        self._remove(old)

    def stop(self) -> None:
        """Follow nothing."""
        with self._lock:
            old, self._id = self._id, None
        self._remove(old)

    def status(self) -> Any:
        """CAMERA_TRACKING_IMAGE_STATUS as of now."""
        with self._lock:
            if self._id is None or self.size is None:
                return messages.idle_status()
            seen = self._seen if time.monotonic() - self._seen_at < STALE_S else None
            return messages.tracking_status(seen, self.size, as_point=self._as_point)

    def _remove(self, target: int | None) -> None:
        if target is not None:
            with suppress(NotFoundError):  # the console may have been first
                self._session.remove_target(target)
