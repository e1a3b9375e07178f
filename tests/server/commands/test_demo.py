import re

from keepsight import State
from keepsight.scene import Scene
from keepsight.sources import open_source
from keepsight_trackers import create
from tests.footage import assert_refused, keepsight
from tests.trackers.tracking import follow


def test_the_default_tracker_loses_the_car_under_the_trees_and_finds_it_again():
    scene = Scene(640, 360, 200, wood=True)
    seen = [None] * 81 + follow(create(), [scene.frame(index) for index in range(80, 200)], scene.box(80))
    states = [seen[index].state for index in range(len(scene)) if scene.is_hidden(index)]
    assert State.TRACKING not in states
    assert states[-1] is State.LOST
    assert seen[-1].state is State.TRACKING
    assert seen[-1].box.overlap(scene.box(199)) > 0.6


def test_the_demo_tracks_the_car_and_writes_its_video(tmp_path):
    done = keepsight("demo", "--frames", "12", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert float(re.search(r"AUC ([\d.]+),", done.stdout)[1]) > 0.7
    assert re.search(r"\d+ fps", done.stdout)
    with open_source(tmp_path / "keepsight-demo.mp4") as source:
        assert [picture.image.shape for picture in source.pictures] == [(720, 1280, 3)] * 12


def test_the_video_is_not_written_under_another_formats_name(tmp_path):
    assert_refused(keepsight("demo", "--video", "demo.gif", cwd=tmp_path), ".mp4")
