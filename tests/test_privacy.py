import os
import subprocess
import sys

TRACK = """
import keepsight_trackers
from keepsight.scene import Scene

scene, tracker = Scene(320, 180), keepsight_trackers.create()
tracker.init(scene.frame(0), scene.box(0))
"""


def test_the_default_tracker_leaves_no_device_identifier(tmp_path):
    """Unless it is told not to, onnxruntime keeps one under the home folder, and reports usage with it."""
    subprocess.run([sys.executable, "-c", TRACK], env={"PATH": os.defpath, "HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.rglob("*"))
