"""The logic of `stream`, with no input or output: a window of frames in flight, and their results in order."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from keepsight.backlog import inherit_packets
from keepsight.core.calls import Call, frame_call
from keepsight.core.exchange import Answer, Exchange
from keepsight.errors import BadFrameError, BadInputError, KeepsightError
from keepsight.images import Image
from keepsight.records import Recovery, Result, StreamItem
from keepsight.wire import KEPT_RESPONSES

LOSSLESS_WINDOW = 4
LIVE_WINDOW = 2
MAX_WINDOW = KEPT_RESPONSES // 2
"""So that no result is lost in a break, with room left for the session's other requests."""
STALE_S = 0.05
"""How long an unread live result is kept once there is a newer one."""


def check_frames(frames: object) -> None:
    """Refuse what can be iterated but holds no frames. The rows of one picture would be tracked as gray frames."""
    one_array = isinstance(frames, np.ndarray) and (frames.ndim < 3 or frames.shape[2:] in ((1,), (3,), (4,)))
    if one_array or isinstance(frames, str | bytes | bytearray | memoryview):
        raise BadInputError("stream takes a sequence of frames, not one frame or a file's name; for one, use update")


@dataclass(slots=True)
class _Ticket:
    """A frame's place in the order of results."""

    frame_id: int
    image: Image
    capture_time_us: int | None
    result: Result | None = None
    answered_at: float = 0.0

    def refuse(self, error: KeepsightError) -> None:
        self.settle(Result(self.frame_id, self.image, self.capture_time_us, error=error))

    def settle(self, result: Result) -> None:
        self.result, self.answered_at = result, time.monotonic()


class Pipeline:
    """Frames go in by `offer` and results come out by `take`, from any thread. `wake` is called on every change."""

    def __init__(self, exchange: Exchange, wake: Callable[[], None], *, live: bool, window: int | None) -> None:
        if window is not None and window < 1:
            raise BadInputError(f"window must be at least 1; got {window}")
        self.accepting = True
        """False once the frames have run out, the session has ended or the caller has left."""
        self._exchange = exchange
        self._wake = wake
        self._live = live
        self._window = min(window or (LIVE_WINDOW if live else LOSSLESS_WINDOW), MAX_WINDOW)
        self._tickets: deque[_Ticket] = deque()
        self._in_flight = 0
        self._held: tuple[_Ticket, Call[Result]] | None = None
        self._unsent = 0
        self._unread = 0
        self._unread_recovery: Recovery | None = None
        self._error: BaseException | None = None
        exchange.watch(self.finish)

    @property
    def wants_frame(self) -> bool:
        """Whether a lossless stream should read its next frame. A live one reads all the time."""
        return self.accepting and not self._live and len(self._tickets) < self._window

    def offer(self, item: StreamItem) -> None:
        """Send a frame or, if the window is full, hold it in place of the one held before."""
        image, capture_time_us = item if isinstance(item, tuple) and len(item) == 2 else (item, None)
        ticket = _Ticket(next(self._exchange.frame_ids), image, capture_time_us)
        try:
            call = frame_call(self._exchange, ticket.frame_id, image, capture_time_us)
        except BadFrameError as error:
            call = None
            ticket.refuse(error)
        with self._exchange.lock:
            if not self.accepting:
                return
            self._tickets.append(ticket)
            if call is None:
                self._skip_stale()
                self._wake()
                return
            if self._held:
                self._forget(self._held[0])
                self._unsent += 1
                inherit_packets(call.request.frame, self._held[1].request.frame)
            self._held = ticket, call
            self._send_held()

    def finish(self, error: BaseException | None = None) -> None:
        """Take no more frames. `error` is raised after the results of those already taken."""
        with self._exchange.lock:
            self._exchange.unwatch(self.finish)
            self.accepting = False
            self._error = self._error or error
            self._wake()

    def close(self) -> None:
        """The caller has left. A frame that is still held goes now, or it would come after the session's next one."""
        with self._exchange.lock:
            self.finish()
            self._window += 1
            self._send_held()

    def take(self) -> Result | None:
        """The next result, if it has come."""
        with self._exchange.lock:
            self._skip_stale()
            if not self._tickets or (result := self._tickets[0].result) is None:
                return None
            self._tickets.popleft()
            unread, self._unread = self._unread, 0
            if not unread:
                return result
            recovery, self._unread_recovery = Recovery.worst(self._unread_recovery, result.recovery), None
            return replace(result, dropped=result.dropped + unread, recovery=recovery)

    def over(self) -> bool:
        """Whether every result has been taken. Raises instead, if an error cut the stream short."""
        with self._exchange.lock:
            if self.accepting or self._tickets:
                return False
            if self._error:
                raise self._error
            return True

    def _send_held(self) -> None:
        if self._held and self._in_flight < self._window:
            (ticket, call), self._held = self._held, None
            call.request.frame.dropped_frames, self._unsent = self._unsent, 0
            self._in_flight += 1
            self._exchange.send(call.request, partial(self._on_answer, ticket, call))

    def _on_answer(self, ticket: _Ticket, call: Call[Result], answer: Answer) -> None:
        self._in_flight -= 1
        if answer is None:
            self._forget(ticket)
        elif isinstance(answer, KeepsightError):
            self._forget(ticket)
            self.finish(answer)
        else:
            try:
                ticket.settle(call.outcome(answer))
            except KeepsightError as error:
                ticket.refuse(error)
        self._send_held()
        self._skip_stale()
        self._wake()

    def _forget(self, ticket: _Ticket) -> None:
        self._tickets = deque(other for other in self._tickets if other is not ticket)

    def _skip_stale(self) -> None:
        """Spare a slow reader of a live stream the results that newer ones have overtaken."""
        while self._live and len(self._tickets) > 1 and self._tickets[1].result:
            oldest = self._tickets[0]
            if oldest.result is None or time.monotonic() - oldest.answered_at < STALE_S:
                return
            self._unread += oldest.result.dropped + 1
            self._unread_recovery = Recovery.worst(self._unread_recovery, oldest.result.recovery)
            self._tickets.popleft()
