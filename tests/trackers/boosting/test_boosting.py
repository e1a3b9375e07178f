import copy
import pickle
from typing import get_args

import cv2
import numpy as np
import pytest

from keepsight import Box, State
from keepsight.scene import Scene
from keepsight_trackers import configure, create
from keepsight_trackers.algorithm import View
from keepsight_trackers.boosting.algorithm import Boost, SemiBoost
from keepsight_trackers.boosting.options import BoostOptions, SemiBoostOptions, UpdatePatches
from keepsight_trackers.boosting.window import Window
from keepsight_trackers.evaluation import find_sequences, run, score
from keepsight_trackers.evaluation.metrics import overlap
from keepsight_trackers.frame import Frame

both = pytest.mark.parametrize("name", ["boost", "semiboost"])
BOX = Box(130, 100, 60, 40)
HERE = np.zeros((1, 3))


@pytest.fixture(scope="module")
def clip():
    scene = Scene(640, 360, 60)
    return list(scene), [scene.box(index) for index in range(len(scene))]


def texture(seed, width=320, height=240):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 10, width // 10), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def showing(target, box=BOX):
    """A picture with `target` in the box."""
    image, (x, y, width, height) = texture(0), map(round, box)
    image[y : y + height, x : x + width] = cv2.resize(target, (width, height))
    return image


TARGET, OTHER = texture(1, 60, 40), texture(2, 60, 40)


def follow(name, frames, box, **options):
    tracker = create(name, **options)
    return [tracker.init(frames[0], box), *map(tracker.update, frames[1:])]


def overlaps(seen, boxes):
    return overlap(np.array([each.box for each in seen]), np.array(boxes))


def margin(classifier, image):
    return classifier.margins(Window(Frame(image), BOX.scaled(1.2)).patches(HERE))[0]


@both
@pytest.mark.parametrize("options", [{"search": "dense"}, *({"update_patches": m} for m in get_args(UpdatePatches))])
def test_follows_the_car(name, options, clip):
    frames, boxes = clip
    seen = follow(name, frames, boxes[0], **options)
    assert overlaps(seen, boxes).min() > 0.5
    assert all(each.state is State.TRACKING for each in seen)


@both
@pytest.mark.parametrize("rate", [0.99, 1.01])
def test_the_box_follows_the_size_unless_told_not_to(name, rate):
    boxes = [BOX.scaled(rate**index) for index in range(50)]
    frames = [showing(TARGET, box) for box in boxes]
    assert follow(name, frames, BOX)[-1].box.width == pytest.approx(boxes[-1].width, rel=0.15)
    assert follow(name, frames, BOX, scale=False)[-1].box[2:] == BOX[2:]


@both
def test_a_seed_fixes_the_track(name, clip):
    frames, boxes = clip
    first, again, other = (follow(name, frames[:10], boxes[0], seed=seed) for seed in (5, 5, 6))
    assert first == again != other


@both
@pytest.mark.parametrize("cover", [np.full_like(TARGET, 128), OTHER], ids=["plain", "textured"])
def test_a_covered_target_is_not_claimed_and_is_taken_up_again(name, cover):
    seen = follow(name, [showing(TARGET)] * 10 + [showing(cover)] * 20 + [showing(TARGET)] * 5, BOX)
    assert not any(each.state is State.TRACKING for each in seen[12:30])
    assert seen[-1].state is State.TRACKING
    assert overlaps(seen[-1:], [BOX]) > 0.8


@both
def test_the_motion_model_bridges_a_short_gap(name):
    boxes = [BOX.moved(12 * index - 120, 0) for index in range(20)]
    frames = [showing(TARGET, box) for box in boxes]
    frames[12:15] = [np.zeros_like(frames[0])] * 3
    seen = follow(name, frames, boxes[0], recover=False)
    assert max(each.peak for each in seen[12:15]) <= 0
    assert seen[11].box.x < seen[12].box.x < seen[13].box.x < seen[14].box.x
    assert overlaps(seen[-1:], boxes[-1:]) > 0.7


