import gc
import socket
import subprocess
import sys
import weakref

import cv2
import numpy as np
import pytest

import keepsight_trackers
from keepsight import (
    AsyncClient,
    BadBoxError,
    BadFrameError,
    BadInputError,
    BadOptionError,
    Client,
    KeepsightError,
    NotFoundError,
    SessionEndedError,
    State,
    UnavailableError,
)
from keepsight.connection import sends_jpeg
from keepsight.core.compression import PATIENCE
from keepsight.encoding import JPEG_QUALITY
from tests.relay import Relay
from tests.serving import BOX, FRAMES, encode, eventually, expected

OTHER = BOX.moved(150, -40)


@pytest.fixture
def session(client):
    with client.session(tracker="eco-hc") as session:
        yield session


def follow(session, target, frames=FRAMES[1:]):
    return [session.update(frame).targets[target.id] for frame in frames]


def test_the_server_sees_exactly_what_the_library_does(session):
    target = session.add_target(FRAMES[0], BOX)
    assert (target.first.box, target.first.state) == (BOX, State.TRACKING)
    assert follow(session, target) == expected()


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: encode(frame, ".png"),
        lambda frame: cv2.imencode(".png", frame)[1],
        lambda frame: bytearray(encode(frame, ".png")),
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
        np.asfortranarray,
    ],
    ids=["png", "imencode's array", "bytearray", "bgra", "column-major"],
)
def test_lossless_forms_of_a_frame_give_the_same_track(session, convert):
    target = session.add_target(convert(FRAMES[0]), BOX)
    assert follow(session, target, map(convert, FRAMES[1:4])) == expected()[:3]


def test_options_and_capture_times_reach_the_tracker(client):
    tracker = keepsight_trackers.create("eco-hc", recover=False, train_every=2)
    tracker.init(FRAMES[0], BOX, 5_000_000)
    with client.session("eco-hc", options={"recover": False}, train_every=2) as session:
        target = session.add_target(FRAMES[0], BOX, 5_000_000)
        for index, time_us in enumerate([5_100_000, None, 5_400_000], 1):
            result = session.update(FRAMES[index], time_us)
            assert result.targets[target.id] == tracker.update(FRAMES[index], time_us)
            assert (result.frame_id, result.capture_time_us) == (index, time_us)
            assert result.frame is FRAMES[index]
            assert 0 < result.track_us < result.latency_us


def test_adding_and_removing_targets_leaves_the_others_alone(session):
    first, second = session.add_target(FRAMES[0], BOX), session.add_target(FRAMES[0], OTHER)
    early = [session.update(frame).targets for frame in FRAMES[1:5]]
    assert [targets[second.id] for targets in early] == expected(OTHER)[:4]
    late = session.add_targets(FRAMES[4], [OTHER, BOX])
    session.remove_target(second)
    rest = [session.update(frame).targets for frame in FRAMES[5:]]
    assert [targets[first.id] for targets in early + rest] == expected()
    assert list(rest[0]) == [first.id, late[0].id, late[1].id] == [1, 3, 4]


def test_reselecting_is_a_fresh_start(session):
    target = session.add_target(FRAMES[0], OTHER)
    follow(session, target, FRAMES[1:4])
    assert session.reselect(target, FRAMES[0], BOX).id == target.id
    assert follow(session, target) == expected()


