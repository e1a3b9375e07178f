"""A session's requests and answers, with no input or output: the logic under `Session` and `AsyncSession`."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Generic, NamedTuple, TypeVar

from keepsight import wire
from keepsight.errors import BadBoxError, CapacityError, KeepsightError, NotFoundError
from keepsight.records import Image, Result, SessionInfo, Target
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Box

T = TypeVar("T")
Answer = pb.TrackResponse | KeepsightError | None
"""A response, the error that ended the session, or None for a frame that the server dropped."""


class Call(NamedTuple, Generic[T]):
    """A request, and how to read its response."""

    request: pb.TrackRequest
    read: Callable[[pb.TrackResponse], T]

    def outcome(self, answer: Answer) -> T:
        """What the call returns; raises if it was refused."""
        if answer is None:
            raise CapacityError("the live session dropped this frame for a newer one")
        if isinstance(answer, KeepsightError):
            raise answer
        if answer.HasField("error"):
            raise wire.read_error(answer.error)
        return self.read(answer)


class Exchange:
    """Matches responses to requests. `write` queues a request for the stream, or None to close it."""

    def __init__(self, write: Callable[[pb.TrackRequest | None], None], *, jpeg: bool) -> None:
        self.jpeg = jpeg
        """Whether arrays travel as JPEG."""
        self.lock = threading.RLock()
        """Held while any `on_answer` runs."""
        self.frame_ids = itertools.count(1)
        self._write = write
        self._request_ids = itertools.count(1)
        self._waiting: deque[tuple[int, Callable[[Answer], None]]] = deque()
        self._ended: KeepsightError | None = None

    def send(self, request: pb.TrackRequest, on_answer: Callable[[Answer], None]) -> None:
        """Queue a request. `on_answer` is called exactly once."""
        with self.lock:
            if self._ended:
                on_answer(copy(self._ended))  # one error, raised again and again, would keep every caller's frame
                return
            request.request_id = next(self._request_ids)
            self._waiting.append((request.request_id, on_answer))
            self._write(request)

    def receive(self, response: pb.TrackResponse) -> None:
        """Hand a response to its request. Responses keep their order, so any earlier request was a dropped frame."""
        if response.HasField("ended"):
            self.end(wire.read_error(response.ended))
        with self.lock:
            while self._waiting and self._waiting[0][0] <= response.request_id:
                request_id, on_answer = self._waiting.popleft()
                on_answer(response if request_id == response.request_id else None)

    def end(self, error: KeepsightError) -> None:
        """Close the stream, and answer every waiting and later request with the first error given."""
        with self.lock:
            if self._ended:
                return
            self._ended = error
            self._write(None)
            while self._waiting:
                self._waiting.popleft()[1](copy(error))


def open_call(tracker: str | None, options: Mapping[str, object], live: bool) -> Call[SessionInfo]:
    """Open the session."""
    texts = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in options.items()}
    request = pb.TrackRequest(open=pb.OpenSession(tracker=tracker or "", options=texts, live=live))
    return Call(request, lambda response: wire.read_session(response.opened.session))


def start_call(
    image: Image,
    selections: Iterable[tuple[Target | int | None, Iterable[float]]],
    capture_time_us: int | None,
    *,
    jpeg: bool,
) -> Call[list[Target]]:
    """Start a target on each box: a new one, or the one named beside it afresh."""
    request = pb.TrackRequest()
    for target, box in selections:
        selection = request.start.selections.add(target_id=0 if target is None else _id_of(target))
        wire.write_box(selection.box, Box.of(box))
    if not request.start.selections:
        raise BadBoxError("give at least one box")
    wire.write_frame(request.start.frame, image, capture_time_us, jpeg=jpeg)
    return Call(
        request, lambda response: [*map(Target._make, wire.read_observations(response.started.targets).items())]
    )


def remove_call(target: Target | int) -> Call[None]:
    """Remove a target."""
    return Call(pb.TrackRequest(remove=pb.RemoveTarget(target_id=_id_of(target))), lambda _: None)


def frame_call(frame_id: int, image: Image, capture_time_us: int | None, *, jpeg: bool) -> Call[Result]:
    """Track a frame. Its pixels are copied now, so the caller may reuse the array."""
    given_ns = time.perf_counter_ns()
    request = pb.TrackRequest()
    request.frame.id = frame_id
    wire.write_frame(request.frame, image, capture_time_us, jpeg=jpeg)

    def read(response: pb.TrackResponse) -> Result:
        result = response.result
        return Result(
            frame_id=result.frame_id,
            frame=image,
            capture_time_us=result.capture_time_us if result.HasField("capture_time_us") else None,
            targets=wire.read_observations(result.targets),
            dropped=result.dropped_frames,
            queue_us=result.queue_us,
            decode_us=result.decode_us,
            track_us=result.track_us,
            latency_us=(time.perf_counter_ns() - given_ns) // 1000,
        )

    return Call(request, read)


def _id_of(target: Target | int) -> int:
    target_id = target.id if isinstance(target, Target) else target
    if not 0 < target_id < 1 << 32:
        raise NotFoundError(f"the session has no target {target_id}")
    return target_id
