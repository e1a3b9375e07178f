import queue
import threading
from contextlib import closing
from itertools import islice, pairwise

import pytest

from keepsight import Client, State
from keepsight.errors import SourceError
from keepsight.packets import Packet
from keepsight.sources import open_source, playback
from tests.footage import SCENE
from tests.rtsp import RtspCamera


@pytest.mark.parametrize(("encoder", "packets"), [("libx264", False), ("libx265", True)])
def test_a_camera_reboots_and_the_session_goes_on(tmp_path, server, encoder, packets):
    notices = queue.Queue()
    with (
        RtspCamera(tmp_path, encoder) as camera,
        open_source(camera.url, packets=packets, on_notice=notices.put) as source,
        Client(server.address) as client,
        client.session("eco-hc", live=source.live) as session,
    ):
        first = next(source.pictures)
        assert source.live
        assert isinstance(first.image, Packet) == packets
        target = session.add_target(first.image, SCENE.box(2), first.time_us)
        with closing(session.stream(source.pictures)) as stream:
            results = list(islice(stream, 3))
            camera.stop()
            assert notices.get(timeout=30).startswith(f"cannot read more of {camera.url}")
            assert not threading.Event().wait(0.4)
            camera.start()
            assert notices.get(timeout=30).startswith("the feed is back after")
            while max(b.capture_time_us - a.capture_time_us for a, b in pairwise(results)) < 400_000:
                results.append(next(stream))
            results += islice(stream, 3)
    assert all(a.capture_time_us < b.capture_time_us for a, b in pairwise(results))
    assert not any(result.error for result in results)
    assert results[-1].targets[target.id].state is State.TRACKING
    assert results[-1].targets[target.id].box.overlap(SCENE.box(2)) > 0.5
    assert notices.empty()


def test_a_frozen_camera_is_noticed_and_closing_ends_the_retries(tmp_path, monkeypatch):
    monkeypatch.setattr(playback, "RTSP_STALL_S", 1)
    notices = queue.Queue()
    with RtspCamera(tmp_path) as camera, open_source(camera.url, on_notice=notices.put) as source:
        next(source.pictures)
        reader = threading.Thread(target=list, args=[source.pictures], daemon=True)
        reader.start()
        camera.freeze()
        assert notices.get(timeout=30) == f"cannot read more of {camera.url}: nothing came for 1 s; reconnecting"
    reader.join(30)
    assert not reader.is_alive()


def test_closing_ends_another_threads_reading_of_a_healthy_feed(tmp_path):
    with RtspCamera(tmp_path) as camera:
        with open_source(camera.url) as source:
            pictures = queue.Queue()
            reader = threading.Thread(target=list, args=[map(pictures.put, source.pictures)], daemon=True)
            reader.start()
            pictures.get(timeout=30)
        reader.join(30)
        assert not reader.is_alive()


def test_a_misnamed_stream_is_refused_rather_than_waited_for(tmp_path):
    with RtspCamera(tmp_path) as camera, pytest.raises(SourceError, match=r"cannot open rtsp://.*/camera2"):
        open_source(camera.url + "2").__enter__()


def test_a_missing_camera_is_refused_rather_than_waited_for():
    with open_source("/dev/null") as source, pytest.raises(SourceError, match="cannot open camera /dev/null"):
        next(source.pictures)