def test_refusals_name_the_cause_and_change_nothing(session):
    target, frame = session.add_target(FRAMES[0], BOX), FRAMES[0]
    refusals = [
        (BadFrameError, "damaged", lambda: session.update(encode(frame)[:3000])),
        (BadFrameError, "neither", lambda: session.update(b"")),
        (BadFrameError, "NoneType", lambda: session.update(None)),
        (BadFrameError, "float64", lambda: session.update(frame / 255)),
        (BadFrameError, "shape", lambda: session.update(frame[..., :2])),
        (BadFrameError, "pixels", lambda: session.update(frame[:0])),
        (BadFrameError, "at most", lambda: session.update(np.zeros((12_000, 12_000), np.uint8))),
        (BadFrameError, "capture time", lambda: session.update(frame, 1 << 70)),
        (BadBoxError, "finite", lambda: session.add_target(frame, (0, float("nan"), 5, 5))),
        (BadBoxError, "outside", lambda: session.add_targets(frame, [BOX, (900, 0, 5, 5)])),
        (BadBoxError, "outside", lambda: session.reselect(target, frame, (900, 0, 5, 5))),
        (NotFoundError, "no target 7", lambda: session.reselect(7, frame, BOX)),
        (NotFoundError, "no target 7", lambda: session.remove_target(7)),
        (NotFoundError, "no target '1'", lambda: session.remove_target("1")),
        (NotFoundError, "no target -1", lambda: session.remove_target(-1)),
    ]
    for (kind, cause, attempt), frame_after, seen in zip(refusals, FRAMES[1:], expected(), strict=False):
        with pytest.raises(kind, match=cause):
            attempt()
        assert session.update(frame_after).targets == {target.id: seen}


def test_a_bad_tracker_or_option_is_refused_by_name(client):
    with pytest.raises(BadOptionError, match="no tracker 'csrt'"):
        client.session("csrt")
    with pytest.raises(BadOptionError, match="recover must be true or false"):
        client.session("eco-hc", recover="größer")
    with pytest.raises(BadOptionError, match="has no option '🎥🎥"):
        client.session("eco-hc", options={"🎥" * 256: 1})
    with pytest.raises(BadOptionError, match="at most 256 characters"):
        client.session("eco-hc", recover="größer" * 10_000)


def test_a_change_of_resolution_gives_the_librarys_track(session):
    frames, tracker = (
        [FRAMES[1], *(cv2.resize(frame, (960, 540)) for frame in FRAMES[2:4])],
        keepsight_trackers.create("eco-hc"),
    )
    tracker.init(FRAMES[0], BOX)
    session.add_target(FRAMES[0], BOX)
    results = list(session.stream(frames))
    assert [result.targets[1] for result in results] == [tracker.update(frame) for frame in frames]
    assert [result.size for result in results] == [(640, 360), (960, 540), (960, 540)]


def test_raw_4k_is_admitted(session):
    frame = cv2.resize(FRAMES[0], (3840, 2160))
    target = session.add_target(frame, [6 * side for side in BOX])
    assert list(session.update(frame).targets[target.id].box) == pytest.approx(list(target.first.box), abs=6)


def test_sessions_can_be_listed_read_and_deleted(client, session):
    target = session.add_target(FRAMES[0], BOX)
    seen = follow(session, target)
    info = client.get_session(session.id)
    assert (info.tracker, info.frames, info.targets) == ("eco-hc", len(seen), {target.id: seen[-1]})
    assert info.cg_iterations == sum(each.cg_iterations for each in [target.first, *seen]) > 0
    assert info.fps > 0
    assert info.options["recover"] == "true"
    assert session.id in [each.id for each in client.sessions()]
    client.delete_session(session.id)
    with pytest.raises(SessionEndedError, match="deleted"):
        session.update(FRAMES[0])
    with pytest.raises(NotFoundError):
        client.get_session(session.id)


def test_closing_frees_the_session(client, session):
    session.close()
    assert session.id not in [each.id for each in client.sessions()]
    with pytest.raises(SessionEndedError, match="closed"):
        session.update(FRAMES[0])


def test_the_server_lists_the_librarys_trackers(client):
    listed = {tracker.name: tracker.options for tracker in client.trackers()}
    assert listed == {name: entry.options.describe() for name, entry in keepsight_trackers.TRACKERS.items()}


def test_a_missing_server_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Client(f"127.0.0.1:{deaf.getsockname()[1]}") as client:
            for attempt in (client.session, client.trackers):
                with pytest.raises(UnavailableError, match=client.address):
                    attempt()


