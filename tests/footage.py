"""Small annotated footage made from the demo scene, and the real `keepsight` program to run on it."""

import functools
import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import av
import cv2
import numpy as np

from keepsight.connection import sends_jpeg
from keepsight.scene import Scene

PROGRAM = str(Path(sysconfig.get_path("scripts")) / "keepsight")
SCENE = Scene(480, 270, frames=20)
BOX = ",".join(map(str, SCENE.box(0)))


def keepsight(*arguments, **options):
    return subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


@contextmanager
def running(*arguments):
    """The program, with pipes for its output. It is stopped at the end of the block."""
    with subprocess.Popen([PROGRAM, *map(str, arguments)], stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def over_a_network(address):
    """The same loopback address, in a form that the SDK takes for another machine's."""
    listed = f"ipv4:{address},{address}"
    assert sends_jpeg(listed, None)
    return listed


def assert_refused(done, *words):
    assert done.returncode != 0
    [line] = done.stderr.splitlines()
    assert line.startswith("error: ")
    for word in words:
        assert word in line


@functools.cache
def scene_frames():
    return list(SCENE)


def scene_truth(scene=SCENE):
    return np.array([scene.box(index) for index in range(len(scene))])


def write_images(folder, images, pattern="{:04}.png", first=1):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, first):
        cv2.imwrite(str(folder / pattern.format(number)), image)
    return folder


def write_video(path, images, rate=30, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "12"})
        stream.height, stream.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def write_truth(path, boxes):
    """Boxes from origin 0, saved from origin 1."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.add(boxes, (1, 1, 0, 0)), "%.3f", ",")
    return path


def write_sequence(folder, frames=None):
    write_video(folder / "video.mp4", scene_frames()[:frames])
    write_truth(folder / "groundtruth_rect.txt", scene_truth()[:frames])
    return folder
