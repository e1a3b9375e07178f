"""What the tests of the SDK and the server share."""

import functools
import time
import urllib.request

import cv2
from prometheus_client.parser import text_string_to_metric_families

import keepsight_trackers
from keepsight.scene import Scene

SCENE = Scene(640, 360, frames=16)
FRAMES = list(SCENE)
BOX = SCENE.box(0)


def encode(frame, suffix=".jpg"):
    return cv2.imencode(suffix, frame)[1].tobytes()


@functools.cache
def expected(box=BOX):
    """What the library sees in FRAMES[1:]."""
    tracker = keepsight_trackers.create("eco-hc")
    tracker.init(FRAMES[0], box)
    return [tracker.update(frame) for frame in FRAMES[1:]]


def metric(server, name, **labels):
    """The sum of the samples that have this name and these labels."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{server.http_address}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = [
        s for family in families for s in family.samples if s.name == name and labels.items() <= s.labels.items()
    ]
    assert samples, f"no metric {name} {labels}"
    return sum(sample.value for sample in samples)


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