@pytest.mark.parametrize("address", ["http://localhost:50051", "localhost", "[::1]", "50051", ":50051", "", 50051])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(BadInputError, match="HOST:PORT"):
        Client(address)


def test_a_closed_client_says_so(client):
    client.close()
    for attempt in (client.session, client.trackers):
        with pytest.raises(KeepsightError, match="client is closed"):
            attempt()


def test_an_async_client_outside_an_event_loop_is_refused(server):
    with pytest.raises(KeepsightError, match="inside the event loop"):
        AsyncClient(server.address)


def test_imports_stay_light():
    program = """
import sys, keepsight
assert "grpc" not in sys.modules
keepsight.Client, keepsight.AsyncClient
import keepsight_server.server
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_retrying_an_ended_session_keeps_no_frames(client):
    session = client.session("kcf")
    client.delete_session(session.id)
    eventually(lambda: not client._sessions)
    frame = FRAMES[0].copy()
    kept = weakref.ref(frame)
    with pytest.raises(SessionEndedError, match="deleted"):
        session.update(frame)
    del frame
    gc.collect()
    assert kept() is None


@pytest.mark.parametrize("frames", [FRAMES[1], FRAMES[1][..., 0], encode(FRAMES[1]), "clip.mp4"], ids=type)
def test_one_frame_is_not_taken_for_a_stream(client, frames):
    session = client.session("eco-hc")
    session.add_target(FRAMES[0], BOX)
    with pytest.raises(BadInputError, match="use update"):
        next(session.stream(frames))
    assert [result.targets[1] for result in session.stream(np.stack(FRAMES[1:3]))] == expected()[:2]


def test_only_sessions_over_a_network_compress_by_default():
    near = ["localhost:50051", "127.0.0.1:1", "127.1.2.3:1", "[::1]:1", "dns:///localhost:1", "unix:/run/keepsight"]
    far = ["192.0.2.5:50051", "localhost.example:1", "127.example:1", "[2001:db8::1]:1"]
    assert [address for address in near + far if sends_jpeg(address, None)] == far
    assert not sends_jpeg(far[0], False)
    assert sends_jpeg(near[0], True)


def test_arrays_can_travel_as_jpeg(client):
    frames = [FRAMES[0], FRAMES[1][..., 0], cv2.cvtColor(FRAMES[2], cv2.COLOR_BGR2BGRA), FRAMES[3][..., ::-1]]
    files = [cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1] for frame in frames]

    def track(session, first, second, *rest):
        session.add_target(first, BOX)
        with pytest.raises(BadFrameError):
            session.update(FRAMES[0][:0])
        return [result.targets[1] for result in (session.update(second), *session.stream(rest))]

    compressed = track(client.session("kcf", jpeg=True), *frames)
    assert compressed == track(client.session("kcf"), *files)
    assert compressed != track(client.session("kcf"), *frames)


@pytest.mark.parametrize(("live", "jpeg", "turns"), [(True, None, True), (True, False, False), (False, None, False)])
def test_only_a_live_session_that_was_not_told_turns_to_jpeg_on_a_slow_tunnel(server, live, jpeg, turns):
    first, *frames = [frame[:180, :320] for frame in FRAMES[: PATIENCE + 2]]
    with (
        Relay(server.address, bytes_per_s=2e6) as tunnel,
        Client(tunnel.address) as client,
        Client(server.address) as near,
    ):
        sessions = client.session("kcf", live=live, jpeg=jpeg), near.session("kcf", jpeg=False)
        for session in sessions:
            session.add_target(first, (100, 60, 60, 60))
        tunnelled, lossless = ([session.update(frame).targets for frame in frames] for session in sessions)
    assert [a == b for a, b in zip(tunnelled, lossless, strict=True)] == [True] * PATIENCE + [not turns]
