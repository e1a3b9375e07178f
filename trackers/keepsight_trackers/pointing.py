"""A target's box from a click on it."""

from keepsight.images import RawImage
from keepsight.thermal import Levels
from keepsight.values import Box


def estimate_box(image: RawImage, levels: Levels | None, x: float, y: float) -> Box:
    """The box of the thing at (x, y)."""
    side = max(min(image.size) / 10, 4)
    return Box.from_center(x, y, side, side)
