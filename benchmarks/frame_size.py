"""A tracker's time at 4K against 720p, for one scene: python -m benchmarks.frame_size [TRACKER ...]"""

import sys
import time

import cv2
import numpy as np

from keepsight.images import RawImage
from keepsight.scene import Scene
from keepsight_trackers import TRACKERS, create
from tests.formats import FORMATS

SIZES = (1280, 720), (3840, 2160)
SHOWN_FORMATS = "bgr", "nv12", "gray16"
FRAMES = 19


def milliseconds(name: str, images: list[list[RawImage]], scenes: list[Scene]) -> list[float]:
    """CPU time a frame at each size. The sizes take turns, so that a busy machine slows both alike."""
    trackers, spent = [create(name) for _ in scenes], np.zeros((2, FRAMES - 1, len(scenes)))
    for attempt in spent:  # the first one also compiles
        for tracker, frames, scene in zip(trackers, images, scenes, strict=True):
            tracker.init(frames[0], scene.box(0))
        for index in range(1, FRAMES):
            for size, tracker in enumerate(trackers):
                began = time.process_time()
                tracker.update(images[size][index])
                attempt[index - 1, size] = time.process_time() - began
    return list(1000 * spent.min(0).mean(0))


def main(names: list[str]) -> None:
    cv2.setNumThreads(1)
    scenes = [Scene(*size, frames=FRAMES) for size in SIZES]
    footage, cells = [list(scene) for scene in scenes], {name: [] for name in names}
    for format in SHOWN_FORMATS:
        images = [[FORMATS[format](frame) for frame in frames] for frames in footage]
        for name in names:
            small, large = milliseconds(name, images, scenes)
            cells[name].append(f"{large / small:.2f}×")
    print(f"| Tracker | {' | '.join(SHOWN_FORMATS)} |\n{'|---' * (len(SHOWN_FORMATS) + 1)}|")
    for name, row in cells.items():
        print(f"| `{name}` | {' | '.join(row)} |")


if __name__ == "__main__":
    main(sys.argv[1:] or [name for name in TRACKERS if name != "siamrpn-r50"])
