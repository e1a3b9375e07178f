"""A template and a search patch of one subject, made to differ as two frames of a video do."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keepsight.images import Pixels
from keepsight.values import Box
from keepsight_trackers.siamese.networks.network import TEMPLATE_SIDE
from keepsight_trackers.training import camera
from keepsight_trackers.training.layers import Layer, Pose, render
from keepsight_trackers.training.subjects import Sighting, Subject

PARTS, SWAPPED, CROWDED, MIRRORED = 0.25, 0.5, 0.6, 0.12
"""How often the target is a part of its subject, has a new background, has neighbours of its kind, and is mirrored."""
NEARBY = 20
"""How many sightings of a sequence may lie between a pair's two."""


class Pair(NamedTuple):
    """`size` is the box's width and height in the template. `box` is its middle and size in the search patch."""

    template: Pixels
    search: Pixels
    size: tuple[float, float]
    box: tuple[float, float, float, float]


class Pairs:
    """Draws pairs. Rare kinds of subject are drawn more often than their numbers say."""

    def __init__(self, subjects: Sequence[Subject], occluded: float) -> None:
        self._subjects, self._occluded = subjects, occluded
        counts = Counter(subject.kind for subject in subjects)
        # A small subject is mostly blur once it is enlarged.
        weights = [counts[kind] ** -0.35 * min(seen[0].side / 50, 1) ** 2 for kind, seen in subjects]
        self._cumulative = np.cumsum(weights) / sum(weights)
        self._kinds: dict[str, list[Subject]] = defaultdict(list)
        for subject in subjects:
            self._kinds[subject.kind].append(subject)

    def draw(self, rng: np.random.Generator, side: int) -> Pair:
        """One pair, with a search patch of this side."""
        kind, sightings = self._any(rng)
        index = int(rng.integers(len(sightings)))
        first, soon = sightings[index], sightings[max(index - NEARBY, 0) : index + NEARBY + 1]
        later = soon[rng.integers(len(soon))]
        if whole := len(sightings) > 1 or rng.random() > PARTS:
            swapped = rng.random() < SWAPPED
        else:
            first = later = first.part(rng)
            swapped = rng.random() < SWAPPED / 2
        # A box that is cut out fits the cut, in both patches.
        cut_out, pose = swapped and whole, Pose.any(rng)
        template = render(first, pose.varied(rng, 0.15), TEMPLATE_SIDE, rng, cut_out=cut_out)
        if cut_out and rng.random() < 0.5:
            template = template.over(self._background(rng, TEMPLATE_SIDE))
        shift = rng.uniform(-1, 1, 2) * (side / 2 - 36)
        moved = pose.varied(rng, rng.choice([0.5, 1.0, 1.6])).moved(*shift)
        moved = moved.mirrored() if rng.random() < MIRRORED else moved
        beyond = self._background(rng, side) if not swapped and rng.random() < 0.7 else None
        search = render(later, moved, side, rng, cut_out=cut_out, beyond=beyond)
        scene = search.over(self._background(rng, side)).pixels if swapped else search.pixels
        scene = self._crowd(scene, search, pose, kind, rng)
        patches = camera.film(template.pixels, scene, rng)
        x, y = search.box.center
        box = x - side / 2, y - side / 2, search.box.width, search.box.height
        return Pair(*patches, (template.box.width, template.box.height), box)

    def _any(self, rng: np.random.Generator) -> Subject:
        return self._subjects[min(int(self._cumulative.searchsorted(rng.random())), len(self._subjects) - 1)]

    def _background(self, rng: np.random.Generator, side: int) -> Pixels:
        return self._any(rng).sightings[0].scenery(rng, side)

    def _crowd(self, scene: Pixels, target: Layer, pose: Pose, kind: str, rng: np.random.Generator) -> Pixels:
        """Add look-alikes that stand behind the target, and something that stands before it."""
        side = len(scene)
        for _ in range(rng.integers(1, 3) if rng.random() < CROWDED else 0):
            other = self._kinds[kind][rng.integers(len(self._kinds[kind]))].sightings[0]
            neighbour = self._beside(target.box, other, pose, rng.uniform(0.8, 1.8), side, rng)
            scene = neighbour.behind(target).over(scene).pixels
        if rng.random() < self._occluded:
            occluder = self._any(rng).sightings[0]
            scene = self._beside(target.box, occluder, pose, rng.uniform(0.35, 0.8), side, rng).over(scene).pixels
        return scene

    def _beside(self, box: Box, other: Sighting, pose: Pose, gap: float, side: int, rng: np.random.Generator) -> Layer:
        angle, (x, y) = rng.uniform(0, 2 * math.pi), box.center
        across, down = gap * max(box.width, 40) * math.cos(angle), gap * max(box.height, 40) * math.sin(angle)
        place = pose.varied(rng, 1).moved(x - side / 2 + across, y - side / 2 + down)
        return render(other, place, side, rng, cut_out=True)
