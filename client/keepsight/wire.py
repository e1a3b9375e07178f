"""Values and errors to and from their protobuf form. The SDK and the server both use it."""

import hashlib
from collections.abc import Iterable, Mapping

import grpc
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer

from keepsight import errors
from keepsight.errors import KeepsightError
from keepsight.records import SessionInfo, TrackerInfo, TrackerOption
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Box, Observation, Point, State, Velocity

MAX_FRAME_BYTES = 128 << 20
"""Admits raw 8K with four channels."""
MAX_MESSAGE_BYTES = MAX_FRAME_BYTES + (1 << 20)
MAX_ERROR_BYTES = 1200
"""A refusal may quote the client's text, and a status must fit in gRPC's metadata."""
KEPT_RESPONSES = 256
"""How many that the client has not acknowledged a server keeps, to send again after a resume."""
REASON_KEY = "keepsight-reason"
MESSAGE_KEY = "keepsight-message-bin"
"""A proxy may reset a stream that was refused. gRPC then loses the status, but not the trailing metadata."""
SESSION_KEY = "x-session-id"

REFUSALS: dict[type[KeepsightError], tuple[pb.ErrorReason.ValueType, grpc.StatusCode]] = {
    errors.BadInputError: (pb.ERROR_REASON_BAD_REQUEST, grpc.StatusCode.INVALID_ARGUMENT),
    errors.BadFrameError: (pb.ERROR_REASON_BAD_FRAME, grpc.StatusCode.INVALID_ARGUMENT),
    errors.BadBoxError: (pb.ERROR_REASON_BAD_BOX, grpc.StatusCode.INVALID_ARGUMENT),
    errors.BadOptionError: (pb.ERROR_REASON_BAD_OPTION, grpc.StatusCode.INVALID_ARGUMENT),
    errors.NotFoundError: (pb.ERROR_REASON_NOT_FOUND, grpc.StatusCode.NOT_FOUND),
    errors.CapacityError: (pb.ERROR_REASON_CAPACITY, grpc.StatusCode.RESOURCE_EXHAUSTED),
    errors.AccessError: (pb.ERROR_REASON_ACCESS, grpc.StatusCode.UNAUTHENTICATED),
    errors.WeightsError: (pb.ERROR_REASON_WEIGHTS, grpc.StatusCode.FAILED_PRECONDITION),
    errors.SessionEndedError: (pb.ERROR_REASON_SESSION_ENDED, grpc.StatusCode.ABORTED),
    errors.UnavailableError: (pb.ERROR_REASON_UNAVAILABLE, grpc.StatusCode.UNAVAILABLE),
    errors.KeepsightError: (pb.ERROR_REASON_INTERNAL, grpc.StatusCode.INTERNAL),
}
_ERRORS = {reason: kind for kind, (reason, _) in REFUSALS.items()}
_STATES = {
    pb.TARGET_STATE_TRACKING: State.TRACKING,
    pb.TARGET_STATE_COASTING: State.COASTING,
    pb.TARGET_STATE_LOST: State.LOST,
}
_STATE_NUMBERS = {state: number for number, state in _STATES.items()}


def session_id(secret: bytes) -> str:
    """The id of the session that has this secret. Knowing the id does not give the secret."""
    return hashlib.sha256(secret).hexdigest()[:32]


def read_capture_time(message: pb.Frame | pb.FrameResult) -> int | None:
    """The frame's capture time, if it has one."""
    return message.capture_time_us if message.HasField("capture_time_us") else None


def write_box(message: pb.Box, box: Box) -> None:
    """Fill `message` in place."""
    message.x, message.y, message.width, message.height = box


def read_box(message: pb.Box) -> Box:
    """The box, unchecked."""
    return Box(message.x, message.y, message.width, message.height)


def write_selection(message: pb.Selection, selection: Box | Point) -> None:
    """Fill `message` in place."""
    if isinstance(selection, Box):
        write_box(message.box, selection)
    else:
        message.point.CopyFrom(pb.Point(x=selection.x, y=selection.y, radius=selection.radius))


def read_selection(message: pb.Selection) -> Box | Point:
    """The box or the point. Raises `BadBoxError`."""
    if not message.HasField("point"):
        return Box.of(read_box(message.box))
    point = message.point
    return Point.of(point.x, point.y, point.radius if point.HasField("radius") else None)


def write_observations(
    messages: "RepeatedCompositeFieldContainer[pb.Observation]", targets: Mapping[int, Observation]
) -> None:
    """Add a message for each target."""
    for target_id, seen in targets.items():
        message = messages.add()
        message.target_id = target_id
        write_box(message.box, seen.box)
        message.state = _STATE_NUMBERS[seen.state]
        message.confidence = seen.confidence
        message.velocity.x, message.velocity.y = seen.velocity
        message.cg_iterations = seen.cg_iterations
        message.peak = seen.peak


def read_observations(messages: Iterable[pb.Observation]) -> dict[int, Observation]:
    """Observations by target id, in the order given."""
    return {
        seen.target_id: Observation(
            read_box(seen.box),
            _STATES[seen.state],
            seen.confidence,
            Velocity(seen.velocity.x, seen.velocity.y),
            seen.cg_iterations,
            seen.peak,
        )
        for seen in messages
    }


def write_error(error: KeepsightError) -> pb.Error:
    """A refusal, without the middle of its message if that is long."""
    data, half = str(error).encode(errors="replace"), MAX_ERROR_BYTES // 2
    message = (data if len(data) <= MAX_ERROR_BYTES else data[:half] + b"..." + data[-half:]).decode(errors="ignore")
    return pb.Error(reason=REFUSALS[kind_of(error)][0], message=message)


def kind_of(error: KeepsightError) -> type[KeepsightError]:
    """The nearest of an error's classes that has a reason of its own."""
    return next(kind for kind in type(error).__mro__ if kind in REFUSALS)


def read_error(message: pb.Error) -> KeepsightError:
    """The exception that stands for a refusal."""
    return _ERRORS.get(message.reason, KeepsightError)(message.message)


def read_session(message: pb.Session) -> SessionInfo:
    """A session resource."""
    return SessionInfo(
        id=message.id,
        tracker=message.tracker,
        options=dict(message.options),
        live=message.live,
        worker=message.worker,
        device=message.device,
        targets=read_observations(message.targets),
        frames=message.frames,
        dropped=message.dropped_frames,
        fps=message.fps,
        cg_iterations=message.cg_iterations,
        age_seconds=message.age_seconds,
        connected=message.connected,
        latency_us=message.latency_us,
    )


def read_tracker(message: pb.Tracker) -> TrackerInfo:
    """A tracker's description."""
    options = [TrackerOption(each.name, each.default_value, each.allowed, each.description) for each in message.options]
    return TrackerInfo(message.name, message.summary, message.is_default, options)
