import subprocess
import sys
from pathlib import Path

import pytest

from keepsight import Box
from tests.footage import SCENE, scene_frames, write_video

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def run(example, *arguments):
    command = [sys.executable, EXAMPLES / example, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return [line.split() for line in done.stdout.splitlines()]


def test_the_ground_station_steers_toward_what_was_clicked(server, tmp_path):
    video = write_video(tmp_path / "clip.mp4", scene_frames())
    middles = [SCENE.box(index).normalized((SCENE.width, SCENE.height)).center for index in range(len(SCENE))]
    lines = run("ground_station.py", video, *middles[0], server.address)
    for (_, pan, _, tilt), (x, y) in zip(lines, middles[1:], strict=True):
        assert (float(pan), float(tilt)) == pytest.approx((x - 0.5, 0.5 - y), abs=0.02)


def test_each_of_many_cameras_follows_what_the_detector_found(server, tmp_path):
    forward = write_video(tmp_path / "forward.mp4", scene_frames())
    backward = write_video(tmp_path / "backward.mp4", scene_frames()[::-1])
    lines = run("many_cameras.py", server.address, forward, backward)
    last = {camera: (target, state, Box.from_corners(*map(int, box))) for camera, _, target, state, *box in lines}
    for camera, truth in (("0", SCENE.box(len(SCENE) - 1)), ("1", SCENE.box(0))):
        target, state, box = last[camera]
        assert (target, state) == ("1", "tracking")
        assert box.overlap(truth) > 0.6
