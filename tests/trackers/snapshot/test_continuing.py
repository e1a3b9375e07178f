"""Every tracker goes on from a snapshot as if it had not stopped."""

import itertools
import json
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from keepsight import KeepsightError, State
from keepsight.sources import open_source
from keepsight_trackers import TRACKERS, Tracker, configure, create, snapshot
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from tests.trackers.snapshot import samples
from tests.trackers.tracking import BOX, FRAMES, ON_CUDA, iou

# The target is followed past ECO's first training, hidden until it is lost, and shown again.
BLANK = np.full_like(FRAMES[0], 90)
STORY = [
    *(Frame(FRAMES[index], index * 33_333) for index in range(8)),
    *(Frame(BLANK, time_us) for time_us in (300_000, 9_000_000)),
    *(Frame(FRAMES[index], 9_000_000 + index * 33_333) for index in (8, 9)),
]


def moved(engine, config, track, to):
    [copy] = snapshot.read(snapshot.save(engine, config, {1: track})).restore(to).values()
    return copy


def assert_exact_when_moved_on_every_frame(config, frames, box):
    here, there = Engine(), Engine()
    steady = here.start(config, frames[0], box)
    moving, states = moved(here, config, steady, there), set()
    for frame in frames[1:]:
        [expected] = here.locate([(steady, frame)])
        assert there.locate([(moving, frame)]) == [expected]
        moving = moved(there, config, moving, there)
        states.add(expected.state)
    return states


def test_a_target_moved_on_every_frame_gives_the_very_same_results(name):
    assert assert_exact_when_moved_on_every_frame(configure(name), STORY, BOX) >= {State.TRACKING, State.LOST}


@pytest.mark.parametrize(
    ("tracker", "options"),
    [
        ("eco-hc", {"scale": "search", "mixture": False, "factorize": False}),
        ("boost", {"search": "dense", "scale": False, "selectors": 8}),
        ("kcf", {"recover": False}),
    ],
)
def test_options_that_change_what_is_saved(tracker, options):
    assert_exact_when_moved_on_every_frame(configure(tracker, options), STORY, BOX)


@pytest.mark.parametrize("device", ["cpu", ON_CUDA])
def test_snapshots_pass_between_batches_and_a_cpu(name, device):
    if TRACKERS[name].cpu_only:
        device = "cpu"
    config, solo, batched = configure(name), Engine(), Engine(device, batched=True)
    steady = solo.start(config, STORY[0], BOX)
    bystander = batched.start(config, STORY[0], BOX.moved(90, 0))
    moving, engine = moved(solo, config, steady, batched), batched
    for frame in STORY[1:4]:
        [expected], [seen] = solo.locate([(steady, frame)]), engine.locate([(moving, frame)])
        assert seen.state is expected.state
        assert seen.box == pytest.approx(expected.box, abs=0.5 if device == "cpu" else 2)
        other = solo if engine is batched else batched
        moving, engine = moved(engine, config, moving, other), other
    assert moved(batched, config, bystander, solo).first == bystander.first


def test_numbers_and_notes_come_back_and_the_saved_targets_go_on():
    engine, config = Engine(), configure("kcf", {"learning_rate": 0.05})
    tracks = {7: engine.start(config, STORY[0], BOX), 2: engine.start(config, STORY[0], BOX.moved(60, 20))}
    saved = snapshot.read(snapshot.save(engine, config, tracks, {"clock": [1, None]}))
    assert (saved.config, saved.notes) == (config, {"clock": [1, None]})
    copies = saved.restore(engine)
    assert list(copies) == [7, 2]
    for frame in STORY[1:4]:
        seen = engine.locate([(track, frame) for track in (*tracks.values(), *copies.values())])
        assert seen[:2] == seen[2:]
    assert snapshot.read(snapshot.save(engine, config, {})).restore(engine) == {}


ARRAYS = hnp.arrays(st.sampled_from(["?", "u1", "i8", "f2", "f4", "c16"]), hnp.array_shapes(min_dims=0, min_side=0))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.text() | ARRAYS,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=6,
)


@given(VALUES)
def test_any_value_that_a_track_may_hold_comes_back_and_stays_shared(value):
    engine, config = Engine(), configure("kcf")
    track, shared = engine.start(config, STORY[0], BOX), [value, State.LOST, np.float32(0.1)]
    track.first = (shared, shared)
    one, other = moved(engine, config, track, engine).first
    assert one is other
    with np.printoptions(floatmode="unique"):
        assert repr(one) == repr(shared)


def test_the_library_saves_and_loads_on_real_footage(shared):
    folder = shared / "footage/aerial/person9"
    with open_source(folder / "video.mp4") as video:
        first, *images = (picture.image for picture in itertools.islice(video.pictures, 17))
    tracker = create("eco-hc")
    with pytest.raises(KeepsightError, match="init"):
        tracker.save()
    tracker.init(first, np.loadtxt(folder / "groundtruth_rect.txt", delimiter=",", max_rows=1))
    for image in images[:8]:
        tracker.update(image)
    copy = Tracker.load(tracker.save())
    for image in images[8:]:
        assert copy.update(image) == tracker.update(image)


@pytest.mark.parametrize(
    "path", sorted(samples.STORED.glob("*/*.xz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_stored_snapshots_still_open_and_follow_their_target(path):
    engine = Engine()
    [track] = snapshot.read(lzma.decompress(path.read_bytes())).restore(engine).values()
    for index in range(samples.SAVED_AFTER + 1, len(samples.SCENE)):
        [seen] = engine.locate([(track, samples.frame(index))])
        assert seen.state is State.TRACKING
        assert iou(seen.box, samples.SCENE.box(index)) > 0.5


def test_what_is_saved_does_not_change_unless_the_version_does(name):
    known = json.loads((samples.PRESENT / "layouts.json").read_text())
    assert samples.describe(name) == known.get(name), "follow docs/snapshots.md#changing-the-format"
