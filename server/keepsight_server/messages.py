"""What the front and a worker say to each other, and its form on the socket between them."""

import pickle
import struct
from typing import Any, NamedTuple

from keepsight.errors import KeepsightError
from keepsight.values import Box, Observation
from keepsight_trackers import Config

HEADER = struct.Struct("<II")
"""The lengths of a pickled message and of the picture data that follows it."""
PULSE_S = 0.25


class Picture(NamedTuple):
    """A frame as it arrived: an image file, or raw pixels with their (height, width, channels)."""

    data: bytes
    shape: tuple[int, int, int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Picture, (pickle.PickleBuffer(self.data), self.shape)  # keeps `pack` from copying the data


class Setup(NamedTuple):
    """A worker's first message."""

    device: str
    warm: list[Config]


class Open(NamedTuple):
    """A new session."""

    session: str
    config: Config


class Start(NamedTuple):
    """Start a target on each box, by target id. Gets a `Reply`."""

    session: str
    picture: Picture
    capture_time_us: int | None
    boxes: dict[int, Box]


class Locate(NamedTuple):
    """Find a session's targets in a frame that comes after `dropped` lost ones. Gets a `Reply`."""

    session: str
    picture: Picture
    capture_time_us: int | None
    dropped: int = 0


class Remove(NamedTuple):
    """Free a target."""

    session: str
    target: int


class Close(NamedTuple):
    """Free a session, and abandon what it has waiting."""

    session: str


class Reply(NamedTuple):
    """Observations by target id, or the refusal."""

    session: str
    outcome: dict[int, Observation] | KeepsightError
    decode_us: int = 0
    track_us: int = 0


class Pulse(NamedTuple):
    """The worker is warm and alive. If `loading`, it is about to be silent for as long as a compiler takes."""

    loading: bool = False


Job = Open | Start | Locate | Remove | Close
"""A session has at most one `Start` or `Locate` unanswered, and meanwhile sends nothing but `Close`."""


def pack(message: Setup | Job | Reply | Pulse) -> tuple[bytes, memoryview]:
    """The header with the pickle, and the picture data."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    data = buffers[0].raw() if buffers else memoryview(b"")
    return HEADER.pack(len(body), len(data)) + body, data


def unpack(body: bytes | bytearray, data: bytes | bytearray = b"") -> Any:
    """The message. Only the server's own processes can write to the socket, so a pickle is safe."""
    return pickle.loads(body, buffers=[data])
