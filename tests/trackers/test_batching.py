"""The batched path against the one-at-a-time path: on the CPU, and with real graphs on a GPU if there is one."""

import numpy as np
import pytest
import torch

from keepsight import Box, CapacityError
from keepsight.scene import Scene
from keepsight_trackers import configure
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from keepsight_trackers.pool import FIRST_CAPACITY, Batch, Pool
from tests.trackers.tracking import BOX, CONFIGURATIONS, FRAMES, ON_CUDA, SCENE

LARGER = Scene(960, 540, frames=12)
CAMERAS = {
    "small": (SCENE, FRAMES),
    "gray": (SCENE, [frame[..., 1] for frame in FRAMES]),
    "large": (LARGER, list(LARGER)),
}
# Camera, the box's size against the car's, and the frames on which it starts and is dropped.
TARGETS = [("small", 1, 0, 12), ("large", 1.6, 0, 4), ("gray", 1.2, 0, 12), ("large", 0.9, 2, 12), ("small", 2, 5, 12)]

pytestmark = [pytest.mark.usefixtures("untrained"), pytest.mark.parametrize("device", ["cpu", ON_CUDA])]


def play(engine, config, targets, length):
    tracks, seen = {}, []
    for index in range(length):
        frames = {camera: Frame(pictures[index], index * 33_333) for camera, (_, pictures) in CAMERAS.items()}
        tracks = {target: track for target, track in tracks.items() if index < target[3]}
        seen += engine.locate([(track, frames[target[0]]) for target, track in tracks.items()])
        engine.learn(tracks.values())
        for target in targets:
            camera, size, first, _ = target
            if index == first:
                tracks[target] = engine.start(config, frames[camera], CAMERAS[camera][0].box(index).scaled(size))
    return seen


def assert_alike(device, batched, alone):
    assert [(each.state, each.cg_iterations) for each in batched] == [
        (each.state, each.cg_iterations) for each in alone
    ]
    if device == "cpu":
        np.testing.assert_allclose([each.box for each in batched], [each.box for each in alone], atol=0.5)
    else:  # other kernels round otherwise, which can tip the choice between two sizes
        np.testing.assert_allclose([each.box.center for each in batched], [each.box.center for each in alone], atol=1)
        np.testing.assert_allclose([each.box[2:] for each in batched], [each.box[2:] for each in alone], rtol=0.08)
    np.testing.assert_allclose([each.peak for each in batched], [each.peak for each in alone], rtol=0.03)


@pytest.mark.parametrize(("tracker", "options"), CONFIGURATIONS)
def test_mixed_targets_sizes_and_ages_match_one_at_a_time(device, tracker, options):
    config = configure(tracker, options)
    targets, frames = (TARGETS[:1], 2) if tracker == "siamrpn-r50" else (TARGETS, 12)  # a second a frame on a CPU
    batched, alone = (play(engine, config, targets, frames) for engine in (Engine(device, batched=True), Engine()))
    assert_alike(device, batched, alone)


def start_in_a_row(engine, count):
    return [engine.start(configure("kcf"), Frame(FRAMES[0]), BOX.moved(i / 10, 0)) for i in range(count)]


def step(engine, tracks):
    return [seen for i in (1, 2) for seen in engine.locate([(track, Frame(FRAMES[i])) for track in tracks])]


def test_more_targets_than_a_batch_holds_keep_their_order(device):
    batched, alone = Engine(device, batched=True), Engine()
    batched.warm(configure("kcf"))
    assert_alike(device, step(batched, start_in_a_row(batched, 70)), step(alone, start_in_a_row(alone, 70)))


def test_no_memory_for_a_new_target_spares_the_rest(device, monkeypatch):
    batched, alone = Engine(device, batched=True), Engine()
    tracks = start_in_a_row(batched, FIRST_CAPACITY)
    allocate, allowed = torch.Tensor.new_zeros, iter([True])

    def runs_out_half_way(*args, **kwargs):
        if not next(allowed, False):
            raise torch.OutOfMemoryError
        return allocate(*args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "new_zeros", runs_out_half_way)
        with pytest.raises(CapacityError, match="no memory for another kcf target"):
            batched.start(configure("kcf"), Frame(FRAMES[0]), Box(9, 9, 30, 30))
    assert_alike(device, step(batched, tracks), step(alone, start_in_a_row(alone, FIRST_CAPACITY)))
    assert_alike(device, step(batched, start_in_a_row(batched, 2)), step(alone, start_in_a_row(alone, 2)))


def test_no_memory_for_a_large_batch_falls_back_to_small_ones(device, monkeypatch):
    commit = Batch.commit

    def only_small(batch):
        if len(batch["template"]) > 4:
            raise torch.OutOfMemoryError
        commit(batch)

    batched, alone = Engine(device, batched=True), Engine()
    tracks = start_in_a_row(batched, 6)
    monkeypatch.setattr(Batch, "commit", only_small)
    assert_alike(device, step(batched, tracks), step(alone, start_in_a_row(alone, 6)))


def test_rows_of_dropped_targets_are_used_again(device, monkeypatch):
    engine = Engine(device, batched=True)
    kept = start_in_a_row(engine, 3)[:1]
    monkeypatch.setattr(Pool, "grow", lambda *_: pytest.fail("the pool grew"))
    for _ in range(5):
        assert len(step(engine, kept + start_in_a_row(engine, 2))) == 6
