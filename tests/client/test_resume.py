"""A session over a link that breaks."""

import asyncio
import itertools
import random
import secrets
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from keepsight import AsyncClient, Client, Recovery, SessionEndedError, UnavailableError
from keepsight.core import recall
from keepsight.core.compression import Compression
from keepsight.core.exchange import MAX_FRUITLESS_RESTARTS, Exchange
from keepsight.core.pipeline import MAX_WINDOW
from keepsight.v1 import tracking_pb2 as pb
from keepsight.wire import KEPT_RESPONSES
from tests.relay import Relay
from tests.serving import BOX, FRAMES, encode, eventually, expected, metric, raw_stream
from tests.video import encode_packets

CUT_S = 5


def follow_sync(address, frames, method):
    with Client(address) as client, client.session("kcf") as session:
        session.add_target(FRAMES[0], BOX)
        return list(session.stream(frames) if method == "stream" else map(session.update, frames))


def follow_async(address, frames, method):
    async def run():
        async with AsyncClient(address) as client, client.session("kcf") as session:
            await session.add_target(FRAMES[0], BOX)
            if method == "stream":
                return [result async for result in session.stream(frames)]
            return [await session.update(frame) for frame in frames]

    return asyncio.run(run())


def test_after_a_five_second_cut_tracking_goes_on_as_if_there_had_been_none(server):
    def across_a_cut(follow, method, fault):
        with Relay(server.address) as relay:

            def frames():
                yield from FRAMES[1:8]
                fault(relay)
                threading.Timer(CUT_S, relay.mend).start()
                yield from FRAMES[8:]

            return follow(relay.address, frames(), method)

    cases = list(itertools.product([follow_sync, follow_async], ["update", "stream"], [Relay.cut, Relay.freeze]))
    with ThreadPoolExecutor(len(cases)) as threads:
        for case, results in zip(cases, threads.map(across_a_cut, *zip(*cases, strict=True)), strict=True):
            assert [result.targets[1] for result in results] == expected(name="kcf"), case
            assert [result.recovery for result in results if result.recovery] == [Recovery.RESUMED], case


def test_a_request_whose_response_was_lost_is_not_carried_out_twice(server, caplog):
    with Relay(server.address) as relay, Client(relay.address) as client, Client(server.address) as observer:
        session = client.session("kcf")

        def unheard(call, is_done):
            relay.lose_responses()
            with ThreadPoolExecutor(1) as thread:
                outcome = thread.submit(call)
                eventually(lambda: is_done(observer.get_session(session.id)))
                relay.move()
                return outcome.result()

        unheard(lambda: session.add_targets(FRAMES[0], [BOX, BOX]), lambda info: info.targets)
        unheard(lambda: session.remove_target(2), lambda info: len(info.targets) == 1)
        results = unheard(lambda: list(session.stream(FRAMES[1:])), lambda info: info.frames == 4)
        assert [result.targets for result in results] == [{1: seen} for seen in expected(name="kcf")]
        assert session.recoveries == {Recovery.RESUMED: 3}
        assert f"session {session.id} resumed" in caplog.text


def test_however_wide_the_window_a_break_loses_no_result(server):
    frames = [FRAMES[0][:8, :8]] * (KEPT_RESPONSES + 50)
    with Relay(server.address) as relay, Client(relay.address) as client, Client(server.address) as observer:
        session = client.session("kcf")
        relay.lose_responses()
        with ThreadPoolExecutor(1) as thread:
            results = thread.submit(list, session.stream(frames, window=len(frames)))
            eventually(lambda: observer.get_session(session.id).frames == MAX_WINDOW)
            relay.move()
            assert [result.frame_id for result in results.result()] == list(range(1, len(frames) + 1))


@pytest.mark.parametrize("seed", range(3))
def test_live_video_loses_no_packet_and_no_count_however_the_link_breaks(server, seed):
    chance, (first, *packets) = random.Random(seed), encode_packets(FRAMES * 3, key_every=100)
    with Relay(server.address) as relay, Client(relay.address) as client, client.session("kcf", live=True) as session:

        def camera():
            for packet in packets:
                time.sleep(chance.choice([0, 0, 0.01]))
                if chance.random() < 0.1:
                    relay.move()
                yield packet

        session.add_target(first, BOX)
        results = list(session.stream(camera(), window=4))
        assert all(result.has_picture and not result.error for result in results)
        assert list(itertools.accumulate(r.dropped + 1 for r in results)) == [r.frame_id for r in results]
        # The same box on the last picture tells whether that was decoded exactly.
        with client.session("kcf") as lossless:
            *_, last = lossless.stream([first, *packets])
            assert session.add_target(results[-1], BOX).first == lossless.add_target(last, BOX).first


