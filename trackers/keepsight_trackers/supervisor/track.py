"""One target under supervision: the rules that turn an algorithm's estimates into states."""

import math
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from keepsight.values import Box, Observation, State
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.frame import Frame
from keepsight_trackers.supervisor.motion import Motion
from keepsight_trackers.supervisor.search import Search
from keepsight_trackers.supervisor.surroundings import Surroundings
from keepsight_trackers.usual import Usual

R = TypeVar("R")
Looks = Generator[View[Any], Estimate, R]
"""Yields each view that the algorithm is to locate, and is sent the estimate. So many targets' looks share batches."""

SEEN, GLIMPSED, PROMISING, NEAR, FAR, EARLY, LW, GJ, JUMP, EARLYRIVAL = 0.5, 0.25, 0.4, 0.61, 0.72, 0.25, 0.35, 1.0, 1.0, True
LOST_AFTER_US = 1_000_000
SUSPECT_AFTER_US = 200_000
SLACK = 0.5
"""In box sizes. A smaller move is left to the algorithm's own search, which does better with no help."""
REMEMBER_EVERY = 8
RM, CERTAIN = 0.1, 0.88


class Track:
    """Unsupervised, every estimate is taken, and the rest is only reported."""

    def __init__(self, algorithm: Algorithm[Any], frame: Frame, box: Box, *, supervised: bool) -> None:
        self.algorithm = algorithm
        self._target = algorithm.start(frame, box)
        self._supervised = supervised
        self._motion, self._search = Motion(frame, box, watch_camera=supervised), Search(frame, box)
        self._surroundings = Surroundings(frame, box, self._motion.pan)
        # A filter learned from one flat colour matches any other flat patch perfectly.
        self._featureless = frame.is_flat(box)
        self._unseen_us = 0
        self._rival = 0.0
        self._lesson: View[Any] | None = None
        # A target that is gone by its second frame must already have a peak to fall short of.
        [itself] = algorithm.locate([View(self._target, frame, box)])
        self._usual = Usual(itself.peak * algorithm.later_share)
        self.first = self._report(itself._replace(box=box), State.TRACKING, 1.0)
        """The observation of the frame that the target started on."""

    def follow(self, frame: Frame) -> Looks[Observation]:
        """Find the target in the next frame."""
        missed_us = self._unseen_us
        self._unseen_us += self._motion.advance(frame)
        last, move = frame.nearest(self._motion.box), self._motion.predict() if self._supervised else 0j
        expected = frame.nearest(self._motion.box.moved(move.real, move.imag)) if _sizes(move, last) > SLACK else last
        glimpses = []
        for place in dict.fromkeys([expected, last]):
            estimate = yield View(self._target, frame, place)
            jump = _sizes(_move(place, estimate.box), place)
            suspicion = min(max(missed_us / SUSPECT_AFTER_US, (jump - SLACK) * JUMP, 0), 1)
            if not self._supervised or self._passes(frame, estimate, suspicion):
                return self._accept(frame, estimate)
            glimpses.append((estimate, jump))
        if not self._featureless and (found := (yield from self._find(frame, expected, glimpses))):
            return self._accept(frame, found)
        estimate, jump = max(glimpses, key=lambda each: (each[1] < GJ, self._confidence(each[0])))
        if (confidence := self._confidence(estimate)) > GLIMPSED and jump < GJ:
            expected = Box.from_center(*estimate.box.center, expected.width, expected.height)
            self._motion.place(expected)
        state = State.LOST if self._unseen_us > LOST_AFTER_US else State.COASTING
        return self._report(estimate._replace(box=expected), state, min(confidence, SEEN))

    def take_lesson(self) -> View[Any] | None:
        """The sighting that the algorithm is still to learn from, handed out once. The search learns from it here."""
        lesson, self._lesson = self._lesson, None
        if lesson and self._supervised:
            self._search.learn(lesson.frame, lesson.box)
            if self._usual.count % REMEMBER_EVERY == 0:
                self._surroundings = Surroundings(lesson.frame, lesson.box, self._motion.pan)
        return lesson

    def _find(self, frame: Frame, expected: Box, glimpses) -> Looks[Estimate | None]:
        """Verify one place, within a reach that takes in the whole frame by the time that the target is LOST."""
        widening = min(self._unseen_us / LOST_AFTER_US, 1)
        reach = 2 * max(expected.width, expected.height) + widening * math.hypot(frame.width, frame.height)
        places = [e.box for e, jump in glimpses if jump > SLACK and self._confidence(e) > PROMISING][:1]
        for place in filter(None, [*places, self._search.propose(frame, expected, reach, self._motion.pan)]):
            found = yield View(self._target, frame, place)
            if self._confidence(found) > PROMISING and _sizes(_move(place, found.box), place) > 0.25:
                found = yield View(self._target, frame, found.box)
            far = _sizes(_move(expected, found.box), expected) > 2
            if self._passes(frame, found, 1, far, EARLY * (1 - widening)):
                return found
        return None

    def _passes(self, frame: Frame, estimate: Estimate, suspicion: float, far=False, extra=0) -> bool:
        confidence = self._confidence(estimate)
        if confidence <= SEEN or not suspicion:
            return confidence > SEEN
        likeness = self._search.likeness(frame, estimate.box)
        if far:
            ok = confidence + LW * (likeness - 0.4) > FAR + extra
        else:
            ok = confidence + suspicion * LW * min(likeness + 0.4, 0) > SEEN + suspicion * (NEAR - SEEN)
        if self._surroundings.include(frame, estimate.box, self._motion.pan):
            self._rival = max(self._rival, min(confidence + RM, CERTAIN))
            return False
        return ok and confidence > self._rival

    def _accept(self, frame: Frame, estimate: Estimate) -> Observation:
        confidence = self._confidence(estimate)
        self._motion.place(estimate.box)
        self._rival = 0.0
        self._usual.add(estimate.peak)
        self._unseen_us, self._lesson = 0, View(self._target, frame, estimate.box)
        return self._report(estimate, State.TRACKING, confidence)

    def _confidence(self, estimate: Estimate) -> float:
        """0 for no peak, `SEEN` at the algorithm's threshold and 1 from the target's usual peak up; linear between."""
        share = estimate.peak if self.algorithm.calibrated else self._usual.share(estimate.peak)
        threshold = self.algorithm.seen_above
        if self._featureless:
            return 0.0
        if share < threshold:
            return SEEN * share / threshold
        return SEEN + (1 - SEEN) * (share - threshold) / (1 - threshold)

    def _report(self, estimate: Estimate, state: State, confidence: float) -> Observation:
        iterations = self._target.take_iterations()
        return Observation(estimate.box, state, confidence, self._motion.velocity, iterations, estimate.peak)


def _move(start: Box, end: Box) -> complex:
    return complex(*end.center) - complex(*start.center)


def _sizes(move: complex, box: Box) -> float:
    return abs(move) / math.sqrt(box.width * box.height)
