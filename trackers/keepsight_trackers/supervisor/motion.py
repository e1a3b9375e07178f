"""Where a target should be: its last place, moved as the camera moved, and on at its own speed over the ground."""

from keepsight.values import DEFAULT_FRAME_US, Box, Velocity
from keepsight_trackers.frame import Frame
from keepsight_trackers.supervisor.camera import glance_at

CLOCK_SET_US = 3_600_000_000
HORIZON_S = 0.8
"""The furthest ahead that a target's own motion is predicted."""
VELOCITY_RATE = 0.3


class Motion:
    """Places, moves and speeds are complex numbers x + iy, in pixels and seconds."""

    def __init__(self, frame: Frame, box: Box, *, watch_camera: bool) -> None:
        self.box = box
        """Where the target was last placed."""
        self.seen_size = box.width, box.height
        self.pan = 0j
        """How far the ground has moved through the picture since the start."""
        self._now_us, self._resolution = frame.time_us, (frame.width, frame.height)
        self._thumbnail = glance_at(frame).thumbnail if watch_camera else None
        self._velocity = self._pan_velocity = self._pan_when_placed = 0j
        self._unplaced_s = 0.0

    @property
    def velocity(self) -> Velocity:
        """Through the picture."""
        return Velocity(self._velocity.real, self._velocity.imag)

    def advance(self, frame: Frame) -> int:
        """Take in the next frame, and return the microseconds since the last.

        A clock that stands still, runs back or is set counts as one frame.
        """
        self._follow_resolution(frame)
        step_us, self._now_us = frame.time_us - self._now_us, frame.time_us
        step_us = step_us if 0 < step_us < CLOCK_SET_US else DEFAULT_FRAME_US
        ahead_s = self._ahead_s()
        self._unplaced_s += step_us / 1e6
        if self._thumbnail is not None:
            glance = glance_at(frame)
            shift, self._thumbnail = glance.shift_since(self._thumbnail), glance.thumbnail
            # Where the picture does not tell, the camera is taken to go on as it was going.
            self.pan += complex(*shift) if shift else self._pan_velocity * (self._ahead_s() - ahead_s)
        return step_us

    def predict(self) -> complex:
        """The move from `box` to this frame's place."""
        return self.pan - self._pan_when_placed + (self._velocity - self._pan_velocity) * self._ahead_s()

    def place(self, box: Box, *, seen: bool) -> None:
        """The target is here, or probably is."""
        if seen:
            self.seen_size = box.width, box.height
        move, seconds = complex(*box.center) - complex(*self.box.center), self._unplaced_s
        # Frames that arrive in a burst may be stamped microseconds apart, and such a step says little of the speed.
        rate = VELOCITY_RATE * min(seconds * 1e6 / DEFAULT_FRAME_US, 1)
        self._velocity += rate * (move / seconds - self._velocity)
        self._pan_velocity += rate * ((self.pan - self._pan_when_placed) / seconds - self._pan_velocity)
        self.box, self._pan_when_placed, self._unplaced_s = box, self.pan, 0.0

    def _ahead_s(self) -> float:
        return min(self._unplaced_s, HORIZON_S)

    def _follow_resolution(self, frame: Frame) -> None:
        if (frame.width, frame.height) != self._resolution:
            across, down = frame.width / self._resolution[0], frame.height / self._resolution[1]
            self._resolution, (x, y, width, height) = (frame.width, frame.height), self.box
            self.box = Box(x * across, y * down, width * across, height * down)
            self.seen_size = self.seen_size[0] * across, self.seen_size[1] * down
            self.pan, self._pan_when_placed, self._velocity, self._pan_velocity = (
                complex(each.real * across, each.imag * down)
                for each in (self.pan, self._pan_when_placed, self._velocity, self._pan_velocity)
            )
