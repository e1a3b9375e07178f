"""A session's requests and answers over one stream after another, with no input or output.

`Session` and `AsyncSession` only carry messages: `begin` a stream, `receive` its responses, and say that it `broke`.
"""

import itertools
import logging
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

from keepsight import wire
from keepsight.core.compression import Compression
from keepsight.core.recall import Recall, frame_of
from keepsight.errors import CapacityError, KeepsightError, NotFoundError, SessionEndedError, UnavailableError
from keepsight.records import Recovery
from keepsight.v1 import tracking_pb2 as pb

log = logging.getLogger("keepsight")

Answer = pb.TrackResponse | KeepsightError | None
"""A response, the error that ended the session, or None for a frame that the server dropped."""
Write = Callable[[pb.TrackRequest | None], None]
"""Queues a request for a stream, or None to close it."""
OnEnd = Callable[[KeepsightError], None]

MAX_PAUSE_S = 0.5
MAX_FRUITLESS_RESTARTS = 3
"""A frame that kills every worker it reaches must not be sent to one after another."""
_RECOVERIES = {
    pb.ORIGIN_HELD: (Recovery.RESUMED, "resumed where it was"),
    pb.ORIGIN_STORE: (Recovery.RESTORED, "was restored from its snapshot"),
    pb.ORIGIN_NEW: (Recovery.RESTARTED, "had no snapshot, so its targets restart from where they were last seen"),
}


@dataclass(slots=True)
class _Pending:
    request: pb.TrackRequest
    on_answer: Callable[[Answer], None]
    sent_at: float = 0.0


