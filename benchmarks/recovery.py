"""Losing a target and finding it again, on real footage with seeded faults: `python -m benchmarks.recovery`.

Each sequence is followed to a random frame from 20 to 60. If the tracker is on its target there, it meets each fault
in turn from that state: 30 frames with the target covered by scenery, 30 blank frames, 20 dropped frames, and a pan
that takes the target out of the picture and brings it back elsewhere.
"""

import argparse
import zlib
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.accuracy import FOOTAGE, parse
from benchmarks.occluders import covered, scenery
from keepsight import Box, State
from keepsight.values import DEFAULT_FRAME_US
from keepsight_trackers import Tracker
from keepsight_trackers.evaluation import find_sequences

HIDDEN, DROPPED, GRACE = 30, 20, 15
ON_TARGET, OFF_TARGET = 0.3, 0.1


class Shot(NamedTuple):
    """A frame after the fault. `box` is None while none of the target shows, and `back` once all of it does again."""

    number: int
    image: np.ndarray
    box: Box | None
    back: bool


def cover(clip, rng):
    piece = scenery(*clip[0], rng)
    for i, (image, box) in enumerate(clip):
        yield Shot(i, covered(image, box.scaled(1.3), piece), None, False) if i < HIDDEN else Shot(i, image, box, True)


def blank(clip, rng):
    level = int(rng.integers(256))
    for i, (image, box) in enumerate(clip):
        yield Shot(i, np.full_like(image, level), None, False) if i < HIDDEN else Shot(i, image, box, True)


def drop(clip, rng):
    return [Shot(i, image, box, True) for i, (image, box) in enumerate(clip) if i >= DROPPED]


def pan(clip, rng):
    """Out by the nearer side in 8 frames, and back to a random place in the last 8. Beyond the footage it is gray."""
    size, away = np.array(clip[0][0].shape[1::-1]), [box for _, box in clip[7 : HIDDEN - 7]]
    ways = -max(box.corners[2] for box in away) - 5, size[0] - min(box.x for box in away) + 5
    last = clip[HIDDEN][1]
    out, home = (min(ways, key=abs), 0), rng.uniform(0.2, 0.8, 2) * (size - last[2:]) - last[:2]
    for i, (image, box) in enumerate(clip):
        x, y = (round(np.interp(i, [-1, 7, HIDDEN - 8, HIDDEN], [0, a, a, b])) for a, b in zip(out, home, strict=True))
        moved = cv2.warpAffine(image, np.array([[1.0, 0, x], [0, 1, y]]), size.tolist(), borderValue=(128,) * 3)
        box = box.moved(x, y)
        yield Shot(i, moved, box if box.overlap(Box(0, 0, *size)) else None, i >= HIDDEN)


FAULTS = cover, blank, drop, pan


def trial(tracker, first, shots):
    tally, claimed, since_back = Counter(trials=1), True, 0
    for number, image, box, back in shots:
        seen = tracker.update(image, (first + number) * DEFAULT_FRAME_US)
        overlap, was_claimed, claimed = seen.box.overlap(box) if box else 0, claimed, seen.state is State.TRACKING
        tally.update(hidden=not box, hidden_claimed=claimed and not box)
        if claimed and not was_claimed:
            tally.update(relocks=1, wrong_relocks=overlap < OFF_TARGET)
        since_back += back
        if back and claimed and overlap >= ON_TARGET:
            return tally + Counter(found=1)
        if since_back == GRACE:
            break
    return tally


def trials(sequence, tracker, seed):
    """Each fault's tally, or none if the target is absent or already lost."""
    entropy = [seed, zlib.crc32(sequence.name.encode())]
    length = HIDDEN + GRACE
    first = min(int(np.random.default_rng(entropy).integers(20, 61)), len(sequence.truth) - length)
    if first < 2 or np.isnan(sequence.truth[: first + length]).any():
        return {}
    clip = list(zip(islice(sequence.frames(), first + length), map(Box.of, sequence.truth), strict=False))
    tracker.init(*clip[0])
    seen = [tracker.update(image) for image, _ in clip[1:first]][-1]
    if seen.box.overlap(clip[first - 1][1]) < ON_TARGET:
        return {}
    saved = tracker.save()
    return {
        fault.__name__: trial(Tracker.load(saved), first, fault(clip[first:], np.random.default_rng(entropy)))
        for fault in FAULTS
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=["fusion", "fusion network=nanotrack"])
    parser.add_argument("--footage", type=Path, default=FOOTAGE)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    print(
        "| Tracker | Fault | Trials | Hidden, claimed | Found again | Re-locks | Of those, wrong |\n" + "|---" * 7 + "|"
    )
    for variant in args.variants:
        tracker, totals = Tracker(parse(variant)), defaultdict(Counter)
        for sequence in find_sequences(args.footage):
            for fault, tally in trials(sequence, tracker, args.seed).items():
                totals[fault] += tally
        for fault, total in {**totals, "all": sum(totals.values(), Counter())}.items():
            claimed, found, wrong = (
                f"{total[part] / total[whole]:.1%}" if total[whole] else ""
                for part, whole in (("hidden_claimed", "hidden"), ("found", "trials"), ("wrong_relocks", "relocks"))
            )
            cells = f"`{variant}`", fault, total["trials"], claimed, found, total["relocks"], wrong
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
