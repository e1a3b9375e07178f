"""A worker's bound on its own memory. It is measured, since options decide what a target and its weights take."""

import psutil

from keepsight.allocator import release_memory
from keepsight.errors import CapacityError
from keepsight_server.history import Room

NEW_SHARE = 0.9
"""New targets stop at this share of the limit, which leaves room to re-select the others."""


class Memory:
    """What a worker has grown by since it was warm. Its past frames, in `room`, have a limit of their own."""

    def __init__(self, limit_bytes: int, past_bytes: int) -> None:
        self.room = Room(past_bytes)
        self._limit_bytes = limit_bytes
        self._process = psutil.Process()
        self.mark_warm()

    @property
    def full(self) -> bool:
        """Whether a new target would be refused."""
        return self._exceeds(NEW_SHARE)

    def mark_warm(self) -> None:
        """Count from now."""
        release_memory()
        self._warm_bytes = self._process.memory_info().rss

    def admit(self, *, new: bool) -> None:
        """Raise `CapacityError` unless there is room: for a `new` target, or else a re-selection or a decoder."""
        if self._exceeds(NEW_SHARE if new else 1):
            raise CapacityError(
                f"the session's worker is at its limit of {self._limit_bytes >> 20:,} MiB (max_worker_mb); "
                "remove targets, or choose lighter options or smaller video"
            )

    def _exceeds(self, share: float) -> bool:
        if self._used_bytes() <= share * self._limit_bytes:
            return False
        release_memory()
        return self._used_bytes() > share * self._limit_bytes

    def _used_bytes(self) -> int:
        return self._process.memory_info().rss - self._warm_bytes - self.room.nbytes
