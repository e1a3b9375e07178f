"""What the demo scene is made of: a map of countryside, cars and a wood, each painted once."""

import functools
import math

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.images import Pixels

Points = NDArray[np.float64]
Colour = tuple[int, int, int]

# The map repeats from left to right, so a scene can have any length.
MAP_WIDTH, _MAP_HEIGHT = 2400, 1500
LANE = 27
SPRITE_SCALE, SPRITE_SIDE = 3, 312
WOOD_SIDE = 420
_SUN = np.array([0.8, 0.6])

_CROPS = [(66, 132, 96), (84, 158, 128), (104, 182, 204), (78, 112, 142), (60, 118, 78), (96, 170, 170), (74, 146, 108)]
_ROOFS = [(76, 104, 178), (128, 122, 118), (88, 112, 156), (196, 196, 190)]


def road_y(x: float) -> float:
    """The middle of the road."""
    return _MAP_HEIGHT / 2 + 80 * math.sin(math.tau * x / MAP_WIDTH)


def turn(angle: float, scale: float = 1.0) -> Points:
    """A 3 x 3 transform."""
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _shade(colour: Colour, factor: float) -> tuple[float, ...]:
    return (*(min(channel * factor, 255) for channel in colour), 255)


def _fill(image: Pixels, points: Points, colour: tuple[float, ...]) -> None:
    cv2.fillPoly(image, [np.rint(points).astype(np.int32)], colour, cv2.LINE_AA)


def _stroke(image: Pixels, lines: Points, colour: tuple[float, ...], thickness: int) -> None:
    """Draw (lines, points, 2), to a sixteenth of a pixel."""
    cv2.polylines(image, list(np.rint(lines * 16).astype(np.int32)), False, colour, thickness, cv2.LINE_AA, 4)


