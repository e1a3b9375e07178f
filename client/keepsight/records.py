"""What a server tells its clients."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsight.errors import KeepsightError
from keepsight.values import Observation

Image = NDArray[np.uint8] | bytes | bytearray | memoryview
"""A gray, BGR or BGRA array, or the bytes of a JPEG or PNG file."""

StreamItem = Image | tuple[Image, int | None]
"""A frame, alone or with its capture time in microseconds."""


class Target(NamedTuple):
    """A target of a session. `id` is its key in every result, and `first` is how it started."""

    id: int
    first: Observation


@dataclass(frozen=True, slots=True)
class Result:
    """What was found in one frame."""

    frame_id: int
    """Counts the frames given to `update` and `stream`, from 1."""
    frame: Image = field(repr=False, compare=False)
    """The very object that was given."""
    capture_time_us: int | None = None
    targets: dict[int, Observation] = field(default_factory=dict)
    """By target id."""
    dropped: int = 0
    """Frames since the previous result that get no result of their own. Always 0 unless the session is live."""
    queue_us: int = 0
    decode_us: int = 0
    track_us: int = 0
    latency_us: int = 0
    """From the SDK being given the frame to its having the answer."""
    error: KeepsightError | None = None
    """Only from `stream`: why this frame was refused. `targets` is then empty."""


class SessionInfo(NamedTuple):
    """An open session, as the server sees it."""

    id: str
    tracker: str
    options: dict[str, str]
    live: bool
    worker: int
    device: str
    targets: dict[int, Observation]
    frames: int
    dropped: int
    fps: float
    cg_iterations: int
    age_seconds: float


class TrackerOption(NamedTuple):
    """One option of a tracker, as text."""

    name: str
    default: str
    allowed: str
    description: str


class TrackerInfo(NamedTuple):
    """A tracker that a server offers."""

    name: str
    summary: str
    is_default: bool
    options: list[TrackerOption]
