"""Hiding a target behind a piece of its own scene."""

import cv2
import numpy as np

from keepsight import Box
from keepsight_trackers.frame import Frame


def scenery(image, box, rng):
    """A piece of the picture about as large as the target, which shows as little of it as can be found."""
    height, width = image.shape[:2]
    wide, tall = min(1.3 * box.width, width / 2), min(1.3 * box.height, height / 2)
    places = (Box(x, y, wide, tall) for x, y in rng.uniform(0, (width - wide, height - tall), (20, 2)))
    return Frame(image).patch(min(places, key=box.scaled(1.3).overlap), round(wide) + 1, round(tall) + 1)


def covered(image, region, piece):
    """A copy of the picture, with the piece stretched over the region."""
    across, down = region.width / piece.shape[1], region.height / piece.shape[0]
    to_picture = np.array([[across, 0, region.x], [0, down, region.y]])
    return cv2.warpAffine(piece, to_picture, image.shape[1::-1], image.copy(), borderMode=cv2.BORDER_TRANSPARENT)
