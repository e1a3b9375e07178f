"""`stream` in both SDKs, through one adapter."""

import asyncio
import itertools
import threading
import time
from contextlib import closing

import pytest

import keepsight_trackers
from keepsight import AsyncClient, BadFrameError, BadOptionError, Client, NotFoundError, Past, SessionEndedError
from keepsight.values import DEFAULT_FRAME_US
from tests.relay import Relay
from tests.serving import BOX, FRAMES, encode, eventually, expected, metric


def stream_sync(address, frames, on_result, live, window):
    with Client(address) as client, client.session("eco-hc", live=live) as session:
        session.add_target(FRAMES[0], BOX)
        for result in session.stream(frames, window):
            on_result(result, session.id)


def stream_async(address, frames, on_result, live, window):
    async def run():
        async with AsyncClient(address) as client, client.session("eco-hc", live=live) as session:
            await session.add_target(FRAMES[0], BOX)
            async for result in session.stream(frames, window):
                await asyncio.to_thread(on_result, result, session.id)

    asyncio.run(run())


@pytest.fixture(params=[stream_sync, stream_async])
def stream(request, server):
    def run(frames, *, live=False, window=None, results=None, then=lambda session_id: None):
        results = [] if results is None else results

        def on_result(result, session_id):
            results.append(result)
            then(session_id)

        request.param(server.address, frames, on_result, live, window)
        return results

    return run


def back_and_forth():
    return itertools.cycle(FRAMES[1:] + FRAMES[-2::-1])


@pytest.mark.parametrize("window", [1, None, 100])
def test_a_lossless_stream_gives_every_result_in_order(stream, window):
    results = stream(FRAMES[1:], window=window)
    assert [result.targets[1] for result in results] == expected()
    assert all(result.frame is FRAMES[result.frame_id] and not result.dropped for result in results)


def test_a_lossless_stream_reads_no_further_ahead_than_its_window(stream):
    results = []

    def frames():
        for index, frame in enumerate(FRAMES[1:]):
            assert index - len(results) < 3
            yield frame, 1000 * index

    stream(frames(), window=3, results=results)
    assert [result.capture_time_us for result in results] == [1000 * index for index in range(len(FRAMES) - 1)]


def test_a_source_may_reuse_its_array(stream):
    def frames(buffer):
        for buffer[:] in FRAMES[1:]:
            yield buffer

    assert [result.targets[1] for result in stream(frames(FRAMES[0].copy()))] == expected()


def test_bad_frames_are_reported_in_place_and_cost_nothing_else(stream):
    results = stream([FRAMES[1], encode(FRAMES[2])[:999], FRAMES[2], None, *FRAMES[3:]])
    refused = [(result.frame_id, type(result.error), result.targets) for result in results if result.error]
    assert refused == [(2, BadFrameError, {}), (4, BadFrameError, {})]
    assert [result.targets[1] for result in results if not result.error] == expected()


@pytest.mark.parametrize("live", [False, True])
def test_a_failing_source_is_raised_after_its_last_result(stream, live):
    def frames():
        yield from FRAMES[1:4]
        raise OSError("unplugged")

    results = []
    with pytest.raises(OSError, match="unplugged"):
        stream(frames(), live=live, results=results)
    assert results[-1].frame_id == 3


@pytest.mark.parametrize("live", [False, True])
def test_the_end_of_the_session_ends_an_endless_stream(stream, server, live):
    results = []

    def delete(session_id):
        if len(results) == 3:
            with Client(server.address) as client:
                client.delete_session(session_id)

    with pytest.raises(SessionEndedError, match="deleted"):
        stream(back_and_forth(), live=live, window=16, results=results, then=delete)


def test_the_end_of_the_session_ends_a_live_stream_whose_camera_is_silent(stream, server, monkeypatch):
    monkeypatch.setattr("keepsight.client.CLOSE_TIMEOUT_S", 0.1)
    raised = threading.Event()

    def camera():
        yield FRAMES[1]
        raised.wait(20)

    with Client(server.address) as operator, pytest.raises(SessionEndedError, match="deleted"):
        stream(camera(), live=True, then=operator.delete_session)
    raised.set()


