"""What a worker does next. There is no transport here: jobs come in and replies go out."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from typing import TypeVar

import torch

from keepsight import wire
from keepsight.errors import CapacityError, KeepsightError
from keepsight.values import DEFAULT_FRAME_US, Observation
from keepsight_server import chores, warming
from keepsight_server.camera import Camera, Sight
from keepsight_server.chores import Chore, Resident
from keepsight_server.memory import Memory
from keepsight_server.messages import (
    Close,
    Footage,
    Found,
    Gap,
    Job,
    Locate,
    Look,
    Open,
    Outcome,
    Pulse,
    Remove,
    Reply,
    Restore,
    Save,
    Start,
)
from keepsight_trackers import Config
from keepsight_trackers.engine import Engine
from keepsight_trackers.weights import Weights

T = TypeVar("T")
log = logging.getLogger(__name__)

DECODE_WAIT_S = 0.005
"""How long a batch waits for frames that are being decoded. A larger one joins a later batch."""
BACKLOG = 3
"""With this many frames waiting, learning is not put off, since no idle moment is coming."""


class _Task:
    """A `Locate` under way."""

    def __init__(self, session: Resident, footage: Footage) -> None:
        self.todo = deque(session.tracks)
        self.seen: dict[int, Observation] = {}
        self.sight: Sight | None = None
        self.decoding: Future[None] | None = None
        self.decode_us = self.track_us = 0
        self.undecoded = deque(footage.pictures)
        self._camera, self._stamp = session.camera, footage.stamp

    def decode_next(self) -> None:
        began, picture = _now_us(), self.undecoded.popleft()
        if self.undecoded:
            self._camera.skim(picture, self._stamp)
        else:
            self.sight = self._camera.read(picture, self._stamp)
        self.decode_us += _now_us() - began

    def decode_all(self) -> None:
        while self.undecoded:
            self.decode_next()


class Scheduler:
    """Shares one engine fairly among sessions, in steps that are short enough to keep nobody waiting.

    A step advances a chore, such as a start, or locates, or learns. On a CPU it decodes one picture and locates or
    learns one target. A batched engine is given the waiting targets of every session with the same configuration, and
    their frames are decoded by `decoders`.
    """

    def __init__(
        self, engine: Engine, send: Callable[[Reply | Pulse], None], decoders: Executor, memory: Memory
    ) -> None:
        self._engine = engine
        self._send = send
        self._decoders = decoders
        self._memory = memory
        self._sessions: dict[str, Resident] = {}
        self._chores: dict[Resident, Chore] = {}
        self._running: dict[Resident, _Task | None] = {}
        """Sessions with a frame to track or, if None, only learning to do."""
        self._new_decodes: list[Future[None]] = []
        self._least_spent_us = 0.0
        self._owed_to_frames_us = 0
        self._warm: set[tuple[str, tuple[Weights, ...]]] = set()

    @property
    def busy(self) -> bool:
        """Whether `step` has anything to do."""
        return bool(self._chores or self._running)

    def warm(self, config: Config) -> None:
        """Get a tracker ready for its first target. Raises `WeightsError`."""
        self._engine.warm(config)
        self._warm.add((config.name, config.options.weights))

    def submit(self, job: Job) -> None:
        """Take a job. Nothing slow happens until `step`."""
        if isinstance(job, Open):
            self._sessions[job.session] = Resident(job.session, job.config, Camera(self._memory))
            return
        session = self._sessions[job.session]
        match job:
            case Locate():
                self._queue(session, job)
            case Remove():
                removed = session.tracks.pop(job.target)
                session.unlearned = deque(track for track in session.unlearned if track is not removed)
            case Gap():
                session.camera.skip_to_key()
            case Close():
                self._sessions.pop(job.session).camera.history.close()
                self._chores.pop(session, None)
                self._running.pop(session, None)
            case _:
                self._chores[session] = self._chore(session, job)

    def step(self) -> None:
        """Do the next piece of work. While frames are waiting, chores get half of the time at most."""
        if self._new_decodes:
            wait(self._new_decodes, DECODE_WAIT_S)
            self._new_decodes.clear()
        ready = [each for each, task in self._running.items() if not (task and task.decoding) or task.decoding.done()]
        began = _now_us()
        if self._chores and (self._owed_to_frames_us <= 0 or not ready):
            self._advance(next(iter(self._chores)))
            self._owed_to_frames_us = _now_us() - began
        elif ready:
            group = self._choose(ready)
            self._run(group)
            took = _now_us() - began
            self._owed_to_frames_us -= took
            for session in group:
                session.spent_us += took / len(group)
                if not (self._running[session] or session.unlearned):
                    del self._running[session]
        else:
            time.sleep(0.001)  # for the decoders

    def _chore(self, session: Resident, job: Start | Look | Save | Restore) -> Chore:
        config = session.config
        if isinstance(job, Start | Restore) and (config.name, config.options.weights) not in self._warm:
            self._send(Pulse(loading=True))
            self.warm(warming.stand_in(config))
        return (yield from chores.do(self._engine, self._memory, session, job))

    def _advance(self, session: Resident) -> None:
        chore = self._chores.pop(session)
        with self._guard([session]):
            try:
                next(chore)
                self._chores[session] = chore  # at the back, so sessions take turns
            except StopIteration as end:
                self._send(Reply(session.id, end.value))

    def _queue(self, session: Resident, job: Locate) -> None:
        session.camera.clock_us += job.dropped * DEFAULT_FRAME_US
        session.spent_us = max(session.spent_us, self._least_spent_us)  # idling earns no credit
        session.unlearned.clear()  # the engine learns what is pending when it next locates
        self._running[session] = task = _Task(session, job.source)
        if self._engine.batched:
            task.decoding = self._decoders.submit(task.decode_all)
            self._new_decodes.append(task.decoding)

    def _choose(self, ready: list[Resident]) -> list[Resident]:
        first = min(ready, key=lambda session: session.spent_us)
        self._least_spent_us = max(self._least_spent_us, first.spent_us)
        if not self._engine.batched:
            return [first]
        return [session for session in ready if session.config == first.config]

    def _run(self, group: list[Resident]) -> None:
        tasks = []
        for session in group:
            if task := self._running[session]:
                with self._guard([session]):
                    if task.decoding:
                        task.decoding.result()
                    elif task.undecoded:
                        task.decode_next()
                    if task.sight:
                        tasks.append((session, task, task.sight))
                    elif not task.undecoded:
                        session.camera.clock_us += DEFAULT_FRAME_US
                        self._answer(session, None)
        if tasks:
            self._locate(tasks)
        if not tasks or self._engine.batched or sum(map(bool, self._running.values())) >= BACKLOG:
            with self._guard([]):
                self._engine.learn([track for session in group for track in self._share(session.unlearned)])

    def _locate(self, tasks: list[tuple[Resident, _Task, Sight]]) -> None:
        batch = [(session, task, sight, target) for session, task, sight in tasks for target in self._share(task.todo)]
        with self._guard([session for session, _, _ in tasks]):
            began = _now_us()
            found = self._engine.locate([(session.tracks[target], sight.frame) for session, _, sight, target in batch])
            took = _now_us() - began
            for (_, task, _, target), seen in zip(batch, found, strict=True):
                task.seen[target] = seen
            for session, task, sight in tasks:
                task.track_us += took
                if not task.todo:
                    size = sight.frame.width, sight.frame.height
                    self._answer(session, Found(task.seen, sight.stamp, size, task.decode_us, task.track_us))
                    session.unlearned.extend(session.tracks.values())
                    session.camera.keep(sight, tracked=True)

    def _share(self, queue: deque[T]) -> list[T]:
        """Take as much of a session's work as one step does."""
        return [queue.popleft() for _ in range(len(queue) if self._engine.batched else min(len(queue), 1))]

    def _answer(self, session: Resident, outcome: Outcome | KeepsightError) -> None:
        if session in self._running:
            self._running[session] = None
        self._send(Reply(session.id, outcome))

    @contextmanager
    def _guard(self, sessions: Sequence[Resident]) -> Iterator[None]:
        """If the block fails, refuse these sessions' jobs and carry on."""
        try:
            yield
        except (torch.AcceleratorError, ConnectionError):
            raise  # the device or the front is gone, and only a new process can help
        except Exception as error:
            refusal = _refusal(error)
            for session in sessions:
                self._answer(session, refusal)


def _refusal(error: Exception) -> KeepsightError:
    if isinstance(error, KeepsightError):
        return wire.kind_of(error)(str(error))  # without the traceback, which would keep the job's targets alive
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return CapacityError("the worker ran out of memory for this frame")
    log.error("a tracker failed", exc_info=error)
    return KeepsightError(f"the tracker failed with {type(error).__name__}; the server's log has the details")


def _now_us() -> int:
    return time.perf_counter_ns() // 1000
