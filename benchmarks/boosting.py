"""The boosting trackers' accuracy, search and update patches, and their overlap against time.

`python -m benchmarks.boosting` prints one table and draws the plot. Speed is in `benchmarks.speed`.
"""

import argparse
import time
from collections import Counter, defaultdict
from itertools import islice, product
from pathlib import Path
from typing import get_args
from unittest import mock

import cv2
import numpy as np
from matplotlib.figure import Figure

import keepsight_trackers
from keepsight_trackers.boosting.options import UpdatePatches
from keepsight_trackers.boosting.window import Window
from keepsight_trackers.evaluation import Run, average, find_sequences, score
from keepsight_trackers.evaluation.metrics import overlap

TRACKERS = ("boost", "semiboost")
BARE = {"recover": False}
VARIANTS = {
    "bare": BARE,
    "supervised": {},
    "dense": BARE | {"search": "dense"},
    "fixed-size": BARE | {"scale": False},
    **{method: BARE | {"update_patches": method} for method in get_args(UpdatePatches)},
}
TUNED_ON = {
    *("Basketball", "Bird2", "BlurCar2", "Bolt2", "CarScale", "Crossing", "David", "David3", "DragonBaby"),
    *("FaceOcc2", "Freeman1", "Human9", "Jogging-1", "Jogging-2", "Singer1", "Subway", "Surfer", "Woman"),
}
PLOTTED = {
    "Sylvester": "pose and lighting change",
    "Jogging-1": "hidden by a post",
    "Jogging-2": "the other runner, hidden by the same post",
    "FaceOcc1": "half hidden by a book",
}


class Bench:
    """Runs every (tracker, variant, seed) side by side, so that a frame is decoded once."""

    def __init__(self, variants, seeds):
        self.variants, self.seeds = variants, range(seeds)
        self.trackers = {
            (name, variant, seed): keepsight_trackers.create(name, seed=seed, **VARIANTS[variant])
            for name, variant, seed in product(TRACKERS, variants, self.seeds)
        }
        self.scores, self.overlaps = defaultdict(dict), defaultdict(dict)
        self.frames, self.patches, self.seconds = Counter(), Counter(), Counter()

    def follow(self, sequence):
        skipped, box = sequence.start
        frames = islice(sequence.frames(), skipped, None)
        first, cut = next(frames), Window.patches
        seen = {key: [tracker.init(first, box)] for key, tracker in self.trackers.items()}

        def counted(window, places):
            self.patches[key[:2]] += len(places)
            return cut(window, places)

        with mock.patch.object(Window, "patches", counted):
            for frame in frames:
                for key, tracker in self.trackers.items():
                    began = time.process_time()
                    seen[key].append(tracker.update(frame))
                    self.seconds[key[:2]] += time.process_time() - began
                    self.frames[key[:2]] += 1
        for key, observations in seen.items():
            run = Run.of(observations, skipped)
            self.scores[key][sequence.name] = score(run, sequence.truth)
            self.overlaps[key][sequence.name] = overlap(run.boxes, sequence.truth)

    def print_table(self):
        print("| Tracker | Variant | AUC | Seeds | Not tuned on | Precision | Wrong | Doubt | Patches | ms |")
        print("|---" * 10 + "|")
        for row in product(TRACKERS, self.variants):
            by_seed = [self.scores[*row, seed] for seed in self.seeds]
            means = [average(scores.values()) for scores in by_seed]
            mean, aucs = average(means), [each.auc for each in means]
            unseen = [each.auc for scores in by_seed for name, each in scores.items() if name not in TUNED_ON]
            print(
                f"| `{row[0]}` | {row[1]} | {mean.auc:.3f} | {min(aucs):.3f} to {max(aucs):.3f} "
                f"| {np.mean(unseen):.3f} | {mean.precision:.3f} | {mean.wrong:.3f} | {mean.doubt:.3f} "
                f"| {self.patches[row] / self.frames[row]:.0f} | {self.seconds[row] / self.frames[row] * 1000:.2f} |"
            )

    def plot(self, path):
        figure = Figure((9, 8.5), dpi=110, layout="constrained")
        figure.suptitle(f"Overlap with the ground truth: mean and range of {len(self.seeds)} seeds, recover=false")
        for axes, (sequence, difficulty) in zip(figure.subplots(len(PLOTTED)), PLOTTED.items(), strict=True):
            for name in TRACKERS:
                curves = np.array([self.overlaps[name, "bare", seed][sequence] for seed in self.seeds])
                frames = np.arange(curves.shape[1]) + 1
                axes.plot(frames, curves.mean(0), linewidth=1, label=f"{name} [{curves.mean():.2f}]")
                axes.fill_between(frames, curves.min(0), curves.max(0), alpha=0.2)
            axes.set(title=f"{sequence}: {difficulty}", xlim=(1, len(frames)), ylim=(0, 1), ylabel="IoU")
            axes.legend(title="Mean IoU", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
            axes.spines[["top", "right"]].set_visible(False)
        axes.set_xlabel("Frame")
        figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--footage", type=Path, default=Path("../shared/footage/ground"))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, default=Path("docs/images/boosting-overlap.png"))
    arguments = parser.parse_args()

    cv2.setNumThreads(1)
    bench, sequences = Bench(arguments.variants, arguments.seeds), find_sequences(arguments.footage)
    for sequence in sequences:
        bench.follow(sequence)
    bench.print_table()
    if "bare" in arguments.variants and PLOTTED.keys() <= {sequence.name for sequence in sequences}:
        bench.plot(arguments.plot)


if __name__ == "__main__":
    main()
