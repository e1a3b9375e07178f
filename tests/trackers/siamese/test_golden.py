"""Each network and loop against what its authors' code gave."""

import csv
import re

import numpy as np
import pytest
import torch

from benchmarks.untrained import synthetic_tensors
from keepsight_trackers import configure, create
from keepsight_trackers.siamese.matcher import load_network
from keepsight_trackers.siamese.runtime import exported
from tests.trackers.tracking import follow

PYSOT = "siamrpn_r50_l234_dwxcorr"
TO_MMTRACKING = [
    (r"neck\.downsample(\d)\.downsample", lambda m: f"neck.convs.{int(m[1]) - 2}"),
    (r"rpn_head\.rpn(\d)\.(cls|loc)", lambda m: f"head.{m[2]}_heads.{int(m[1]) - 2}"),
    (r"rpn_head\.", "head."),
    (r"head\.loc", "head.reg"),
    (r"conv_(kernel|search)", r"\1_convs"),
    (r"\.head\.3\.", ".head_convs.1.conv."),
    (r"\.head\.", ".head_convs.0."),
    (r"^((?:neck|head).*)\.0\.weight$", r"\1.conv.weight"),
    (r"^((?:neck|head).*)\.1\.(\w+)$", r"\1.bn.\2"),
]


def synthetic(shared, model):
    with (shared / f"weights/checks/{model}.keys.tsv").open() as file:
        rows = [row for row in csv.reader(file, delimiter="\t") if row[0] != "key"]
    return synthetic_tensors({key: tuple(map(int, re.findall(r"\d+", shape))) for key, shape, _ in rows})


@pytest.fixture(scope="module")
def folder(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for path in (shared / "weights").glob("*.pth"):
        (folder / path.name).symlink_to(path)
    (folder / PYSOT).mkdir()
    wrapped = {f"module.{key}": each for key, each in synthetic(shared, PYSOT).items()}
    torch.save({"state_dict": wrapped, "epoch": 20}, folder / PYSOT / "model.pth")
    torch.save(synthetic(shared, "siamfc_alexnet_e50"), folder / "siamfc_alexnet_e50.pth")
    return folder


@pytest.fixture
def golden(shared, folder, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(folder))
    return lambda model: np.load(shared / f"weights/checks/{model}.golden.npz")


def network_of(tracker, options):
    source = configure(tracker, options).options.source
    return load_network(source.network, source.weights.fetch(), torch.device("cpu"))


BOX_NETWORKS = [
    ("nanotrackv2", "nanotrack", {"version": "v2", "settings": "published"}),
    ("nanotrackv3", "nanotrack", {"version": "v3", "settings": "published"}),
    (PYSOT, "siamrpn-r50", {"checkpoint": "pysot"}),
]
SIAMFCS = [("FDSiamfc_30", "siamfc", {}), ("siamfc_alexnet_e50", "siamfc", {"checkpoint": "huang"})]


@pytest.mark.parametrize(("model", "tracker", "options"), BOX_NETWORKS + SIAMFCS)
def test_the_module_and_its_graph_give_the_authors_maps(golden, model, tracker, options):
    saved, network = golden(model), network_of(tracker, options)
    template, search = (torch.from_numpy(saved[name]).permute(0, 2, 3, 1).contiguous() for name in "zx")
    if tracker == "siamfc":  # the authors' network takes RGB
        template, search, expected = template.flip(3), search.flip(3), saved["response"]
    else:
        expected = np.hstack([saved["cls"], np.log(saved["loc"]) if tracker == "nanotrack" else saved["loc"]])
    kernels = network.template(template)[:, None].contiguous()
    for forward in (network, exported(network, 1)):
        np.testing.assert_allclose(forward(search, kernels, torch.ones(1, 2))[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize(("model", "tracker", "options"), BOX_NETWORKS)
def test_the_loop_gives_the_authors_boxes(golden, model, tracker, options):
    saved = golden(model)
    seen = follow(create(tracker, recover=False, **options), saved["frames"], saved["init_box"])
    np.testing.assert_allclose([each.box for each in seen], saved["track_boxes"], atol=0.05)
    np.testing.assert_allclose([1 / (1 + np.exp(-each.peak)) for each in seen], saved["track_scores"], atol=1e-3)


@pytest.mark.usefixtures("golden")
def test_mmtrackings_names_fill_the_same_network_with_its_own_anchors(folder):
    theirs = {}
    for key, each in torch.load(folder / PYSOT / "model.pth", mmap=True)["state_dict"].items():
        key = key.removeprefix("module.")
        for pattern, replacement in TO_MMTRACKING:
            key = re.sub(pattern, replacement, key)
        theirs[key] = each
    assert {"head.reg_heads.2.head_convs.1.conv.bias", "neck.convs.0.bn.running_var"} < theirs.keys()
    network = network_of("siamrpn-r50", {"checkpoint": "pysot"})
    translated = network.translate(theirs)
    assert translated["anchors"].T[-2:].tolist() == [[40, 88], [32, 104]]
    assert [key for key, each in network.state_dict().items() if (translated[key] != each).any()] == ["anchors"]