def test_only_the_secret_resumes_a_session_and_only_a_newer_stream_takes_it(server):
    def opening(secret, generation, resume=0):
        return pb.TrackRequest(
            open={"tracker": "kcf", "secret": secret, "generation": generation, "resume_generation": resume}
        )

    def refusal(*request):
        with raw_stream(server.address, opening(*request)) as (_, responses), pytest.raises(grpc.RpcError) as failure:
            next(responses)
        return failure.value.code().name

    secret = secrets.token_bytes(32)
    with raw_stream(server.address, opening(secret, 2)) as (_, first):
        session_id = next(first).opened.session.id
        guesses = [session_id.encode(), bytes.fromhex(session_id), b"", b"short"]
        assert [refusal(guess, 9, 1) for guess in guesses] == ["NOT_FOUND"] * 3 + ["INVALID_ARGUMENT"]
        assert refusal(secret, 1) == refusal(secret, 2, 2) == "ABORTED"
        with raw_stream(server.address, opening(secret, 3, 2)) as (send, second):
            opened = next(second).opened
            assert (opened.session.id, opened.origin) == (session_id, pb.ORIGIN_HELD)
            assert "taken over" in next(first).ended.message
            send(pb.TrackRequest(close={}))
            assert list(second) == []
    assert refusal(secret, 4, 3) == "ABORTED"


def test_a_session_deleted_while_its_client_is_away_stays_deleted(server):
    with Relay(server.address) as relay, Client(relay.address) as client, Client(server.address) as operator:
        session = client.session("kcf")
        relay.cut()
        eventually(lambda: not operator.get_session(session.id).connected)
        assert metric(server, "keepsight_detached_sessions") >= 1
        operator.delete_session(session.id)
        relay.mend()
        with pytest.raises(SessionEndedError, match="deleted"):
            session.update(encode(FRAMES[0]))


def test_the_sdk_gives_up_on_a_link_that_stays_down(server):
    with Relay(server.address) as relay, Client(relay.address, reconnect_s=0.2) as client:
        session = client.session("kcf")
        relay.cut()
        with pytest.raises(UnavailableError, match=relay.address):
            session.update(FRAMES[0])
    with Client(server.address) as operator:
        operator.delete_session(session.id)


@contextmanager
def name_server(hosts):
    """DNS on loopback, in which every name stands for the last of `hosts`."""

    def answer():
        while (received := udp.recvfrom(512))[0]:
            query, asker = received
            question = query[12 : query.index(0, 12) + 5]
            record = struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(hosts[-1])
            is_ipv4 = question.endswith(b"\0\1\0\1")
            udp.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, is_ipv4, 0, 0) + question + record * is_ipv4, asker)

    with socket.socket(type=socket.SOCK_DGRAM) as udp, ThreadPoolExecutor(1) as thread:
        udp.bind(("127.0.0.1", 0))
        thread.submit(answer)
        try:
            yield f"127.0.0.1:{udp.getsockname()[1]}"
        finally:
            udp.sendto(b"", udp.getsockname())


def test_a_server_that_comes_back_at_another_address_is_found_by_its_name(server):
    with (
        Relay(server.address) as old,
        Relay(server.address, at=("127.0.0.2", old.port)) as new,
        name_server(hosts := [old.host]) as dns,
        Client(f"dns://{dns}/tracker.test.:{old.port}", reconnect_s=15) as client,
    ):
        session = client.session("kcf")
        hosts.append(new.host)
        old.cut()
        assert session.update(FRAMES[0]).recovery is Recovery.RESUMED


def test_past_its_memory_the_sdk_forgets_the_targets_unseen_for_longest(monkeypatch):
    monkeypatch.setattr(recall, "MAX_BYTES", 2500)
    memory = recall.Recall()
    for first_seen in range(1, 6):  # one more of five targets is lost in each frame
        states = {each: pb.TARGET_STATE_LOST if each < first_seen else pb.TARGET_STATE_TRACKING for each in range(1, 6)}
        result = {"targets": [{"target_id": each, "state": state} for each, state in states.items()]}
        memory.note(pb.TrackRequest(frame={"id": first_seen, "encoded": bytes(1000)}), pb.TrackResponse(result=result))
    starts = [request.start for request in memory.restarts()]
    assert [(start.frame.id, *(each.target_id for each in start.selections)) for start in starts] == [
        (3, 3),
        (4, 4),
        (5, 5),
    ]


def test_a_frame_that_kills_every_worker_is_not_sent_for_ever():
    exchange, answers, sent = Exchange(pb.OpenSession(), Compression(jpeg=False), reconnect_s=1e9), [], []
    exchange.send(pb.TrackRequest(frame={"encoded": b"deadly"}), answers.append)
    while exchange.begin(sent.append):
        exchange.receive(pb.TrackResponse(opened=pb.OpenedSession(origin=pb.ORIGIN_NEW)))
        exchange.broke(UnavailableError("the session's worker died"))
    assert sum(bool(request and request.HasField("frame")) for request in sent) == MAX_FRUITLESS_RESTARTS
    assert [str(answer) for answer in answers] == ["the session's worker died"]