@functools.cache
def paint_car(paint: Colour) -> Pixels:
    """A car seen from above, heading right, in the middle of a BGRA square."""
    sprite = np.zeros((SPRITE_SIDE, SPRITE_SIDE, 4), np.uint8)

    def panel(outline: list[tuple[float, float]], colour: tuple[float, ...], shift: Points | float = 0) -> None:
        both_sides = np.array(outline + [(x, -y) for x, y in reversed(outline)])
        _fill(sprite, (both_sides + shift) * SPRITE_SCALE + (SPRITE_SIDE - 1) / 2, colour)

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
def paint_map(seed: int) -> Pixels:
    """Two laps of countryside, starting half a lap before x = 0, so that no view reaches the edge."""
    rng = np.random.default_rng(seed)
    image = np.empty((_MAP_HEIGHT, MAP_WIDTH, 3), np.uint8)
    hedges = _paint_fields(image, rng)
    _paint_roads(image)
    grain = cv2.resize(rng.integers(0, 22, (15, 24), np.uint8), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    speckle = rng.integers(106, 128, (_MAP_HEIGHT // 3, MAP_WIDTH // 3), np.uint8)
    grain = cv2.add(grain, cv2.resize(speckle, image.shape[1::-1]))
    cv2.multiply(image, cv2.cvtColor(grain, cv2.COLOR_GRAY2BGR), image, scale=1 / 128)
    houses = np.array([(x, road_y(x) + rng.choice([-150, 150])) for x in (260, 720, 880, 1420, 1800, 1960)])
    for house in houses:
        _paint_house(image, house, rng)
    woods = rng.uniform(0, image.shape[1::-1], (9, 1, 2)) + rng.normal(0, 55, (9, 22, 2))
    for x, y in np.concatenate([hedges, *woods]):
        clear = abs(y - road_y(x)) > 100 and np.hypot(*(houses - (x, y)).T).min() > 95
        if clear and 60 < x < MAP_WIDTH - 60 and 50 < y < _MAP_HEIGHT - 60:
            radius, leaves, outlines = _plan_tree(rng)
            _cast_shadow(image, (x, y) + outlines[0] + 0.6 * radius * _SUN)
            _paint_crown(image, np.array([x, y]), radius, leaves, outlines)
    return np.hstack([image[:, MAP_WIDTH // 2 :], image, image[:, : MAP_WIDTH // 2]])


@functools.cache
def paint_wood() -> Pixels:
    """Trees that meet over the road, in a BGRA square."""
    rng, sprite = np.random.default_rng(0), np.zeros((WOOD_SIDE, WOOD_SIDE, 4), np.uint8)
    places = np.mgrid[-150:151:25, -150:151:25].reshape(2, -1).T + rng.uniform(-7, 7, (169, 2))
    _fill(sprite, WOOD_SIDE / 2 + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (158, 100), _shade(_CROPS[4], 0.5))
    for place in rng.permutation(places[(abs(places / (175, 165)) ** 4).sum(1) < 1]):
        _paint_crown(sprite, WOOD_SIDE / 2 + place, *_plan_tree(rng))
    return sprite


def _paint_fields(image: Pixels, rng: np.random.Generator) -> Points:
    """Cover the image with fields. Returns places for trees along their edges."""
    corners = np.dstack(np.meshgrid(np.linspace(0, MAP_WIDTH, 7), np.linspace(0, _MAP_HEIGHT, 5)))
    corners[1:-1, 1:-1] += rng.uniform(-80, 80, (3, 5, 2))
    corners[2, :, 1] = [road_y(x) for x in corners[2, :, 0]]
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
    track = np.array([[(x, 0), (x, _MAP_HEIGHT)] for x in (0, MAP_WIDTH)], float)
    _stroke(image, track, (134, 166, 184), 44)
    road = np.array([[(x, road_y(x)) for x in range(-30, MAP_WIDTH + 60, 30)]])
    for colour, half_width in ((_CROPS[6], 82), ((140, 162, 172), 65), ((98, 94, 92), 2 * LANE + 5)):
        _fill(image, np.concatenate([road[0] - (0, half_width), road[0, ::-1] + (0, half_width)]), colour)
    _stroke(image, road + np.array([[(0, -2 * LANE)], [(0, 2 * LANE)]]), (206, 210, 210), 2)
    _stroke(image, road[0, :-1].reshape(-1, 2, 2), (214, 220, 222), 2)


def _cast_shadow(image: Pixels, outline: Points) -> None:
    left, top, width, height = cv2.boundingRect(outline.astype(np.int32))
    ground = image[top - 4 : top + height + 4, left - 4 : left + width + 4]
    light = np.full_like(ground, 255)
    _fill(light, outline - (left - 4, top - 4), (170, 150, 140))
    ground[:] = cv2.multiply(ground, cv2.blur(light, (5, 5)), scale=1 / 255)


def _paint_house(image: Pixels, middle: Points, rng: np.random.Generator) -> None:
    axes = turn(rng.uniform(-0.25, 0.25))[:2, :2] * rng.uniform((42, 28), (60, 36))
    a, b, c, d = outline = middle + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ axes.T
    left, right, roof = middle - 0.5 * axes[:, 0], middle + 0.5 * axes[:, 0], _ROOFS[rng.integers(len(_ROOFS))]
    _fill(image, middle + 1.4 * (outline - middle), (150, 168, 176))
    _cast_shadow(image, outline + 14 * _SUN)
    slopes = [a, b, right, left], [b, c, right], [c, d, left, right], [d, a, left]
    for slope, light in zip(slopes, (1.1, 0.72, 0.85, 1.2), strict=True):
        _fill(image, np.array(slope), _shade(roof, light))


def _plan_tree(rng: np.random.Generator) -> tuple[float, Colour, Points]:
    """Its radius, its colour, and the outlines of four layers of leaves."""
    radius, leaves = (
        rng.uniform(14, 27),
        (int(rng.integers(38, 52)), int(rng.integers(84, 104)), int(rng.integers(42, 70))),
    )
    angles = np.linspace(0, math.tau, 22, endpoint=False)
    outlines = np.stack([np.cos(angles), np.sin(angles)], axis=1) * rng.uniform(0.82, 1.08, (4, 22, 1)) * radius
    return radius, leaves, outlines


def _paint_crown(image: Pixels, middle: Points, radius: float, leaves: Colour, outlines: Points) -> None:
    for outline, size in zip(outlines, (1, 0.8, 0.55, 0.3), strict=True):
        _fill(image, middle + size * outline - 0.45 * (1 - size) * radius * _SUN, _shade(leaves, 1.65 - 0.85 * size))
