"""A picture and the patches cut from it. Only the pixels of a patch are ever converted."""

import math

import cv2
import numpy as np

from keepsight.errors import BadBoxError
from keepsight.images import Array, Colour, RawImage
from keepsight.images import Pixels as Pixels
from keepsight.thermal import Levels
from keepsight.values import Box, Point
from keepsight_trackers.pointing import estimate_box

MIN_TARGET_SIDE = 4


class Frame:
    """A picture in any format, and when it was taken. Raises `BadFrameError` for an array that is not a picture.

    For 16-bit pixels, give each frame of a stream the `levels` of the one before.
    """

    def __init__(self, image: Array | RawImage, time_us: int = 0, levels: Levels | None = None) -> None:
        self.image = RawImage.of(image)
        self.width, self.height = self.image.size
        self.time_us = time_us
        self.levels = self.image.levels(levels)

    def select(self, selection: Box | Point) -> Box:
        """The box that a target starts from. Raises `BadBoxError` if none can."""
        box = self.box_at(*selection) if isinstance(selection, Point) else selection
        self.check(box)
        return box

    def box_at(self, x: float, y: float, radius: float | None = None) -> Box:
        """The square of this radius around a point or, with no radius, the box of what the picture shows there."""
        if not (0 <= x <= self.width and 0 <= y <= self.height):
            raise BadBoxError(f"the point ({x:g}, {y:g}) lies outside the {self.width} x {self.height} frame")
        if radius is None:
            return estimate_box(self.image, self.levels, x, y)
        side = max(2 * radius, MIN_TARGET_SIDE)
        return Box.from_center(x, y, min(side, self.width), min(side, self.height))

    def check(self, box: Box) -> None:
        """Raise `BadBoxError` unless a target can start from this box."""
        size = f"{self.width} x {self.height} frame"
        if box.x >= self.width or box.y >= self.height or box.x + box.width <= 0 or box.y + box.height <= 0:
            raise BadBoxError(f"{box} lies outside the {size}")
        if box.width < 1 or box.height < 1:
            raise BadBoxError(f"a box's sides must be at least 1 pixel; got {box}")
        if box.width > 2 * self.width or box.height > 2 * self.height:
            raise BadBoxError(f"{box} is more than twice as large as the {size}")

    def is_flat(self, box: Box) -> bool:
        """Whether the box and its surroundings are all one colour, as a camera's first frames often are."""
        around = Box.from_center(*box.center, 2 * box.width + 32, 2 * box.height + 32)
        pixels = self.patch(around, 32, 32)
        return bool((pixels == pixels[0, 0]).all())

    def nearest(self, box: Box) -> Box:
        """The box, moved no further than it takes to bring its middle into the frame."""
        x, y = box.center
        return box.moved(min(max(x, 0), self.width) - x, min(max(y, 0), self.height) - y)

    def resized(self, box: Box, factor: float) -> Box:
        """The box grown by `factor`, as far as that leaves it a few pixels across and no larger than the frame."""
        least = MIN_TARGET_SIDE / math.sqrt(box.width * box.height)
        most = min(self.width / box.width, self.height / box.height)
        return box.scaled(min(max(factor, min(least, 1)), max(most, 1)))

    def patch(self, region: Box, width: int, height: int, channels: int = 3, *, fill: Colour | None = None) -> Pixels:
        """`region` resampled to (height, width, 3) BGR, or (height, width) gray.

        What lies outside the frame is the BGR colour `fill` or, with none, a repeat of the border.
        """
        return self.image.sample(region, (width, height), self.levels, gray=channels == 1, fill=fill)

    def preview(self, max_side: int) -> Pixels:
        """The whole picture as BGR, shrunk if need be to fit in a square of this side."""
        scale = max_side / max(self.width, self.height)
        if scale >= 1:
            return self.image.to_bgr(self.levels)
        width, height = max(round(self.width * scale), 1), max(round(self.height * scale), 1)
        whole = Box(0, 0, self.width, self.height)
        if scale >= 0.5:
            return self.patch(whole, width, height)
        doubled = self.patch(whole, 2 * width, 2 * height)  # averaged, so that fine detail does not shimmer
        return np.asarray(cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
