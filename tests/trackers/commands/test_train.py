import zipfile

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from keepsight import BadInputError, WeightsError
from keepsight_trackers import configure, create
from keepsight_trackers.siamese.published import SIAMRPN
from keepsight_trackers.training import lessons
from keepsight_trackers.training.data import read_subjects
from keepsight_trackers.training.pairs import Pairs
from keepsight_trackers.training.recipe import Recipe, train
from tests.footage import SCENE, keepsight, scene_frames, write_images, write_sequence
from tests.trackers.tracking import follow, iou

CPU = torch.device("cpu")
TABLE = "file,class,x,y,w,h\na 1.png,red car,10.5,20,60,40\na 2.png,tree,200,100,50,80\n"


@pytest.fixture
def stills(tmp_path):
    write_images(tmp_path / "stills/images", scene_frames()[:2], "a {}.png")
    (tmp_path / "stills/boxes.csv").write_text(TABLE)
    return tmp_path / "stills"


def described(folder):
    return [(kind, each.box, each.picture.encoded) for kind, sightings in read_subjects(folder) for each in sightings]


def quietly(done, loss):
    assert np.isfinite(loss)


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ";").replace("10.5", "10,5"),
        "\ufeffMy boxes\n\n" + TABLE.replace("file,class,x,y,w,h", "File, Class, X, Y, Width, Height") + "\n,,,,,\n",
        TABLE.replace("\n", "\r\n").replace("red car", '"Red Car"'),
        "label,xmin,ymin,xmax,ymax,filename\nred car,10.5,20,70.5,60,a 1.png\ntree,200,100,250,180,a 2.png",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(stills, saved):
    clean = described(stills)
    assert [each[:2] for each in clean] == [("red car", (10.5, 20, 60, 40)), ("tree", (200, 100, 50, 80))]
    (stills / "boxes.csv").write_bytes(saved.encode())
    assert described(stills) == clean


def test_pictures_may_be_in_a_zip(stills):
    loose = described(stills)
    with zipfile.ZipFile(stills / "images.zip", "w") as archive:
        for path in (stills / "images").iterdir():
            archive.write(path, path.name)
            path.unlink()
    assert described(stills) == loose


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.replace("a 2", "b"), "line 3: there is no file 'b.png'"),
        (TABLE.replace("a 2.png", "boxes.csv"), "line 3: the file is not a picture"),
        (TABLE.replace("200", "900"), "line 3: .* lies outside"),
        (TABLE.replace("60", "sixty"), "line 2: 'sixty' is not a number"),
        (TABLE.partition("\n")[2], "no line that names its columns"),
        ("file,x,y,w,h\na 1.png,0.1,0.1,0.5,0.5", "are they in pixels"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(stills, table, cause):
    (stills / "boxes.csv").write_text(table)
    with pytest.raises(BadInputError, match=cause):
        read_subjects(stills)


def test_a_pairs_box_lies_on_its_subject_even_from_a_large_picture(stills):
    picture = np.zeros((3000, 4000, 3), np.uint8)
    picture[1000:1300, 2000:2600] = 255
    cv2.imwrite(str(stills / "big.jpg"), picture)
    (stills / "boxes.csv").write_text("file,x,y,w,h\nbig.jpg,2000,1000,600,300")
    pairs, rng = Pairs(read_subjects(stills), 0), np.random.default_rng(0)
    drawn = [pairs.draw(rng, 255) for _ in range(20)]
    assert sum(each.search[int(127.5 + each.box[1]), int(127.5 + each.box[0])].mean() > 100 for each in drawn) >= 19


def test_a_run_that_stops_half_way_ends_on_the_same_weights(stills, tmp_path, monkeypatch):
    def interrupt(done, loss):
        raise KeyboardInterrupt

    monkeypatch.setattr(lessons, "ROUND", 12)
    recipe, reports = Recipe(24, adapt=True), []
    whole = train(recipe, stills, tmp_path / "whole", CPU, quietly)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, stills, tmp_path / "cut", CPU, interrupt)
    other = train(Recipe(24, 1, adapt=True), stills, tmp_path / "cut", CPU, quietly).rename(tmp_path / "other")
    resumed = train(recipe, stills, tmp_path / "cut", CPU, lambda done, _: reports.append(done))
    assert reports == [24]
    assert other.read_bytes() != whole.read_bytes() == resumed.read_bytes() != SIAMRPN.fetch().read_bytes()
    assert list(resumed.parent.iterdir()) == [resumed]


def test_a_network_from_scratch_has_the_bundled_ones_tensors(shared, stills, tmp_path, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(shared / "weights"))
    try:
        made = load_file(train(Recipe(12), stills, tmp_path, CPU, quietly))
    except WeightsError as error:
        pytest.skip(f"needs a download: {error}")
    bundled = load_file(SIAMRPN.fetch())
    assert {name: each.shape for name, each in made.items()} == {name: each.shape for name, each in bundled.items()}
    assert all(
        torch.allclose(each, bundled[name], atol=1e-4) for name, each in made.items() if name.startswith("early")
    )


def test_the_command_adapts_to_a_sequence_and_trackers_use_the_result(tmp_path, monkeypatch):
    out, before = tmp_path / "models", follow(create("siamrpn"), scene_frames(), SCENE.box(0))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # beside other tests, more threads only wait for each other
    done = keepsight("train", write_sequence(tmp_path / "drive"), "--out", out, "--adapt", "--pairs", 12)
    assert "12 of 12 pairs, loss" in done.stderr
    assert f"KEEPSIGHT_MODELS is set to {out}" in done.stdout
    with pytest.raises(BadInputError, match=r"siamrpn\.safetensors exists"):
        train(Recipe(12, adapt=True), tmp_path / "drive", out, CPU, quietly)

    monkeypatch.setenv("KEEPSIGHT_MODELS", str(out))
    with pytest.raises(WeightsError, match="trained on other weights"):
        create("siamrpn", dropout="slice", aggregate="encoder")
    train(Recipe(12, encoders_for=configure("siamrpn").options.source), tmp_path / "drive", out, CPU, quietly)
    for options in ({}, {"dropout": "slice", "aggregate": "encoder"}):
        after = follow(create("siamrpn", **options), scene_frames(), SCENE.box(0))
        assert after != before
        assert iou(after[-1].box, SCENE.box(19)) > 0.6
