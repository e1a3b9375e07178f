"""The front's half of a session: it checks each request, has the worker carry it out, and keeps the counts."""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from keepsight import wire
from keepsight.backlog import MAX_PACKETS
from keepsight.errors import (
    BadBoxError,
    BadFrameError,
    BadInputError,
    CapacityError,
    KeepsightError,
    NotFoundError,
    SessionEndedError,
    UnavailableError,
)
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Box, Observation, Point, State, selection_of
from keepsight_server import messages, metrics
from keepsight_server.decoding import pictures_of
from keepsight_server.ledger import Ledger
from keepsight_server.limits import MAX_TARGETS, check_count
from keepsight_server.mailbox import Letter
from keepsight_server.messages import Footage, Found, PastFrame, Preview, Reply, Stamp, Started
from keepsight_server.pool import Worker
from keepsight_server.rate import Rate
from keepsight_server.store import Stored
from keepsight_trackers import Config

T = TypeVar("T")
log = logging.getLogger(__name__)

TARGET_LOAD = 0.05
"""A worker's share set aside for each target, so that sessions spread before there is anything to measure."""
LATENCY_RATE = 0.1
_serials = itertools.count(1)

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
    """One camera. It does one thing at a time, for its stream or for the console, and may outlive the stream."""

    def __init__(self, identity: Identity, opening: pb.OpenSession, config: Config, worker: Worker, host: Host) -> None:
        self.identity, self.id = identity, identity.id
        self.config = config
        self.live, self.resumable, self.generation = opening.live, bool(opening.secret), opening.generation
        self.ledger = Ledger(last_target_id=opening.last_target_id)
        self.starting = 0
        """New targets that the worker has not yet answered for."""
        self.connected = self.ended = False
        self.writing = False
        """Whether a response is waiting for the client to read."""
        self._restartable = opening.last_target_id
        self._name = str(next(_serials))  # an id may come again while the worker still answers for its last session
        self._worker, self._host = worker, host
        self._turn = asyncio.Lock()
        self._link: Link | None = None
        self._reply: asyncio.Future[Reply] | None = None
        self._opened_at = time.monotonic()
        self._active_at: float | None = self._opened_at
        self._fps, self._busy, self._latency_us = Rate(), Rate(), 0.0
        self._metrics = metrics.TrackerMetrics(config.name)
        worker.tenants[self._name] = self
        worker.send(messages.Open(self._name, config))

    @property
    def load(self) -> float:
        """The session's expected share of its worker's time."""
        return self._busy.read() + TARGET_LOAD * max(len(self.ledger.targets) + self.starting, 1)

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
            self.on_reply(Reply(self._name, SessionEndedError("the session has ended")))
            del self._worker.tenants[self._name]
            self._worker.send(messages.Close(self._name))
            self._host.on_ended(self, reason, error)

    async def settled(self) -> None:
        """Wait for whatever an earlier stream asked for."""
        async with self._turn:
            pass

    async def answer(self, letter: Letter) -> pb.TrackResponse:
        """Carry out a request, or refuse it with nothing changed."""
        return await self._in_turn(lambda: self._answer(letter))

    async def preview(self, max_side: int, after: int | None = None) -> Preview | None:
        """The newest frame as a JPEG, with its targets. None if there is no frame, or its key is `after`."""

        async def look() -> Preview | None:
            preview: Preview | None = await self._ask(messages.Look(self._name, max_side, after))
            return preview and preview._replace(targets=dict(self.ledger.targets))

        return await self._in_turn(look)

    async def select(self, key: int, selection: Box | Point) -> int:
        """Start a target on the frame of a preview, and give its id. The client finds it in its next result."""
        started = await self._in_turn(lambda: self._start(PastFrame("key", key), [(0, selection_of(selection))]))
        return next(iter(started.first))

    async def remove(self, target: int) -> None:
        """Stop following a target, from outside the stream."""
        await self._in_turn(lambda: self._remove(target))

    async def save(self) -> Stored:
        """All that another server needs to go on from here."""
        return await self._in_turn(self._save)

    async def hand_over(self, keep: Callable[[Stored], Awaitable[bool]], error: UnavailableError) -> None:
        """End, with nothing done after what `keep` is given."""

        async def leave() -> None:
            self.end("moved" if await keep(await self._save()) else "shutdown", error)

        await self._in_turn(leave)

    async def restore(self, stored: Stored) -> None:
        """Go on from what `save` gave. Raises `BadInputError` if that is damaged."""

        async def load() -> None:
            ledger = Ledger.load(stored.record)
            self._host.admit_targets(len(ledger.targets))
            self.ledger = ledger
            await self._ask(messages.Restore(self._name, stored.snapshot))

        await self._in_turn(load)

    def describe(self) -> pb.Session:
        """The session resource."""
        session = pb.Session(
            id=self.id,
            tracker=self.config.name,
            options={name: str(value).lower() for name, value in self.config.options},
            live=self.live,
            worker=self._worker.number,
            device=self._worker.device,
            frames=self.ledger.frames,
            dropped_frames=self.ledger.dropped,
            fps=self._fps.read(),
            cg_iterations=self.ledger.cg_iterations,
            age_seconds=time.monotonic() - self._opened_at,
            connected=self.connected,
            latency_us=round(self._latency_us),
            console_url=self._host.console_url,
        )
        wire.write_observations(session.targets, self.ledger.targets)
        return session

    def on_reply(self, reply: Reply) -> None:
        """Take the worker's answer."""
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)

    def on_worker_lost(self, error: UnavailableError) -> None:
        """End, since the targets are gone."""
        self.end("worker_lost", error)

    def _cut(self, error: KeepsightError | None) -> None:
        if self._link:
            self._link.set_result(error)
        self._link, self.connected = None, False

    async def _in_turn(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do `work` alone, and to its end even if the caller leaves: the worker will have done it anyway."""

        async def run() -> T:
            async with self._turn:
                if self.ended:
                    raise SessionEndedError("the session has ended")
                return await work()

        return await asyncio.shield(run())

    async def _answer(self, letter: Letter) -> pb.TrackResponse:
        request, response = letter.request, pb.TrackResponse(request_id=letter.request.request_id)
        self._active_at = None
        self.ledger.dropped += letter.dropped
        self.ledger.unreported_drops += letter.dropped
        try:
            await self._carry_out(letter, response)
        except KeepsightError as error:
            if self.ended:
                raise
            metrics.count_error(error)
            response.error.CopyFrom(wire.write_error(error))
        finally:
            self._active_at = time.monotonic()
        if self.resumable and request.request_id:
            self.ledger.record(response, request.acknowledged_id)
        return response

    async def _carry_out(self, letter: Letter, response: pb.TrackResponse) -> None:
        request = letter.request
        if letter.refusal:
            self._note_gap(request.frame)
            raise letter.refusal
        match request.WhichOneof("action"):
            case "frame":
                await self._track(letter, response.result)
            case "start":
                check_count(request.start.selections, MAX_TARGETS, "targets in a session", CapacityError)
                selections = [(each.target_id, wire.read_selection(each)) for each in request.start.selections]
                started = await self._start(self._source(request.start), selections, restart=request.start.restart)
                wire.write_observations(response.started.targets, started.first)
                wire.write_observations(response.started.caught_up, started.caught_up)
            case "remove":
                await self._remove(request.remove.target_id)
                response.removed.CopyFrom(request.remove)
            case "describe":
                response.described.CopyFrom(self.describe())
            case _:
                raise BadInputError("the session is open; a request must now hold a frame, start, remove or describe")

    async def _track(self, letter: Letter, result: pb.FrameResult) -> None:
        frame, ledger = letter.request.frame, self.ledger
        footage = self._footage(frame, frame.id)
        found: Found | None = await self._ask(messages.Locate(self._name, footage, letter.dropped))
        if found:
            self._note(found.targets)
            ledger.size = found.size
            self._count_frame(found, int((time.perf_counter() - letter.arrived_at) * 1e6), result)
        targets = found.targets if found else {target: _unseen(seen) for target, seen in ledger.targets.items()}
        wire.write_observations(result.targets, targets)
        frame_id, capture_time_us = found.stamp if found else footage.stamp
        result.frame_id, result.no_picture = frame.id if frame_id is None else frame_id, not found
        if capture_time_us is not None:
            result.capture_time_us = capture_time_us
        result.width, result.height = ledger.size
        result.dropped_frames, ledger.unreported_drops = ledger.unreported_drops, 0

    def _count_frame(self, found: Found, latency_us: int, result: pb.FrameResult) -> None:
        worked_us = found.decode_us + found.track_us
        queue_us = max(latency_us - worked_us, 0)
        result.queue_us, result.decode_us, result.track_us = queue_us, found.decode_us, found.track_us
        self.ledger.frames += 1
        self._fps.add()
        self._busy.add(worked_us / 1e6)
        self._latency_us += (LATENCY_RATE if self._latency_us else 1) * (latency_us - self._latency_us)
        self._metrics.count_frame(queue_us, found.decode_us, found.track_us)

    async def _start(
        self, source: Footage | PastFrame, selections: Sequence[tuple[int, Box | Point]], *, restart: bool = False
    ) -> Started:
        if not selections:
            raise BadBoxError("a start needs at least one box or point")
        by_target, last = {}, self.ledger.last_target_id
        for target, selection in selections:
            if not target:
                target = last = last + 1
            elif not (restart and target <= self._restartable):
                self._check_known(target)
            if target in by_target:
                raise BadInputError(f"target {target} is selected twice")
            by_target[target] = selection
        if last >= 1 << 32:
            raise CapacityError("the session has used every target id")
        check_count(by_target.keys() | self.ledger.targets, MAX_TARGETS, "targets in a session", CapacityError)
        self._host.admit_targets(new := len(by_target.keys() - self.ledger.targets))
        self.starting = new
        try:
            started: Started = await self._ask(messages.Start(self._name, source, by_target))
        finally:
            self.starting = 0
        self.ledger.last_target_id = last
        self._note(started.first)
        self.ledger.targets.update(started.caught_up)
        return started

    async def _remove(self, target: int) -> None:
        self._check_known(target)
        del self.ledger.targets[target]
        self._worker.send(messages.Remove(self._name, target))

    async def _save(self) -> Stored:
        return Stored(self.generation, self.ledger.dump(), await self._ask(messages.Save(self._name)))

    def _source(self, start: pb.StartTargets) -> Footage | PastFrame:
        if start.HasField("past_frame_id"):
            return PastFrame("id", start.past_frame_id)
        if start.HasField("past_capture_time_us"):
            return PastFrame("time", start.past_capture_time_us)
        return self._footage(start.frame, None)

    def _footage(self, frame: pb.Frame, frame_id: int | None) -> Footage:
        try:
            check_count(frame.video.packets, MAX_PACKETS, "video packets in a frame", BadFrameError)
            pictures = pictures_of(frame)
        except BadFrameError:
            self._note_gap(frame)
            raise
        if not pictures:
            self._note_gap(frame)
        return Footage(pictures, Stamp(frame_id, wire.read_capture_time(frame)))

    def _note_gap(self, undecoded: pb.Frame) -> None:
        if undecoded.HasField("video"):
            self._worker.send(messages.Gap(self._name))

    def _check_known(self, target: int) -> None:
        if target not in self.ledger.targets:
            raise NotFoundError(f"the session has no target {target}")

    def _note(self, targets: dict[int, Observation]) -> None:
        self.ledger.targets.update(targets)
        if iterations := sum(seen.cg_iterations for seen in targets.values()):
            self.ledger.cg_iterations += iterations
            self._metrics.cg_iterations.inc(iterations)

    async def _ask(self, question: messages.Question) -> Any:
        self._reply = asyncio.get_running_loop().create_future()
        self._worker.send(question)
        outcome = (await self._reply).outcome
        self._reply = None
        if type(outcome) is KeepsightError:
            log.error("%s", outcome, extra={"session": self.id})
        if isinstance(outcome, KeepsightError):
            raise outcome
        return outcome


def _unseen(seen: Observation) -> Observation:
    """A target in a frame that has no picture."""
    return seen._replace(
        state=State.LOST if seen.state is State.LOST else State.COASTING, confidence=0, cg_iterations=0
    )
