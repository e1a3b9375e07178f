"""The values that trackers, the server and the SDK all speak in."""

import enum
import math
from collections.abc import Iterable
from typing import NamedTuple

from keepsight.errors import BadBoxError

DEFAULT_FRAME_US = 33_333
"""Microseconds taken to lie between two frames that come with no capture time."""


class Box(NamedTuple):
    """A rectangle in pixels, with the origin at the frame's top left corner."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Box":
        """A box from any four numbers. Raises `BadBoxError` unless they are finite and enclose an area."""
        try:
            box = cls(*map(float, values))
        except (TypeError, ValueError, OverflowError):
            raise BadBoxError(f"a box is four numbers, x, y, width and height; got {values!r}") from None
        if not all(map(math.isfinite, box)):
            raise BadBoxError(f"a box's numbers must be finite; got {box}")
        if box.width <= 0 or box.height <= 0:
            raise BadBoxError(f"a box's width and height must be above 0; got {box}")
        return box

    @classmethod
    def from_center(cls, x: float, y: float, width: float, height: float) -> "Box":
        """The box of this size whose middle is (x, y)."""
        return cls(x - width / 2, y - height / 2, width, height)

    @property
    def center(self) -> tuple[float, float]:
        """The middle, as (x, y)."""
        return self.x + self.width / 2, self.y + self.height / 2

    def moved(self, dx: float, dy: float) -> "Box":
        """The same box, dx further right and dy further down."""
        return Box(self.x + dx, self.y + dy, self.width, self.height)

    def scaled(self, factor: float) -> "Box":
        """The box grown about its middle."""
        return Box.from_center(*self.center, self.width * factor, self.height * factor)


class State(enum.Enum):
    """How far a box can be trusted."""

    TRACKING = "tracking"
    """The target is seen in this frame."""
    COASTING = "coasting"
    """The target was seen a moment ago; the box is a guess."""
    LOST = "lost"
    """The target has not been seen for a while; the box is where it is being looked for."""


class Velocity(NamedTuple):
    """Motion across the picture, in pixels a second."""

    x: float
    y: float


class Observation(NamedTuple):
    """What is known of one target in one frame."""

    box: Box
    state: State
    confidence: float
    """From 0 to 1."""
    velocity: Velocity
    cg_iterations: int
    """Conjugate-gradient iterations spent on this target since its last observation."""
    peak: float
    """The algorithm's raw score, on its own scale. For study; act on `state` and `confidence`."""
