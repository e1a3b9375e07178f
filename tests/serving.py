"""What the tests of the SDK and the server share."""

import functools
import queue
import time
import urllib.request
from contextlib import contextmanager

import cv2
import grpc
from prometheus_client.parser import text_string_to_metric_families

import keepsight_trackers
from keepsight.scene import Scene
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub

SCENE = Scene(640, 360, frames=16)
FRAMES = list(SCENE)
BOX = SCENE.box(0)
NO_PROXY = [("grpc.enable_http_proxy", 0)]


def encode(frame, suffix=".jpg"):
    return cv2.imencode(suffix, frame)[1].tobytes()


@functools.cache
def expected(box=BOX, name="eco-hc"):
    """What the library sees in FRAMES[1:]."""
    tracker = keepsight_trackers.create(name)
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


@contextmanager
def raw_stream(address, *requests):
    """A `Track` call as a client with only the stubs makes it: a function that sends, and the responses."""
    outgoing = queue.SimpleQueue()
    for request in requests:
        outgoing.put(request)
    with grpc.insecure_channel(address, NO_PROXY) as channel:
        try:
            yield outgoing.put, TrackingServiceStub(channel).Track(iter(outgoing.get, None), timeout=60)
        finally:
            outgoing.put(None)


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
