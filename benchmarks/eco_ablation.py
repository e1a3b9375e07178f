"""ECO's three ideas, added one by one as in the paper: `python -m benchmarks.eco_ablation`.

The first row is very slow, so only the ground sequences of up to 400 frames are run.
"""

import argparse
from itertools import islice
from pathlib import Path

from benchmarks.accuracy import FOOTAGE, mean_scores, parse
from benchmarks.speed import time_ours
from keepsight_trackers import Tracker
from keepsight_trackers.evaluation import find_sequences

STEPS = {
    "None of the three": "factorize=false mixture=false samples=240 train_every=1",
    "+ factorised convolution": "mixture=false samples=240 train_every=1",
    "+ mixture of samples": "train_every=1",
    "+ sparse updates (the default)": "",
    "The default, forgetting samples instead of merging them": "mixture=false",
}
TIMED_FRAMES = 60


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--footage", type=Path, default=FOOTAGE / "ground")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    sequences = [sequence for sequence in find_sequences(args.footage) if len(sequence.truth) <= 400]
    frames, box = list(islice(sequences[0].frames(), TIMED_FRAMES + 1)), sequences[0].start[1]
    print(f"{len(sequences)} sequences\n| | Options | AUC | ms a frame |\n" + "|---" * 4 + "|")
    for step, options in STEPS.items():
        config = parse(f"eco-hc recover=false {options}")
        [mean] = mean_scores(config, sequences, args.jobs).values()
        _, seconds = time_ours(Tracker(config), frames, box)
        print(f"| {step} | `{options}` | {mean.auc:.3f} | {seconds / TIMED_FRAMES * 1e3:.1f} |", flush=True)


if __name__ == "__main__":
    main()
