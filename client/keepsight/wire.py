"""Values and errors to and from their protobuf form. The SDK and the server both use it."""

import math
from collections.abc import Iterable
from contextlib import suppress

import grpc
import numpy as np
from numpy.typing import NDArray

from keepsight import errors
from keepsight.errors import BadFrameError, KeepsightError
from keepsight.records import Image, SessionInfo, TrackerInfo, TrackerOption
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Box, Observation, State, Velocity

MAX_FRAME_BYTES = 128 << 20
"""Admits raw 8K with four channels."""
MAX_MESSAGE_BYTES = MAX_FRAME_BYTES + (1 << 20)
MAX_ERROR_CHARS = 600
"""A refusal may quote the client's text, and a status must fit in gRPC's metadata."""
JPEG_QUALITY = 90
REASON_KEY = "keepsight-reason"
CHANNELS = {pb.PIXEL_FORMAT_GRAY: 1, pb.PIXEL_FORMAT_BGR: 3, pb.PIXEL_FORMAT_BGRA: 4}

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
_FORMATS = {channels: name for name, channels in CHANNELS.items()}
_STATES = {
    pb.TARGET_STATE_TRACKING: State.TRACKING,
    pb.TARGET_STATE_COASTING: State.COASTING,
    pb.TARGET_STATE_LOST: State.LOST,
}
_STATE_NUMBERS = {state: number for number, state in _STATES.items()}


def write_frame(message: pb.Frame, image: Image, capture_time_us: int | None, *, jpeg: bool) -> None:
    """Fill `message` in place, since copies cost. Pixels go raw unless `jpeg`. Raises `BadFrameError`."""
    if capture_time_us is not None:
        try:
            message.capture_time_us = round(capture_time_us)
        except (TypeError, ValueError, OverflowError):
            raise BadFrameError(f"a capture time is a 64-bit count of microseconds; got {capture_time_us!r}") from None
    if isinstance(image, bytes | bytearray | memoryview):
        _check_size(len(image))
        message.encoded = bytes(image)
        return
    if not isinstance(image, np.ndarray):
        raise BadFrameError(f"a frame must be a numpy array or JPEG or PNG bytes; got {type(image).__name__}")
    if image.dtype != np.uint8:
        raise BadFrameError(f"a frame's pixels must be uint8; got {image.dtype}")
    _check_size(image.size)
    channels = math.prod(image.shape[2:])
    if image.ndim == 1:  # what cv2.imencode returns
        message.encoded = image.tobytes()
    elif image.ndim not in (2, 3) or channels not in _FORMATS:
        raise BadFrameError(f"a frame must be height x width, with 1, 3 or 4 channels; got shape {image.shape}")
    elif jpeg:
        message.encoded = _as_jpeg(image)
    else:
        message.raw.height, message.raw.width = image.shape[:2]
        message.raw.format = _FORMATS[channels]
        message.raw.data = image.tobytes()


def _as_jpeg(image: NDArray[np.uint8]) -> bytes:
    import cv2  # most sessions never need it

    with suppress(cv2.error):
        encoded, data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
        if encoded:
            return data.tobytes()
    raise BadFrameError(f"a frame of shape {image.shape} cannot be encoded as JPEG")


def _check_size(size: int) -> None:
    if size > MAX_FRAME_BYTES:
        raise BadFrameError(f"a frame may take at most {MAX_FRAME_BYTES:,} bytes; got {size:,}")


def read_capture_time(message: pb.Frame) -> int | None:
    """The frame's capture time, if it has one."""
    return message.capture_time_us if message.HasField("capture_time_us") else None


def write_box(message: pb.Box, box: Box) -> None:
    """Fill `message` in place."""
    message.x, message.y, message.width, message.height = box


def read_box(message: pb.Box) -> Box:
    """The box, unchecked."""
    return Box(message.x, message.y, message.width, message.height)


def write_observation(message: pb.Observation, target_id: int, seen: Observation) -> None:
    """Fill `message` in place."""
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
    text, half = str(error), MAX_ERROR_CHARS // 2
    message = text if len(text) <= MAX_ERROR_CHARS else f"{text[:half]}...{text[-half:]}"
    return pb.Error(reason=REFUSALS[type(error)][0], message=message)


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
    )


def read_tracker(message: pb.Tracker) -> TrackerInfo:
    """A tracker's description."""
    options = [TrackerOption(each.name, each.default_value, each.allowed, each.description) for each in message.options]
    return TrackerInfo(message.name, message.summary, message.is_default, options)
