"""A session's life in the front: its streams, whose turn it is, and its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from keepsight import wire
from keepsight.errors import KeepsightError, SessionEndedError, UnavailableError
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Box, Point, selection_of
from keepsight_server import metrics
from keepsight_server.ledger import Ledger
from keepsight_server.mailbox import Letter
from keepsight_server.messages import PastFrame, Preview
from keepsight_server.pool import Worker
from keepsight_server.remote import Remote
from keepsight_server.store import Stored
from keepsight_trackers import Config

Link = asyncio.Future[KeepsightError | None]
"""Stands for a session's stream. Its result is what the client must be told, if it did not leave by itself."""


class Identity(NamedTuple):
    """Whose session it is, and which."""

    owner: str
    id: str


class Host(Protocol):
    """What a session needs of the server around it."""

    console_url: str

    def admit_targets(self, count: int) -> None:
        """Raise `CapacityError` unless there is room."""

    def on_detached(self, session: "Session") -> None:
        """Its stream has broken, and it waits for another."""

    def on_ended(self, session: "Session", reason: str, error: KeepsightError | None) -> None:
        """Forget it."""


class Session:
    """One camera. It does one thing at a time, for its stream or for the console, and may outlive the stream.

    Cancel none of its coroutines unless it then ends: the worker would do the work anyway, and the ledger not know.
    """

    def __init__(self, identity: Identity, opening: pb.OpenSession, config: Config, worker: Worker, host: Host) -> None:
        self.identity, self.id = identity, identity.id
        self.live, self.resumable, self.generation = opening.live, bool(opening.secret), opening.generation
        self.ledger = Ledger(last_target_id=opening.last_target_id)
        self.remote = Remote(self, config, worker, host.admit_targets)
        self.connected = self.ended = False
        self.writing = False
        """Whether a response is waiting for the client to read."""
        self._host = host
        self._turn = asyncio.Lock()
        self._link: Link | None = None
        self._opened_at = time.monotonic()
        self._active_at: float | None = self._opened_at

    @property
    def idle_s(self) -> float:
        """Seconds since the last answer, or since the stream broke. They run also for a client that never reads."""
        return 0.0 if self._active_at is None else time.monotonic() - self._active_at

    def attach(self, generation: int) -> Link:
        """Take a stream, in place of any earlier one."""
        self._cut(SessionEndedError("a newer stream has taken over the session"))
        self.generation, self.connected, self._active_at = generation, True, time.monotonic()
        self._link = asyncio.get_running_loop().create_future()
        return self._link

    def detach(self, link: Link) -> None:
        """Say that this stream has broken."""
        if link.done():
            return
        if self.resumable:
            self._cut(None)
            self._active_at = time.monotonic()
            self._host.on_detached(self)
        else:
            self.end("disconnected")

    def end(self, reason: str, error: KeepsightError | None = None) -> None:
        """The one way that a session ends; `reason` is for the metrics. Only the first call counts."""
        if not self.ended:
            self.ended = True
            self._cut(error)
            self.remote.close()
            self._host.on_ended(self, reason, error)

    async def settled(self) -> None:
        """Wait for whatever an earlier stream asked for."""
        async with self._turn:
            pass

    async def answer(self, letter: Letter) -> bytes:
        """Carry out a request, or refuse it with nothing changed. Gives the response as it goes on the wire."""
        request, response = letter.request, pb.TrackResponse(request_id=letter.request.request_id)
        async with self._turn:
            self._active_at = None
            self.ledger.dropped += letter.dropped
            self.ledger.unreported_drops += letter.dropped
            try:
                if request.HasField("describe"):
                    response.described.CopyFrom(self.describe())
                else:
                    await self.remote.carry_out(letter, response)
            except KeepsightError as error:
                if self.ended:
                    raise
                metrics.count_error(error)
                response.error.CopyFrom(wire.write_error(error))
            finally:
                self._active_at = time.monotonic()
            data = response.SerializeToString()
            if self.resumable and request.request_id:
                self.ledger.record(request.request_id, data, request.acknowledged_id)
            return data

    async def preview(self, max_side: int, after: int | None = None) -> Preview | None:
        """The newest frame as a JPEG, with its targets. None if there is no frame, or its key is `after`."""
        async with self._turn:
            return await self.remote.preview(max_side, after)

    async def select(self, key: int, selection: Box | Point) -> int:
        """Start a target on the frame of a preview, and give its id. The client finds it in its next result."""
        async with self._turn:
            started = await self.remote.start(PastFrame("key", key), [(0, selection_of(selection))])
        return next(iter(started.first))

    async def remove(self, target: int) -> None:
        """Stop following a target, from outside the stream."""
        async with self._turn:
            self.remote.remove(target)

    async def save(self) -> Stored:
        """All that another server needs to go on from here."""
        async with self._turn:
            return await self._save()

    async def hand_over(self, keep: Callable[[Stored], Awaitable[bool]], error: UnavailableError) -> None:
        """End, with nothing done after what `keep` is given."""
        async with self._turn:
            self.end("moved" if await keep(await self._save()) else "shutdown", error)

    async def restore(self, stored: Stored) -> None:
        """Go on from what `save` gave. Raises `BadInputError` if that is damaged."""
        async with self._turn:
            ledger = Ledger.load(stored.record)
            self._host.admit_targets(len(ledger.targets))
            self.ledger = ledger
            await self.remote.restore(stored.snapshot)

    def describe(self) -> pb.Session:
        """The session resource."""
        remote = self.remote
        session = pb.Session(
            id=self.id,
            tracker=remote.config.name,
            options={name: str(value).lower() for name, value in remote.config.options},
            live=self.live,
            worker=remote.worker.number,
            device=remote.worker.device,
            frames=self.ledger.frames,
            dropped_frames=self.ledger.dropped,
            fps=remote.meter.fps.read(),
            cg_iterations=self.ledger.cg_iterations,
            age_seconds=time.monotonic() - self._opened_at,
            connected=self.connected,
            latency_us=round(remote.meter.latency_us),
            console_url=self._host.console_url,
        )
        wire.write_observations(session.targets, self.ledger.targets)
        return session

    def _cut(self, error: KeepsightError | None) -> None:
        if self._link:
            self._link.set_result(error)
        self._link, self.connected = None, False

    async def _save(self) -> Stored:
        return Stored(self.generation, self.ledger.dump(), await self.remote.save())
