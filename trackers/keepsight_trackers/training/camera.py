"""What light, distance, motion and compression do to a picture."""

import cv2
import numpy as np
from cv2.typing import MatLike

from keepsight.images import Pixels

GRAY, DISTANT, SHAKEN, COMPRESSED = 0.12, 0.4, 0.15, 0.25


def film(template: Pixels, search: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Both patches as one camera might give them, at two times."""
    light = rng.normal(0, (0.25, 0.2, 0.06, 0.06, 0.06))
    gray, compressed = rng.random() < GRAY, rng.random() < COMPRESSED
    shrink = rng.uniform(0.14, 0.55) if rng.random() < DISTANT else 1
    channels = rng.permutation(3) if rng.random() < 0.25 else None
    patches = []
    patch: MatLike
    for patch, shaken in ((template, SHAKEN / 5), (search, SHAKEN)):
        side = len(patch)
        if rng.random() < shaken:
            patch = _shake(patch, rng)
        if (small := round(side * shrink * np.exp(rng.normal(0, 0.2)))) < 0.7 * side:
            patch = cv2.resize(patch, (small, small), interpolation=cv2.INTER_AREA)
        if channels is not None:
            patch = cv2.transform(patch, np.eye(3)[channels])
        patch = _relight(patch, *(light + rng.normal(0, (0.14, 0.14, 0.025, 0.025, 0.025))))
        if gray:
            patch = cv2.cvtColor(cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        if compressed:
            jpeg = cv2.imencode(".jpg", patch, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))])[1]
            patch = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        patches.append(np.asarray(cv2.resize(patch, (side, side)), np.uint8))
    return patches[0], patches[1]


def _relight(patch: MatLike, gamma: float, gain: float, *tints: float) -> MatLike:
    levels = np.linspace(0, 1, 256)[:, None, None] ** np.exp(gamma) * np.exp(gain + np.array(tints) - 0.08)
    return cv2.LUT(patch, (255 * levels.clip(max=1)).astype(np.uint8))


def _shake(patch: MatLike, rng: np.random.Generator) -> MatLike:
    streak = np.zeros((17, 17), np.float32)
    x, y = (int(step) for step in rng.integers(-8, 9, 2))
    cv2.line(streak, (8 - x, 8 - y), (8 + x, 8 + y), 1)
    streak = streak[8 - abs(y) : 9 + abs(y), 8 - abs(x) : 9 + abs(x)]
    return cv2.filter2D(patch, -1, streak / streak.sum())
