"""How the SDK connects, and what a failed call means."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from keepsight import wire
from keepsight.errors import CapacityError, KeepsightError, UnavailableError
from keepsight.v1 import tracking_pb2 as pb

DEFAULT_ADDRESS = "localhost:50051"
CALL_TIMEOUT_S = 30.0
CLOSE_TIMEOUT_S = 2.0

SHARED_OPTIONS = (
    ("grpc.max_receive_message_length", wire.MAX_MESSAGE_BYTES),
    # A frozen peer is found only if the ping's own timeout is set too.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)
"""gRPC's settings for both ends."""
CHANNEL_OPTIONS = (
    *SHARED_OPTIONS,
    # A restarted server is found within a second, where the default back-off grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    # gRPC would send even loopback video to the proxy that `http_proxy` names.
    ("grpc.enable_http_proxy", 0),
)
# A write on a broken connection gives INTERNAL in grpc.aio. The server's own INTERNAL comes with a reason.
_NO_ANSWER = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
)
_THIS_MACHINE = re.compile(r"unix(-abstract)?:.+|(\w+:/*)?(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])(:\d+)?", re.I)


def sends_jpeg(address: str, *, live: bool, jpeg: bool | None) -> bool:
    """Whether arrays travel as JPEG. Unless told, only where raw pixels would cost frames: live, over a network."""
    return live and not _THIS_MACHINE.fullmatch(address) if jpeg is None else jpeg


def explain(failure: grpc.RpcError, address: str) -> KeepsightError:
    """The exception that stands for a failed call."""
    call: Any = failure  # the sync and async failures have the same methods but no common type
    reason: Any = dict(tuple(call.trailing_metadata() or ())).get(wire.REASON_KEY)
    if reason in pb.ErrorReason.DESCRIPTOR.values_by_name:
        return wire.read_error(pb.Error(reason=reason, message=call.details()))
    if call.code() in _NO_ANSWER:
        return UnavailableError(f"no answer from {address}; is `keepsight serve` running there? ({call.details()})")
    kind = CapacityError if call.code() is grpc.StatusCode.RESOURCE_EXHAUSTED else KeepsightError
    return kind(f"{address} answered {call.code().name}: {call.details()}")


@contextmanager
def explained(address: str) -> Iterator[None]:
    """Turn gRPC's failures into keepsight's."""
    try:
        yield
    except grpc.RpcError as failure:
        raise explain(failure, address) from None
