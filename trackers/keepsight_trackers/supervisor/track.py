"""One target under supervision: the rules that turn an algorithm's estimates into states."""

import math
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from keepsight.values import Box, Observation, State
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.frame import Frame
from keepsight_trackers.supervisor.motion import Motion
from keepsight_trackers.supervisor.search import Search
from keepsight_trackers.usual import Usual

R = TypeVar("R")
Looks = Generator[View[Any], Estimate, R]
"""Yields each view that the algorithm is to locate, and is sent the estimate. So many targets' looks share batches."""

SURE, SEEN, GLIMPSED = 0.7, 0.5, 0.25
"""The confidences above which a target is taken up at a new place, is TRACKING, and is still followed by its box."""
LOST_AFTER_US = 1_000_000
LARGE_MOVE = 0.5
"""In box sizes. A smaller move is left to the algorithm's own search, which does better with no help."""
SURVEY_EVERY, MOST_RIVALS, RIVAL_MARGIN = 45, 3, 0.1
LOCAL = 1.0


class Rival(NamedTuple):
    """A look-alike, known to be one since the target was in sight elsewhere. Its place is on the ground."""

    place: complex
    confidence: float


class Track:
    """Unsupervised, every estimate is taken, and the rest is only reported."""

    def __init__(self, algorithm: Algorithm[Any], frame: Frame, box: Box, *, supervised: bool) -> None:
        self.algorithm = algorithm
        self._target = algorithm.start(frame, box)
        self._supervised = supervised
        self._motion, self._search = Motion(frame, box, watch_camera=supervised), Search(frame, box)
        self._rivals: list[Rival] = []
        # A filter learned from one flat colour matches any other flat patch perfectly.
        self._featureless = frame.is_flat(box)
        self._unseen_us = 0
        self._lesson: View[Any] | None = None
        # A target that is gone by its second frame must already have a peak to fall short of.
        [itself] = algorithm.locate([View(self._target, frame, box)])
        self._usual = Usual(itself.peak * algorithm.later_share)
        self.first = self._report(itself._replace(box=box), State.TRACKING, 1.0)
        """The observation of the frame that the target started on."""

    def follow(self, frame: Frame) -> Looks[Observation]:
        """Find the target in the next frame."""
        was_lost = self._unseen_us > LOST_AFTER_US
        self._unseen_us += self._motion.advance(frame)
        last, move = frame.nearest(self._motion.box), self._motion.predict() if self._supervised else 0j
        expected = frame.nearest(self._motion.box.moved(move.real, move.imag)) if _is_large(move, last) else last
        estimate = yield View(self._target, frame, expected)
        confidence = self._confidence(estimate)
        if confidence > (SURE if was_lost else SEEN) or not self._supervised:
            return self._accept(frame, estimate)
        if expected != last:
            again = yield View(self._target, frame, last)
            if self._confidence(again) > (SURE if was_lost else SEEN):
                return self._accept(frame, again)
        if not self._featureless and (found := (yield from self._find(frame, expected))):
            return self._accept(frame, found)
        if confidence > GLIMPSED:
            expected = Box.from_center(*estimate.box.center, expected.width, expected.height)
            self._motion.place(expected)
        state = State.LOST if self._unseen_us > LOST_AFTER_US else State.COASTING
        return self._report(estimate._replace(box=expected), state, min(confidence, SEEN))

    def take_lesson(self) -> View[Any] | None:
        """The sighting that is still to be learned from, handed out once."""
        lesson, self._lesson = self._lesson, None
        return lesson

    def survey(self, lesson: View[Any]) -> Looks[None]:
        """After a lesson: keep the search's picture fresh and, now and then, look for a rival."""
        if not self._supervised:
            return
        _, frame, box = lesson
        self._search.learn(frame, box)
        self._search.start_over()
        if self._usual.count % SURVEY_EVERY != 3:
            return
        pan = self._motion.pan
        if place := self._search.propose(frame, box, pan, math.hypot(frame.width, frame.height), clear=2):
            estimate = yield View(self._target, frame, place)
            if not estimate.box.overlap(box):
                rival = Rival(complex(*estimate.box.center) - pan, self._confidence(estimate))
                others = [each for each in self._rivals if _is_large(each.place - rival.place, box)]
                self._rivals = [*others, rival][-MOST_RIVALS:]
        self._search.start_over()

    def _find(self, frame: Frame, expected: Box) -> Looks[Estimate | None]:
        """Verify one place, within a reach that takes in the whole frame by the time that the target is LOST."""
        widening = min(self._unseen_us / LOST_AFTER_US, 1)
        reach = 2 * max(expected.width, expected.height) + widening * math.hypot(frame.width, frame.height)
        pan = self._motion.pan
        if not (place := self._search.propose(frame, expected, pan, reach, clear=LOCAL)):
            return None
        found = yield View(self._target, frame, place)
        if (confidence := self._confidence(found)) <= SURE:
            return None
        # It may be a rival that matched as well, unless that is still at its own place.
        rivals = [rival for rival in self._rivals if rival.confidence + RIVAL_MARGIN >= confidence]
        for rival in rivals:
            at = rival.place + pan
            there = yield View(self._target, frame, frame.nearest(Box.from_center(at.real, at.imag, *place[2:])))
            if there.box.overlap(found.box) or self._confidence(there) <= SEEN:
                return None
        return (yield View(self._target, frame, place)) if rivals else found

    def _accept(self, frame: Frame, estimate: Estimate) -> Observation:
        confidence = self._confidence(estimate)
        self._motion.place(estimate.box)
        self._usual.add(estimate.peak)
        self._unseen_us, self._lesson = 0, View(self._target, frame, estimate.box)
        return self._report(estimate, State.TRACKING, confidence)

    def _confidence(self, estimate: Estimate) -> float:
        """0 for no peak, `SEEN` at the algorithm's threshold and 1 from the target's usual peak up; linear between."""
        share, threshold = min(self._usual.share(estimate.peak), 1.0), self.algorithm.seen_above
        if self._featureless:
            return 0.0
        if share < threshold:
            return SEEN * share / threshold
        return SEEN + (1 - SEEN) * (share - threshold) / (1 - threshold)

    def _report(self, estimate: Estimate, state: State, confidence: float) -> Observation:
        iterations = self._target.take_iterations()
        return Observation(estimate.box, state, confidence, self._motion.velocity, iterations, estimate.peak)


def _is_large(move: complex, box: Box) -> bool:
    return abs(move) > LARGE_MOVE * math.sqrt(box.width * box.height)