class Exchange:
    """Matches responses to requests, and has each request carried out once, however often the stream breaks."""

    def __init__(self, opening: pb.OpenSession, compression: Compression, reconnect_s: float) -> None:
        self.compression = compression
        self.lock = threading.RLock()
        """Held while any `on_answer` runs."""
        self.frame_ids = itertools.count(1)
        self.recall = Recall()
        self.recoveries: Counter[Recovery] = Counter()
        self.console_url = ""
        self.keep_alive_s = 0.25
        self.on_open: Callable[[Answer], None] | None = None
        """Called once, with the answer to the first `open`."""
        self.opening = opening
        self.opening.secret = secrets.token_bytes(32)
        self.id = wire.session_id(opening.secret)
        self._reconnect_s = reconnect_s
        self._watchers: set[OnEnd] = set()
        self._write: Write | None = None
        self._opened: pb.OpenedSession | None = None
        self._farewell: KeepsightError | None = None
        self._flowing = self._new_decoder = False
        self._request_ids = itertools.count(1)
        self._acknowledged_id = 0
        self._waiting: deque[_Pending] = deque()
        self._restarts: deque[list[int]] = deque()
        self._fruitless_restarts = 0
        self._broke_at: float | None = None
        self._recovery: Recovery | None = None
        self._ended: KeepsightError | None = None

    def begin(self, write: Write) -> bool:
        """Open or resume the session on a new stream. False if the session has ended."""
        with self.lock:
            if not self._ended:
                self._write = write
                self.opening.generation += 1
                self.opening.last_target_id = self.recall.last_target_id
                write(pb.TrackRequest(open=self.opening, acknowledged_id=self._acknowledged_id))
            return not self._ended

    def send(self, request: pb.TrackRequest, on_answer: Callable[[Answer], None]) -> None:
        """Queue a request. `on_answer` is called exactly once."""
        with self.lock:
            if self._ended:
                on_answer(copy(self._ended))  # one error, raised again and again, would keep every caller's frame
                return
            request.request_id = next(self._request_ids)
            self._waiting.append(pending := _Pending(request, on_answer))
            if self._flowing:
                self._transmit(pending)

    def watch(self, on_end: OnEnd) -> None:
        """For a `stream`, whose camera may be silent: the session does not expire, and `on_end` is told if it ends."""
        with self.lock:
            if self._ended:
                on_end(copy(self._ended))
            else:
                self._watchers.add(on_end)

    def unwatch(self, on_end: OnEnd) -> None:
        """Undo `watch`."""
        with self.lock:
            self._watchers.discard(on_end)

    def keep_alive(self) -> None:
        """Nothing was sent for `keep_alive_s`."""
        with self.lock:
            if self._watchers and not self._waiting:
                self.send(pb.TrackRequest(describe=pb.DescribeSession()), lambda _: None)

    def receive(self, response: pb.TrackResponse) -> None:
        """Take the stream's next response."""
        with self.lock:
            if self._ended:
                return
            if response.HasField("ended"):
                self._farewell = wire.read_error(response.ended)
                self._hang_up()
            elif response.HasField("opened"):
                self._take_opened(response)
            elif response.request_id:
                self._take_answer(response)
            else:
                self._take_restart(response)
            # What the server had already done is answered first, so that only the rest is sent again.
            if self._opened and self._write and not self._flowing:
                self._flowing = self._acknowledged_id >= self._opened.last_request_id
                for pending in self._waiting if self._flowing else ():
                    self._transmit(pending)

    def broke(self, error: KeepsightError) -> float | None:
        """The stream has ended. Gives the seconds to wait before the next, or None if the session has ended too."""
        with self.lock:
            error, was_open, now = self._farewell or error, self._opened is not None, time.monotonic()
            self._hang_up()
            self._opened = self._farewell = None
            self._restarts.clear()
            if isinstance(error, NotFoundError) and self.opening.resume_generation:
                self.opening.resume_generation = 0
                return 0
            passing = isinstance(error, UnavailableError) or (isinstance(error, CapacityError) and not was_open)
            away_s = now - (self._broke_at or now)
            hopeless = away_s >= self._reconnect_s or self._fruitless_restarts >= MAX_FRUITLESS_RESTARTS
            if self._ended or self.on_open or hopeless or not passing:
                self.end(error)
                return None
            if self._broke_at is None:
                self._broke_at = now
                log.warning("session %s lost its stream, and is reconnecting: %s", self.id, error)
            return min(away_s / 4 + 0.01, MAX_PAUSE_S)

    def take_recovery(self) -> Recovery | None:
        """How the session has come through the breaks since the last call, if there were any."""
        with self.lock:
            recovery, self._recovery = self._recovery, None
            return recovery

    def close(self) -> None:
        """End the session, here and on the server."""
        with self.lock:
            if self._write:
                self._write(pb.TrackRequest(close=pb.CloseSession()))
            self.end(SessionEndedError("the session is closed"))

    def end(self, error: KeepsightError) -> None:
        """Close the stream, and answer every waiting and later request with the first error given."""
        with self.lock:
            self._ended, self.recall = self._ended or error, Recall()
            self._hang_up()
            self._greet(copy(self._ended))
            while self._waiting:
                self._waiting.popleft().on_answer(copy(self._ended))
            while self._watchers:
                self._watchers.pop()(copy(self._ended))

    def _take_opened(self, response: pb.TrackResponse) -> None:
        self._opened = opened = response.opened
        self.console_url, self.keep_alive_s = opened.session.console_url, opened.idle_timeout_seconds / 3
        self.opening.tracker = opened.session.tracker  # another replica may have another default
        if not self.on_open:
            recovery, words = _RECOVERIES[opened.origin]
            log.warning("session %s %s", self.id, words)
            self.recoveries[recovery] += 1
            self._recovery = Recovery.worst(self._recovery, recovery)
            self._new_decoder = self._new_decoder or recovery is not Recovery.RESUMED
            if recovery is Recovery.RESTARTED:
                self._restart_targets()
        if not self._restarts:
            self._settle()
        self._greet(response)

    def _restart_targets(self) -> None:
        assert self._write is not None
        self._fruitless_restarts += 1
        for request in self.recall.restarts():
            self._restarts.append([selection.target_id for selection in request.start.selections])
            self._write(request)
        if lost := self.recall.latest.keys() - itertools.chain(*self._restarts):
            self._give_up(sorted(lost), "no frame is kept in which they were seen")

    def _take_restart(self, response: pb.TrackResponse) -> None:
        targets = self._restarts.popleft()
        if response.HasField("error"):
            self._give_up(targets, response.error.message)
        if not self._restarts:
            self._settle()

    def _give_up(self, targets: list[int], cause: str) -> None:
        log.warning("session %s cannot restart the targets %s: %s", self.id, targets, cause)
        self.recall.forget(targets)

    def _settle(self) -> None:
        """The server now has every target, so the next stream can resume from this one."""
        self.opening.resume_generation = self.opening.generation
        if not self._waiting:
            self._broke_at, self._fruitless_restarts = None, 0

    def _take_answer(self, response: pb.TrackResponse) -> None:
        """Responses keep their order, so any earlier request was a dropped frame."""
        self._acknowledged_id = response.request_id
        self._broke_at, self._fruitless_restarts = None, 0
        while self._waiting and self._waiting[0].request.request_id <= response.request_id:
            pending = self._waiting.popleft()
            answer = response if pending.request.request_id == response.request_id else None
            if answer and answer.HasField("result") and pending.request.frame.HasField("raw"):
                self.compression.note(answer.result, time.monotonic() - pending.sent_at)
            self.recall.note(pending.request, answer)
            pending.on_answer(answer)

    def _transmit(self, pending: _Pending) -> None:
        assert self._write is not None
        request, pending.sent_at = pending.request, time.monotonic()
        request.acknowledged_id = self._acknowledged_id
        if self._new_decoder and frame_of(request).HasField("video"):
            request, self._new_decoder = self.recall.primed(request), False
        self._write(request)

    def _hang_up(self) -> None:
        if self._write:
            self._write(None)
        self._write, self._flowing = None, False

    def _greet(self, answer: Answer) -> None:
        if on_open := self.on_open:
            self.on_open = None
            on_open(answer)
