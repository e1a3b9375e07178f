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

SEEN, PROMISING, GLIMPSED = 0.5, 0.4, 0.25
"""The confidences above which a target is TRACKING, is worth a closer look, and is still followed by its box."""
NEAR_BAR = 0.61
"""What it takes to be found again near the expected place."""
CLUTTER_MARGIN, CLUTTER_RATE = 0.38, 0.08
"""Far from it, a candidate must at first be certain, and later stand this far above the mean of those that failed."""
LIKENESS_WEIGHT, FAIR_LIKENESS = 0.35, 0.4
RIVAL_MARGIN, CERTAIN = 0.1, 0.88
"""A candidate must beat any look-alike met since the last sighting by the first, unless it reaches the second."""
SLACK, FAR = 0.5, 2.0
"""Distances in box sizes. A move within the first is left to the algorithm's own search, which does best unaided."""
LOST_AFTER_US, SUSPECT_AFTER_US = 1_000_000, 100_000
GONE_AFTER_US, GONE_PAUSE_US = 10_000_000, 90_000
"""Most targets leave for good, and searching costs several times what tracking does. So after the first, it pauses."""
REMEMBER_EVERY = 8


class Glimpse(NamedTuple):
    """An estimate, and how many box sizes it lies from where the algorithm was told to look."""

    estimate: Estimate
    confidence: float
    jump: float

    @property
    def is_near(self) -> bool:
        """Whether a coasting box may go there."""
        return self.jump < (2 * SLACK if self.confidence > PROMISING else SLACK)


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
        self._unseen_us = self._searched_us = 0
        self._rival, self._suspicion, self._clutter = 0.0, 0.0, SEEN
        self._lesson: View[Any] | None = None
        # A target that is gone by its second frame must already have a peak to fall short of.
        [itself] = algorithm.locate([View(self._target, frame, box)])
        self._usual, self._glimpse = Usual(itself.peak * algorithm.later_share), Glimpse(itself, 1.0, 0.0)
        self.first = self._report(itself._replace(box=box), State.TRACKING, 1.0)
        """The observation of the frame that the target started on."""

    def follow(self, frame: Frame) -> Looks[Observation]:
        """Find the target in the next frame: where it should be, else where it was, else anywhere within reach."""
        self._unseen_us += (step_us := self._motion.advance(frame))
        last, move = frame.nearest(self._motion.box), self._motion.predict() if self._supervised else 0j
        expected = last
        if _sizes(move, last) > SLACK:
            expected = frame.nearest(self._motion.box.moved(move.real, move.imag))
        if GONE_AFTER_US < self._searched_us < self._unseen_us < self._searched_us + GONE_PAUSE_US:
            return self._coast(expected, self._glimpse._replace(jump=math.inf), step_us)
        glimpses, self._searched_us = [], self._unseen_us
        for place in dict.fromkeys([expected, last]):
            estimate = yield View(self._target, frame, place)
            glimpses.append(glimpse := Glimpse(estimate, self._confidence(estimate), _distance(place, estimate.box)))
            if not self._supervised or self._holds(frame, estimate, max(self._suspicion, glimpse.jump - SLACK)):
                return self._accept(frame, estimate)
        if not self._featureless and (found := (yield from self._find(frame, expected, glimpses))):
            return self._accept(frame, found)
        self._glimpse = max(glimpses, key=lambda each: (each.is_near, each.confidence))
        return self._coast(expected, self._glimpse, step_us)

    def take_lesson(self) -> View[Any] | None:
        """The sighting that the algorithm is still to learn from, handed out once."""
        lesson, self._lesson = self._lesson, None
        if lesson and self._supervised and self._usual.count % REMEMBER_EVERY == 0:
            self._surroundings = Surroundings(lesson.frame, lesson.box, self._motion.pan)
        return lesson

    def _find(self, frame: Frame, expected: Box, glimpses: list[Glimpse]) -> Looks[Estimate | None]:
        """Try what a glimpse jumped to, and one proposal. The reach is the whole frame once the target is LOST."""
        widening = min(self._unseen_us / LOST_AFTER_US, 1)
        reach = FAR * max(expected.width, expected.height) + widening * math.hypot(frame.width, frame.height)
        jumps = [each.estimate.box for each in glimpses if each.jump > SLACK and each.confidence > PROMISING]
        clutter = glimpses[0].confidence
        for place in filter(None, [*jumps[:1], self._search.propose(frame, expected, reach, self._motion.pan)]):
            found = yield View(self._target, frame, place)
            # An algorithm judges best what is in the middle of its search.
            if self._confidence(found) > PROMISING and _distance(place, found.box) > SLACK / 2:
                found = yield View(self._target, frame, found.box)
            far_bar = CERTAIN + widening * min(self._clutter + CLUTTER_MARGIN - CERTAIN, 0)
            if self._holds(frame, found, 1, far_bar if _distance(expected, found.box) > FAR else None):
                return found
            clutter = self._confidence(found)
        if clutter:  # a blank picture says nothing of the scene
            self._clutter += CLUTTER_RATE * (clutter - self._clutter)
        return None

    def _holds(self, frame: Frame, estimate: Estimate, suspicion: float, far_bar: float | None = None) -> bool:
        """Whether this is the target. Suspicion, full at 1, comes from a gap in the track or a jump."""
        confidence = self._confidence(estimate)
        if confidence <= SEEN or suspicion < 0.25:
            return confidence > SEEN
        if self._surroundings.include(frame, estimate.box, self._motion.pan):
            self._rival = max(self._rival, min(confidence + RIVAL_MARGIN, CERTAIN))
            return False
        if confidence <= self._rival:
            return False
        likeness = self._search.likeness(frame, estimate.box)
        if far_bar:
            return confidence + LIKENESS_WEIGHT * (likeness - FAIR_LIKENESS) > far_bar
        # Where it was expected, a target may have changed its pose or its light. Only plain unlikeness counts.
        penalty = LIKENESS_WEIGHT * max(-FAIR_LIKENESS - likeness, 0)
        return confidence > SEEN + min(suspicion, 1) * (NEAR_BAR - SEEN + penalty)

    def _coast(self, box: Box, glimpse: Glimpse, step_us: int) -> Observation:
        followed = glimpse.confidence if glimpse.is_near else 0
        if followed > GLIMPSED:
            sides, most = (
                zip(glimpse.estimate.box[2:], self._motion.seen_size, strict=True),
                self.algorithm.unseen_growth,
            )
            width, height = (min(max(side, seen / most), seen * most) for side, seen in sides)
            box = Box.from_center(*glimpse.estimate.box.center, width, height)
            self._motion.place(box, seen=False)
        self._suspicion += max(1 - followed / SEEN, 0) * step_us / SUSPECT_AFTER_US
        state = State.LOST if self._unseen_us > LOST_AFTER_US else State.COASTING
        return self._report(glimpse.estimate._replace(box=box), state, min(glimpse.confidence, SEEN))

    def _accept(self, frame: Frame, estimate: Estimate) -> Observation:
        confidence = self._confidence(estimate)
        self._motion.place(estimate.box, seen=True)
        if self._supervised:
            self._search.learn(frame, estimate.box, confidence)
        self._rival, self._suspicion, self._clutter = 0.0, 0.0, SEEN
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


def _distance(start: Box, end: Box) -> float:
    return _sizes(complex(*end.center) - complex(*start.center), start)


def _sizes(move: complex, box: Box) -> float:
    return abs(move) / math.sqrt(box.width * box.height)
