"""Servers of these tests' own, which are filled up, stopped and hurt."""

import functools
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.processes import memory_mb, workers
from keepsight import BadBoxError, BadInputError, CapacityError, Client, Recovery, SessionEndedError, UnavailableError
from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub
from keepsight_server.private import private_server
from tests.cluster.programs import free_port
from tests.footage import PROGRAM
from tests.relay import Relay
from tests.serving import BOX, FRAMES, NO_PROXY, eventually, expected, metric, raw_stream

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")
OPEN = pb.TrackRequest(open={"tracker": "kcf"})


def alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture(scope="module")
def small():
    limits = {"max_sessions": 4, "max_targets": 8, "max_worker_mb": 250, "hang_timeout": 2}
    with private_server(["kcf"], workers=2, device="cpu", **limits) as server:
        yield server


def test_sessions_go_to_the_least_loaded_worker(small):
    with Client(small.address) as client:
        client.session("kcf").add_targets(FRAMES[0], [BOX] * 4)
        for _ in range(3):
            client.session("kcf")
        heavy, *light = (session.worker for session in client.sessions())
        assert light == [1 - heavy] * 3


def test_past_capacity_is_refused_until_there_is_room(small):
    with Client(small.address) as client:
        sessions = [client.session("kcf") for _ in range(4)]
        with pytest.raises(CapacityError, match="4 sessions"):
            client.session("kcf")
        with grpc.insecure_channel(small.address, NO_PROXY) as channel, pytest.raises(grpc.RpcError) as failure:
            list(TrackingServiceStub(channel).Track(iter([OPEN])))
        assert failure.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        sessions[0].add_targets(FRAMES[0], [BOX] * 2)
        with pytest.raises(CapacityError, match="limit is 8"):
            sessions[1].add_targets(FRAMES[0], [BOX] * 7)
        with pytest.raises(CapacityError, match="at most 512"):
            sessions[1].add_targets(FRAMES[0], [BOX] * 513)
        sessions[0].close()
        assert len(client.session("kcf").add_targets(FRAMES[0], [BOX] * 7)) == 7


def test_heavy_targets_are_refused_at_a_workers_limit_and_nothing_else_is_lost(small):
    with Client(small.address) as client:
        heavy, before = client.session("eco-hc", samples=240, factorize=False), memory_mb(small.pid)
        with pytest.raises(CapacityError, match=r"250 MiB \(max_worker_mb\)"):
            heavy.add_targets(FRAMES[0], [BOX] * 8)  # of 56 MiB each
        assert memory_mb(small.pid) - before < 350
        kept = []
        with suppress(CapacityError):
            while True:
                kept.append(heavy.add_target(FRAMES[0], BOX).id)
        assert 1 <= len(kept) <= 5
        assert list(heavy.update(FRAMES[1]).targets) == kept
        assert client.session("kcf").add_target(FRAMES[0], BOX).id == 1
        for target in kept:
            heavy.remove_target(target)
        assert heavy.add_target(FRAMES[0], BOX).id == kept[-1] + 1

    def both_take_sessions():
        with Client(small.address) as client, client.session("kcf"), client.session("kcf"):
            return {session.worker for session in client.sessions()} == {0, 1}

    eventually(both_take_sessions)


@pytest.mark.parametrize(("hurt", "how"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "hung")])
def test_a_lost_worker_is_replaced_and_only_its_sessions_restart(small, hurt, how):
    with Client(small.address) as client:
        sessions, victim = [client.session("kcf") for _ in range(2)], workers(small.pid)[0]
        for session in sessions:
            session.add_target(FRAMES[0], BOX)
        os.kill(victim, hurt)
        tracks = [list(session.stream(FRAMES[1:])) for session in sessions]
        assert [[result.targets[1] for result in track] for track in tracks] == [expected(name="kcf")] * 2
        assert {track[0].recovery for track in tracks} == {None, Recovery.RESTARTED}
        assert metric(small, "keepsight_worker_restarts_total", reason=how) == 1
        eventually(lambda: metric(small, "keepsight_workers") == 2)
        assert not alive(victim)
        assert client.session("kcf").add_target(FRAMES[0], BOX).id == 1


@pytest.fixture(scope="module")
def impatient():
    with private_server(
        [], device="cpu", idle_timeout=1.5, link_timeout=1, resume_grace=0, max_buffered_mb=4
    ) as server:
        yield server


