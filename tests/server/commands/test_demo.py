import re

from keepsight.sources import open_source
from tests.footage import keepsight


def test_the_demo_tracks_the_car_and_writes_its_video(tmp_path):
    done = keepsight("demo", "--frames", "30", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert float(re.search(r"AUC ([\d.]+),", done.stdout)[1]) > 0.7
    assert re.search(r"\d+ fps", done.stdout)
    with open_source(tmp_path / "keepsight-demo.mp4") as source:
        assert [picture.image.shape for picture in source.pictures] == [(720, 1280, 3)] * 30
