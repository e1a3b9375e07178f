"""One-shot training data: views that the target may yet show, and background, all made from the first frame."""

import math

import cv2
import numpy as np

from keepsight.values import Box
from keepsight_trackers.boosting.haar import PATCH, WIDTH, Floats, Patches, integrate
from keepsight_trackers.boosting.window import REACH, apart, cut, grid
from keepsight_trackers.frame import Frame, Pixels

LESSONS = 25
LABELS = np.tile([-1.0, 1.0], 4)
"""Of the patches of one lesson."""

ROTATION = math.radians(10)
ZOOM = 0.1
SHIFT = 0.03 * PATCH
"""Small, since a prior that puts up with a shift cannot correct it."""
GAIN, OFFSET, NOISE, BLUR = 0.2, 15, 5, 1
WRONG_ZOOM = 1.4

_CENTRE = np.zeros(3)
_NEAR, _FAR = (places[apart(places, _CENTRE), :2] for places in (grid(PATCH // 2), grid(REACH)))


def virtual_lessons(frame: Frame, region: Box, rng: np.random.Generator) -> list[Patches]:
    """Each lesson sets the target and three virtual views of it against four patches that are not it."""
    window, aspect = cut(frame, region), region.width / region.height
    samples = []
    for lesson in range(LESSONS):
        shifted = [_view(window, places[rng.integers(len(places))]) for places in (_NEAR, _FAR, _NEAR)]
        negatives = [*shifted, _view(window, zoom=WRONG_ZOOM if lesson % 2 else 1 / WRONG_ZOOM)]
        positives = [_view(window), *(_virtual_view(window, aspect, rng) for _ in range(3))]
        samples += [sample for pair in zip(negatives, positives, strict=True) for sample in pair]
    integral = integrate(np.pad(np.concatenate(samples), ((0, 0), (0, WIDTH - PATCH))))
    tops = np.arange(len(samples)).reshape(LESSONS, -1) * PATCH
    return [Patches(integral, np.zeros_like(top), top) for top in tops]


def _virtual_view(window: Pixels, aspect: float, rng: np.random.Generator) -> Pixels:
    """The target turned, zoomed, shifted, blurred, lit otherwise and noisy, each by a random amount."""
    angle, zoom, gain, offset = rng.uniform(-1, 1, 4) * (ROTATION, ZOOM, GAIN, OFFSET)
    view = _view(window, rng.uniform(-SHIFT, SHIFT, 2), 1 + zoom, angle, aspect)
    blurred = cv2.GaussianBlur(view, (5, 5), rng.uniform(0.1, BLUR))
    lit = blurred * (1 + gain) + rng.normal(offset, rng.uniform(0, NOISE), view.shape)
    return np.asarray(lit.clip(0, 255).round(), np.uint8)


def _view(window: Pixels, shift: Floats | float = 0, zoom: float = 1, angle: float = 0, aspect: float = 1) -> Pixels:
    """(PATCH, PATCH). The window is warped, not the patch, so that no corner is blank."""
    cos, sin = zoom * math.cos(angle), zoom * math.sin(angle)
    # The turn is rigid in the frame, whose pixels the window has stretched by `aspect`.
    linear = np.array([[cos, -sin / aspect], [sin * aspect, cos]])
    to_window = np.column_stack([linear, (WIDTH - 1) / 2 + shift - linear.sum(1) * (PATCH - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(window, to_window, (PATCH, PATCH), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(view, np.uint8)