def test_idle_sessions_expire_and_so_do_those_whose_client_never_reads(impatient):
    server, done = impatient, threading.Event()
    expired = functools.partial(metric, server, "keepsight_sessions_ended_total", reason="expired")
    before = expired()

    def flood():
        yield OPEN
        while not done.is_set():
            yield pb.TrackRequest()

    small_window = [*NO_PROXY, ("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    with (
        Client(server.address) as client,
        grpc.insecure_channel(server.address, small_window) as channel,
    ):
        idle, busy, deaf = client.session("kcf"), client.session("kcf"), TrackingServiceStub(channel).Track(flood())
        eventually(lambda: busy.update(FRAMES[0]) and expired() == before + 2)
        done.set()
        deaf.cancel()
        assert [session.id for session in client.sessions()] == [busy.id]
        with pytest.raises(SessionEndedError, match="expired"):
            idle.update(FRAMES[0])


def test_a_frozen_peer_is_freed_while_a_camera_that_is_rebooting_keeps_its_session(impatient):
    def camera():
        yield FRAMES[0]
        with Relay(impatient.address) as relay, raw_stream(relay.address, OPEN) as (_, responses):
            next(responses)
            relay.freeze()
            eventually(lambda: metric(impatient, "keepsight_sessions_ended_total", reason="disconnected") == 1)
        time.sleep(1)
        yield FRAMES[1]

    with Client(impatient.address) as client, client.session("kcf") as session:
        assert [result.recovery or result.error for result in session.stream(camera())] == [None, None]


def test_a_frozen_connection_that_has_no_call_is_closed(impatient):
    def connections():
        return {each.raddr for each in psutil.Process(impatient.pid).net_connections() if each.raddr}

    before = connections()
    with Relay(impatient.address) as relay, Client(relay.address) as client:
        client.sessions()
        [connection] = connections() - before
        relay.freeze()
        eventually(lambda: connection not in connections(), timeout=20)


def test_buffered_bytes_stay_within_their_limit_and_a_large_frame_is_refused_by_name(impatient):
    with Client(impatient.address) as client:
        large, small = client.session("kcf"), client.session("kcf")
        first = small.update(FRAMES[0][:40, :40])
        for frame in FRAMES:
            large.update(frame)
            small.targets()  # or it might expire
        with pytest.raises(CapacityError, match="max_buffered_mb"):
            large.update(FRAMES[0].repeat(2, axis=0))
        eventually(lambda: 1 << 20 < metric(impatient, "keepsight_buffered_bytes") <= 2 << 20)
        with pytest.raises(BadBoxError, match="40 x 40"):  # the small session still has its past
            small.add_target(first, BOX)
    eventually(lambda: metric(impatient, "keepsight_buffered_bytes") == 0)


@contextmanager
def serving():
    """`keepsight serve`, and its health as it changes. The block must stop it, and it must then end cleanly."""
    address = f"127.0.0.1:{free_port()}"
    settings = {"KEEPSIGHT_HTTP": "127.0.0.1:0", "KEEPSIGHT_WORKERS": "1", "KEEPSIGHT_WARM": "kcf"}
    options = [*NO_PROXY, ("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100)]
    command = [PROGRAM, "serve", "--listen", address]
    process = subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.PIPE, text=True)
    server = SimpleNamespace(address=address, pid=process.pid)
    try:
        with grpc.insecure_channel(address, options) as channel:
            watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(), wait_for_ready=True)
            yield server, (answer.ServingStatus.Name(answer.status) for answer in watch)
        server.log = process.communicate(timeout=30)[1]
    finally:
        process.kill()
    assert process.returncode == 0
    assert "Traceback" not in server.log


def test_serve_is_healthy_only_while_a_worker_is_warm_and_stops_cleanly():
    with serving() as (server, statuses), Client(server.address, reconnect_s=0) as client:
        assert next(statuses) == "NOT_SERVING"
        client.session("kcf")  # waits for the warm-up
        assert next(statuses) == "SERVING"
        os.kill(workers(server.pid)[0], signal.SIGKILL)
        assert [next(statuses), next(statuses)] == ["NOT_SERVING", "SERVING"]
        session, [worker] = client.session("kcf"), workers(server.pid)
        os.kill(server.pid, signal.SIGTERM)
        assert next(statuses) == "NOT_SERVING"
        with pytest.raises(UnavailableError, match="stopping"):
            list(session.stream(itertools.repeat(FRAMES[0])))
    assert f"serving on {server.address}" in server.log
    assert not alive(worker)


def test_ctrl_c_stops_a_server_that_is_still_warming_up():
    with serving() as (server, statuses):
        assert next(statuses) == "NOT_SERVING"
        [worker] = workers(server.pid)
        os.kill(server.pid, signal.SIGINT)
    assert not alive(worker)


def test_a_private_server_dies_with_its_parent():
    program = """
import time
from keepsight_server.private import private_server
with private_server([], device="cpu") as server:
    print(server.pid, flush=True)
    time.sleep(100)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        front = int(parent.stdout.readline())
        family = [front, *workers(front)]
        parent.kill()
    eventually(lambda: not any(map(alive, family)))


@pytest.mark.parametrize("setting", ["listen", "http"])
def test_a_port_in_use_is_refused(server, setting):
    taken = {"listen": server.address, "http": server.http_address}[setting]
    with pytest.raises(UnavailableError, match=f"cannot listen on {taken}"), private_server([], **{setting: taken}):
        pass


def test_a_bad_setting_reaches_the_caller():
    with pytest.raises(BadInputError, match="no tracker 'csrt'"), private_server(["csrt"]):
        pass
