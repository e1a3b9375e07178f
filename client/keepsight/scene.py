"""A drone's view of a red car on a country road, drawn from nothing, with the car's exact box in every frame."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from keepsight.images import Pixels
from keepsight.scenery import (
    LANE,
    MAP_WIDTH,
    SPRITE_SCALE,
    SPRITE_SIDE,
    WOOD_SIDE,
    Colour,
    Points,
    paint_car,
    paint_map,
    paint_wood,
    road_y,
    turn,
)
from keepsight.values import Box

# Lengths are in the map's pixels.
_VIEW_WIDTH, _VIEW_HEIGHT = 1280, 720
_CAR_LENGTH, _CAR_WIDTH = 80, 38
_WOOD_X, _WOOD_CLEAR = 1150, 115
"""The wood's middle, and how far from it a car is wholly hidden."""
# Paint, x on the first frame, and speed along x per frame. The first car is the target.
_CARS: list[tuple[Colour, float, float]] = [
    ((44, 40, 214), 500, 5.0),
    ((232, 232, 228), 820, 5.0),
    ((70, 66, 62), 90, 5.0),
    ((176, 104, 44), 1250, -6.0),
    ((60, 190, 232), 2050, -6.0),
    ((176, 172, 168), 330, -6.0),
]


class Scene:
    """`frames` BGR pictures at 30 a second. Size and length change what is seen of the scene, not what happens.

    With `wood`, the road runs under trees that hide the car for a second and a half, from frame 108.
    """

    def __init__(
        self, width: int = 1280, height: int = 720, frames: int = 300, seed: int = 0, *, wood: bool = False
    ) -> None:
        self.width, self.height = width, height
        self._frames = frames
        self._phases = np.random.default_rng(seed).uniform(0, math.tau, 4)
        self._scale = max(width / _VIEW_WIDTH, height / _VIEW_HEIGHT)
        self._map_scale = min(self._scale, 1.0)
        self._map = _shrunk(paint_map(seed), self._map_scale)
        self._sprites = [_shrunk(paint_car(paint), min(self._scale / 2, 1.0)) for paint, _, _ in _CARS]
        self._wood = _shrunk(paint_wood(), self._map_scale) if wood else None

    def __len__(self) -> int:
        return self._frames

    def __iter__(self) -> Iterator[Pixels]:
        return map(self.frame, range(self._frames))

    def frame(self, index: int) -> Pixels:
        """The picture, (height, width, 3)."""
        camera, (places, view_x) = self._camera(index), self._places(index)
        lap = _move(view_x // MAP_WIDTH * MAP_WIDTH - MAP_WIDTH / 2, 0)
        to_frame = camera @ lap @ turn(0, 2 * MAP_WIDTH / self._map.shape[1])
        image = _warp(self._map, to_frame, self.width, self.height, cv2.BORDER_REFLECT)
        for sprite, place in zip(self._sprites, places, strict=True):
            side = len(sprite)
            to_car = turn(0, SPRITE_SIDE / SPRITE_SCALE / side) @ _move(-side / 2, -side / 2)
            _paste(image, sprite, camera @ place @ to_car)
        if self._wood is not None:
            corner = _move(view_x - _past_wood(view_x) - WOOD_SIDE / 2, road_y(_WOOD_X) - WOOD_SIDE / 2)
            _paste(image, self._wood, camera @ corner @ turn(0, WOOD_SIDE / len(self._wood)))
        return image

    def is_hidden(self, index: int) -> bool:
        """Whether the trees hide all of the red car."""
        return self._wood is not None and abs(_past_wood(self._places(index)[1])) < _WOOD_CLEAR

    def box(self, index: int) -> Box:
        """The upright box around the red car's body."""
        places, _ = self._places(index)
        return _bounds(
            self._camera(index) @ places[0] @ _move(-_CAR_LENGTH / 2, -_CAR_WIDTH / 2), _CAR_LENGTH, _CAR_WIDTH
        )

    def _places(self, index: int) -> tuple[list[Points], float]:
        """Each car's transform to the map, on the lap nearest the target, and the target's x."""
        target_x = _CARS[0][1] + _CARS[0][2] * index
        places = []
        for _, start, speed in _CARS:
            x = target_x + math.remainder(start + speed * index - target_x, MAP_WIDTH)
            heading = math.atan(road_y(x + 0.5) - road_y(x - 0.5)) + (math.pi if speed < 0 else 0)
            places.append(_move(x, road_y(x)) @ turn(heading) @ _move(0, LANE))
        return places, target_x

    def _camera(self, index: int) -> Points:
        """The transform from map to frame. The drone keeps up with the target loosely, swaying and changing height."""
        x = _CARS[0][1] + _CARS[0][2] * index
        sway_x, sway_y, yaw, climb = np.sin(index / np.array([47, 31, 71, 59]) + self._phases)
        to_view = _move(self.width * (0.5 + 0.2 * sway_x), self.height * (0.5 + 0.14 * sway_y))
        return to_view @ turn(0.1 * yaw - 0.2, self._scale * 1.25**climb * 1.1) @ _move(-x, -road_y(x))


def _past_wood(x: float) -> float:
    return math.remainder(x - _WOOD_X, MAP_WIDTH)


def _move(x: float, y: float) -> Points:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _bounds(transform: Points, width: float, height: float) -> Box:
    corners = transform[:2] @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
    return Box.of([*corners.min(1), *np.ptp(corners, axis=1)])


def _shrunk(image: Pixels, scale: float) -> Pixels:
    """Averaged down beforehand, since a warp that shrinks much would flicker."""
    if scale == 1:
        return image
    size = math.ceil(image.shape[1] * scale), math.ceil(image.shape[0] * scale)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def _warp(image: Pixels, transform: Points, width: int, height: int, border: int) -> Pixels:
    # OpenCV puts integer coordinates at pixel centres, and a box puts them at pixel corners.
    matrix = (_move(-0.5, -0.5) @ transform @ _move(0.5, 0.5))[:2]
    return np.asarray(cv2.warpAffine(image, matrix, (width, height), borderMode=border), np.uint8)


def _paste(image: Pixels, sprite: Pixels, transform: Points) -> None:
    """Lay a sprite with premultiplied alpha over the image."""
    x, y, width, height = _bounds(transform, len(sprite), len(sprite))
    left, top = max(int(x), 0), max(int(y), 0)
    under = image[top : max(math.ceil(y + height), 0), left : max(math.ceil(x + width), 0)]
    if under.size:
        over = _warp(sprite, _move(-left, -top) @ transform, under.shape[1], under.shape[0], cv2.BORDER_CONSTANT)
        clear = cv2.cvtColor(255 - over[..., 3], cv2.COLOR_GRAY2BGR)
        under[:] = cv2.add(cv2.multiply(under, clear, scale=1 / 255), cv2.cvtColor(over, cv2.COLOR_BGRA2BGR))
