"""The supervisor: from any algorithm's peak and a target's motion, where to look and how far to trust the answer."""

from typing import Any

from keepsight.values import DEFAULT_FRAME_US, Box, Observation, State, Velocity
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.frame import Frame
from keepsight_trackers.tune import P

LOST_AFTER_S = 1.0


class Track:
    """One target under supervision. Unsupervised, every estimate is taken, and the rest is only reported."""

    def __init__(self, algorithm: Algorithm[Any], frame: Frame, box: Box, *, supervised: bool) -> None:
        self.algorithm = algorithm
        self._target = algorithm.start(frame, box)
        self._supervised = supervised
        self._box, self._seen_us = box, frame.time_us
        self._velocity = Velocity(0.0, 0.0)
        self._lesson: View[Any] | None = None
        self._sightings = 1
        # A target that is gone by its second frame must already have a peak to fall short of.
        [itself] = algorithm.locate([View(self._target, frame, box)])
        self._usual_peak = max(P("first", 0.5) * itself.peak, 1e-6)
        self.first = self._report(box, State.TRACKING, 1.0, itself.peak)
        """The observation of the frame that the target started on."""

    def expect(self, frame: Frame) -> View[Any]:
        """Where to look in this frame: ahead of the last sighting, by more the more time has passed."""
        if not self._supervised:
            return View(self._target, frame, frame.nearest(self._box))
        ahead_s = P("lead", 0.5) * min(self._elapsed_s(frame), P("horizon", 0.5))
        return View(self._target, frame, frame.nearest(self._box.moved(*(v * ahead_s for v in self._velocity))))

    def judge(self, view: View[Any], estimate: Estimate) -> Observation:
        """Take or leave what the algorithm found there."""
        share = estimate.peak / self._usual_peak
        confidence = min(max(share, 0.0), 1.0)
        elapsed_s = self._elapsed_s(view.frame)
        if self._supervised and not share > P("seen", self.algorithm.seen_above):
            state = State.LOST if elapsed_s > LOST_AFTER_S else State.COASTING
            if share > P("follow", 9):
                self._box = Box.from_center(*estimate.box.center, *self._box[2:]); self._velocity = Velocity(0., 0.)
                return self._report(self._box, state, confidence, estimate.peak)
            return self._report(view.box, state, confidence, estimate.peak)
        moves = zip(self._velocity, self._box.center, estimate.box.center, strict=True)
        self._velocity = Velocity(*(v + P("vrate", 0.3) * ((new - old) / elapsed_s - v) for v, old, new in moves))
        self._sightings += 1
        self._usual_peak += max(1 / self._sightings, P("prate", 0.05)) * (max(estimate.peak, 1e-6) - self._usual_peak)
        self._box, self._seen_us = estimate.box, view.frame.time_us
        self._lesson = view._replace(box=estimate.box)
        return self._report(estimate.box, State.TRACKING, confidence, estimate.peak)

    def take_lesson(self) -> View[Any] | None:
        """The sighting that is still to be learned from, handed out once."""
        lesson, self._lesson = self._lesson, None
        return lesson

    def _elapsed_s(self, frame: Frame) -> float:
        """Since the last sighting. A clock that stands still or runs back counts as one frame."""
        return (frame.time_us - self._seen_us if frame.time_us > self._seen_us else DEFAULT_FRAME_US) / 1e6

    def _report(self, box: Box, state: State, confidence: float, peak: float) -> Observation:
        iterations, self._target.cg_iterations = self._target.cg_iterations, 0
        return Observation(box, state, confidence, self._velocity, iterations, peak)
