import csv
import json
import re
import signal
from itertools import chain, pairwise

import cv2
import numpy as np
import pytest

import keepsight_trackers
from keepsight import Box
from keepsight.cli import options
from keepsight.cli.selecting import console_address
from keepsight.errors import BadInputError
from keepsight.scene import Scene
from keepsight.sources import open_source
from keepsight_trackers.eco.options import RESNET
from keepsight_trackers.evaluation.metrics import overlap
from keepsight_trackers.siamese.published import SIAMFC
from tests.footage import (
    BOX,
    SCENE,
    assert_refused,
    keepsight,
    over_a_network,
    running,
    scene_frames,
    scene_truth,
    write_images,
    write_video,
)
from tests.rtsp import RtspCamera

SIDES = ("x", "y", "width", "height")


@pytest.fixture
def served(server):
    return ["--server", server.address, "--tracker", "eco-hc"]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("footage") / "clip.mp4", scene_frames())


def boxes_of(rows):
    return np.array([[float(row[side]) for side in SIDES] for row in rows])


def frames_in(path):
    with open_source(path) as source:
        return sum(1 for _ in source.pictures)


def test_a_video_is_tracked_on_a_private_server(clip, tmp_path):
    outputs = ["--out", "new/boxes.csv", "--video", "seen.mp4"]
    done = keepsight("track", clip, "--box", BOX, "--tracker", "kcf", *outputs, cwd=tmp_path)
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


def test_a_file_from_a_point_gives_the_librarys_boxes_on_standard_output(served, clip):
    point, tracker = SCENE.box(0).center, keepsight_trackers.create("eco-hc")
    done = keepsight("track", clip, "--point", point, *served)
    with open_source(clip) as source:
        first, *rest = source.pictures
    seen = [tracker.init(first.image, point), *(tracker.update(*picture) for picture in rest)]
    expected = np.array([each.box for each in seen])
    assert boxes_of(csv.DictReader(done.stdout.splitlines())) == pytest.approx(expected, abs=0.001)


def test_a_large_file_travels_as_it_is_stored_unless_raw_is_asked_for(served, tmp_path):
    scene = Scene(2560, 1440, frames=4)
    command = ["track", write_video(tmp_path / "large.mp4", list(scene)), "--box", tuple(scene.box(0)), *served]
    stored, raw = (boxes_of(csv.DictReader(keepsight(*command, *how).stdout.splitlines())) for how in ([], ["--raw"]))
    assert overlap(stored, scene_truth(scene)).min() > 0.8
    assert 0.97 < overlap(stored, raw).min() < 1


def test_a_file_is_forwarded_to_a_server_over_a_network_and_still_annotated(server, clip, tmp_path):
    outputs = ["--out", "boxes.csv", "--video", "seen.mp4"]
    address = over_a_network(server.address)
    keepsight("track", clip, "--box", BOX, "--tracker", "eco-hc", "--server", address, *outputs, cwd=tmp_path)
    rows = csv.DictReader((tmp_path / "boxes.csv").read_text().splitlines())
    assert overlap(boxes_of(rows), scene_truth()).min() > 0.7
    with open_source(tmp_path / "seen.mp4") as film:
        unlike = [[cv2.norm(each.image, frame, cv2.NORM_L1) for frame in scene_frames()] for each in film.pictures]
    assert np.argmin(unlike, axis=1).tolist() == list(range(20))


def test_a_cameras_outage_is_shown_and_its_target_goes_on(served, tmp_path):
    start = ",".join(map(str, SCENE.box(2)))
    with RtspCamera(tmp_path) as camera, running("track", camera.url, "--box", start, *served) as process:
        rows = csv.DictReader(process.stdout)
        first = next(rows)
        camera.stop()
        assert process.stderr.readline().endswith("; reconnecting\n")
        camera.start()
        outage_s = float(re.fullmatch(r"the feed is back after (.+) s\n", process.stderr.readline())[1])
        steps = ((int(b["time_us"]) - int(a["time_us"]), b) for a, b in pairwise(chain([first], rows)))
        after = next(row for step_us, row in steps if step_us > (outage_s - 0.05) * 1e6)
    assert (after["target"], after["state"]) == ("1", "tracking")
    assert overlap(boxes_of([after]), scene_truth()[2:3]) > 0.5


