"""Requests past a limit, and arbitrary ones, against a live server that has a bystander on the same worker."""

import re
import secrets
from contextlib import suppress
from unittest import mock

import cv2
import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

import keepsight_trackers
from keepsight import BadInputError, Client
from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub
from keepsight.wire import MAX_MESSAGE_BYTES
from keepsight_server import parsing
from keepsight_server.limits import MAX_TARGETS
from tests.serving import BOX, FRAMES, encode, metric, raw_stream
from tests.video import encode_packets

SMALL = [frame[:120, :160] for frame in FRAMES]
FILES = [encode(SMALL[0]), encode(SMALL[0], ".png")]
PACKETS = [packet.data for packet in encode_packets(SMALL, key_every=4)]
OPEN = pb.TrackRequest(open={"tracker": "kcf"})
SELECTION = pb.Selection(box={"x": 9, "y": 9, "width": 40, "height": 30})


@pytest.fixture(scope="module")
def stub(channel):
    return TrackingServiceStub(channel)


@pytest.fixture(scope="module")
def check_bystander(server):
    """Tracks one more frame in a session of its own, and compares it with the library."""
    tracker = keepsight_trackers.create("kcf")
    tracker.init(FRAMES[0], BOX)
    restarts = metric(server, "keepsight_worker_restarts_total")
    with Client(server.address) as client, client.session("kcf") as session:
        session.add_target(FRAMES[0], BOX)

        def check():
            frame = FRAMES[client.get_session(session.id).frames % 4]
            result = session.update(frame)
            assert (result.targets, result.recovery) == ({1: tracker.update(frame)}, None)

        yield check
    assert metric(server, "keepsight_worker_restarts_total") == restarts


@st.composite
def damaged(draw, originals):
    data = draw(st.sampled_from(originals))
    start, lost = draw(st.integers(0, 200) | st.integers(0, len(data))), draw(st.sampled_from([0, 1, 4, 500, 10**6]))
    return data[:start] + draw(st.binary(max_size=4)) + data[start + lost :]


sizes = st.integers(0, 5) | st.just(2**32 - 1)
times = st.integers(-(2**63), 2**63 - 1)
raws = st.builds(
    pb.RawImage, width=sizes, height=sizes, stride=sizes, format=st.integers(0, 10), data=st.binary(max_size=24)
)
packets = st.lists(st.sampled_from([b"", *PACKETS]) | damaged(PACKETS), max_size=4)
videos = st.builds(pb.Video, codec=st.sampled_from([1, 1, 1, 2, 0]), packets=packets)
stamps = {"id": sizes, "capture_time_us": st.none() | times, "dropped_frames": sizes}
frames = st.one_of(
    st.builds(pb.Frame, encoded=st.sampled_from(FILES) | damaged(FILES) | st.binary(max_size=9), **stamps),
    st.builds(pb.Frame, raw=raws, **stamps),
    st.builds(pb.Frame, video=videos, **stamps),
)
numbers = st.floats(1, 100) | st.floats()
targets = st.sampled_from([0, 0, 0, 1, 2**32 - 1])
selections = st.lists(
    st.just(SELECTION)
    | st.builds(
        pb.Selection, target_id=targets, box=st.builds(pb.Box, x=numbers, y=numbers, width=numbers, height=numbers)
    )
    | st.builds(
        pb.Selection, target_id=targets, point=st.builds(pb.Point, x=numbers, y=numbers, radius=st.none() | numbers)
    ),
    max_size=2,
)
starts = st.one_of(
    st.builds(pb.StartTargets, selections=selections, restart=st.booleans(), **source)
    for source in ({"frame": frames}, {"past_frame_id": sizes}, {"past_capture_time_us": times})
)
requests = st.one_of(
    st.builds(pb.TrackRequest, frame=frames),
    st.builds(pb.TrackRequest, start=starts),
    st.builds(pb.TrackRequest, remove=st.builds(pb.RemoveTarget, target_id=sizes)),
    st.sampled_from([{}, {"describe": {}}, {"open": {}}]).map(lambda fields: pb.TrackRequest(**fields)),
)
FIRST = pb.TrackRequest(start={"frame": {"encoded": FILES[0]}, "selections": [SELECTION]})


def numbered(requests):
    copies = [pb.TrackRequest.FromString(request.SerializeToString()) for request in requests]
    for number, request in enumerate(copies, 1):
        request.request_id = number
    return copies


@given(st.lists(requests, min_size=5, max_size=15), st.booleans(), sizes)
def test_any_requests_are_answered_in_order_and_harm_nobody(stub, check_bystander, requests, live, last_target_id):
    requests = numbered([FIRST, *requests])
    opening = pb.TrackRequest(open={"tracker": "kcf", "live": live, "last_target_id": last_target_id})
    call = stub.Track(iter([opening, *requests]), timeout=60)
    check_bystander()
    _, *responses = call
    answered = [response.request_id for response in responses]
    assert answered == [
        each.request_id for each in requests if not (live and each.HasField("frame")) or each.request_id in answered
    ]
    assert answered[-1] == len(requests)
    held = set()
    for response in responses:
        assert response.error.reason != pb.ERROR_REASON_INTERNAL
        held |= {seen.target_id for seen in response.started.targets}
        held -= {response.removed.target_id}
        if response.HasField("result"):
            assert {seen.target_id for seen in response.result.targets} == held


