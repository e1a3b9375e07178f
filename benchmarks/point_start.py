"""How well a click finds its target's box: python -m benchmarks.point_start FOLDER"""

import math
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np

from keepsight import Box
from keepsight_trackers.evaluation import find_sequences
from keepsight_trackers.frame import Frame

CLICKS = 5
MISS = 0.15
"""The furthest that a click lands from the middle, in shares of the target's sides."""
SQUARES = (0.04, 0.06, 0.08, 0.1, 0.13, 0.16, 0.2)
"""Fixed sizes to compare with, in shares of the root of the frame's area."""


def main(folder: Path) -> None:
    rng, rows, seconds = np.random.default_rng(0), [], []
    for sequence in find_sequences(folder):
        skipped, truth = sequence.start
        frame = Frame(next(islice(sequence.frames(), skipped, None)))
        sides = np.multiply(SQUARES, math.sqrt(frame.width * frame.height))
        for dx, dy in rng.uniform(-MISS, MISS, (CLICKS, 2)):
            x, y = frame.nearest(truth.moved(dx * truth.width, dy * truth.height)).center
            began = time.process_time()
            boxes = [frame.box_at(x, y)]
            seconds.append(time.process_time() - began)
            boxes += [Box.from_center(x, y, side, side) for side in sides]
            rows.append([truth.overlap(box) for box in boxes])
    estimated, *squares = np.transpose(rows)
    print(f"{len(rows)} clicks, {1000 * np.median(seconds):.0f} ms each\n")
    print("| Box | Mean overlap | Overlap above 0.5 |\n|---|---|---|")
    for name, overlaps in (("Estimated", estimated), ("The best fixed square", max(squares, key=np.mean))):
        print(f"| {name} | {overlaps.mean():.2f} | {(overlaps > 0.5).mean():.0%} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
