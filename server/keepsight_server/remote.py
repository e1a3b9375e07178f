"""The front's stand-in for a session's targets: it checks what is asked of them, and has their worker do it."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any, Protocol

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
from keepsight.values import Box, Observation, Point, State
from keepsight_server import messages
from keepsight_server.decoding import pictures_of
from keepsight_server.ledger import Ledger
from keepsight_server.limits import MAX_TARGETS, check_count
from keepsight_server.mailbox import Letter
from keepsight_server.messages import Footage, Found, PastFrame, Preview, Reply, Stamp, Started
from keepsight_server.meter import Meter
from keepsight_server.pool import Worker
from keepsight_trackers import Config

log = logging.getLogger(__name__)

TARGET_LOAD = 0.05
"""A worker's share set aside for each target, so that sessions spread before there is anything to measure."""
_ENDED = "the session has ended"
_serials = itertools.count(1)


class Holder(Protocol):
    """What a `Remote` needs of its session."""

    id: str
    ledger: Ledger

    def end(self, reason: str, error: KeepsightError | None = None) -> None:
        """End the session."""


class Remote:
    """Keeps the session's ledger in step with its worker. Call one method at a time; a refusal changes no target."""

    def __init__(self, session: Holder, config: Config, worker: Worker, admit_targets: Callable[[int], None]) -> None:
        self.config, self.worker = config, worker
        self.meter = Meter(config.name)
        self._session, self._admit_targets = session, admit_targets
        self._starting = 0
        self._restartable = session.ledger.last_target_id
        self._name = str(next(_serials))  # an id may come again while the worker still answers for its last session
        self._reply: asyncio.Future[Reply] | None = None
        worker.tenants[self._name] = self
        worker.send(messages.Open(self._name, config))

    @property
    def target_count(self) -> int:
        """With those that are being started."""
        return len(self._session.ledger.targets) + self._starting

    @property
    def load(self) -> float:
        """The session's expected share of its worker's time."""
        return self.meter.busy.read() + TARGET_LOAD * max(self.target_count, 1)

    async def carry_out(self, letter: Letter, response: pb.TrackResponse) -> None:
        """Do what a client's request asks, and fill in its response."""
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
                started = await self.start(self._source(letter), selections, restart=request.start.restart)
                wire.write_observations(response.started.targets, started.first)
                wire.write_observations(response.started.caught_up, started.caught_up)
            case "remove":
                self.remove(request.remove.target_id)
                response.removed.CopyFrom(request.remove)
            case _:
                raise BadInputError("the session is open; a request must now hold a frame, start, remove or describe")

    async def start(
        self, source: Footage | PastFrame, selections: Sequence[tuple[int, Box | Point]], *, restart: bool = False
    ) -> Started:
        """Start the target named beside each selection afresh, or a new one for 0."""
        if not selections:
            raise BadBoxError("a start needs at least one box or point")
        ledger = self._session.ledger
        by_target, last = {}, ledger.last_target_id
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
        check_count(by_target.keys() | ledger.targets, MAX_TARGETS, "targets in a session", CapacityError)
        self._admit_targets(new := len(by_target.keys() - ledger.targets))
        self._starting = new
        try:
            started: Started = await self._ask(messages.Start(self._name, source, by_target))
        finally:
            self._starting = 0
        ledger.last_target_id = last
        self._note(started.first)
        ledger.targets.update(started.caught_up)
        return started

    def remove(self, target: int) -> None:
        """Stop following a target."""
        self._check_known(target)
        self._tell(messages.Remove(self._name, target))
        del self._session.ledger.targets[target]

    async def preview(self, max_side: int, after: int | None) -> Preview | None:
        """See `Session.preview`."""
        preview: Preview | None = await self._ask(messages.Look(self._name, max_side, after))
        return preview and preview._replace(targets=dict(self._session.ledger.targets))

    async def save(self) -> bytes:
        """A snapshot of the targets."""
        snapshot: bytes = await self._ask(messages.Save(self._name))
        return snapshot

    async def restore(self, snapshot: bytes) -> None:
        """Give the worker the targets that the ledger lists."""
        await self._ask(messages.Restore(self._name, snapshot))

    def close(self) -> None:
        """Free the targets, and fail whatever waits for them."""
        self.on_reply(Reply(self._name, SessionEndedError(_ENDED)))
        del self.worker.tenants[self._name]
        self.worker.send(messages.Close(self._name))

    def on_reply(self, reply: Reply) -> None:
        """Take the worker's answer."""
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)

    def on_worker_lost(self, error: UnavailableError) -> None:
        """End the session, since its targets are gone."""
        self._session.end("worker_lost", error)

    async def _track(self, letter: Letter, result: pb.FrameResult) -> None:
        frame, ledger = letter.request.frame, self._session.ledger
        footage = self._footage(frame, letter.pixels, frame.id)
        found: Found | None = await self._ask(messages.Locate(self._name, footage, letter.dropped))
        if found:
            self._note(found.targets)
            ledger.size, ledger.frames = found.size, ledger.frames + 1
            self.meter.count(found, letter.arrived_at, result)
        targets = found.targets if found else {target: _unseen(seen) for target, seen in ledger.targets.items()}
        wire.write_observations(result.targets, targets)
        frame_id, capture_time_us = found.stamp if found else footage.stamp
        result.frame_id, result.no_picture = frame.id if frame_id is None else frame_id, not found
        if capture_time_us is not None:
            result.capture_time_us = capture_time_us
        result.width, result.height = ledger.size
        result.dropped_frames, ledger.unreported_drops = ledger.unreported_drops, 0

    def _source(self, letter: Letter) -> Footage | PastFrame:
        start = letter.request.start
        if start.HasField("past_frame_id"):
            return PastFrame("id", start.past_frame_id)
        if start.HasField("past_capture_time_us"):
            return PastFrame("time", start.past_capture_time_us)
        return self._footage(start.frame, letter.pixels, None)

    def _footage(self, frame: pb.Frame, pixels: memoryview | None, frame_id: int | None) -> Footage:
        try:
            check_count(frame.video.packets, MAX_PACKETS, "video packets in a frame", BadFrameError)
            pictures = pictures_of(frame, pixels)
        except BadFrameError:
            self._note_gap(frame)
            raise
        if not pictures:
            self._note_gap(frame)
        return Footage(pictures, Stamp(frame_id, wire.read_capture_time(frame)))

    def _note_gap(self, undecoded: pb.Frame) -> None:
        if undecoded.HasField("video"):
            self._tell(messages.Gap(self._name))

    def _check_known(self, target: int) -> None:
        if target not in self._session.ledger.targets:
            raise NotFoundError(f"the session has no target {target}")

    def _note(self, targets: dict[int, Observation]) -> None:
        self._session.ledger.targets.update(targets)
        if iterations := sum(seen.cg_iterations for seen in targets.values()):
            self._session.ledger.cg_iterations += iterations
            self.meter.metrics.cg_iterations.inc(iterations)

    def _tell(self, job: messages.Job) -> None:
        if self._name not in self.worker.tenants:  # it ended while this waited for its turn
            raise SessionEndedError(_ENDED)
        self.worker.send(job)

    async def _ask(self, question: messages.Question) -> Any:
        self._tell(question)
        self._reply = asyncio.get_running_loop().create_future()
        outcome = (await self._reply).outcome
        self._reply = None
        if type(outcome) is KeepsightError:
            log.error("%s", outcome, extra={"session": self._session.id})
        if isinstance(outcome, KeepsightError):
            raise outcome
        return outcome


def _unseen(seen: Observation) -> Observation:
    """A target in a frame that has no picture."""
    state = State.LOST if seen.state is State.LOST else State.COASTING
    return seen._replace(state=state, confidence=0, cg_iterations=0)
