"""What a server tells its clients."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from keepsight.errors import KeepsightError
from keepsight.images import Image
from keepsight.values import Observation, Point

Selection = Point | Iterable[float]
"""A box as four numbers, or a point as two."""

StreamItem = Image | tuple[Image, int | None]
"""A frame, alone or with its capture time in microseconds."""


class Target(NamedTuple):
    """A target of a session. `id` is its key in every result, and `first` is how it was on the frame given."""

    id: int
    first: Observation


class Recovery(enum.Enum):
    """How a session came through a break in its stream, from the best way to the worst."""

    RESUMED = "resumed"
    """Its server still held it."""
    RESTORED = "restored"
    """A server read it from the store. Its targets are as they were."""
    RESTARTED = "restarted"
    """Its targets began afresh, under their ids, from the frames and boxes in which they were last seen."""

    @classmethod
    def worst(cls, *recoveries: "Recovery | None") -> "Recovery | None":
        """What to report of several breaks."""
        return next((recovery for recovery in reversed(cls) if recovery in recoveries), None)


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
    size: tuple[int, int] = (0, 0)
    """The picture's width and height."""
    has_picture: bool = True
    """False if a video packet gave none, as before a key frame. The boxes are the last known, and none is TRACKING."""
    dropped: int = 0
    """Frames since the previous result that get no result of their own. Always 0 unless the session is live."""
    queue_us: int = 0
    decode_us: int = 0
    track_us: int = 0
    latency_us: int = 0
    """From the SDK being given the frame to its having the answer."""
    error: KeepsightError | None = None
    """Only from `stream`: why this frame was refused. `targets` is then empty."""
    recovery: Recovery | None = None
    """Set in the first result after a break in the stream."""


@dataclass(frozen=True, slots=True)
class Past:
    """Stands for the frame, among those that the server still holds, that was taken nearest to this time."""

    capture_time_us: int


StartFrame = Image | Result | Past
"""What targets start on: a picture, or a past frame from which they catch up."""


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
    connected: bool
    latency_us: int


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
