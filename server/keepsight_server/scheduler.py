"""What a worker does next, and the doing of it. There is no transport here: jobs come in and replies go out."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import torch

from keepsight.errors import CapacityError, KeepsightError
from keepsight.values import DEFAULT_FRAME_US, Observation
from keepsight_server.decoding import decode
from keepsight_server.messages import Close, Job, Locate, Open, Pulse, Remove, Reply, Start
from keepsight_trackers import Config, configure
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from keepsight_trackers.supervisor import Track

T = TypeVar("T")
log = logging.getLogger(__name__)

DECODE_WAIT_S = 0.005
"""How long a batch waits for frames that are being decoded. A larger one joins a later batch."""
BACKLOG = 3
"""With this many frames waiting, learning is not put off, since no idle moment is coming."""


@dataclass(eq=False)
class _Task:
    """A `Start` or a `Locate` under way."""

    job: Start | Locate
    time_us: int
    todo: deque[int]
    decoding: Future[Frame] | None = None
    frame: Frame | None = None
    seen: dict[int, Observation] = field(default_factory=dict)
    started: dict[int, Track] = field(default_factory=dict)
    decode_us: int = 0
    track_us: int = 0

    def decode(self) -> Frame:
        began = _now_us()
        frame = Frame(decode(self.job.picture), self.time_us)
        self.decode_us = _now_us() - began
        return frame

    def get_frame(self) -> Frame:
        self.frame = self.frame or (self.decoding.result() if self.decoding else self.decode())
        return self.frame


@dataclass(eq=False)
class _Session:
    id: str
    config: Config
    tracks: dict[int, Track] = field(default_factory=dict)
    clock_us: int = 0
    task: _Task | None = None
    unlearned: deque[Track] = field(default_factory=deque)
    spent_us: float = 0
    """The worker's time that the session has had. The waiting session that has had least goes next."""

    @property
    def ready(self) -> bool:
        return not (self.task and self.task.decoding) or self.task.decoding.done()


