"""Accuracy on real footage must not fall below the checked-in baseline."""

import json
from pathlib import Path

from keepsight_trackers import configure
from keepsight_trackers.evaluation import find_sequences, run, score

BASELINE = json.loads(Path(__file__).with_name("accuracy_baseline.json").read_text())
ROUNDING = 0.02
"""What another processor's order of sums may cost. The sequences are ones that no small change makes a tracker lose."""


def test_each_trackers_auc_holds(shared, name):
    for path, baseline in BASELINE[name].items():
        [sequence] = find_sequences(shared / "footage" / path)
        auc = score(run(sequence, configure(name)), sequence.truth).auc
        assert auc >= baseline - ROUNDING, path
