"""Sessions that move between servers, with a store and without. tests/cluster does the same behind HAProxy."""

import functools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
import valkey

import keepsight_trackers
from keepsight import Client, Recovery, State
from keepsight_server.private import private_server
from tests.cluster.programs import Valkey
from tests.relay import Relay
from tests.serving import BOX, FRAMES, SCENE, eventually, expected, metric
from tests.video import encode_packets

OTHER = BOX.moved(150, -40)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Valkey(tmp_path_factory.mktemp("store")) as running:
        yield running


@pytest.fixture(scope="module")
def replica(store):
    """Gives the server that has this `resume_grace`. A test that stops one clears the cache."""
    with ExitStack() as stack:
        settings = {"device": "cpu", "store": store.address}
        yield functools.cache(lambda s: stack.enter_context(private_server(["kcf"], resume_grace=s, **settings)))


@pytest.fixture
def replicas(replica):
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(replica, (60, 0.2)))


@pytest.fixture
def link(replicas):
    with Relay(replicas[0].address) as relay, Client(relay.address) as client, client.session("kcf") as session:
        yield relay, session


def saves(replica):
    return metric(replica, "keepsight_store_operations_total", operation="save")


def move(relay, origin, destination):
    before = saves(origin)
    relay.cut()
    eventually(lambda: saves(origin) > before)
    relay.mend(destination.address)


@pytest.mark.parametrize(
    "footage",
    [
        lambda: FRAMES,
        lambda: encode_packets(FRAMES, "h265"),
        lambda: [cv2.cvtColor(f, cv2.COLOR_BGR2GRAY).astype(np.uint16) * 3 + 20 * n for n, f in enumerate(FRAMES)],
    ],
    ids=["raw", "h265", "thermal"],
)
def test_a_session_goes_to_another_replica_and_back_as_if_it_had_stayed(replicas, link, footage):
    (relay, session), (a, b), (first, *frames) = link, replicas, footage()
    with Client(a.address) as client, client.session("kcf") as staying:
        staying.add_targets(first, [BOX, OTHER])
        wanted = [result.targets for result in staying.stream(frames)]
    session.add_targets(first, [BOX, OTHER])
    results = list(session.stream(frames[:4]))
    move(relay, a, b)
    results += session.stream(frames[4:12])
    move(relay, b, a)  # which still holds the session as it was at frame 4
    results += session.stream(frames[12:])
    assert [result.targets for result in results] == wanted
    assert {r.frame_id: r.recovery for r in results if r.recovery} == {5: Recovery.RESTORED, 13: Recovery.RESTORED}
    assert session.add_target(results[-1], BOX).id == 3


@pytest.mark.parametrize("footage", [lambda: FRAMES, lambda: encode_packets(FRAMES)], ids=["raw", "h264"])
def test_with_no_snapshot_the_targets_restart_under_their_ids(server, link, footage, caplog):
    (relay, session), (first, *frames) = link, footage()
    session.add_targets(first, [OTHER, BOX, OTHER])
    session.remove_target(1)
    session.remove_target(3)
    *_, before = session.stream(frames[:4])
    relay.move(server.address)
    results = list(session.stream(frames[4:]))
    assert [result.recovery for result in results[:2]] == [Recovery.RESTARTED, None]
    assert "restart from where they were last seen" in caplog.text
    with Client(server.address) as client, client.session("kcf") as fresh:
        list(fresh.stream([first, *frames[:3]]))
        fresh.add_target(frames[3], before.targets[2].box)
        assert [result.targets for result in results] == [{2: r.targets[1]} for r in fresh.stream(frames[4:])]
    assert session.add_target(results[-1], BOX).id == 4


def test_video_with_b_frames_restarts_on_the_picture_that_was_tracked(server, link):
    (relay, session), (first, *packets) = link, encode_packets(FRAMES, settings="bframes=2:b-adapt=0", key_every=100)
    session.add_target(first, BOX)
    results = list(session.stream(packets[:7]))
    relay.move(server.address)
    results += session.stream(packets[7:])
    assert session.recoveries == {Recovery.RESTARTED: 1}
    boxes = [result.targets[1].box for result in results if result.has_picture]
    assert len(boxes) >= len(packets) - 2
    assert all(box.overlap(SCENE.box(index)) > 0.7 for index, box in enumerate(boxes, 1))


def test_a_hidden_target_restarts_from_where_it_was_seen_and_not_from_what_hides_it(server, link):
    relay, session = link
    session.add_target(FRAMES[0], BOX)
    seen = session.update(FRAMES[1]).targets[1]
    assert session.update(np.zeros_like(FRAMES[0])).targets[1].state is not State.TRACKING
    relay.move(server.address)
    tracker = keepsight_trackers.create("kcf")
    tracker.init(FRAMES[1], seen.box)
    assert session.update(FRAMES[2]).targets[1] == tracker.update(FRAMES[2])


def test_a_session_that_has_since_gone_on_elsewhere_is_not_taken_from_an_old_snapshot(server, replicas, link):
    relay, session = link
    session.add_target(FRAMES[0], BOX)
    move(relay, replicas[0], server)
    session.add_target(FRAMES[0], OTHER)
    relay.move(replicas[0].address)
    assert list(session.update(FRAMES[1]).targets) == [1, 2]
    assert session.recoveries == {Recovery.RESTARTED: 2}
    with Client(server.address) as client:
        client.delete_session(session.id)


@pytest.mark.parametrize("part", ["record", "snapshot"])
def test_a_damaged_snapshot_is_counted_and_the_targets_restart(store, replicas, link, part):
    (relay, session), (a, b) = link, replicas
    session.add_target(FRAMES[0], BOX)
    refused, saved = metric(b, "keepsight_snapshots_refused_total"), saves(a)
    relay.cut()
    eventually(lambda: saves(a) > saved)
    with valkey.from_url(store.address) as stored:
        for key in stored.scan_iter():
            stored.hset(key, part, stored.hget(key, part)[:-9])
    relay.mend(b.address)
    result = session.update(FRAMES[1])
    assert (result.recovery, result.targets[1]) == (Recovery.RESTARTED, expected(name="kcf")[0])
    assert metric(b, "keepsight_snapshots_refused_total") == refused + 1


def test_a_client_that_stays_away_is_released_and_each_end_is_counted_by_its_reason(replicas):
    brief = replicas[1]

    def ends():
        eventually(lambda: metric(brief, "keepsight_sessions") == metric(brief, "keepsight_buffered_bytes") == 0)
        return np.array([metric(brief, "keepsight_sessions_ended_total", reason=r) for r in ("closed", "disconnected")])

    before = ends()
    with Relay(brief.address) as relay, Client(relay.address) as client, client.session("kcf") as session:
        session.add_target(FRAMES[0], BOX)
        relay.cut()
        assert list(ends() - before) == [0, 1]
        relay.mend()
        assert session.update(FRAMES[1]).recovery is Recovery.RESTORED
    assert list(ends() - before) == [1, 1]


def test_a_drained_server_hands_over_a_session_with_frames_in_flight(replica, replicas, link):
    replica.cache_clear()
    (relay, session), (a, b) = link, replicas
    session.add_target(FRAMES[0], BOX)

    def frames():
        yield from FRAMES[1:6]
        relay.mend(b.address)
        os.kill(a.pid, signal.SIGTERM)
        yield from FRAMES[6:10]
        eventually(lambda: session.recoveries)
        yield from FRAMES[10:]

    assert [result.targets[1] for result in session.stream(frames())] == expected(name="kcf")
    assert session.recoveries == {Recovery.RESTORED: 1}
