"""The protocol as a client with only the stubs sees it."""

import threading

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from hypothesis import given
from hypothesis import strategies as st

from keepsight import BadFrameError, Client
from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub
from tests.serving import BOX, FRAMES, encode, eventually, expected, metric

OPEN = pb.TrackRequest(open=pb.OpenSession(tracker="eco-hc"))
GOOD = pb.Frame(encoded=encode(FRAMES[0][:120, :160]))


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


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


def test_a_client_that_vanishes_is_freed(channel, server):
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


sizes = st.integers(0, 5) | st.just(2**32 - 1)
raws = st.builds(pb.RawImage, width=sizes, height=sizes, format=st.integers(0, 5), data=st.binary(max_size=12))
times = st.none() | st.integers(-(2**63), 2**63 - 1)
frames = st.one_of(
    st.builds(pb.Frame, encoded=st.just(GOOD.encoded), capture_time_us=times, dropped_frames=sizes),
    st.builds(pb.Frame, encoded=st.binary(max_size=9)),
    st.builds(pb.Frame, raw=raws),
)
numbers = st.floats(1, 100) | st.floats()
boxes = st.just(pb.Box(x=9, y=9, width=40, height=30)) | st.builds(
    pb.Box, x=numbers, y=numbers, width=numbers, height=numbers
)
selections = st.lists(st.builds(pb.Selection, target_id=st.sampled_from([0, 0, 0, 1]), box=boxes), max_size=2)
requests = st.one_of(
    st.builds(pb.TrackRequest, frame=frames),
    st.builds(pb.TrackRequest, start=st.builds(pb.StartTargets, frame=st.just(GOOD) | frames, selections=selections)),
    st.builds(pb.TrackRequest, remove=st.builds(pb.RemoveTarget, target_id=sizes)),
    st.builds(pb.TrackRequest, open=st.none() | st.just(OPEN.open)),
)


@given(st.lists(requests, max_size=10))
def test_any_requests_get_one_answer_each_in_order(channel, requests):
    for number, request in enumerate(requests, 1):
        request.request_id = number
    responses = list(TrackingServiceStub(channel).Track(iter([OPEN, *requests]), timeout=60))
    assert [response.request_id for response in responses] == list(range(len(requests) + 1))
    held = set()
    for response in responses:
        assert response.error.reason != pb.ERROR_REASON_INTERNAL
        held |= {seen.target_id for seen in response.started.targets}
        held -= {response.removed.target_id}
        if response.HasField("result"):
            assert {seen.target_id for seen in response.result.targets} == held


def test_metrics_count_what_happened(server):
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
