"""The values that trackers, the server and the SDK all speak in."""

import enum
import math
from collections.abc import Iterable
from typing import NamedTuple

from keepsight.errors import BadBoxError

DEFAULT_FRAME_US = 33_333
"""Microseconds taken to lie between two frames that come with no capture time."""

Size = tuple[int, int]
"""A frame's width and height."""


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

    @classmethod
    def from_corners(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        """The box between two corners, as most detectors give it. Raises `BadBoxError`."""
        if right <= left or bottom <= top:
            raise BadBoxError(f"corners are left, top, right and bottom, in that order; got {left, top, right, bottom}")
        return cls.of((left, top, float(right) - float(left), float(bottom) - float(top)))

    @classmethod
    def from_normalized(cls, x: float, y: float, width: float, height: float, size: Size) -> "Box":
        """The box whose top left corner and sides are these shares of a frame of `size`. Raises `BadBoxError`."""
        shares, (across, down) = cls.of((x, y, width, height)), size
        _check_shares(shares)
        return cls.of((shares.x * across, shares.y * down, shares.width * across, shares.height * down))

    @property
    def corners(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        return self.x, self.y, self.x + self.width, self.y + self.height

    def normalized(self, size: Size) -> "Box":
        """The box in shares of a frame of `size`. It leaves 0 to 1 where the box leaves the frame."""
        across, down = size
        return Box(self.x / across, self.y / down, self.width / across, self.height / down)

    @property
    def center(self) -> tuple[float, float]:
        """The middle, as (x, y)."""
        return self.x + self.width / 2, self.y + self.height / 2

    def overlap(self, other: "Box") -> float:
        """Intersection over union, from 0 to 1."""
        across = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        down = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        common = max(across, 0) * max(down, 0)
        return min(common / (self.width * self.height + other.width * other.height - common), 1.0) if common else 0.0

    def moved(self, dx: float, dy: float) -> "Box":
        """The same box, dx further right and dy further down."""
        return Box(self.x + dx, self.y + dy, self.width, self.height)

    def scaled(self, factor: float) -> "Box":
        """The box grown about its middle."""
        return Box.from_center(*self.center, self.width * factor, self.height * factor)


class Point(NamedTuple):
    """A click on a target, in pixels. Without a `radius`, the target's size is estimated from the picture."""

    x: float
    y: float
    radius: float | None = None

    @classmethod
    def of(cls, x: float, y: float, radius: float | None = None) -> "Point":
        """A point from any numbers. Raises `BadBoxError` unless they are finite, and the radius is above 0."""
        try:
            point = cls(float(x), float(y), None if radius is None else float(radius))
        except (TypeError, ValueError, OverflowError):
            raise BadBoxError(f"a point is two numbers, x and y, and perhaps a radius; got {x, y, radius}") from None
        if not all(math.isfinite(value) for value in point if value is not None):
            raise BadBoxError(f"a point's numbers must be finite; got {point}")
        if point.radius is not None and point.radius <= 0:
            raise BadBoxError(f"a point's radius must be above 0, or left out; got {point}")
        return point

    @classmethod
    def from_normalized(cls, x: float, y: float, radius: float | None = None, *, size: Size) -> "Point":
        """The point at these shares of a frame of `size`. The radius is a share of the width. Raises `BadBoxError`."""
        shares, (across, down) = cls.of(x, y, radius), size
        _check_shares(shares)
        return cls(shares.x * across, shares.y * down, shares.radius and shares.radius * across)


def selection_of(values: Point | Iterable[float]) -> Box | Point:
    """A checked `Point` from a point or two numbers, and otherwise a checked `Box`. Raises `BadBoxError`."""
    if isinstance(values, Point):
        return Point.of(*values)
    if isinstance(values, str | bytes):
        raise BadBoxError(f"a box is four numbers and a point is two, not text; got {values!r}")
    try:
        numbers = tuple(values)
    except TypeError:
        return Box.of(values)
    return Point.of(*numbers) if len(numbers) == 2 else Box.of(numbers)


def _check_shares(shares: Box | Point) -> None:
    """A box may reach outside the frame, but not as far as pixels given by mistake would."""
    if any(value and abs(value) > 2 for value in shares):
        raise BadBoxError(f"normalized numbers run from 0 to 1; got {shares}")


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
