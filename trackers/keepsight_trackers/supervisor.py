"""The supervisor: from any algorithm's peak and a target's motion, where to look and how far to trust the answer."""

from typing import Any

from keepsight.values import DEFAULT_FRAME_US, Box, Observation, State, Velocity
from keepsight_trackers.algorithm import Algorithm, Estimate, Target, View
from keepsight_trackers.frame import Frame

LOST_AFTER_US = 1_000_000
PEAK_RATE = 0.05
VELOCITY_RATE = 0.3


class Track:
    """One target under supervision."""

    def __init__(self, algorithm: Algorithm[Any], target: Target, frame: Frame, box: Box, *, supervised: bool) -> None:
        self.algorithm = algorithm
        self.target = target
        self._supervised = supervised
        self._box = box
        self._velocity = Velocity(0.0, 0.0)
        self._seen_us = frame.time_us
        self._usual_peak: float | None = None
        self._lesson: View[Any] | None = None
        self.first = self._report(box, State.TRACKING, 1.0, 0.0)
        """The observation of the frame that the target started on."""

    def expect(self, frame: Frame) -> View[Any]:
        """Where to look in this frame."""
        return View(self.target, frame, self._box)

    def judge(self, view: View[Any], estimate: Estimate) -> Observation:
        """Take or leave what the algorithm found there."""
        usual = self._usual_peak or max(estimate.peak, 1e-6)
        confidence = min(max(estimate.peak / usual, 0.0), 1.0)
        elapsed_us = view.frame.time_us - self._seen_us
        if self._supervised and confidence < self.algorithm.seen_above:
            state = State.LOST if elapsed_us > LOST_AFTER_US else State.COASTING
            return self._report(view.box, state, confidence, estimate.peak)
        seconds = (elapsed_us if elapsed_us > 0 else DEFAULT_FRAME_US) / 1e6
        moves = zip(self._velocity, self._box.center, estimate.box.center, strict=True)
        self._velocity = Velocity(*(v + VELOCITY_RATE * ((new - old) / seconds - v) for v, old, new in moves))
        self._usual_peak = usual + PEAK_RATE * (estimate.peak - usual)
        self._box, self._seen_us = estimate.box, view.frame.time_us
        self._lesson = View(self.target, view.frame, estimate.box)
        return self._report(estimate.box, State.TRACKING, confidence, estimate.peak)

    def take_lesson(self) -> View[Any] | None:
        """The sighting that is still to be learned from, handed out once."""
        lesson, self._lesson = self._lesson, None
        return lesson

    def _report(self, box: Box, state: State, confidence: float, peak: float) -> Observation:
        iterations, self.target.cg_iterations = self.target.cg_iterations, 0
        return Observation(box, state, confidence, self._velocity, iterations, peak)
