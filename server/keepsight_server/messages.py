"""What the front and a worker say to each other, and its form on the socket between them."""

import pickle
import struct
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from keepsight.errors import KeepsightError
from keepsight.values import Box, Observation, Point
from keepsight_server.decoding import Picture
from keepsight_server.process import LogFormat
from keepsight_trackers import Config

HEADER = struct.Struct("<IQ")
"""The lengths of a pickled message and of the picture data that follows it."""
PULSE_S = 0.25


class Setup(NamedTuple):
    """A worker's first message."""

    device: str
    warm: list[Config]
    limit_bytes: int
    """What its sessions may take, past frames aside."""
    past_bytes: int
    """What the past frames of all its sessions may take."""
    log_format: LogFormat
    restores: bool
    """Whether snapshots may come."""


class Stamp(NamedTuple):
    """What a client said of a frame. One that targets start on has no id."""

    frame_id: int | None = None
    capture_time_us: int | None = None


class Footage(NamedTuple):
    """A frame as it arrived: one image, or any number of video packets."""

    pictures: Sequence[Picture]
    stamp: Stamp = Stamp()


class PastFrame(NamedTuple):
    """Names a frame that the worker holds: by the client's id, by its time, or by a `Preview`'s key."""

    by: Literal["id", "time", "key"]
    value: int


class Open(NamedTuple):
    """A new session."""

    session: str
    config: Config


class Start(NamedTuple):
    """Start a target on each selection, by target id. Gets `Started`."""

    session: str
    source: Footage | PastFrame
    selections: dict[int, Box | Point]


class Locate(NamedTuple):
    """Find a session's targets in a frame that comes after `dropped` lost ones. Gets `Found`, or None if no picture."""

    session: str
    source: Footage
    dropped: int = 0


class Look(NamedTuple):
    """Draw the newest frame. Gets a `Preview` without targets, or None if there is no frame or its key is `after`."""

    session: str
    max_side: int
    after: int | None


class Save(NamedTuple):
    """Gets the bytes of a snapshot of the session's targets."""

    session: str


class Restore(NamedTuple):
    """Give a new session the targets of a snapshot. Gets None."""

    session: str
    snapshot: bytes


class Remove(NamedTuple):
    """Free a target."""

    session: str
    target: int


class Gap(NamedTuple):
    """Some of a session's video was lost."""

    session: str


class Close(NamedTuple):
    """Free a session, and abandon what it has waiting."""

    session: str


class Found(NamedTuple):
    """Observations by target id, and the frame that they are of."""

    targets: dict[int, Observation]
    stamp: Stamp
    size: tuple[int, int]
    decode_us: int
    track_us: int


class Started(NamedTuple):
    """New targets on their first frame and, if that was a past one, on the newest."""

    first: dict[int, Observation]
    caught_up: dict[int, Observation]


class Preview(NamedTuple):
    """A session's newest frame, shrunk, with the full frame's size and the targets on it."""

    key: int
    jpeg: bytes
    width: int
    height: int
    targets: dict[int, Observation]


Outcome = Found | Started | Preview | bytes | None


class Reply(NamedTuple):
    """The answer to a `Question`, or the refusal."""

    session: str
    outcome: Outcome | KeepsightError


class Pulse(NamedTuple):
    """The worker is warm and alive. If `loading`, it is about to be silent for as long as a compiler takes."""

    loading: bool = False
    past_bytes: int = 0
    full: bool = False
    """Whether it has no memory for another target."""


Question = Start | Locate | Look | Save | Restore
"""A session has at most one unanswered, and meanwhile sends nothing but `Close`."""
Job = Open | Question | Remove | Gap | Close


def pack(message: Setup | Job | Reply | Pulse) -> tuple[bytes, memoryview]:
    """The header with the pickle, and the first picture's data, which is spared a copy."""
    outside: list[pickle.PickleBuffer] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        outside.append(buffer)
        return len(outside) > 1

    body = pickle.dumps(message, protocol=5, buffer_callback=stays_inside)
    data = outside[0].raw() if outside else memoryview(b"")
    return HEADER.pack(len(body), len(data)) + body, data


def unpack(body: bytes | bytearray, data: bytes | bytearray = b"") -> Any:
    """The message. Only the server's own processes can write to the socket, so a pickle is safe."""
    return pickle.loads(body, buffers=[data])
