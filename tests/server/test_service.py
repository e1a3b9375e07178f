"""The protocol as a client with only the stubs sees it."""

import os
import secrets
import signal
import threading
from contextlib import suppress

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from benchmarks.processes import workers
from keepsight import BadFrameError, Client, NotFoundError
from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub
from tests.serving import BOX, FRAMES, encode, eventually, expected, metric, raw_stream

OPEN = pb.TrackRequest(open=pb.OpenSession(tracker="eco-hc"))
GOOD = pb.Frame(encoded=encode(FRAMES[0][:120, :160]))


@pytest.fixture
def no_strays(client):
    """Sessions that other tests left waiting would end, and be counted, at any moment."""
    for session in client.sessions():
        if not session.connected:
            with suppress(NotFoundError):
                client.delete_session(session.id)


def test_health_and_reflection(channel):
    for service in ("", "keepsight.v1.TrackingService"):
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        assert answer.status == answer.SERVING
    database = ProtoReflectionDescriptorDatabase(channel)
    assert "keepsight.v1.TrackingService" in database.get_services()
    assert database.FindFileContainingSymbol("keepsight.v1.Frame").name == "keepsight/v1/tracking.proto"


@pytest.mark.parametrize("requests", [[], [pb.TrackRequest(frame=GOOD)]], ids=["nothing", "a frame"])
def test_a_stream_must_begin_with_open(channel, requests):
    with pytest.raises(grpc.RpcError, match="first request must be `open`") as failure:
        list(TrackingServiceStub(channel).Track(iter(requests)))
    assert failure.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_bytes_that_are_no_request_end_that_stream_with_the_cause(channel):
    track = channel.stream_stream("/keepsight.v1.TrackingService/Track")
    for requests in ([b"\xff\xff"], [OPEN.SerializeToString(), b"\xff\xff"]):
        with pytest.raises(grpc.RpcError, match="not a TrackRequest") as failure:
            list(track(iter(requests)))
        assert failure.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_a_client_that_vanishes_is_freed(channel, server, no_strays):
    before, leave = metric(server, "keepsight_sessions_ended_total", reason="disconnected"), threading.Event()

    def requests():
        yield OPEN
        leave.wait()

    call = TrackingServiceStub(channel).Track(requests())
    session_id = next(call).opened.session.id
    call.cancel()
    leave.set()
    with Client(server.address) as client:
        eventually(lambda: session_id not in [each.id for each in client.sessions()])
    assert metric(server, "keepsight_sessions_ended_total", reason="disconnected") == before + 1


def test_a_request_that_is_in_the_worker_when_its_stream_breaks_is_answered_on_the_next(server, client):
    opening = {"tracker": "eco-hc", "live": True, "secret": secrets.token_bytes(16), "generation": 1}
    start = {"frame": GOOD, "selections": [{"box": {"x": 9, "y": 9, "width": 40, "height": 30}}]}
    [worker], drops = workers(server.pid), metric(server, "keepsight_dropped_frames_total")
    try:
        with raw_stream(server.address, pb.TrackRequest(open=opening)) as (send, responses):
            session_id = next(responses).opened.session.id
            os.kill(worker, signal.SIGSTOP)
            for number, action in enumerate([{"start": start}, {"frame": GOOD}, {"frame": GOOD}], 1):
                send(pb.TrackRequest(request_id=number, **action))
            eventually(lambda: metric(server, "keepsight_dropped_frames_total") > drops)  # so the start has gone on
            responses.cancel()
        eventually(lambda: not client.get_session(session_id).connected)
    finally:
        os.kill(worker, signal.SIGCONT)
    resume = pb.TrackRequest(open=opening | {"generation": 2, "resume_generation": 1})
    with raw_stream(server.address, resume, pb.TrackRequest(close={})) as (_, responses):
        greeting, answer = responses
    assert greeting.opened.last_request_id == answer.request_id == 1
    assert list(greeting.opened.session.targets) == list(answer.started.targets) != []


def test_metrics_count_what_happened(server, no_strays):
    counts = {
        "keepsight_frames_total": len(expected()),
        "keepsight_queue_seconds_count": len(expected()),
        "keepsight_decode_seconds_count": len(expected()),
        "keepsight_track_seconds_count": len(expected()),
        "keepsight_errors_total": 1,
        "keepsight_sessions": 1,
        "keepsight_targets": 1,
    }
    before = {name: metric(server, name) for name in [*counts, "keepsight_cg_iterations_total"]}
    with Client(server.address) as client, client.session("eco-hc") as session:
        first = session.add_target(FRAMES[0], BOX).first
        list(session.stream(FRAMES[1:]))
        with pytest.raises(BadFrameError):
            session.update(b"junk")
        counts["keepsight_cg_iterations_total"] = sum(seen.cg_iterations for seen in [first, *expected()])
        assert {name: metric(server, name) - before[name] for name in counts} == counts
        assert metric(server, "keepsight_targets", state="tracking") >= 1
        assert metric(server, "keepsight_errors_total", reason="bad_frame") >= 1
        assert metric(server, "keepsight_fps") > 0
    assert metric(server, "keepsight_sessions") == before["keepsight_sessions"]
