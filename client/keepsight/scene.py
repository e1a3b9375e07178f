"""A drone's view of a red car on a country road, drawn from nothing, with the car's exact box in every frame."""

import functools
import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.values import Box

Pixels = NDArray[np.uint8]
Points = NDArray[np.float64]
Colour = tuple[int, int, int]

# Lengths are in map pixels. The map repeats from left to right, so a scene can have any length.
_MAP_WIDTH, _MAP_HEIGHT = 2400, 1500
_VIEW_WIDTH, _VIEW_HEIGHT = 1280, 720
_LANE = 27
_CAR_LENGTH, _CAR_WIDTH = 80, 38
_SPRITE_SCALE, _SPRITE_SIDE = 3, 312
_SUN = np.array([0.8, 0.6])

_CROPS = [(66, 132, 96), (84, 158, 128), (104, 182, 204), (78, 112, 142), (60, 118, 78), (96, 170, 170), (74, 146, 108)]
_ROOFS = [(76, 104, 178), (128, 122, 118), (88, 112, 156), (196, 196, 190)]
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
    """`frames` BGR pictures at 30 a second. Size and length change what is seen of the scene, not what happens."""

    def __init__(self, width: int = 1280, height: int = 720, frames: int = 300, seed: int = 0) -> None:
        self.width, self.height = width, height
        self._frames = frames
        self._phases = np.random.default_rng(seed).uniform(0, math.tau, 4)
        self._scale = max(width / _VIEW_WIDTH, height / _VIEW_HEIGHT)
        self._map_scale = min(self._scale, 1.0)
        self._map = _shrunk(_paint_map(seed), self._map_scale)
        self._sprites = [_shrunk(_paint_car(paint), min(self._scale / 2, 1.0)) for paint, _, _ in _CARS]

    def __len__(self) -> int:
        return self._frames

    def __iter__(self) -> Iterator[Pixels]:
        return map(self.frame, range(self._frames))

    def frame(self, index: int) -> Pixels:
        """The picture, (height, width, 3)."""
        camera, (places, view_x) = self._camera(index), self._places(index)
        lap = _move(view_x // _MAP_WIDTH * _MAP_WIDTH - _MAP_WIDTH / 2, 0)
        to_frame = camera @ lap @ _turn(0, 2 * _MAP_WIDTH / self._map.shape[1])
        image = _warp(self._map, to_frame, self.width, self.height, cv2.BORDER_REFLECT)
        for sprite, place in zip(self._sprites, places, strict=True):
            side = len(sprite)
            to_car = _turn(0, _SPRITE_SIDE / _SPRITE_SCALE / side) @ _move(-side / 2, -side / 2)
            _paste(image, sprite, camera @ place @ to_car)
        return image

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
            x = target_x + math.remainder(start + speed * index - target_x, _MAP_WIDTH)
            heading = math.atan(_road_y(x + 0.5) - _road_y(x - 0.5)) + (math.pi if speed < 0 else 0)
            places.append(_move(x, _road_y(x)) @ _turn(heading) @ _move(0, _LANE))
        return places, target_x

    def _camera(self, index: int) -> Points:
        """The transform from map to frame. The drone keeps up with the target loosely, swaying and changing height."""
        x = _CARS[0][1] + _CARS[0][2] * index
        sway_x, sway_y, yaw, climb = np.sin(index / np.array([47, 31, 71, 59]) + self._phases)
        to_view = _move(self.width * (0.5 + 0.2 * sway_x), self.height * (0.5 + 0.14 * sway_y))
        return to_view @ _turn(0.1 * yaw - 0.2, self._scale * 1.25**climb * 1.1) @ _move(-x, -_road_y(x))


def _road_y(x: float) -> float:
    return _MAP_HEIGHT / 2 + 80 * math.sin(math.tau * x / _MAP_WIDTH)


def _move(x: float, y: float) -> Points:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _turn(angle: float, scale: float = 1.0) -> Points:
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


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


def _shade(colour: Colour, factor: float) -> tuple[float, ...]:
    return (*(min(channel * factor, 255) for channel in colour), 255)


def _fill(image: Pixels, points: Points, colour: tuple[float, ...]) -> None:
    cv2.fillPoly(image, [np.rint(points).astype(np.int32)], colour, cv2.LINE_AA)


def _stroke(image: Pixels, lines: Points, colour: tuple[float, ...], thickness: int) -> None:
    """Draw (lines, points, 2), to a sixteenth of a pixel."""
    cv2.polylines(image, list(np.rint(lines * 16).astype(np.int32)), False, colour, thickness, cv2.LINE_AA, 4)


@functools.cache
def _paint_car(paint: Colour) -> Pixels:
    """A car seen from above, heading right, in the middle of a BGRA square."""
    sprite = np.zeros((_SPRITE_SIDE, _SPRITE_SIDE, 4), np.uint8)

    def panel(outline: list[tuple[float, float]], colour: tuple[float, ...], shift: Points | float = 0) -> None:
        both_sides = np.array(outline + [(x, -y) for x, y in reversed(outline)])
        _fill(sprite, (both_sides + shift) * _SPRITE_SCALE + (_SPRITE_SIDE - 1) / 2, colour)

    body: list[tuple[float, float]] = [(-40, 10), (-38, 16), (-32, 19), (29, 19), (37, 15), (40, 8)]
    panel(body, (0, 0, 0, 130), 6 * _SUN)
    sprite[:] = cv2.blur(sprite, (9, 9))
    panel(body, _shade(paint, 0.72))
    panel([(-38, 10), (-32, 16), (29, 16), (38, 9)], _shade(paint, 1))
    panel([(21, 8), (36, 6)], _shade(paint, 1.14))
    panel([(-32, 9), (-28, 14.5), (15, 15.5), (20, 8)], (58, 46, 36, 255))
    panel([(-22, 12), (5, 12), (7, 6)], _shade(paint, 1.1))
    panel([(-7, 7), (2, 7)], (84, 70, 58, 255))
    for side in (-11, 11):
        panel([(34, 3), (37.5, 2)], (225, 245, 250, 255), np.array([0.0, side]))
        panel([(-39, 2.5), (-36.5, 3.5)], (20, 20, 130, 255), np.array([0.0, side]))
    return sprite


@functools.lru_cache(maxsize=2)
def _paint_map(seed: int) -> Pixels:
    """Two laps of countryside, starting half a lap before x = 0, so that no view reaches the edge."""
    rng = np.random.default_rng(seed)
    image = np.empty((_MAP_HEIGHT, _MAP_WIDTH, 3), np.uint8)
    hedges = _paint_fields(image, rng)
    _paint_roads(image)
    grain = cv2.resize(rng.integers(0, 22, (15, 24), np.uint8), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    speckle = rng.integers(106, 128, (_MAP_HEIGHT // 3, _MAP_WIDTH // 3), np.uint8)
    grain = cv2.add(grain, cv2.resize(speckle, image.shape[1::-1]))
    cv2.multiply(image, cv2.cvtColor(grain, cv2.COLOR_GRAY2BGR), image, scale=1 / 128)
    houses = np.array([(x, _road_y(x) + rng.choice([-150, 150])) for x in (260, 720, 880, 1420, 1800, 1960)])
    for house in houses:
        _paint_house(image, house, rng)
    woods = rng.uniform(0, image.shape[1::-1], (9, 1, 2)) + rng.normal(0, 55, (9, 22, 2))
    for x, y in np.concatenate([hedges, *woods]):
        clear = abs(y - _road_y(x)) > 100 and np.hypot(*(houses - (x, y)).T).min() > 95
        if clear and 60 < x < _MAP_WIDTH - 60 and 50 < y < _MAP_HEIGHT - 60:
            _paint_tree(image, np.array([x, y]), rng)
    return np.hstack([image[:, _MAP_WIDTH // 2 :], image, image[:, : _MAP_WIDTH // 2]])


def _paint_fields(image: Pixels, rng: np.random.Generator) -> Points:
    """Cover the image with fields. Returns places for trees along their edges."""
    corners = np.dstack(np.meshgrid(np.linspace(0, _MAP_WIDTH, 7), np.linspace(0, _MAP_HEIGHT, 5)))
    corners[1:-1, 1:-1] += rng.uniform(-80, 80, (3, 5, 2))
    corners[2, :, 1] = [_road_y(x) for x in corners[2, :, 0]]
    image[:] = _CROPS[0]
    hedges = []
    for row, column in np.ndindex(4, 6):
        quad = corners[[row, row, row + 1, row + 1], [column, column + 1, column + 1, column]]
        a, b, c, d = np.roll(quad, rng.integers(4), axis=0)
        crop, rows = _CROPS[rng.integers(len(_CROPS))], rng.integers(22, 44)
        _fill(image, quad, _shade(crop, 1))
        furrows = np.stack([np.linspace(a, b, rows), np.linspace(d, c, rows)], axis=1)
        _stroke(image, furrows, _shade(crop, rng.uniform(0.84, 0.93)), 2)
        _stroke(image, np.array([[a, b, c, d, a]]), _shade(_CROPS[4], 0.92), 9)
        hedges.append(a + (b - a) * rng.uniform(0, 1, (12, 1)) + rng.normal(0, 5, (12, 2)))
    return np.concatenate(hedges)


def _paint_roads(image: Pixels) -> None:
    # The farm track hides the seam between laps.
    track = np.array([[(x, 0), (x, _MAP_HEIGHT)] for x in (0, _MAP_WIDTH)], float)
    _stroke(image, track, (134, 166, 184), 44)
    road = np.array([[(x, _road_y(x)) for x in range(-30, _MAP_WIDTH + 60, 30)]])
    for colour, half_width in ((_CROPS[6], 82), ((140, 162, 172), 65), ((98, 94, 92), 2 * _LANE + 5)):
        _fill(image, np.concatenate([road[0] - (0, half_width), road[0, ::-1] + (0, half_width)]), colour)
    _stroke(image, road + np.array([[(0, -2 * _LANE)], [(0, 2 * _LANE)]]), (206, 210, 210), 2)
    _stroke(image, road[0, :-1].reshape(-1, 2, 2), (214, 220, 222), 2)


def _cast_shadow(image: Pixels, outline: Points) -> None:
    left, top, width, height = cv2.boundingRect(outline.astype(np.int32))
    ground = image[top - 4 : top + height + 4, left - 4 : left + width + 4]
    light = np.full_like(ground, 255)
    _fill(light, outline - (left - 4, top - 4), (170, 150, 140))
    ground[:] = cv2.multiply(ground, cv2.blur(light, (5, 5)), scale=1 / 255)


def _paint_house(image: Pixels, middle: Points, rng: np.random.Generator) -> None:
    axes = _turn(rng.uniform(-0.25, 0.25))[:2, :2] * rng.uniform((42, 28), (60, 36))
    a, b, c, d = outline = middle + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ axes.T
    left, right, roof = middle - 0.5 * axes[:, 0], middle + 0.5 * axes[:, 0], _ROOFS[rng.integers(len(_ROOFS))]
    _fill(image, middle + 1.4 * (outline - middle), (150, 168, 176))
    _cast_shadow(image, outline + 14 * _SUN)
    slopes = [a, b, right, left], [b, c, right], [c, d, left, right], [d, a, left]
    for slope, light in zip(slopes, (1.1, 0.72, 0.85, 1.2), strict=True):
        _fill(image, np.array(slope), _shade(roof, light))


def _paint_tree(image: Pixels, middle: Points, rng: np.random.Generator) -> None:
    radius, leaves = (
        rng.uniform(14, 27),
        (int(rng.integers(38, 52)), int(rng.integers(84, 104)), int(rng.integers(42, 70))),
    )
    angles = np.linspace(0, math.tau, 22, endpoint=False)
    outlines = np.stack([np.cos(angles), np.sin(angles)], axis=1) * rng.uniform(0.82, 1.08, (4, 22, 1)) * radius
    _cast_shadow(image, middle + outlines[0] + 0.6 * radius * _SUN)
    for outline, size in zip(outlines, (1, 0.8, 0.55, 0.3), strict=True):
        _fill(image, middle + size * outline - 0.45 * (1 - size) * radius * _SUN, _shade(leaves, 1.65 - 0.85 * size))
