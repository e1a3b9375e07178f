"""The things that a network is trained on: objects in stills, and targets in annotated sequences."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.errors import BadInputError
from keepsight.images import Pixels
from keepsight.values import Box
from keepsight_trackers.frame import Frame

MASK_SIDE, MASK_MARGIN = 56, 10
DECODED_PICTURES = 2400


@dataclass(frozen=True, eq=False)
class Picture:
    """Kept compressed, so that a large set fits in memory."""

    encoded: bytes

    @property
    def pixels(self) -> Pixels:
        """BGR, kept for a while."""
        return _recently_decoded(self)

    def decode(self) -> Pixels:
        """BGR. Raises `BadInputError`."""
        pixels = cv2.imdecode(np.frombuffer(self.encoded, np.uint8), cv2.IMREAD_COLOR) if self.encoded else None
        if pixels is None:
            raise BadInputError("the file is not a picture")
        return np.asarray(pixels, np.uint8)


_recently_decoded = functools.lru_cache(DECODED_PICTURES)(Picture.decode)


class Shape(NamedTuple):
    """How much of each cell of a box is the subject, and points (x, y) around the subject in shares of the box."""

    mask: NDArray[np.float32]
    outline: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Sighting:
    """A subject in one picture."""

    picture: Picture
    box: Box

    @property
    def side(self) -> float:
        """The side of a square of the box's area."""
        return math.sqrt(self.box.width * self.box.height)

    def part(self, rng: np.random.Generator) -> Self:
        """A piece of the subject, most often its top, as a head is of a person."""
        x, y, width, height = self.box
        side = min(max(rng.uniform(0.3, 0.7) * min(width, height), 24), width, height)
        tall = min(side * math.exp(rng.normal(0.15, 0.25)), height)
        left, top = rng.beta(2, 2) * (width - side), rng.random() ** 3 * (height - tall)
        return type(self)(self.picture, Box(x + left, y + top, side, tall))

    def scenery(self, rng: np.random.Generator, side: int) -> Pixels:
        """Any square of the picture."""
        frame = Frame(self.picture.pixels)
        span = min(frame.width, frame.height) * rng.uniform(0.3, 1)
        x, y = rng.uniform(0, (frame.width - span, frame.height - span))
        return frame.patch(Box(x, y, span, span), side, side)

    @staticmethod
    @functools.cache
    def oval() -> Shape:
        """A guess at any subject's shape: between an ellipse and the box, with a soft edge."""
        steps = abs(np.linspace(-1, 1, MASK_SIDE)) ** 3
        mask = (4 * (1.2 - steps - steps[:, None])).clip(0, 1).astype(np.float32)
        circle = np.exp(2j * np.pi * np.arange(24) / 24).view(np.float64).reshape(-1, 2)
        return Shape(mask, 0.5 + np.sign(circle) * abs(circle) ** (2 / 3) / 2)

    @functools.cached_property
    def silhouette(self) -> Shape:
        """The subject cut from its background by GrabCut, or the oval where that leaves too little."""
        whole = MASK_SIDE + 2 * MASK_MARGIN
        patch = Frame(self.picture.pixels).patch(self.box.scaled(whole / MASK_SIDE), whole, whole)
        labels, inside = np.full((whole, whole), cv2.GC_BGD, np.uint8), np.s_[MASK_MARGIN:-MASK_MARGIN]
        labels[inside, inside] = np.where(self.oval().mask > 0.5, cv2.GC_PR_FGD, cv2.GC_PR_BGD)
        cv2.setRNGSeed(1)
        cv2.grabCut(patch, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
        mask = cv2.medianBlur(labels & 1, 5)[inside, inside]
        if mask.mean() < 0.3:
            return self.oval()
        hull = cv2.convexHull(cv2.findNonZero(mask)).reshape(-1, 2)
        return Shape(
            np.asarray(cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0), np.float32), (hull + 0.5) / MASK_SIDE
        )


class Subject(NamedTuple):
    """One object. Subjects of one `kind` are each other's look-alikes."""

    kind: str
    sightings: list[Sighting]