class Scheduler:
    """Shares one engine fairly among sessions, in steps that are short enough to keep nobody waiting.

    A step starts one target, locates, or learns. On a CPU it locates or learns one target. A batched engine is given
    the waiting targets of every session with the same configuration, and their frames are decoded by `decoders`.
    """

    def __init__(self, engine: Engine, send: Callable[[Reply | Pulse], None], decoders: Executor) -> None:
        self._engine = engine
        self._send = send
        self._decoders = decoders
        self._sessions: dict[str, _Session] = {}
        self._starting: dict[str, _Session] = {}
        self._running: dict[str, _Session] = {}
        self._new_decodes: list[Future[Frame]] = []
        self._least_spent_us = 0.0
        self._owed_to_frames_us = 0
        self._compiled: set[str] = set()

    @property
    def busy(self) -> bool:
        """Whether `step` has anything to do."""
        return bool(self._starting or self._running)

    def warm(self, config: Config) -> None:
        """Get a tracker ready for its first target. Raises `WeightsError`."""
        self._engine.warm(config)
        self._compiled.add(config.name)

    def submit(self, job: Job) -> None:
        """Take a job. Nothing slow happens until `step`."""
        match job:
            case Start() | Locate():
                self._queue(self._sessions[job.session], job)
            case Open():
                self._sessions[job.session] = _Session(job.session, job.config)
            case Remove():
                session = self._sessions[job.session]
                removed = session.tracks.pop(job.target)
                session.unlearned = deque(track for track in session.unlearned if track is not removed)
            case Close():
                for sessions in (self._sessions, self._starting, self._running):
                    sessions.pop(job.session, None)

    def step(self) -> None:
        """Do the next piece of work. While frames are waiting, starts get half of the time at most."""
        self._wait_for_decoders()
        starting = next((session for session in self._starting.values() if session.ready), None)
        running = [session for session in self._running.values() if session.ready]
        began = _now_us()
        if starting and (self._owed_to_frames_us <= 0 or not running):
            self._start(starting)
            self._owed_to_frames_us = _now_us() - began
        elif running:
            group = self._choose(running)
            self._run(group)
            took = _now_us() - began
            self._owed_to_frames_us -= took
            for session in group:
                session.spent_us += took / len(group)
                if not (session.task or session.unlearned):
                    del self._running[session.id]

    def _queue(self, session: _Session, job: Start | Locate) -> None:
        if isinstance(job, Start):
            time_us, targets = session.clock_us, deque(job.boxes)
            self._running.pop(session.id, None)
            self._starting[session.id] = session
        else:
            session.clock_us += job.dropped * DEFAULT_FRAME_US
            time_us, targets = session.clock_us + DEFAULT_FRAME_US, deque(session.tracks)
            session.spent_us = max(session.spent_us, self._least_spent_us)  # idling earns no credit
            self._running[session.id] = session
        session.unlearned.clear()  # the engine learns what is pending when it next locates
        session.task = task = _Task(job, time_us if job.capture_time_us is None else job.capture_time_us, targets)
        if self._engine.batched:
            task.decoding = self._decoders.submit(task.decode)
            self._new_decodes.append(task.decoding)

    def _wait_for_decoders(self) -> None:
        if self._new_decodes:
            wait(self._new_decodes, DECODE_WAIT_S)
            self._new_decodes.clear()
        elif not any(session.ready for queue in (self._running, self._starting) for session in queue.values()):
            time.sleep(0.001)

    def _choose(self, running: list[_Session]) -> list[_Session]:
        first = min(running, key=lambda session: session.spent_us)
        self._least_spent_us = max(self._least_spent_us, first.spent_us)
        if not self._engine.batched:
            return [first]
        return [session for session in running if session.config == first.config]

    def _run(self, group: list[_Session]) -> None:
        tasks = []
        for session in group:
            if task := session.task:
                with self._guard([session]):
                    tasks.append((session, task, task.get_frame()))
        if tasks:
            self._locate(tasks)
        if not tasks or self._engine.batched or sum(bool(other.task) for other in self._running.values()) >= BACKLOG:
            with self._guard([]):
                self._engine.learn([track for session in group for track in self._share(session.unlearned)])

    def _locate(self, tasks: list[tuple[_Session, _Task, Frame]]) -> None:
        batch = [(session, task, frame, target) for session, task, frame in tasks for target in self._share(task.todo)]
        with self._guard([session for session, _, _ in tasks]):
            began = _now_us()
            found = self._engine.locate([(session.tracks[target], frame) for session, _, frame, target in batch])
            took = _now_us() - began
            for (_, task, _, target), seen in zip(batch, found, strict=True):
                task.seen[target] = seen
            for session, task, _ in tasks:
                task.track_us += took
                if not task.todo:
                    session.unlearned.extend(session.tracks.values())
                    self._finish(session, task)

    def _start(self, session: _Session) -> None:
        task = session.task
        assert task is not None
        assert isinstance(task.job, Start)
        del self._starting[session.id]
        with self._guard([session]):
            frame = task.get_frame()
            if not task.started:
                for box in task.job.boxes.values():
                    frame.check(box)
            if session.config.name not in self._compiled:
                self._send(Pulse(loading=True))
                self.warm(configure(session.config.name))  # a client's options could make this take a minute
            target = task.todo.popleft()
            task.started[target] = track = self._engine.start(session.config, frame, task.job.boxes[target])
            task.seen[target] = track.first
            if task.todo:
                self._starting[session.id] = session  # at the back, so sessions take turns
            else:
                session.tracks.update(task.started)
                self._finish(session, task)

    def _share(self, queue: deque[T]) -> list[T]:
        """Take as much of a session's work as one step does."""
        return [queue.popleft() for _ in range(len(queue) if self._engine.batched else min(len(queue), 1))]

    def _finish(self, session: _Session, task: _Task) -> None:
        session.task, session.clock_us = None, task.time_us
        self._send(Reply(session.id, task.seen, task.decode_us, task.track_us))

    @contextmanager
    def _guard(self, sessions: Sequence[_Session]) -> Iterator[None]:
        """If the block fails, refuse these sessions' jobs and carry on."""
        try:
            yield
        except (torch.AcceleratorError, ConnectionError):
            raise  # the device or the front is gone, and only a new process can help
        except Exception as error:
            refusal = _refusal(error)
            for session in sessions:
                session.task = None
                self._send(Reply(session.id, refusal))


def _refusal(error: Exception) -> KeepsightError:
    if isinstance(error, KeepsightError):
        return type(error)(str(error))  # without the traceback, which would keep the job's targets alive
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return CapacityError("the worker ran out of memory for this frame")
    log.error("a tracker failed", exc_info=error)
    return KeepsightError(f"the tracker failed with {type(error).__name__}; the server's log has the details")


def _now_us() -> int:
    return time.perf_counter_ns() // 1000
