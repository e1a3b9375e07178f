"""The past frames that a worker holds, for targets that start on one and for the console."""

import itertools
from collections import deque
from dataclasses import dataclass, field

from keepsight.errors import NotFoundError
from keepsight.images import RawImage
from keepsight_server.decoding import Picture, decode
from keepsight_server.limits import PAST_BYTES, PAST_FRAMES
from keepsight_server.messages import PastFrame

SHOWN = 3
"""An operator draws on a still picture while the video runs on, so the last few that were shown are held longer."""
_keys = itertools.count(1)


@dataclass(frozen=True, slots=True)
class Shot:
    """A past frame. An image is kept as it came; a packet cannot be decoded twice, so its pixels are."""

    frame_id: int | None
    time_us: int
    source: Picture | RawImage
    packet_hash: int | None = None
    key: int = field(default_factory=_keys.__next__)

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.source.nbytes if isinstance(self.source, RawImage) else len(self.source.data)

    def image(self) -> RawImage:
        """Its pixels."""
        return self.source if isinstance(self.source, RawImage) else decode(self.source)


class History:
    """One session's newest frames, oldest first."""

    def __init__(self, room: "Room") -> None:
        self.shots: deque[Shot] = deque()
        self.nbytes = 0
        self._shown: deque[Shot] = deque()
        self._room = room
        room.histories.add(self)

    def add(self, shot: Shot) -> None:
        """Hold a frame, in place of the oldest if need be."""
        self._hold(self.shots, shot, PAST_FRAMES)

    def show(self, shot: Shot) -> None:
        """Hold a frame for as long as it is among the last that were shown."""
        if all(other is not shot for other in self._shown):
            self._hold(self._shown, shot, SHOWN)

    def since(self, past: PastFrame) -> list[Shot]:
        """The frame named, and all held after it. Raises `NotFoundError`."""
        first = self._find(past)
        if first is None:
            named = f"frame {past.value}" if past.by == "id" else "that frame"
            limits = f"at most {PAST_FRAMES} frames and {PAST_BYTES >> 20} MiB, within max_buffered_mb"
            raise NotFoundError(f"the session does not hold {named}: it has its last {len(self.shots)} ({limits})")
        return [first, *(shot for shot in self.shots if shot.key > first.key)]

    def release_oldest(self) -> None:
        """Let go of one frame. The newest goes last."""
        self._release(self.shots if len(self.shots) > 1 or not self._shown else self._shown)

    def close(self) -> None:
        """Give back its share of the room."""
        self._room.histories.remove(self)
        self._room.nbytes -= self.nbytes

    def _find(self, past: PastFrame) -> Shot | None:
        if past.by == "key":
            return next((shot for shot in (*self.shots, *self._shown) if shot.key == past.value), None)
        if past.by == "time":
            return min(reversed(self.shots), key=lambda shot: abs(shot.time_us - past.value), default=None)
        by_id = {shot.frame_id: shot for shot in self.shots if shot.frame_id is not None}
        if not by_id or not min(by_id) <= past.value <= max(by_id):
            return None
        return by_id[max(frame_id for frame_id in by_id if frame_id <= past.value)]

    def _hold(self, shots: deque[Shot], shot: Shot, most: int) -> None:
        shots.append(shot)
        self._count(shot.nbytes)
        if len(shots) > most:
            self._release(shots)
        while self.nbytes > PAST_BYTES:
            self.release_oldest()
        self._room.make_space()

    def _release(self, shots: deque[Shot]) -> None:
        self._count(-shots.popleft().nbytes)

    def _count(self, nbytes: int) -> None:
        self.nbytes += nbytes
        self._room.nbytes += nbytes


class Room:
    """The memory that a worker's histories share. The largest gives way, so raw 8K costs the others nothing."""

    def __init__(self, limit_bytes: int) -> None:
        self.histories: set[History] = set()
        self.nbytes = 0
        self._limit_bytes = limit_bytes

    def make_space(self) -> None:
        """Get back within the limit."""
        while self.nbytes > self._limit_bytes:
            max(self.histories, key=lambda history: history.nbytes).release_oldest()
