"""A target's box from a click on it.

Boxes of many sizes, shapes and offsets are scored for how much each looks like one whole thing, and averaged by their
scores. The weights are a softmax regression on the benchmark footage, rounded; docs/input.md says how well they do.
"""

import math

import cv2
import numpy as np

from keepsight.images import Array, RawImage
from keepsight.thermal import Levels
from keepsight.values import Box

SIDE, TARGET_SIDE, RING = 48, 16, 4
"""In a patch's pixels: its own side, that of the square that it is scaled for, and the margin around a candidate."""
SIZES = 0.01 * 2 ** (np.arange(12) / 2)
"""Of that square, in shares of the root of the frame's area."""
USUAL_SIZE = 0.05
LEAST_SIDE = 4

_HALVES = (4, 5, 6, 7, 8, 10, 12, 14)
_CANDIDATES = np.array(
    [
        (SIDE // 2 + dx * round(a / 4) - a, SIDE // 2 + dy * round(b / 4) - b, 2 * a, 2 * b)
        for a in _HALVES
        for b in _HALVES
        for dx in (-1, 0, 1)
        for dy in (-1, 0, 1)
        if 48 <= a * b <= 100
    ]
)
"""(candidates, 4) boxes in a patch. Their areas span the step from one of `SIZES` to the next."""
_X, _Y, _WIDTH, _HEIGHT = _CANDIDATES.T
_OFF_CENTRE = ((_X - SIDE / 2) / _WIDTH + 0.5) ** 2 + ((_Y - SIDE / 2) / _HEIGHT + 0.5) ** 2
_LUMA_BINS, _CHROMA_BINS = (-1.5, -0.7, 0, 0.7, 1.5), (-0.6, 0.6)


def estimate_box(image: RawImage, levels: Levels | None, x: float, y: float) -> Box:
    """The box of the thing at (x, y). The cost does not depend on the frame's size."""
    unit, boxes, scores = math.sqrt(image.width * image.height), [], []
    for size in SIZES:
        step = size * unit / TARGET_SIDE
        region = Box.from_center(x, y, SIDE * step, SIDE * step)
        doubled = image.sample(region, (2 * SIDE, 2 * SIDE), levels)
        patch = cv2.cvtColor(cv2.resize(doubled, (SIDE, SIDE), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2YCrCb)
        pixels = patch * np.array([1, 2, 2], np.float32)
        detail, cut = _edges(pixels)
        evidence = 3 * _colour_contrast(pixels) + 9 * detail - 2.5 * cut
        unusual = np.log(np.sqrt(_WIDTH * _HEIGHT) * step / unit / USUAL_SIZE) ** 2
        upright = np.log(_HEIGHT / _WIDTH)
        scores.append(evidence - unusual + upright - 0.2 * upright**2 - 2 * _OFF_CENTRE)
        boxes.append(_CANDIDATES * step + (region.x, region.y, 0, 0))
    score, box = np.concatenate(scores), np.concatenate(boxes)
    weights = np.exp(score - score.max())
    middle = np.average(box[:, :2] + box[:, 2:] / 2, 0, weights).clip(0, image.size)
    sides = np.exp(np.average(np.log(box[:, 2:]), 0, weights)).clip(LEAST_SIDE, image.size)
    return Box.from_center(*middle.tolist(), *sides.tolist())


def _colour_contrast(pixels: Array) -> Array:
    """For each candidate, the log of the Hellinger distance, squared, between its colours and its margin's."""
    # Bins follow the patch's own spread, so that haze and dusk change little.
    luma, red, blue = cv2.split((pixels - pixels.mean((0, 1))) / (pixels.std((0, 1)) + np.array([4, 8, 8])))
    bins = 9 * np.digitize(luma, _LUMA_BINS) + 3 * np.digitize(red, _CHROMA_BINS) + np.digitize(blue, _CHROMA_BINS)
    counts = cv2.integral(np.eye(9 * (len(_LUMA_BINS) + 1), dtype=np.uint8)[bins])
    inside = _sums(counts, _X, _Y, _WIDTH, _HEIGHT)
    margin = _sums(counts, _X - RING, _Y - RING, _WIDTH + 2 * RING, _HEIGHT + 2 * RING) - inside
    alike = np.sqrt(inside * margin).sum(1) / np.sqrt(inside.sum(1) * margin.sum(1))
    return np.asarray(np.log(1.01 - alike))


def _edges(pixels: Array) -> tuple[Array, Array]:
    """For each candidate, the log strength of the edges inside it, and of those that run on beyond its sides."""
    upright, level = (np.linalg.norm(cv2.Sobel(pixels, -1, *order), axis=2) for order in ((1, 0), (0, 1)))
    inside = _sums(cv2.integral(np.hypot(upright, level)), _X, _Y, _WIDTH, _HEIGHT) / (_WIDTH * _HEIGHT)
    uprights, levels, depth = cv2.integral(upright), cv2.integral(level), RING - 1
    beyond = [_sums(levels, x, _Y, depth, _HEIGHT) / (depth * _HEIGHT) for x in (_X - depth, _X + _WIDTH)]
    beyond += [_sums(uprights, _X, y, _WIDTH, depth) / (depth * _WIDTH) for y in (_Y - depth, _Y + _HEIGHT)]
    noise = 8
    return np.log(inside + noise), np.log(np.add(beyond, noise)).mean(0)


def _sums(integral: Array, x: Array, y: Array, width: Array | int, height: Array | int) -> Array:
    right, bottom = np.add(x, width), np.add(y, height)
    return np.asarray(integral[bottom, right] - integral[y, right] - integral[bottom, x] + integral[y, x])
