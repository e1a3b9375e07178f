import csv
import json
import signal
import subprocess

import numpy as np
import pytest

import keepsight_trackers
from keepsight import Box
from keepsight.cli import options
from keepsight.errors import BadInputError
from keepsight.sources import open_source
from keepsight_trackers.eco.options import RESNET
from keepsight_trackers.evaluation.metrics import overlap
from tests.footage import (
    BOX,
    PROGRAM,
    SCENE,
    assert_refused,
    keepsight,
    scene_frames,
    scene_truth,
    write_images,
    write_video,
)

SIDES = ("x", "y", "width", "height")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("footage") / "clip.mp4", scene_frames())


def boxes_of(rows):
    return np.array([[float(row[side]) for side in SIDES] for row in rows])


def frames_in(path):
    with open_source(path) as source:
        return sum(1 for _ in source.pictures)


def test_a_video_is_tracked_on_a_private_server(clip, tmp_path):
    done = keepsight("track", clip, "--box", BOX, "--out", "new/boxes.csv", "--video", "seen.mp4", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert "tracked 20 frames" in done.stderr
    lines = (tmp_path / "new/boxes.csv").read_text().splitlines()
    assert lines[0].startswith("frame,target,x,y,width,height,state,confidence")
    rows = list(csv.DictReader(lines))
    assert [(int(row["frame"]), row["state"]) for row in rows] == [(frame, "tracking") for frame in range(20)]
    assert overlap(boxes_of(rows), scene_truth()).min() > 0.7
    assert frames_in(tmp_path / "seen.mp4") == 20


def test_several_targets_in_a_folder_get_the_librarys_boxes(server, tmp_path):
    folder, starts = write_images(tmp_path / "img", scene_frames(), "{}.png"), [SCENE.box(0), Box(285, 145, 36, 22)]
    arguments = ["--box", BOX, "--box", "(285, 145, 36, 22)", "--tracker", "eco-hc", "--set", "recover=false"]
    keepsight("track", folder, *arguments, "--server", server.address, "--out", tmp_path / "boxes.JSONL")
    rows = [json.loads(line) for line in (tmp_path / "boxes.JSONL").read_text().splitlines()]
    for target, start in enumerate(starts, 1):
        tracker = keepsight_trackers.create("eco-hc", recover=False)
        seen = [tracker.init(scene_frames()[0], start), *map(tracker.update, scene_frames()[1:])]
        expected = np.array([each.box for each in seen])
        assert boxes_of(row for row in rows if row["target"] == target) == pytest.approx(expected, abs=0.01)


def test_rows_go_to_standard_output_by_default(server, clip):
    done = keepsight("track", clip, "--box", BOX, "--server", server.address)
    assert len(boxes_of(csv.DictReader(done.stdout.splitlines()))) == 20


def test_live_mode_drops_frames_and_keeps_their_numbers(server, tmp_path):
    path = write_video(tmp_path / "fast.mp4", scene_frames() * 3, rate=10_000)
    done = keepsight("track", path, *["--box", BOX] * 8, "--live", "--server", server.address)
    rows = [row for row in csv.DictReader(done.stdout.splitlines()) if row["target"] == "1"]
    assert rows[-1]["frame"] == "59"
    assert all(int(row["time_us"]) == 100 * int(row["frame"]) for row in rows)
    assert f"dropped {60 - len(rows)} " in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_what_was_written(server, tmp_path, stop):
    path, out, video = (
        write_video(tmp_path / "slow.mp4", scene_frames() * 9, 10),
        tmp_path / "a.csv",
        tmp_path / "a.mp4",
    )
    out.symlink_to("/dev/stdout")
    command = [PROGRAM, "track", path, "--box", BOX, "--live", "--server", server.address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--out", out, "--video", video], **pipes) as process:
        lines = [process.stdout.readline() for _ in range(5)]
        process.send_signal(stop)
        rows = len(lines + process.stdout.readlines()) - 1
        [summary] = process.stderr.readlines()
    assert process.returncode == 130
    assert "tracked" in summary
    assert rows - 1 <= frames_in(video) <= rows < 180


def test_a_damaged_frame_is_named_and_earlier_rows_are_kept(server, tmp_path):
    (write_images(tmp_path, scene_frames()[:6]) / "0005.png").write_text("damaged")
    done = keepsight("track", tmp_path, "--box", BOX, "--server", server.address)
    assert done.returncode == 1
    assert "0005.png is damaged" in done.stderr.splitlines()[-1]
    assert [row["frame"] for row in csv.DictReader(done.stdout.splitlines())] == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--box", "1,2,3"], "X,Y,W,H"),
        (["--box", "900,900,20,20"], "outside"),
        (["--box", BOX, "--set", "recover"], "KEY=VALUE"),
        (["--box", BOX, "--set", "speed=11"], "speed"),
        (["--box", BOX, "--tracker", "csrt"], "csrt"),
        (["--box", BOX, "--out", "boxes.xlsx"], ".csv or .jsonl"),
    ],
)
def test_a_refusal_is_one_line_and_spares_older_outputs(server, clip, tmp_path, arguments, cause):
    older = [tmp_path / "a.csv", tmp_path / "a.mp4"]
    for path in older:
        path.write_text("older")
    outputs = ["--out", older[0], "--video", older[1]]
    assert_refused(keepsight("track", clip, "--server", server.address, *outputs, *arguments), cause)
    assert [path.read_text() for path in older] == ["older", "older"]


def test_the_source_is_never_overwritten(clip, tmp_path):
    before = clip.read_bytes()
    (tmp_path / "link.mp4").symlink_to(clip)
    assert_refused(keepsight("track", clip, "--box", BOX, "--video", tmp_path / "link.mp4"), "overwrite")
    assert clip.read_bytes() == before


def test_a_client_only_install_asks_for_a_server(monkeypatch):
    monkeypatch.setattr(options, "entry_points", lambda group: ())
    with pytest.raises(BadInputError, match="--server"), options.server_address(None, None, "auto"):
        pass


def test_a_sequences_folder_stands_for_its_footage(server, tmp_path):
    write_images(tmp_path / "images/img", scene_frames(), "{}.png")
    (tmp_path / "film").mkdir()
    film = write_video(tmp_path / "film/video.mp4", scene_frames())
    arguments = ["--box", BOX, "--server", server.address]
    for folder in ("images", "film"):
        assert "tracked 20 frames" in keepsight("track", tmp_path / folder, *arguments, "--jpeg").stderr
    assert "would overwrite" in keepsight("track", tmp_path / "film", *arguments, "--video", film).stderr


def test_damaged_weights_are_refused_in_one_line(clip, tmp_path, monkeypatch):
    damaged = RESNET.place_in(tmp_path)
    damaged.parent.mkdir()
    damaged.write_bytes(b"junk")
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(tmp_path))
    [line] = keepsight("track", clip, "--box", BOX, "--tracker", "eco").stderr.splitlines()
    assert line.startswith(f"error: the weights {RESNET.name} are damaged")
