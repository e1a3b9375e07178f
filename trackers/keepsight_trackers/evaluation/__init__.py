"""Scoring trackers on annotated footage.

for sequence in find_sequences(folder):
    print(sequence.name, score(run(sequence, configure("eco-hc")), sequence.truth).auc)
"""

from keepsight_trackers.evaluation.datasets import find_sequences
from keepsight_trackers.evaluation.metrics import Scores, average, score
from keepsight_trackers.evaluation.parallel import Job, run_all
from keepsight_trackers.evaluation.runs import Run, run
from keepsight_trackers.evaluation.sequence import Sequence

__all__ = ["Job", "Run", "Scores", "Sequence", "average", "find_sequences", "run", "run_all", "score"]
