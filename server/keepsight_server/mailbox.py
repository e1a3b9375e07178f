"""The one slot between a session's stream and its worker, and the bytes that all such slots may hold."""

import asyncio
import time
from typing import NamedTuple

from keepsight.backlog import inherit_packets
from keepsight.errors import CapacityError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server import metrics

SMALL_BYTES = 1024
"""A request of this size holds no frame worth counting, and is let in however full the server is."""


class Letter(NamedTuple):
    """A request, when it arrived, and how many frames were dropped just before it."""

    request: pb.TrackRequest
    pixels: memoryview | None
    """The data of the request's raw frame, if parsing left it out."""
    arrived_at: float
    dropped: int = 0
    nbytes: int = 0
    refusal: CapacityError | None = None
    """If there was no room for it. Its frame has then been emptied."""


class Budget:
    """The bytes of requests that have been read and not yet answered, over all sessions."""

    def __init__(self, limit_bytes: int) -> None:
        self.nbytes = 0
        self._limit_bytes = limit_bytes

    def refusal(self, nbytes: int) -> CapacityError | None:
        """A request may take half of what is free, so that large frames always leave room for smaller ones."""
        free = self._limit_bytes - self.nbytes
        if nbytes <= max(free // 2, SMALL_BYTES):
            return None
        room = f"{max(free // 2, 0):,} bytes, of the {self._limit_bytes:,} that max_buffered_mb gives to waiting frames"
        return CapacityError(f"a request can now take {room}; got {nbytes:,}")


class Mailbox:
    """Holds the sender back while it is full, except that in a live session a frame takes a waiting frame's place."""

    def __init__(self, live: bool, budget: Budget) -> None:
        self._live = live
        self._budget = budget
        self._nbytes = 0
        self._slot: asyncio.Queue[Letter | None] = asyncio.Queue(1)
        self._last: Letter | None = None

    async def put(self, request: pb.TrackRequest, pixels: memoryview | None, nbytes: int) -> None:
        """Leave a request that took `nbytes` on the wire."""
        dropped = request.frame.dropped_frames
        if dropped:
            metrics.DROPPED.labels("client").inc(dropped)
        waiting = self._last if self._live and self._slot.full() else None
        if waiting and waiting.request.HasField("frame") and request.HasField("frame") and not waiting.refusal:
            self._slot.get_nowait()
            self.done(waiting)
            nbytes += inherit_packets(request.frame, waiting.request.frame)
            dropped += waiting.dropped + 1
            metrics.DROPPED.labels("server").inc()
        if refusal := self._budget.refusal(nbytes):
            request, pixels, nbytes = _emptied(request), None, 0
        letter = Letter(request, pixels, time.perf_counter(), dropped, nbytes, refusal)
        self._count(nbytes)
        await self._slot.put(letter)
        self._last = letter

    async def close(self) -> None:
        """Say that no more requests will come."""
        await self._slot.put(None)

    async def get(self) -> Letter | None:
        """The next request, or None after the last."""
        letter = await self._slot.get()
        self._last = None
        return letter

    def done(self, letter: Letter) -> None:
        """Give a letter's bytes back to the budget."""
        self._count(-letter.nbytes)

    def discard(self) -> None:
        """Give back the bytes of every letter. The mailbox is not used again."""
        self._count(-self._nbytes)

    def _count(self, nbytes: int) -> None:
        self._nbytes += nbytes
        self._budget.nbytes += nbytes


def _emptied(request: pb.TrackRequest) -> pb.TrackRequest:
    """A new message, since clearing a field does not free its memory."""
    empty = pb.TrackRequest(request_id=request.request_id, acknowledged_id=request.acknowledged_id)
    if request.frame.HasField("video") or request.start.frame.HasField("video"):
        empty.frame.video.SetInParent()
    return empty
