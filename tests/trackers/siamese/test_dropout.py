import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from keepsight import State, WeightsError
from keepsight_trackers import configure, create
from keepsight_trackers.siamese.dropout import Encoder, consensus, draw_masks
from keepsight_trackers.siamese.matcher import load_network
from keepsight_trackers.siamese.published import BUNDLE, SIAMRPN
from keepsight_trackers.siamese.runtime import exported
from tests.trackers.tracking import FRAMES, SCENE, follow, iou, noise

KINDS = ["mc", "channel", "segment", "slice"]


@given(st.sampled_from(KINDS), st.integers(20, 100), st.integers(5, 8))
def test_masks_keep_the_mean_and_vary_only_along_their_own_axes(kind, channels, side):
    masks = draw_masks(kind, channels, side)
    shapes = {"mc": (channels, side, side), "channel": (channels, 1, 1)}
    assert masks.shape == (13 if kind == "slice" else 21, *shapes.get(kind, (1, side, side)))
    assert torch.equal(masks, draw_masks(kind, channels, side))
    assert (masks[0] == 1).all()
    assert (masks[1:].flatten(1).amin(1) < 0.9).all()
    torch.testing.assert_close(masks.mean((1, 2, 3)), torch.ones(len(masks)))


def test_opposite_half_slices_make_up_the_whole():
    halves = draw_masks("slice", 8, 5)[-4:] / 2
    torch.testing.assert_close(halves[:2] + halves[2:], torch.ones(2, 1, 5, 5))


def test_the_largest_group_wins_over_the_highest_score():
    boxes = np.array([(0, 0, 10, 10), (50, 0, 10, 10), (1, 0, 10, 10), (0.5, 0, 10, 10), (51, 0, 10, 10)], float)
    assert consensus(boxes, [1, 9, 3, 2, 8]) == 2
    assert consensus(boxes[1:], [9, 3, 2, 8]) == 0


def test_an_untrained_encoder_gives_the_unmasked_pass():
    maps = noise(2, 13, 6, 4, 4)
    assert torch.equal(Encoder(draw_masks("slice", 8, 5), 6).eval()(maps), maps[:, 0])


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize("tracker", ["siamrpn", "nanotrack", "siamfc"])
def test_passes_that_share_one_backbone_run_equal_separate_runs(tracker):
    source = configure(tracker).options.source
    network = load_network(source.network, source.weights.fetch(), torch.device("cpu"))
    patch, size = torch.from_numpy(FRAMES[0][None, 105:360, 100:355].copy()), torch.tensor([[70.0, 50]])
    kernels = network.template(patch[:, 64:191, 64:191])[:, None] * draw_masks("slice", *network.kernel_shape)[::5]
    apart = torch.cat([network(patch, each, size) for each in kernels.split(1, 1)], 1)
    torch.testing.assert_close(exported(network, 3)(patch, kernels.contiguous(), size), apart, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("aggregate", ["explicit", "encoder"])
@pytest.mark.parametrize("dropout", KINDS)
@pytest.mark.parametrize("name", ["siamrpn", "siamfc"], indirect=True)
def test_every_dropout_tracks_and_makes_a_difference(name, dropout, aggregate):
    seen = follow(create(name, dropout=dropout, aggregate=aggregate), FRAMES[:4])
    assert seen[-1].state is State.TRACKING
    assert iou(seen[-1].box, SCENE.box(3)) > 0.7
    assert seen != follow(create(name), FRAMES[:4])


@pytest.mark.parametrize("name", ["nanotrack"], indirect=True)
def test_a_network_with_no_encoders_says_how_to_go_on(name):
    assert iou(follow(create(name, dropout="slice"), FRAMES[:3])[-1].box, SCENE.box(2)) > 0.7
    with pytest.raises(WeightsError, match="use aggregate=explicit, or make them"):
        create(name, dropout="slice", aggregate="encoder")


def test_the_package_holds_under_3_mb_of_weights_and_graphs():
    assert SIAMRPN.fetch().parent == BUNDLE
    assert sum(path.stat().st_size for path in BUNDLE.iterdir()) < 3e6


@pytest.mark.parametrize(("content", "cause"), [(b"cut short", "is damaged"), (None, "is for another network")])
def test_a_users_faulty_weights_are_refused(tmp_path, monkeypatch, content, cause):
    (tmp_path / SIAMRPN.file).write_bytes(content or (BUNDLE / "siamrpn-encoders.safetensors").read_bytes())
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(tmp_path))
    with pytest.raises(WeightsError, match=cause):
        create("siamrpn")


def test_a_checkpoint_that_holds_code_is_refused_and_not_run(tmp_path, monkeypatch):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"state_dict": Marker()}, tmp_path / "siamfc_alexnet_e50.pth")
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(tmp_path))
    with pytest.raises(WeightsError, match="holds more than tensors"):
        create("siamfc", checkpoint="huang")
    assert not (tmp_path / "ran").exists()
