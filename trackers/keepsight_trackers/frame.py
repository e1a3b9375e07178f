"""A picture and the patches cut from it. Only the pixels of a patch are ever converted."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.errors import BadBoxError, BadFrameError
from keepsight.values import Box

Pixels = NDArray[np.uint8]

MAX_SIDE = 16_384
MIN_TARGET_SIDE = 4
_CONVERSIONS = {
    (1, 3): cv2.COLOR_GRAY2BGR,
    (4, 3): cv2.COLOR_BGRA2BGR,
    (3, 1): cv2.COLOR_BGR2GRAY,
    (4, 1): cv2.COLOR_BGRA2GRAY,
}


class Frame:
    """A gray, BGR or BGRA picture of bytes, and when it was taken. Raises `BadFrameError` for anything else."""

    def __init__(self, image: Pixels, time_us: int = 0) -> None:
        if not isinstance(image, np.ndarray):
            raise BadFrameError(f"a frame must be a numpy array; got {type(image).__name__}")
        if image.dtype != np.uint8:
            raise BadFrameError(f"a frame's pixels must be uint8; got {image.dtype}")
        if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)):
            raise BadFrameError(f"a frame must be height x width, with 1, 3 or 4 channels; got shape {image.shape}")
        self.height, self.width = image.shape[:2]
        if not (0 < self.width <= MAX_SIDE and 0 < self.height <= MAX_SIDE):
            raise BadFrameError(f"a frame's sides must be 1 to {MAX_SIDE} pixels; got {self.width} x {self.height}")
        self.time_us = time_us
        self._channels = image.shape[2] if image.ndim == 3 else 1
        # OpenCV takes padded rows as they are, but would copy any other layout once per patch.
        self._image = image if image[0].flags.c_contiguous and image.strides[0] > 0 else np.ascontiguousarray(image)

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

    def patch(self, region: Box, width: int, height: int, channels: int = 3) -> Pixels:
        """`region` resampled to (height, width, 3) BGR, or (height, width) gray. Border pixels are repeated."""
        x_step, y_step = region.width / width, region.height / height
        # OpenCV puts integer coordinates at pixel centres, and a box puts them at pixel corners.
        to_frame = np.array([[x_step, 0, region.x + (x_step - 1) / 2], [0, y_step, region.y + (y_step - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch = cv2.warpAffine(self._image, to_frame, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        if self._channels != channels:
            patch = cv2.cvtColor(patch, _CONVERSIONS[self._channels, channels])
        return np.asarray(patch, np.uint8)
