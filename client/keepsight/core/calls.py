"""The request behind each method of a session, and how its response is read."""

import time
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Generic, NamedTuple, TypeVar

from keepsight import wire
from keepsight.core.exchange import Answer, Exchange
from keepsight.encoding import write_image
from keepsight.errors import BadBoxError, BadFrameError, CapacityError, KeepsightError, NotFoundError
from keepsight.images import Image
from keepsight.records import Past, Result, Selection, StartFrame, Target
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Observation, selection_of

T = TypeVar("T")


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


def opening(tracker: str | None, options: Mapping[str, object], live: bool) -> pb.OpenSession:
    """How the session is to track."""
    texts = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in options.items()}
    return pb.OpenSession(tracker=tracker or "", options=texts, live=live)


def start_call(
    exchange: Exchange,
    frame: StartFrame,
    selections: Iterable[tuple[Target | int | None, Selection]],
    capture_time_us: int | None,
) -> Call[list[Target]]:
    """Start a target on each box or point: a new one, or the one named beside it afresh."""
    request = pb.TrackRequest()
    for target, place in selections:
        selection = request.start.selections.add(target_id=0 if target is None else _id_of(target))
        wire.write_selection(selection, selection_of(place))
    if not request.start.selections:
        raise BadBoxError("give at least one box or point")
    if isinstance(frame, Result):
        request.start.past_frame_id = frame.frame_id
    elif isinstance(frame, Past):
        request.start.past_capture_time_us = _microseconds(frame.capture_time_us)
    else:
        _write_frame(request.start.frame, frame, capture_time_us, jpeg=exchange.compression.jpeg)
    return Call(
        request, lambda response: [*map(Target._make, wire.read_observations(response.started.targets).items())]
    )


def remove_call(target: Target | int) -> Call[None]:
    """Remove a target."""
    return Call(pb.TrackRequest(remove=pb.RemoveTarget(target_id=_id_of(target))), lambda _: None)


def targets_call() -> Call[dict[int, Observation]]:
    """Read the targets."""
    request = pb.TrackRequest(describe=pb.DescribeSession())
    return Call(request, lambda response: wire.read_observations(response.described.targets))


def frame_call(exchange: Exchange, frame_id: int, image: Image, capture_time_us: int | None) -> Call[Result]:
    """Track a frame. Its pixels are copied now, so the caller may reuse the array."""
    given_ns = time.perf_counter_ns()
    request = pb.TrackRequest()
    request.frame.id = frame_id
    _write_frame(request.frame, image, capture_time_us, jpeg=exchange.compression.jpeg)

    def read(response: pb.TrackResponse) -> Result:
        result = response.result
        return Result(
            frame_id=result.frame_id,
            frame=image,
            capture_time_us=wire.read_capture_time(result),
            targets=wire.read_observations(result.targets),
            size=(result.width, result.height),
            has_picture=not result.no_picture,
            dropped=result.dropped_frames,
            queue_us=result.queue_us,
            decode_us=result.decode_us,
            track_us=result.track_us,
            latency_us=(time.perf_counter_ns() - given_ns) // 1000,
            recovery=exchange.take_recovery(),
        )

    return Call(request, read)


def _write_frame(message: pb.Frame, image: Image, capture_time_us: int | None, *, jpeg: bool) -> None:
    if capture_time_us is not None:
        message.capture_time_us = _microseconds(capture_time_us)
    write_image(message, image, jpeg=jpeg)


def _microseconds(time_us: float) -> int:
    try:
        return pb.Frame(capture_time_us=round(time_us)).capture_time_us
    except (TypeError, ValueError, OverflowError):
        raise BadFrameError(f"a capture time is a 64-bit count of microseconds; got {time_us!r}") from None


def _id_of(target: Target | int) -> int:
    target_id = target.id if isinstance(target, Target) else target
    if not isinstance(target_id, Integral) or not 0 < target_id < 1 << 32:
        raise NotFoundError(f"the session has no target {target_id!r}")
    return target_id