@pytest.mark.parametrize(
    ("bound", "server", "shown"),
    [
        ("http://127.0.0.1:8050", "localhost:50051", "http://127.0.0.1:8050/#id"),
        ("http://0.0.0.0:8050", "dns:///tracker.test:50051", "http://tracker.test:8050/#id"),
        ("http://[::]:8050", "[2001:db8::1]:50051", "http://[2001:db8::1]:8050/#id"),
        ("https://192.0.2.5:8050", "tracker.test:50051", "https://tracker.test:8050/#id"),
        ("http://127.0.0.1:8050", "tracker.test:50051", "http://127.0.0.1:8050/#id (on the server's own machine)"),
    ],
)
def test_the_consoles_address_is_one_that_the_user_can_reach(bound, server, shown):
    assert console_address(bound, "id", server) == shown


def test_live_mode_drops_frames_and_keeps_their_numbers(served, tmp_path):
    path = write_video(tmp_path / "fast.mp4", scene_frames() * 3, rate=10_000)
    done = keepsight("track", path, *["--box", BOX] * 8, "--live", *served)
    rows = [row for row in csv.DictReader(done.stdout.splitlines()) if row["target"] == "1"]
    assert rows[-1]["frame"] == "59"
    assert all(int(row["time_us"]) == 100 * int(row["frame"]) for row in rows)
    assert f"dropped {60 - len(rows)} " in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_what_was_written(served, tmp_path, stop):
    path = write_video(tmp_path / "slow.mp4", scene_frames() * 9, 10)
    out, video = tmp_path / "a.csv", tmp_path / "a.mp4"
    out.symlink_to("/dev/stdout")
    command = ["track", path, "--box", BOX, "--live", *served]
    with running(*command, "--out", out, "--video", video) as process:
        lines = [process.stdout.readline() for _ in range(5)]
        process.send_signal(stop)
        rows = len(lines + process.stdout.readlines()) - 1
        [summary] = process.stderr.readlines()
        assert process.wait() == 130
    assert "tracked" in summary
    assert rows - 1 <= frames_in(video) <= rows < 180


def test_a_damaged_frame_is_named_and_earlier_rows_are_kept(served, tmp_path):
    (write_images(tmp_path, scene_frames()[:6]) / "0005.png").write_text("damaged")
    done = keepsight("track", tmp_path, "--box", BOX, *served)
    assert done.returncode == 1
    assert "0005.png: the file is damaged" in done.stderr.splitlines()[-1]
    assert [row["frame"] for row in csv.DictReader(done.stdout.splitlines())] == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--box", "1,2,3"], "X,Y,W,H"),
        (["--point", "1,2,3"], "X,Y in"),
        (["--box", "900,900,20,20"], "outside"),
        (["--box", BOX, "--set", "recover"], "KEY=VALUE"),
        (["--box", BOX, "--set", "speed=11"], "speed"),
        (["--box", BOX, "--tracker", "csrt"], "csrt"),
        (["--box", BOX, "--out", "boxes.xlsx"], ".csv or .jsonl"),
    ],
)
def test_a_refusal_is_one_line_and_spares_older_outputs(served, clip, tmp_path, arguments, cause):
    older = [tmp_path / "a.csv", tmp_path / "a.mp4"]
    for path in older:
        path.write_text("older")
    outputs = ["--out", older[0], "--video", older[1]]
    assert_refused(keepsight("track", clip, *served, *outputs, *arguments), cause)
    assert [path.read_text() for path in older] == ["older", "older"]


def test_options_for_a_server_are_not_ignored_without_one(clip):
    assert_refused(keepsight("track", clip, "--box", BOX, "--tls"), "--server")


def test_the_source_is_never_overwritten(clip, tmp_path):
    before = clip.read_bytes()
    (tmp_path / "link.mp4").symlink_to(clip)
    assert_refused(keepsight("track", clip, "--box", BOX, "--video", tmp_path / "link.mp4"), "overwrite")
    assert clip.read_bytes() == before


def test_a_client_only_install_asks_for_a_server(monkeypatch):
    monkeypatch.setattr(options, "entry_points", lambda group: ())
    with pytest.raises(BadInputError, match="--server"), options.server_address(None, None, {}, "auto"):
        pass


def test_a_sequences_folder_stands_for_its_footage(served, tmp_path):
    write_images(tmp_path / "images/img", scene_frames(), "{}.png")
    (tmp_path / "film").mkdir()
    film = write_video(tmp_path / "film/video.mp4", scene_frames())
    arguments = ["--box", BOX, *served]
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


def test_a_private_server_needs_only_the_weights_that_the_options_choose(clip, tmp_path, monkeypatch):
    (tmp_path / SIAMFC["fd30"].file).write_bytes(b"junk")
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(tmp_path))
    done = keepsight("track", clip, "--box", BOX, "--tracker", "siamfc", "--set", "checkpoint=huang")
    assert_refused(done, SIAMFC["huang"].name)
