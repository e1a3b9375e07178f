"""The one slot between a session's stream and its worker."""

import asyncio
import time
from typing import NamedTuple

from keepsight.v1 import tracking_pb2 as pb
from keepsight_server import metrics


class Letter(NamedTuple):
    """A request, when it arrived, and how many frames were dropped just before it."""

    request: pb.TrackRequest
    arrived_at: float
    dropped: int


class Mailbox:
    """Holds the sender back while it is full, except that in a live session a frame takes a waiting frame's place."""

    def __init__(self, live: bool) -> None:
        self._live = live
        self._slot: asyncio.Queue[Letter | None] = asyncio.Queue(1)
        self._last: Letter | None = None

    async def put(self, request: pb.TrackRequest) -> None:
        """Leave a request."""
        dropped = request.frame.dropped_frames
        if dropped:
            metrics.DROPPED.labels("client").inc(dropped)
        waiting = self._last if self._live and self._slot.full() else None
        if waiting and waiting.request.HasField("frame") and request.HasField("frame"):
            self._slot.get_nowait()
            dropped += waiting.dropped + 1
            metrics.DROPPED.labels("server").inc()
        letter = Letter(request, time.perf_counter(), dropped)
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
