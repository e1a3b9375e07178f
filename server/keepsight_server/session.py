"""The front's half of a session: it checks each request, has the worker carry it out, and keeps the counts."""

import asyncio
import time
import uuid
from collections.abc import Callable

from keepsight import wire
from keepsight.errors import (
    BadBoxError,
    BadFrameError,
    BadInputError,
    CapacityError,
    KeepsightError,
    NotFoundError,
    UnavailableError,
)
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Box, Observation
from keepsight_server import metrics
from keepsight_server.mailbox import Letter
from keepsight_server.messages import Close, Locate, Open, Picture, Remove, Reply, Start
from keepsight_server.pool import Worker
from keepsight_server.rate import Rate
from keepsight_trackers import Config

MAX_TARGETS = 512
"""In one session."""
TARGET_LOAD = 0.05
"""A worker's share set aside for each target, so that sessions spread before there is anything to measure."""


class Session:
    """One camera. `answer` takes its requests one at a time."""

    def __init__(self, config: Config, live: bool, worker: Worker, admit_targets: Callable[[int], None]) -> None:
        self.id = uuid.uuid4().hex
        self.targets: dict[int, Observation] = {}
        self.starting = 0
        """New targets that the worker has not yet answered for."""
        self.ended: asyncio.Future[KeepsightError | None] = asyncio.get_running_loop().create_future()
        """Its result is what the client must be told, if the client did not end the session itself."""
        self._config = config
        self._live = live
        self._worker = worker
        self._admit_targets = admit_targets
        self._reply: asyncio.Future[Reply] | None = None
        self._last_target = 0
        self._opened_at = self._answered_at = time.monotonic()
        self._frames = self._dropped = self._unreported_drops = self._cg_iterations = 0
        self._fps, self._busy = Rate(), Rate()
        self._metrics = metrics.TrackerMetrics(config.name)
        worker.tenants[self.id] = self
        worker.send(Open(self.id, config))

    @property
    def load(self) -> float:
        """The session's expected share of its worker's time."""
        return self._busy.read() + TARGET_LOAD * max(len(self.targets) + self.starting, 1)

    @property
    def idle_s(self) -> float:
        """Seconds since the last answer. They run also for a client that sends but never reads."""
        return 0.0 if self._reply else time.monotonic() - self._answered_at

    async def answer(self, letter: Letter) -> pb.TrackResponse:
        """Carry out a request, or refuse it with nothing changed."""
        request, response = letter.request, pb.TrackResponse(request_id=letter.request.request_id)
        try:
            match request.WhichOneof("action"):
                case "frame":
                    await self._track(letter, response.result)
                case "start":
                    await self._start(request.start, response.started)
                case "remove":
                    self._remove(request.remove.target_id)
                    response.removed.CopyFrom(request.remove)
                case _:
                    raise BadInputError("the session is open; a request must now hold a frame, a start or a remove")
        except KeepsightError as error:
            metrics.count_error(error)
            response.error.CopyFrom(wire.write_error(error))
        self._answered_at = time.monotonic()
        return response

    def end(self, reason: str, error: KeepsightError | None = None) -> None:
        """The one way that a session ends; `reason` is for the metrics. Only the first call counts."""
        if not self.ended.done():
            self.ended.set_result(error)
            del self._worker.tenants[self.id]
            self._worker.send(Close(self.id))
            metrics.SESSIONS_ENDED.labels(reason).inc()

    def describe(self) -> pb.Session:
        """The session resource."""
        session = pb.Session(
            id=self.id,
            tracker=self._config.name,
            options={name: str(value).lower() for name, value in self._config.options},
            live=self._live,
            worker=self._worker.number,
            device=self._worker.device,
            frames=self._frames,
            dropped_frames=self._dropped,
            fps=self._fps.read(),
            cg_iterations=self._cg_iterations,
            age_seconds=time.monotonic() - self._opened_at,
        )
        for target, seen in self.targets.items():
            wire.write_observation(session.targets.add(), target, seen)
        return session

    def on_reply(self, reply: Reply) -> None:
        """Take the worker's answer."""
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)

    def on_worker_lost(self, error: UnavailableError) -> None:
        """End, since the targets are gone."""
        self.end("worker_lost", error)

    async def _track(self, letter: Letter, result: pb.FrameResult) -> None:
        frame = letter.request.frame
        self._dropped += letter.dropped
        self._unreported_drops += letter.dropped
        job = Locate(self.id, _picture(frame), wire.read_capture_time(frame), letter.dropped)
        reply, found = await self._ask(job)
        for target, seen in found.items():
            wire.write_observation(result.targets.add(), target, seen)
        result.frame_id = frame.id
        if job.capture_time_us is not None:
            result.capture_time_us = job.capture_time_us
        result.dropped_frames, self._unreported_drops = self._unreported_drops, 0
        worked_us = reply.decode_us + reply.track_us
        queue_us = max(int((time.perf_counter() - letter.arrived_at) * 1e6) - worked_us, 0)
        result.queue_us, result.decode_us, result.track_us = queue_us, reply.decode_us, reply.track_us
        self._frames += 1
        self._fps.add()
        self._busy.add(worked_us / 1e6)
        self._metrics.count_frame(queue_us, reply.decode_us, reply.track_us)

    async def _start(self, start: pb.StartTargets, started: pb.StartedTargets) -> None:
        if not start.selections:
            raise BadBoxError("a start needs at least one box")
        boxes, last = {}, self._last_target
        for selection in start.selections:
            if target := selection.target_id:
                self._check_known(target)
            else:
                target = last = last + 1
            if target in boxes:
                raise BadInputError(f"target {target} is selected twice")
            if len(self.targets) + last - self._last_target > MAX_TARGETS:
                raise CapacityError(f"a session can have at most {MAX_TARGETS} targets")
            boxes[target] = Box.of(wire.read_box(selection.box))
        job = Start(self.id, _picture(start.frame), wire.read_capture_time(start.frame), boxes)
        self._admit_targets(last - self._last_target)
        self.starting = last - self._last_target
        try:
            _, found = await self._ask(job)
        finally:
            self.starting = 0
        self._last_target = last
        for target, seen in found.items():
            wire.write_observation(started.targets.add(), target, seen)

    def _remove(self, target: int) -> None:
        self._check_known(target)
        del self.targets[target]
        self._send(Remove(self.id, target))

    def _check_known(self, target: int) -> None:
        if target not in self.targets:
            raise NotFoundError(f"the session has no target {target}")

    async def _ask(self, job: Start | Locate) -> tuple[Reply, dict[int, Observation]]:
        self._reply = asyncio.get_running_loop().create_future()
        self._send(job)
        reply = await self._reply
        self._reply = None
        if isinstance(reply.outcome, KeepsightError):
            raise reply.outcome
        self.targets.update(reply.outcome)
        if iterations := sum(seen.cg_iterations for seen in reply.outcome.values()):
            self._cg_iterations += iterations
            self._metrics.cg_iterations.inc(iterations)
        return reply, reply.outcome

    def _send(self, job: Start | Locate | Remove) -> None:
        if not self.ended.done():  # the worker has forgotten an ended session, whose stream is about to be cut
            self._worker.send(job)


def _picture(frame: pb.Frame) -> Picture:
    if not frame.HasField("raw"):
        return Picture(frame.encoded)
    raw = frame.raw
    if raw.format not in wire.CHANNELS:
        raise BadFrameError(f"a raw frame's format must be gray, BGR or BGRA; got format number {raw.format}")
    return Picture(raw.data, (raw.height, raw.width, wire.CHANNELS[raw.format]))
