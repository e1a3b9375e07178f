import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.evaluation import Run, average, score
from keepsight_trackers.evaluation.truth import read_truth
from tests.footage import write_truth


def test_scores_worked_by_hand():
    truth = np.array([[0, 0, 10, 10]] * 4 + [[np.nan] * 4])
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, 6.2], [20, 0, 10, 10], [21, 0, 10, 10], [0, 0, 10, 10]])
    scores = score(Run(boxes, np.array([True, False, True, False, True]), np.array([1.0, 1, 3, 3])), truth)
    assert scores[:9] == pytest.approx([(20 + 13) / 84, 0.75, 1.62 / 4, 0.5, 0.25, 0.4, 0.5, 4, 4 / 20])


def test_sequences_weigh_the_same_whatever_their_length():
    def scored(frames, x):
        truth = np.array([[0.0, 0, 10, 10]] * frames)
        return score(Run(np.add(truth, (x, 0, 0, 0)), np.ones(frames, bool), np.ones(frames - 1)), truth)

    mean = average([scored(1, 0), scored(50, 100)])
    assert (mean.overlap, mean.wrong, mean.success_curve[0], mean.sensitivity) == (0.5, 0.5, 0.5, 0)


@given(seed=st.integers(0, 2**32), frames=st.integers(2, 40), decimals=st.integers(0, 3))
def test_scores_agree_with_the_independent_scorer(shared, tmp_path_factory, seed, frames, decimals):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("scored")
    annotated = rng.uniform(5, 60, (frames, 4)).round(decimals)
    boxes = np.abs(annotated + rng.normal(0, 1, (frames, 4)) * rng.choice([0, 3, 30], (frames, 1))).round(decimals)
    annotated[1:][rng.random(frames - 1) < 0.2] = np.nan
    truth_file = write_truth(folder / "clip/groundtruth_rect.txt", annotated)
    run = Run(boxes, rng.random(frames) < 0.7, np.ones(frames - 1))
    run.save(folder, "clip")
    ours = score(run, read_truth(truth_file))
    theirs = runpy.run_path(str(shared / "tools/score.py"))["score_sequence"](truth_file, folder)
    assert [ours.auc, ours.precision, ours.wrong, ours.doubt] == pytest.approx(list(theirs.values()), abs=1e-9)
