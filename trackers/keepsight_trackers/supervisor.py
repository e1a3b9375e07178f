"""The supervisor: from any algorithm's peak and a target's motion, where to look and how far to trust the answer."""

from typing import Any

from keepsight.values import DEFAULT_FRAME_US, Box, Observation, State, Velocity
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.frame import Frame

SEEN, GLIMPSED = 0.5, 0.25
"""Above the first confidence a target is TRACKING, and learned from. Above the second, its box still follows it."""
LOST_AFTER_US = 1_000_000
CLOCK_SET_US = 3_600_000_000
HORIZON_US = 250_000
"""The furthest ahead that motion is predicted."""
PEAK_RATE, VELOCITY_RATE = 0.05, 0.3
LEAST_PEAK = 1e-6


class Track:
    """One target under supervision. Unsupervised, every estimate is taken, and the rest is only reported."""

    def __init__(self, algorithm: Algorithm[Any], frame: Frame, box: Box, *, supervised: bool) -> None:
        self.algorithm = algorithm
        self._target = algorithm.start(frame, box)
        self._supervised = supervised
        self._box, self._velocity = box, Velocity(0.0, 0.0)
        self._now_us, self._resolution = frame.time_us, (frame.width, frame.height)
        # A filter learned from one flat colour matches any other flat patch perfectly.
        self._featureless = frame.is_flat(box)
        self._unplaced_us = self._unseen_us = 0
        self._lesson: View[Any] | None = None
        # A target that is gone by its second frame must already have a peak to fall short of. No later frame matches
        # as well as the one that it was learned from.
        [itself] = algorithm.locate([View(self._target, frame, box)])
        self._usual_peak, self._sightings = max(itself.peak / 2, LEAST_PEAK), 1
        self.first = self._report(box, State.TRACKING, 1.0, itself.peak)
        """The observation of the frame that the target started on."""

    def expect(self, frame: Frame) -> View[Any]:
        """Where to look in this frame. An algorithm's search covers one frame's motion, so only more is predicted."""
        self._follow_resolution(frame)
        ahead_us = min(self._unplaced_us + self._step_us(frame) - DEFAULT_FRAME_US, HORIZON_US)
        ahead_s = max(ahead_us, 0) / 1e6 if self._supervised else 0
        return View(self._target, frame, frame.nearest(self._box.moved(*(v * ahead_s for v in self._velocity))))

    def judge(self, view: View[Any], estimate: Estimate) -> Observation:
        """Take or leave what the algorithm found there."""
        step_us, self._now_us = self._step_us(view.frame), view.frame.time_us
        self._unplaced_us += step_us
        self._unseen_us += step_us
        confidence = 0.0 if self._featureless else self._confidence(estimate.peak)
        if confidence > SEEN or not self._supervised:
            self._place(estimate.box)
            self._sightings, self._unseen_us = self._sightings + 1, 0
            rate = max(1 / self._sightings, PEAK_RATE)
            self._usual_peak += rate * (max(estimate.peak, LEAST_PEAK) - self._usual_peak)
            self._lesson = view._replace(box=estimate.box)
            return self._report(estimate.box, State.TRACKING, confidence, estimate.peak)
        box = view.box
        if confidence > GLIMPSED:
            box = Box.from_center(*estimate.box.center, box.width, box.height)
            self._place(box)
        state = State.LOST if self._unseen_us > LOST_AFTER_US else State.COASTING
        return self._report(box, state, confidence, estimate.peak)

    def take_lesson(self) -> View[Any] | None:
        """The sighting that is still to be learned from, handed out once."""
        lesson, self._lesson = self._lesson, None
        return lesson

    def _step_us(self, frame: Frame) -> int:
        """The time since the last frame. A clock that stands still, runs back or is set counts as one frame."""
        step_us = frame.time_us - self._now_us
        return step_us if 0 < step_us < CLOCK_SET_US else DEFAULT_FRAME_US

    def _follow_resolution(self, frame: Frame) -> None:
        if (frame.width, frame.height) != self._resolution:
            across, down = frame.width / self._resolution[0], frame.height / self._resolution[1]
            self._resolution, (x, y, width, height) = (frame.width, frame.height), self._box
            self._box = Box(x * across, y * down, width * across, height * down)
            self._velocity = Velocity(self._velocity.x * across, self._velocity.y * down)

    def _confidence(self, peak: float) -> float:
        """0 for no peak, `SEEN` at the algorithm's threshold and 1 from the target's usual peak up; linear between."""
        share, threshold = min(max(peak / self._usual_peak, 0.0), 1.0), self.algorithm.seen_above
        if share < threshold:
            return SEEN * share / threshold
        return SEEN + (1 - SEEN) * (share - threshold) / (1 - threshold)

    def _place(self, box: Box) -> None:
        moves, seconds = zip(self._velocity, self._box.center, box.center, strict=True), self._unplaced_us / 1e6
        # Frames that arrive in a burst may be stamped microseconds apart, and such a step says little of the speed.
        rate = VELOCITY_RATE * min(self._unplaced_us / DEFAULT_FRAME_US, 1)
        self._velocity = Velocity(*(v + rate * ((new - old) / seconds - v) for v, old, new in moves))
        self._box, self._unplaced_us = box, 0

    def _report(self, box: Box, state: State, confidence: float, peak: float) -> Observation:
        iterations, self._target.cg_iterations = self._target.cg_iterations, 0
        return Observation(box, state, confidence, self._velocity, iterations, peak)
