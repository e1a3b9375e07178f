"""The tracker of docs/trackers/adding.md, added to a copy of the package as that page says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import keepsight_trackers

PAGE = Path(__file__).parents[2] / "docs/trackers/adding.md"
USE = """
from keepsight import Client, State
from keepsight.scene import Scene
from keepsight_server.private import private_server
from keepsight_trackers import Tracker, create

scene, tracker = Scene(640, 360, frames=16), create("template", learning_rate=0.1)
first, *frames = scene
tracker.init(first, scene.box(0))
restored = Tracker.load(tracker.save())
seen = [tracker.update(frame) for frame in frames]
assert seen[-1].state is State.TRACKING and seen[-1].box.overlap(scene.box(15)) > 0.7
assert [restored.update(frame) for frame in frames] == seen
assert tracker.update(0 * first).state is State.COASTING

with private_server(["template"], device="cpu") as server, Client(server.address) as client:
    with client.session("template", options={"learning_rate": 0.1}) as session:
        target = session.add_target(first, scene.box(0))
        assert [session.update(frame).targets[target.id].box for frame in frames] == [each.box for each in seen]
"""


def test_one_folder_and_one_line_add_a_tracker_everywhere(tmp_path):
    package = shutil.copytree(Path(keepsight_trackers.__file__).parent, tmp_path / "keepsight_trackers")
    *files, (_, line) = re.findall(r"```python\n# (\S+\.py).*?\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (package / "template").mkdir()
    for name, code in files:
        (package / name).write_text(code)
    registry = package / "registry.py"
    registry.write_text(registry.read_text().replace('    "kcf":', f'    {line}    "kcf":'))
    path = os.pathsep.join([str(tmp_path), *sys.path])
    subprocess.run([sys.executable, "-c", USE], check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