@given(st.lists(requests, min_size=2, max_size=8), st.lists(st.integers(0, 3), min_size=1, max_size=3))
def test_streams_that_break_at_any_point_leave_each_request_done_once(server, check_bystander, requests, reads):
    requests, secret, answered = numbered([FIRST, *requests]), secrets.token_bytes(16), []
    for generation, count in enumerate([*reads, len(requests)], 1):
        opening = {"tracker": "kcf", "secret": secret, "generation": generation, "resume_generation": generation - 1}
        opening = pb.TrackRequest(open=opening, acknowledged_id=len(answered))
        with raw_stream(server.address, opening) as (send, responses):
            for request in requests[next(responses).opened.last_request_id :]:
                send(request)
            answered += [next(responses).request_id for _ in range(min(count, len(requests) - len(answered)))]
            if generation > len(reads):
                send(pb.TrackRequest(close={}))
                assert list(responses) == []
    assert answered == [request.request_id for request in requests]
    check_bystander()


@pytest.mark.parametrize(
    ("requests", "limit"),
    [
        ([pb.TrackRequest(open={"tracker": "k" * 257})], "256 characters"),
        ([pb.TrackRequest(open={"options": dict.fromkeys(map(str, range(65)), "")})], "64 options"),
        ([pb.TrackRequest(open={"secret": bytes(65)})], "16 to 64 bytes"),
        ([pb.TrackRequest(open={"tracker": "eco-hc", "options": {"samples": "99999"}})], "samples must be .* from"),
        ([OPEN, pb.TrackRequest(start={"selections": [SELECTION] * 513})], "512 targets"),
        ([OPEN, pb.TrackRequest(frame={"video": {"codec": 1, "packets": [b""] * 301}})], "300 video packets"),
        ([OPEN, pb.TrackRequest(frame={"raw": {"width": 9000, "height": 9000, "format": 1}})], "67,108,864"),
        ([OPEN, pb.TrackRequest(frame={"video": {"packets": [b""] * 600_000}})], "10,000 fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_past_a_limit_the_refusal_names_it(stub, requests, limit):
    try:
        message = list(stub.Track(iter(requests)))[-1].error.message
    except grpc.RpcError as failure:
        message = failure.details()
    assert re.search(limit, message), message


def test_a_message_past_its_limit_ends_only_its_own_stream(stub, check_bystander):
    with pytest.raises(grpc.RpcError, match=str(MAX_MESSAGE_BYTES)) as failure:
        list(stub.Track(iter([OPEN, pb.TrackRequest(frame={"encoded": bytes(MAX_MESSAGE_BYTES)})])))
    assert failure.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    check_bystander()


def test_a_compressed_message_is_refused_before_it_is_inflated(channel):
    request = health_pb2.HealthCheckRequest(service=" " * 1000)
    with pytest.raises(grpc.RpcError, match="'gzip' is disabled") as failure:
        health_pb2_grpc.HealthStub(channel).Check(request, compression=grpc.Compression.Gzip)
    assert failure.value.code() is grpc.StatusCode.UNIMPLEMENTED


def test_the_limits_admit_raw_8k_and_hundreds_of_targets(server):
    frame = cv2.resize(FRAMES[0], (7680, 4320), interpolation=cv2.INTER_NEAREST)
    with Client(server.address) as client, client.session("kcf", scale="fixed") as session:
        session.add_targets(FRAMES[0], [BOX] * MAX_TARGETS)
        assert len(session.update(FRAMES[1]).targets) == MAX_TARGETS
    with Client(server.address) as client, client.session("kcf") as session:
        target = session.add_target(frame, [12 * side for side in BOX])
        assert session.update(frame).targets[target.id].box.overlap(target.first.box) > 0.9


def test_a_long_session_id_is_refused(server):
    with Client(server.address) as client, pytest.raises(BadInputError, match="256 characters"):
        client.get_session("é" * 257)


def parsed_as_if_large(data):
    with mock.patch.object(parsing, "COUNTED_BYTES", 0):
        request, pixels = parsing.parse_request(data)
    frame = request.start.frame if request.HasField("start") else request.frame
    if pixels is not None:
        assert (pixels.obj, frame.raw.data) == (data, b"")
        frame.raw.data = bytes(pixels)
    return request


@given(requests, st.data())
def test_a_large_request_is_read_as_protobuf_reads_it_or_is_refused_by_name(request_, data):
    whole = request_.SerializeToString()
    assert parsed_as_if_large(whole).SerializeToString() == whole
    with suppress(BadInputError):
        parsed_as_if_large(data.draw(damaged([whole])))


@pytest.mark.parametrize("action", ["frame", "start"])
def test_a_large_raw_frame_is_not_copied_and_may_not_be_cut_short(action):
    frame = {"id": 7, "raw": {"width": 2000, "height": 1000, "format": 1, "data": b"\7" * 2_000_000, "stride": 2000}}
    request = pb.TrackRequest(**{action: frame if action == "frame" else {"frame": frame, "selections": [SELECTION]}})
    whole = request.SerializeToString()
    assert parsing.parse_request(whole)[1].obj is whole
    assert parsed_as_if_large(whole) == request
    with pytest.raises(BadInputError, match="not a TrackRequest"):
        parsing.parse_request(whole[:-1000])