@both
def test_a_three_pixel_target_is_followed(name):
    frames = np.full((20, 100, 100), 40, np.uint8)
    for index, frame in enumerate(frames):
        frame[50:53, 20 + 2 * index : 23 + 2 * index] = 250
    assert follow(name, frames, (20, 50, 3, 3))[-1].box.center == pytest.approx((59.5, 51.5), abs=1)


@both
def test_a_featureless_start_matches_nothing(name):
    seen = follow(name, np.zeros((4, 240, 320), np.uint8), BOX)
    assert max(each.peak for each in seen) <= 0
    assert np.isfinite(seen[-1].box).all()


@both
@pytest.mark.parametrize("scale", [True, False])
def test_particles_evaluate_under_a_tenth_of_dense_searchs_patches(name, scale, monkeypatch):
    counts, patches = [], Window.patches
    monkeypatch.setattr(Window, "patches", lambda self, places: counts.append(len(places)) or patches(self, places))
    totals = {}
    for search in ("particles", "dense"):
        counts.clear()
        follow(name, [showing(TARGET)] * 3, BOX, search=search, scale=scale)
        totals[search] = sum(counts)
    assert 0 < totals["particles"] < 0.1 * totals["dense"]


def test_locating_changes_no_model_and_learning_spares_the_prior():
    algorithm, frame = SemiBoost(SemiBoostOptions(), None), Frame(showing(TARGET))
    target = algorithm.start(frame, BOX)
    ensemble, prior = pickle.dumps(target.ensemble), pickle.dumps(target.prior)
    [estimate] = algorithm.locate([View(target, frame, BOX)])
    assert pickle.dumps(target.ensemble) == ensemble
    algorithm.learn([View(target, frame, estimate.box)])
    assert pickle.dumps(target.ensemble) != ensemble
    assert pickle.dumps(target.prior) == prior


def test_the_prior_accepts_new_views_of_the_target_and_rejects_others():
    prior = SemiBoost(SemiBoostOptions(), None).start(Frame(showing(TARGET)), BOX).prior
    turned = cv2.warpAffine(showing(TARGET), cv2.getRotationMatrix2D(BOX.center, 8, 1.05), (320, 240))
    assert margin(prior, cv2.convertScaleAbs(turned, alpha=0.85, beta=10)) > 0.5
    assert margin(prior, showing(OTHER)) < 0
    assert margin(prior, showing(TARGET, BOX.moved(25, 0))) < 0


def test_boost_drifts_onto_a_slow_impostor_and_semiboost_does_not():
    belief = {}
    for algorithm in Boost(BoostOptions(), None), SemiBoost(SemiBoostOptions(), None):
        target = algorithm.start(Frame(showing(TARGET)), BOX)
        for share in np.linspace(0, 1.5, 200).clip(0, 1):
            view = View(target, Frame(showing(cv2.addWeighted(TARGET, 1 - share, OTHER, share, 0))), BOX)
            algorithm.locate([view])
            algorithm.learn([view])
        belief[type(algorithm)] = margin(target.ensemble.classifier(), showing(OTHER))
    assert belief[SemiBoost] < 0 < belief[Boost]


def test_a_copied_target_carries_on_exactly(clip):
    frames, boxes = clip
    algorithm = SemiBoost(SemiBoostOptions(), None)
    original = algorithm.start(Frame(frames[0]), boxes[0])
    targets = original, copy.deepcopy(original)
    for image, box in zip(frames[1:10], boxes, strict=False):
        first, second = algorithm.locate([View(target, Frame(image), box) for target in targets])
        assert first == second
        algorithm.learn([View(target, Frame(image), first.box) for target in targets])


@pytest.mark.parametrize("bound", ["ge", "le"])
def test_runs_at_the_limits_of_its_options(bound):
    fields = SemiBoostOptions.model_fields
    limits = {key: getattr(m, bound) for key, field in fields.items() for m in field.metadata if hasattr(m, bound)}
    assert overlaps(follow("semiboost", [showing(TARGET)] * 3, BOX, **limits)[-1:], [BOX]) > 0.5


@both
@pytest.mark.parametrize("sequence", ["Crossing", "Bird2"])
def test_real_footage(name, sequence, shared):
    [sequence] = find_sequences(shared / "footage/ground" / sequence)
    assert score(run(sequence, configure(name, {"recover": False})), sequence.truth).precision > 0.5
