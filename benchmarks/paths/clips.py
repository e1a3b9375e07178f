"""The cases that are timed, and footage for each: cars of a chosen size and number on drifting ground."""

import functools
import math
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from keepsight import Box
from keepsight.scenery import SPRITE_SCALE, SPRITE_SIDE, paint_car, paint_map
from keepsight.sources import Picture
from keepsight.values import DEFAULT_FRAME_US
from keepsight.video import VideoWriter

DRAWN = 8
"""Pictures that are drawn. A clip plays them back and forth, since 4K ones take 25 MB each."""
TAIL = 4
"""Frames after the timed ones, so that a pipeline is still full when the clock is read."""


class Case(NamedTuple):
    size: tuple[int, int] = (1280, 720)
    box: int = 64
    """A target's width. It is about half as high."""
    targets: int = 1
    lost_s: int = 0
    """If not 0, the cars vanish after the second frame, and this many seconds go by."""
    lead: int = 6
    """Frames before the timed ones."""
    timed: int = 30
    """A multiple of the intervals at which trackers train."""


UHD = 3840, 2160
CASES = {
    "base": Case(),
    "240p": Case(size=(426, 240)),
    "4K": Case(size=UHD),
    "8 px box": Case(box=8),
    "800 px box, 4K": Case(size=UHD, box=800),
    "50 targets": Case(targets=50, lead=2, timed=10),
    "lost": Case(lost_s=2),
    "lost for 10 s": Case(lost_s=10),
}


class Clip:
    """A case's pictures, the boxes on the first, and the first car's box in each."""

    def __init__(self, case: Case, folder: Path):
        self.case, self._folder = case, folder
        width, height = case.size
        self._ground = cv2.resize(paint_map(0)[:720, :1280], case.size)
        half = np.array([19, 40]) * SPRITE_SCALE
        (top, left), (bottom, right) = SPRITE_SIDE // 2 - half, SPRITE_SIDE // 2 + half
        body = paint_car((44, 40, 214))[top:bottom, left:right]
        self._car = cv2.resize(body, (case.box, math.ceil(case.box * 0.475)), interpolation=cv2.INTER_AREA)
        across = math.ceil(math.sqrt(case.targets))
        down = math.ceil(case.targets / across)
        middles = [((each % across + 0.5) / across, (each // across + 0.5) / down) for each in range(case.targets)]
        self._corners = [(int(x * width - case.box / 2), int(y * height - len(self._car) / 2)) for x, y in middles]
        self.boxes = [Box(x, y, case.box, len(self._car)) for x, y in self._corners]
        draw = functools.cache(self._draw)
        self.pictures, self.truth = [], []
        for index in range(1 + case.lead + case.timed + TAIL):
            gone = case.lost_s > 0 and index > 1
            step = round(abs(math.remainder(index, 2 * (DRAWN - 1))))
            self.pictures.append(Picture(draw(step, gone), index * DEFAULT_FRAME_US + gone * case.lost_s * 10**6))
            self.truth.append(self.boxes[0].moved(step, 0))

    @functools.cached_property
    def file(self):
        """The clip as H.264."""
        path = self._folder / f"{'-'.join(map(str, self.case))}.mp4"
        with closing(VideoWriter(path)) as writer:
            for picture in self.pictures:
                writer.write(picture, {})
        return path

    def _draw(self, step, gone):
        drift = np.array([[1, 0, 0.7 * step], [0, 1, 0.3 * step]])
        image = cv2.warpAffine(self._ground, drift, self.case.size, borderMode=cv2.BORDER_REFLECT)
        for x, y in [] if gone else self._corners:
            under = image[y:, x + step :][: len(self._car), : self.case.box]
            under[:] = under * (1 - self._car[..., 3:] / 255) + self._car[..., :3]
        return image
