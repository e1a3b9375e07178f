"""The corrupted-pixel experiment of Sui et al. (ECCV 2016), with a noise model of our own."""

import math
import os
import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from keepsight.images import Pixels


@dataclass(frozen=True)
class Corruption:
    """Replaces `percent` of every frame's pixels with uniform random colours, or with black and white."""

    percent: float
    salt_and_pepper: bool = False

    def apply(self, image: Pixels, sequence: str, frame: int) -> Pixels:
        """A corrupted copy of a BGR frame. The sequence's name and the frame's number are the seed."""
        rng = np.random.default_rng([zlib.crc32(os.fsencode(sequence)), frame])
        shape, pixels = image.shape[:2], image.size // 3
        # Drawing without replacement is slow. A coin for each pixel falls just short, and single draws fill the rest.
        coins = _random_bytes(rng, 2 * pixels).view(np.uint16)
        chosen = coins < max(int((self.percent / 100 - 3 / math.sqrt(pixels)) * 2**16), 0)
        while (missing := round(pixels * self.percent / 100) - np.count_nonzero(chosen)) > 0:
            chosen[rng.integers(pixels, size=missing)] = True
        if self.salt_and_pepper:
            levels = (_random_bytes(rng, pixels).reshape(shape) >> 7) * 255
            values = np.asarray(cv2.cvtColor(levels, cv2.COLOR_GRAY2BGR), np.uint8)
        else:
            values = _random_bytes(rng, image.size).reshape(image.shape)
        return np.asarray(cv2.copyTo(values, chosen.view(np.uint8).reshape(shape), image.copy()), np.uint8)


def _random_bytes(rng: np.random.Generator, count: int) -> Pixels:
    return rng.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count]
