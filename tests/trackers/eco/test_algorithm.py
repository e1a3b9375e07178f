from unittest import mock

import cv2
import numpy as np
import pytest

from keepsight_trackers import configure, create
from keepsight_trackers.eco.algorithm import EcoHc
from keepsight_trackers.eco.model import Model
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from tests.trackers.tracking import BOX, CPU, FRAMES, SCENE, follow, iou

ON_THE_BEAT = BOX.moved(-(sum(BOX) % 6), 0)
"""A box whose first training is not brought forward."""


@pytest.mark.parametrize(
    "options",
    [{"factorize": False}, {"mixture": False, "samples": 2}, {"train_every": 1}, {"scale": "search"}],
    ids=str,
)
def test_each_switch_changes_the_result_and_still_tracks(options):
    seen = follow(create("eco-hc", **options), FRAMES[:16])[-1]
    assert seen.box != follow(create("eco-hc"), FRAMES[:16])[-1].box
    assert iou(seen.box, SCENE.box(15)) > 0.7


def test_training_is_sparse_and_each_iteration_is_reported_once():
    tracker = create("eco-hc", train_every=3, cg_steps=4)
    assert tracker.init(FRAMES[0], ON_THE_BEAT).cg_iterations == 75
    assert [tracker.update(frame).cg_iterations for frame in FRAMES[1:9]] == [0, 0, 0, 4, 0, 0, 4, 0]


@pytest.mark.parametrize("tracker", ["eco-hc", "fusion"])
def test_targets_that_start_together_take_turns_to_train(tracker):
    engine, rng = Engine(), np.random.default_rng(0)
    boxes = [BOX.moved(*move) for move in rng.uniform(-8, 8, (18, 2))]
    tracks = [engine.start(configure(tracker), Frame(FRAMES[0]), box) for box in boxes]
    frames = [Frame(frame) for frame in FRAMES[1:8]]
    trained = np.array([[seen.cg_iterations > 0 for seen in engine.locate([(t, f) for t in tracks])] for f in frames])
    assert trained.sum(0).tolist() == [1] * len(tracks)
    assert trained.sum(1).max() <= len(tracks) / 3


def test_shifts_are_found_to_a_twentieth_of_a_cell():
    tracker, errors = create("eco-hc", scale="fixed"), []
    for index, (dx, dy) in enumerate(np.random.default_rng(0).uniform(-4, 4, (12, 2))):
        moved = cv2.warpAffine(FRAMES[index], np.array([[1, 0, dx], [0, 1, dy]]), (640, 360))
        [seen] = follow(tracker, [FRAMES[index], moved], SCENE.box(index))
        errors.append(np.subtract(seen.box.center, SCENE.box(index).moved(dx, dy).center))
    cell = 4.5 * np.sqrt(BOX.width * BOX.height) / 48
    assert np.sqrt(np.square(errors).mean()) < cell / 20


def test_a_target_takes_under_six_megabytes():
    target = EcoHc(configure("eco-hc").options, CPU).start(Frame(FRAMES[0]), BOX)
    assert 1e6 < sum(tensor.untyped_storage().nbytes() for tensor in target.row.values()) < 6e6


def test_a_training_that_fails_costs_only_its_samples(monkeypatch):
    tracker = create("eco-hc")
    follow(tracker, FRAMES[:6], ON_THE_BEAT)
    with monkeypatch.context() as patch:
        patch.setattr(Model, "train", mock.Mock(side_effect=MemoryError))
        with pytest.raises(MemoryError):
            tracker.update(FRAMES[6])
    assert iou([tracker.update(frame) for frame in FRAMES[7:20]][-1].box, SCENE.box(19)) > 0.7
