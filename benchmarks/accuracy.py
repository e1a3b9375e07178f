"""Accuracy on real footage: `python -m benchmarks.accuracy "eco-hc recover=false" eco-hc ...`, a row for each."""

import argparse
from collections import defaultdict
from pathlib import Path

from keepsight_trackers import TRACKERS, configure
from keepsight_trackers.evaluation import Job, average, find_sequences, run_all, score

FOOTAGE = Path("../shared/footage")
ON_A_CPU = [name for name in TRACKERS if name != "siamrpn-r50"]


def parse(variant):
    """A tracker's name, then any KEY=VALUE options."""
    name, *options = variant.split()
    return configure(name, dict(option.split("=") for option in options))


def mean_scores(config, sequences, processes):
    """By the sequences' group."""
    groups = defaultdict(list)
    for job, outcome in run_all([Job(sequence, config) for sequence in sequences], processes=processes):
        if isinstance(outcome, Exception):
            raise outcome
        groups[job.sequence.group].append(score(outcome, job.sequence.truth))
    return {group: average(scores) for group, scores in sorted(groups.items())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=[f"{name} recover=false" for name in ON_A_CPU])
    parser.add_argument("--footage", type=Path, default=FOOTAGE)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    sequences = find_sequences(args.footage)
    print("| Tracker | Group | AUC | Precision | Wrong | Doubt |\n" + "|---" * 6 + "|")
    for variant in args.variants:
        for group, mean in mean_scores(parse(variant), sequences, args.jobs).items():
            figures = (f"{value:.3f} |" for value in (mean.auc, mean.precision, mean.wrong, mean.doubt))
            print(f"| `{variant}` | {group} |", *figures, flush=True)


if __name__ == "__main__":
    main()