def test_a_live_stream_that_was_left_sends_no_frame_behind_a_later_one(server):
    offered, first = threading.Event(), FRAMES[0][:32, :32]

    def camera():
        yield None  # refused at once, which lets the caller leave while the link is down
        yield from [first] * 2
        offered.set()

    with Relay(server.address) as relay, Client(relay.address) as client, client.session("kcf", live=True) as session:
        relay.cut()
        with closing(session.stream(camera(), window=1)) as results:
            assert next(results).error
            assert offered.wait(60)
        threading.Timer(0.1, relay.mend).start()
        session.update(FRAMES[1])
        session.targets()  # whatever was still held has now been sent
        assert session.add_target(Past(10**9), BOX).first.box == BOX  # which lies outside the earlier frames


def test_cameras_that_block_do_not_wait_for_each_others_threads(server):
    cameras = 33  # one more than asyncio's own pool ever has
    all_reading = threading.Barrier(cameras, timeout=20)

    def camera():
        all_reading.wait()
        yield FRAMES[0][:8, :8]

    async def follow(client):
        async with client.session("kcf") as session:
            return [result.frame_id async for result in session.stream(camera())]

    async def run():
        async with AsyncClient(server.address) as client:
            return await asyncio.gather(*(follow(client) for _ in range(cameras)))

    assert asyncio.run(run()) == [[1]] * cameras
    eventually(lambda: "keepsight-frames" not in [thread.name for thread in threading.enumerate()])


@pytest.mark.parametrize(("window", "dropper"), [(1, "client"), (1000, "server")])
def test_live_keeps_the_newest_frame_and_accounts_for_the_rest(stream, server, window, dropper):
    before = metric(server, "keepsight_dropped_frames_total", by=dropper)
    results = stream([encode(FRAMES[1])] * 300, live=True, window=window)
    assert results[-1].frame_id == 300
    assert list(itertools.accumulate(r.dropped + 1 for r in results)) == [r.frame_id for r in results]
    assert 0 < metric(server, "keepsight_dropped_frames_total", by=dropper) - before <= 300 - len(results)


def test_a_slow_reader_of_a_live_stream_skips_to_recent_results(stream):
    def camera():
        for frame in itertools.islice(back_and_forth(), 60):
            time.sleep(0.01)
            yield frame

    results = stream(camera(), live=True, then=lambda _: time.sleep(0.25))
    assert len(results) < 15
    assert sum(result.dropped + 1 for result in results) == results[-1].frame_id == 60


def test_trackers_are_told_of_the_time_that_dropped_frames_took(server):
    tracker = keepsight_trackers.create("eco-hc")
    tracker.init(FRAMES[0], BOX)
    with Client(server.address) as client, client.session("eco-hc", live=True) as session:
        session.add_target(FRAMES[0], BOX)
        frames = [encode(frame, ".png") for frame in FRAMES[1:]]
        results = list(session.stream(frames, window=1))
    assert any(result.dropped for result in results)
    for result in results:
        assert result.targets[1] == tracker.update(FRAMES[result.frame_id], result.frame_id * DEFAULT_FRAME_US)


@pytest.mark.parametrize("live", [False, True])
def test_targets_can_change_during_a_stream_and_the_session_outlasts_it(server, live):
    with Client(server.address) as client, client.session("kcf", live=live) as session:
        for result in session.stream(back_and_forth()):
            if result.targets:
                break
            if not client.get_session(session.id).targets:
                session.add_target(FRAMES[0], BOX)
        assert list(session.update(FRAMES[1]).targets) == [1]


def test_the_async_client_mirrors_the_other_calls(server):
    async def camera(client):
        async with client.session("eco-hc") as session:
            target, extra = await session.add_targets(FRAMES[0], [BOX.moved(50, 0), BOX])
            await session.reselect(target, FRAMES[0], BOX)
            await session.remove_target(extra)
            return [(await session.update(frame)).targets for frame in FRAMES[1:4]]

    async def run():
        async with AsyncClient(server.address) as client:
            tracks = await asyncio.gather(*(camera(client) for _ in range(3)))
            assert tracks == [[{1: seen} for seen in expected()[:3]]] * 3
            assert "eco-hc" in [tracker.name for tracker in await client.trackers()]
            with pytest.raises(BadOptionError):
                await client.session("nothing")
            session = await client.session("kcf")
            assert session.id in [each.id for each in await client.sessions()]
            await client.delete_session(session.id)
            with pytest.raises(NotFoundError):
                await client.get_session(session.id)

    asyncio.run(run())
