"""Targets drawn on a frame."""

from collections.abc import Mapping

import cv2
import numpy as np

from keepsight.images import Pixels
from keepsight.values import Observation, State

COLOURS = {State.TRACKING: (110, 255, 90), State.COASTING: (40, 200, 255), State.LOST: (90, 90, 255)}
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_targets(image: Pixels, targets: Mapping[int, Observation]) -> None:
    """Draw each box in its state's colour, under its id, state and confidence, on the BGR image itself."""
    height, width = image.shape[:2]
    scale = max(min(height, width) / 720, 0.6)
    line, margin = round(2 * scale), round(4 * scale)
    for target, seen in targets.items():
        x, y, box_width, box_height = seen.box
        # Held near the frame, since OpenCV's coordinates are 32-bit.
        corners = np.clip([(x, y), (x + box_width, y + box_height)], -2 * line, (width + line, height + line))
        (left, top), (right, bottom) = corners.round().astype(int).tolist()
        colour, label = COLOURS[seen.state], f"{target} {seen.state.value} {seen.confidence:.2f}"
        cv2.rectangle(image, (left, top), (right, bottom), colour, line)
        (text_width, text_height), _ = cv2.getTextSize(label, _FONT, 0.55 * scale, 1)
        tag_width, tag_height = text_width + 2 * margin, text_height + 2 * margin
        left, top = max(min(left - line // 2, width - tag_width), 0), min(max(top, tag_height), height)
        cv2.rectangle(image, (left, top - tag_height), (left + tag_width, top), colour, cv2.FILLED)
        origin = left + margin, top - margin - line
        cv2.putText(image, label, origin, _FONT, 0.55 * scale, (20, 20, 20), max(line // 2, 1), cv2.LINE_AA)
