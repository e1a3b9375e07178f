"""A sighting warped into a patch, with the outline that lets it be laid over another."""

import functools
import math
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.images import Pixels
from keepsight.values import Box
from keepsight_trackers.siamese.networks.network import TEMPLATE_SIDE, context_side
from keepsight_trackers.training.subjects import Sighting

KNOTS = 28
"""Pixels between the knots of a non-rigid warp."""


class Pose(NamedTuple):
    """How a subject lies in a patch. `zoom` and `stretch` are logarithms, and `bend` is in pixels."""

    turn: float = 0
    stretch: float = 0
    facing: int = 1
    zoom: float = 0
    shear: float = 0
    bend: float = 0
    x: float = 0
    y: float = 0

    @classmethod
    def any(cls, rng: np.random.Generator) -> Self:
        """Mostly upright, but a view from above may have any heading."""
        turn = rng.uniform(-math.pi, math.pi) if rng.random() < 0.1 else rng.normal(0, 0.05)
        return cls(turn, rng.normal(-0.05, 0.15), int(rng.choice([-1, 1])))

    def varied(self, rng: np.random.Generator, amount: float) -> Self:
        """The pose some frames later."""
        turn, stretch, zoom, shear = amount * rng.normal(0, (0.14, 0.09, 0.13, 0.08))
        bend = amount * rng.uniform(0, 4)
        return self._replace(turn=self.turn + turn, stretch=self.stretch + stretch, zoom=zoom, shear=shear, bend=bend)

    def moved(self, x: float, y: float) -> Self:
        """Away from the patch's middle."""
        return self._replace(x=x, y=y)

    def mirrored(self) -> Self:
        """Facing the other way."""
        return self._replace(facing=-self.facing)

    def linear(self) -> NDArray[np.float64]:
        """The 2 × 2 matrix of all but the zoom."""
        cos, sin, wide = math.cos(self.turn), math.sin(self.turn), math.exp(self.stretch)
        return np.array([[cos, -sin], [sin, cos]]) @ np.array([[self.facing * wide, self.shear], [0, 1 / wide]])


class Layer(NamedTuple):
    """A patch, how much of each pixel is the subject (0 to 1), and the subject's box."""

    pixels: Pixels
    cover: NDArray[np.float32]
    box: Box

    def over(self, background: Pixels) -> Self:
        """The subject on another background."""
        blend = cv2.blendLinear(self.pixels, background, self.cover, 1 - self.cover)
        return self._replace(pixels=np.asarray(blend, np.uint8))

    def behind(self, other: "Layer") -> Self:
        """Less what the other subject hides."""
        return self._replace(cover=self.cover * (1 - other.cover))


def render(
    sighting: Sighting, pose: Pose, side: int, rng: np.random.Generator, *, cut_out: bool, beyond: Pixels | None = None
) -> Layer:
    """At the scale that a tracker would cut it. `cut_out` follows the subject's outline; otherwise it is an oval.

    `beyond` is what shows outside the sighting's picture, in place of its mean colour.
    """
    box, (mask, outline) = sighting.box, sighting.silhouette if cut_out else sighting.oval()
    linear, points = pose.linear(), (outline - 0.5) * (box.width, box.height)
    turned = points @ linear.T
    scale = math.exp(pose.zoom) * TEMPLATE_SIDE / context_side(*np.ptp(turned, axis=0))
    origin = np.array([pose.x, pose.y]) + side / 2 - scale * (turned.min(0) + turned.max(0)) / 2

    knots = rng.standard_normal((side // KNOTS + 1, side // KNOTS + 1, 2), np.float32) * np.float32(pose.bend)
    bends = cv2.resize(knots, (side, side), interpolation=cv2.INTER_CUBIC)
    inverse = np.linalg.inv(scale * linear)
    places = cv2.transform(_pixel_centres(side) + bends, np.column_stack([inverse, -inverse @ origin]))
    picture = sighting.picture.pixels
    to_picture = np.array([[1, 0, box.center[0] - 0.5], [0, 1, box.center[1] - 0.5]])
    border, fill = cv2.BORDER_CONSTANT if beyond is None else cv2.BORDER_TRANSPARENT, cv2.mean(picture[::16, ::16])
    pixels = cv2.remap(picture, cv2.transform(places, to_picture), None, cv2.INTER_LINEAR, beyond, border, fill)
    rows, columns = mask.shape
    to_mask = np.array([[columns / box.width, 0, (columns - 1) / 2], [0, rows / box.height, (rows - 1) / 2]])
    cover = cv2.remap(mask, cv2.transform(places, to_mask), None, cv2.INTER_LINEAR)

    landed = scale * turned + origin
    column, row = landed.clip(0, side - 1).astype(int).T
    landed -= bends[row, column]
    bounds = Box(*landed.min(0), *np.ptp(landed, axis=0).clip(min=4))
    return Layer(np.asarray(pixels, np.uint8), np.asarray(cover, np.float32), bounds)


@functools.cache
def _pixel_centres(side: int) -> NDArray[np.float32]:
    steps = np.arange(side, dtype=np.float32) + 0.5
    return np.dstack(np.meshgrid(steps, steps))
