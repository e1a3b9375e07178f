"""Every dropout and aggregation against the same weights without: `python -m benchmarks.dropout [TRACKER ...]`.

One score is on the sequences marked as occluded. The other is on every second sequence, as a piece of its scenery
slides over the target from a seeded side. All variants see the same frames in turn, so their times compare too.
"""

import argparse
import csv
import time
import zlib
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

import cv2
import matplotlib.pyplot as plt
import numpy as np

from benchmarks.accuracy import FOOTAGE
from benchmarks.occluders import covered, scenery
from keepsight import Box
from keepsight_trackers import create
from keepsight_trackers.evaluation import find_sequences
from keepsight_trackers.evaluation.metrics import OVERLAPS

KINDS, AGGREGATES = ("mc", "channel", "segment", "slice"), ("explicit", "encoder")
VARIANTS = [("none", "explicit"), *((kind, aggregate) for kind in KINDS for aggregate in AGGREGATES)]
FRACTIONS = np.arange(9) / 10
FRAMES_EACH = 6


def clip(sequence, length):
    """Each frame with its box, or with None."""
    boxes = (None if np.isnan(row[0]) else Box.of(row) for row in sequence.truth)
    return zip(islice(sequence.frames(), length), boxes, strict=False)


def pasted(sequence):
    rng = np.random.default_rng(zlib.crc32(sequence.name.encode()))
    across, down = [(1, 0), (-1, 0), (0, 1), (0, -1)][rng.integers(4)]
    shots = list(clip(sequence, 1 + FRAMES_EACH * len(FRACTIONS)))
    piece = scenery(*shots[0], rng)
    yield shots[0]
    for (image, box), fraction in zip(shots[1:], FRACTIONS.repeat(FRAMES_EACH), strict=True):
        if box and fraction:
            gap = 1.15 - fraction  # from the box's middle to that of a piece 1.3 times its size
            image = covered(image, box.scaled(1.3).moved(across * gap * box.width, down * gap * box.height), piece)
        yield image, box


def overlaps(trackers, clips, seconds):
    """For each variant, a list for each clip. It is NaN where the target is absent."""
    results = defaultdict(list)
    for shots in clips:
        first = next(shots)
        for variant, tracker in trackers.items():
            tracker.init(*first)
            results[variant].append([])
        for image, box in shots:
            for variant, tracker in trackers.items():
                began = time.process_time()
                seen = tracker.update(image)
                seconds[variant] += time.process_time() - began
                results[variant][-1].append(seen.box.overlap(box) if box else np.nan)
    return results


def aucs(clips):
    return np.array([(each[~np.isnan(each), None] > OVERLAPS).mean() for each in map(np.array, clips)])


def scored(results, variant):
    """The AUC, or its gain with the standard error over sequences."""
    base = aucs(results[VARIANTS[0]])
    gains = aucs(results[variant]) - base
    return f"{gains.mean():+.3f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.3f}" if gains.any() else f"{base.mean():.3f}"


def draw(axes, name, results):
    for (kind, aggregate), clips in results.items():
        means = np.nanmean(np.reshape(clips, (len(clips), len(FRACTIONS), -1)), (0, 2))
        style = {"color": "black", "linewidth": 2.5} if kind == "none" else {"color": f"C{KINDS.index(kind)}"}
        label = kind if aggregate == "explicit" else f"{kind}, encoder"
        axes.plot(FRACTIONS, means, "-" if aggregate == "explicit" else "--", label=label, **style)
    axes.set(title=name, xlabel="occluded fraction", ylabel="mean overlap")
    axes.grid(alpha=0.3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trackers", nargs="*", default=["siamrpn", "siamfc"])
    parser.add_argument("--footage", type=Path, default=FOOTAGE)
    parser.add_argument("--frames", type=int, default=150, help="of each sequence that is marked as occluded")
    parser.add_argument("--plot", type=Path, default=Path("docs/images/dropout.png"))
    args = parser.parse_args()
    cv2.setNumThreads(1)
    with (args.footage / "INDEX.tsv").open() as index:
        rows = csv.DictReader(index, delimiter="\t")
        marked = {row["name"] for row in rows if {"OCC", "FOC"} & set(row["attributes"].split(","))}
    sequences = find_sequences(args.footage)
    figure, [panels] = plt.subplots(1, len(args.trackers), figsize=(10, 4), squeeze=False, layout="constrained")
    print(f"{len(marked)} marked sequences, {len(sequences[::2])} with pasted occluders")
    print("| Tracker | Dropout | Aggregate | Marked | Pasted | Time |\n" + "|---" * 6 + "|")
    for name, axes in zip(args.trackers, panels, strict=True):
        trackers = {(d, a): create(name, recover=False, dropout=d, aggregate=a) for d, a in VARIANTS}
        seconds = Counter()
        real = overlaps(trackers, (clip(each, args.frames) for each in sequences if each.name in marked), seconds)
        made = overlaps(trackers, map(pasted, sequences[::2]), seconds)
        for variant in VARIANTS:
            cells = *variant, scored(real, variant), scored(made, variant)
            print(f"| `{name}` |", " | ".join(cells), f"| {seconds[variant] / seconds[VARIANTS[0]]:.2f}x |", flush=True)
        draw(axes, name, made)
    panels[0].legend(fontsize="small")
    figure.savefig(args.plot, dpi=90)


if __name__ == "__main__":
    main()
