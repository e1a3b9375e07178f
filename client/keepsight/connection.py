"""How the SDK connects, and what a failed call means."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import grpc

from keepsight import wire
from keepsight.credentials import File, check_token, read_file
from keepsight.errors import BadInputError, CapacityError, KeepsightError, UnavailableError
from keepsight.v1 import tracking_pb2 as pb

DEFAULT_ADDRESS = "localhost:50051"
CALL_TIMEOUT_S = 30.0
CLOSE_TIMEOUT_S = 2.0
RECONNECT_S = 30.0

SHARED_OPTIONS = (
    ("grpc.max_receive_message_length", wire.MAX_MESSAGE_BYTES),
    ("grpc.http2.max_pings_without_data", 0),
)
"""gRPC's settings for both ends."""
CHANNEL_OPTIONS = (
    *SHARED_OPTIONS,
    # A frozen link is given up within 7 seconds, and a frozen attempt to connect within 4.
    ("grpc.keepalive_time_ms", 2_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.min_reconnect_backoff_ms", 4_000),
    # A restarted server is found within a second, where the default back-off grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # So is one that comes back at another address, where gRPC would look its name up only twice a minute.
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    # gRPC would send even loopback video to the proxy that `http_proxy` names.
    ("grpc.enable_http_proxy", 0),
)
# A write on a broken connection gives INTERNAL in grpc.aio, and a proxy's errors give any of these. The server's own
# errors come with a reason.
_NO_ANSWER = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
)
_ID = re.compile(r"[0-9a-f]{32}")
_NO_ADDRESS = re.compile(r"[^:]*|\[.*\]|:\d*|(https?|grpcs?|tcp)://.*", re.I)
"""gRPC would take a missing port for 443, and look a URL up as a host's name."""
_THIS_MACHINE = re.compile(r"unix(-abstract)?:.+|(\w+:/*)?(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])(:\d+)?", re.I)


@dataclass(frozen=True)
class Route:
    """A server, and how to be let in. docs/sdk.md describes each field. Raises `BadInputError`."""

    address: str
    token: str | None = field(default=None, repr=False)
    tls: bool = False
    ca: File | None = None
    cert: File | None = None
    key: File | None = None
    insecure: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.address, str) or _NO_ADDRESS.fullmatch(self.address):
            raise BadInputError(f"a server's address is HOST:PORT, such as {DEFAULT_ADDRESS}; got {self.address!r}")
        if self.key and not self.cert:
            raise BadInputError("a client key needs its certificate")
        if self.token is not None:
            check_token(self.token, "the client's token")
            if not (self.encrypted or self.insecure or _THIS_MACHINE.fullmatch(self.address)):
                raise BadInputError(
                    f"the token would cross the network to {self.address} unencrypted: use TLS (tls=True or ca=FILE; "
                    "--tls or --ca), or allow it (insecure=True; --insecure)"
                )

    @property
    def encrypted(self) -> bool:
        """Whether the connection uses TLS."""
        return bool(self.tls or self.ca or self.cert)

    def channel(self, library: ModuleType) -> Any:
        """A channel of `grpc` or `grpc.aio`."""
        if self.encrypted:
            return library.secure_channel(self.address, self.credentials(), CHANNEL_OPTIONS)
        return library.insecure_channel(self.address, CHANNEL_OPTIONS)

    def credentials(self) -> grpc.ChannelCredentials:
        """For an encrypted connection."""
        files = (self.ca, self.key or self.cert, self.cert)
        return grpc.ssl_channel_credentials(*(_read_pem(path) if path else None for path in files))

    def metadata(self, session_id: str | None = None) -> tuple[tuple[str, str], ...]:
        """A call's token and, so that a proxy can find its replica, its session's id."""
        token = (("authorization", f"Bearer {self.token.strip()}"),) if self.token else ()
        return (*token, (wire.SESSION_KEY, session_id)) if session_id and _ID.fullmatch(session_id) else token


def _read_pem(path: File) -> bytes:
    if b"-----BEGIN " not in (data := read_file(path)):
        raise BadInputError(f"{path} is not a PEM file")
    return data


def sends_jpeg(address: str, jpeg: bool | None) -> bool:
    """Whether arrays travel as JPEG. Unless told, they do over a network: raw 720p video takes 660 Mbit/s."""
    return not _THIS_MACHINE.fullmatch(address) if jpeg is None else jpeg


def explain(failure: grpc.RpcError, address: str) -> KeepsightError:
    """The exception that stands for a failed call."""
    call: Any = failure  # the sync and async failures have the same methods but no common type
    trailers: dict[str, Any] = dict(tuple(call.trailing_metadata() or ()))
    if (reason := trailers.get(wire.REASON_KEY, "")) in pb.ErrorReason.DESCRIPTOR.values_by_name:
        return wire.read_error(pb.Error(reason=reason, message=trailers[wire.MESSAGE_KEY].decode()))
    if call.code() in _NO_ANSWER:
        advice = "is `keepsight serve` running there, with the TLS and certificates that this client expects?"
        return UnavailableError(f"no answer from {address}; {advice} ({call.details()})")
    kind = CapacityError if call.code() is grpc.StatusCode.RESOURCE_EXHAUSTED else KeepsightError
    return kind(f"{address} answered {call.code().name}: {call.details()}")


@contextmanager
def explained(address: str) -> Iterator[None]:
    """Turn gRPC's failures into keepsight's."""
    try:
        yield
    except grpc.RpcError as failure:
        raise explain(failure, address) from None
