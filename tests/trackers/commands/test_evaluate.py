import csv
import os
import signal
import subprocess
import time

import cv2
import numpy as np
import pytest

from keepsight_trackers import configure
from keepsight_trackers.evaluation import find_sequences, run
from tests.footage import (
    PROGRAM,
    assert_refused,
    keepsight,
    over_a_network,
    scene_frames,
    scene_truth,
    write_images,
    write_sequence,
    write_truth,
    write_video,
)

OPTIONS = ["--tracker", "eco-hc", "--set", "recover=false", "--jobs", "1"]


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    write_sequence(folder / "air/=car [b] $x^$")
    write_images(folder / "land/late/img", scene_frames())
    write_truth(folder / "land/late/groundtruth_rect.txt", [[np.nan] * 4] * 2 + scene_truth()[2:].tolist())
    write_truth(write_sequence(folder / "land/short") / "groundtruth_rect.txt", scene_truth()[:-1])
    return folder


@pytest.fixture(scope="module")
def evaluated(footage, tmp_path_factory):
    results = tmp_path_factory.mktemp("results")
    (results / "short.txt").write_text("from an older run")
    done = keepsight("eval", footage, "--results", results, "--corrupt", "5,20", *OPTIONS)
    assert done.stdout, done.stderr
    return results, done


def test_every_sequence_and_group_is_scored(evaluated):
    results, done = evaluated
    with (results / "scores.csv").open() as file:
        aucs = {row["sequence"]: float(row["auc"]) for row in csv.DictReader(file) if row["corrupt_percent"] == "0"}
    assert aucs.keys() == {"'=car [b] $x^$", "late"}
    assert min(aucs.values()) > 0.7
    rows = [line.split()[1:4] for line in done.stdout.splitlines()]
    assert ["=car", "[b]", "$x^$"] in rows
    assert ["land", "1/2", f"{aucs['late']:.3f}"] in rows
    assert ["all", "2/3", f"{np.mean(list(aucs.values())):.3f}"] in rows
    for plot in ("success", "precision", "sensitivity", "corruption"):
        assert cv2.imread(str(results / f"{plot}.png")).std() > 10


def test_results_count_from_one_and_start_with_the_target(evaluated):
    results, _ = evaluated
    boxes = np.loadtxt(results / "late.txt", delimiter=",")
    assert np.isnan(boxes[:2]).all()
    assert boxes[2] == pytest.approx(np.add(scene_truth()[2], (1, 1, 0, 0)), abs=1e-3)
    assert np.loadtxt(results / "late_tracking.txt").tolist() == [0] * 2 + [1] * 18
    assert len({(results / part / "late.txt").read_text() for part in (".", "corrupt-5", "corrupt-20")}) == 3


def test_a_bad_sequence_is_named_and_fails_the_command(evaluated):
    results, done = evaluated
    assert done.returncode == 1
    assert "19 boxes" in done.stderr
    assert not (results / "short.txt").exists()


def test_a_server_gives_the_same_boxes_even_over_a_network(evaluated, footage, server, tmp_path):
    results, _ = evaluated
    address = over_a_network(server.address)
    keepsight("eval", footage, "--results", tmp_path, "--corrupt", "20", "--server", address, *OPTIONS)
    files = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.txt")]
    assert len(files) == 8
    for path in files:
        assert (tmp_path / path).read_text() == (results / path).read_text()


def test_the_python_api_gives_the_same_boxes(evaluated, footage):
    results, _ = evaluated
    [late] = find_sequences(footage / "land/late")
    boxes = run(late, configure("eco-hc", {"recover": False})).saved_boxes
    np.testing.assert_allclose(boxes, np.loadtxt(results / "late.txt", delimiter=","), atol=0.01)


def test_trackers_are_compared_in_folders_of_their_own(footage, server, tmp_path):
    trackers = ["--tracker", "eco-hc", "--tracker", "kcf"]
    done = keepsight("eval", footage / "land/late", "--results", tmp_path, "--server", server.address, *trackers)
    assert done.returncode == 0
    assert (tmp_path / "eco-hc/late.txt").read_text() != (tmp_path / "kcf/late.txt").read_text()


def test_ctrl_c_stops_every_process_and_keeps_finished_runs(server, tmp_path):
    for name in range(40):
        (tmp_path / str(name)).symlink_to(write_sequence(tmp_path / "first") if name == 0 else tmp_path / "first")
    results = tmp_path / "results"
    command = [PROGRAM, "eval", tmp_path, "--results", results, "--server", server.address, *OPTIONS, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        while process.poll() is None and not list(results.glob("*_tracking.txt")):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        assert process.stderr.read() == b""  # which ends only when the last process has
    assert process.returncode == 130
    assert 0 < len(list(results.glob("*_tracking.txt"))) < 41


def test_results_never_replace_ground_truth(tmp_path):
    write_video(tmp_path / "clip.mp4", scene_frames())
    before = write_truth(tmp_path / "clip.txt", scene_truth()).read_text()
    assert_refused(keepsight("eval", tmp_path, "--results", tmp_path), "ground truth")
    assert (tmp_path / "clip.txt").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--corrupt", "5,x"], "--corrupt"),
        (["--set", "speed=11"], "speed"),
        (["--device", "tpu"], "tpu"),
        (["--server", "localhost:1", "--key", "k"], "certificate"),
    ],
)
def test_a_fault_common_to_all_sequences_is_one_line(footage, tmp_path, arguments, cause):
    assert_refused(keepsight("eval", footage, "--results", tmp_path, "--jobs", "1", *arguments), cause)
