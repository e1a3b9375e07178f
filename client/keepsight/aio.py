"""The asyncio SDK. It mirrors `keepsight.client`, whose methods carry the full descriptions."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import grpc

from keepsight import wire
from keepsight.connection import CALL_TIMEOUT_S, CLOSE_TIMEOUT_S, explain, explained
from keepsight.core.base import BaseClient, BaseSession
from keepsight.core.calls import Call, frame_call, remove_call, start_call, targets_call
from keepsight.core.detections import KEEP_OVERLAP, MIN_OVERLAP, detections_call
from keepsight.core.exchange import Answer, Exchange
from keepsight.core.pipeline import Pipeline, check_frames
from keepsight.errors import KeepsightError, SessionEndedError, UnavailableError
from keepsight.images import Image
from keepsight.records import Result, Selection, SessionInfo, StartFrame, StreamItem, Target, TrackerInfo
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Observation

T = TypeVar("T")


class AsyncClient(BaseClient["AsyncSession"]):
    """A connection to a server, for any number of sessions. Create it inside the event loop that uses it."""

    async def trackers(self) -> list[TrackerInfo]:
        """The server's trackers and their options."""
        response = await self._ask(self._stub.ListTrackers, pb.ListTrackersRequest())
        return [wire.read_tracker(tracker) for tracker in response.trackers]

    async def sessions(self) -> list[SessionInfo]:
        """The sessions that this client's token has open, oldest first."""
        response = await self._ask(self._stub.ListSessions, pb.ListSessionsRequest())
        return [wire.read_session(session) for session in response.sessions]

    async def get_session(self, session_id: str) -> SessionInfo:
        """One session's targets and counts."""
        response = await self._ask(self._stub.GetSession, pb.GetSessionRequest(id=session_id), session_id)
        return wire.read_session(response.session)

    async def delete_session(self, session_id: str) -> None:
        """End any session that this client's token has open."""
        await self._ask(self._stub.DeleteSession, pb.DeleteSessionRequest(id=session_id), session_id)

    async def close(self) -> None:
        """Close this client's sessions and its connection."""
        self._closed = True
        await asyncio.gather(*(session.close() for session in self._sessions))
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _connect(self) -> Any:
        try:
            asyncio.get_running_loop()
        except RuntimeError:  # gRPC would tie the channel to a loop that never runs
            raise KeepsightError("create an AsyncClient inside the event loop that uses it") from None
        return self._route.channel(grpc.aio)

    def _new_session(self, exchange: Exchange) -> "AsyncSession":
        return AsyncSession(self, exchange)

    async def _ask(self, method: Any, request: object, session_id: str | None = None) -> Any:
        self._check_open()
        with explained(self.address):
            return await method(request, timeout=CALL_TIMEOUT_S, metadata=self._route.metadata(session_id))


class AsyncSession(BaseSession):
    """One camera and its targets, opened by `async with` or `await`. Any task may call any method at any time."""

    def __init__(self, client: AsyncClient, exchange: Exchange) -> None:
        self._client = client
        self._exchange = exchange
        self._reader: asyncio.Task[None] | None = None

    async def add_target(self, frame: StartFrame, box: Selection, capture_time_us: int | None = None) -> Target:
        """Start following what a box (x, y, width, height) encloses, or what lies at a point (x, y)."""
        return (await self.add_targets(frame, [box], capture_time_us))[0]

    async def add_targets(
        self, frame: StartFrame, boxes: Iterable[Selection], capture_time_us: int | None = None
    ) -> list[Target]:
        """Start several targets on one frame: all of them or, if any is refused, none."""
        return await self._call(start_call(self._exchange, frame, [(None, box) for box in boxes], capture_time_us))

    async def reselect(
        self, target: Target | int, frame: StartFrame, box: Selection, capture_time_us: int | None = None
    ) -> Target:
        """Start a target afresh under the same id."""
        return (await self._call(start_call(self._exchange, frame, [(target, box)], capture_time_us)))[0]

    async def apply_detections(
        self,
        frame: StartFrame,
        boxes: Iterable[Iterable[float]],
        capture_time_us: int | None = None,
        *,
        min_overlap: float = MIN_OVERLAP,
        keep_overlap: float = KEEP_OVERLAP,
    ) -> list[Target]:
        """Start a target on each of a detector's boxes, or correct the one that it overlaps."""
        call = detections_call(self._exchange, frame, boxes, capture_time_us, min_overlap, keep_overlap)
        return await self._call(call)

    async def targets(self) -> dict[int, Observation]:
        """Each target's latest observation, those added in the console included."""
        return await self._call(targets_call())

    async def remove_target(self, target: Target | int) -> None:
        """Stop following a target."""
        await self._call(remove_call(target))

    async def update(self, frame: Image, capture_time_us: int | None = None) -> Result:
        """Find every target in the next frame."""
        return await self._call(frame_call(self._exchange, next(self._exchange.frame_ids), frame, capture_time_us))

    async def stream(
        self, frames: AsyncIterable[StreamItem] | Iterable[StreamItem], window: int | None = None
    ) -> AsyncGenerator[Result, None]:
        """Track frames with up to `window` in flight. A plain iterable is read on a thread, since it may block."""
        check_frames(frames)
        await self
        changed = asyncio.Event()
        source = aiter(frames) if isinstance(frames, AsyncIterable) else _on_thread(frames)
        pipeline = Pipeline(self._exchange, changed.set, live=self.live, window=window)
        feeder = asyncio.create_task(_feed_all(pipeline, source)) if self.live else None
        try:
            while not pipeline.over():
                if result := pipeline.take():
                    yield result
                elif pipeline.wants_frame:
                    await _feed(pipeline, source)
                else:
                    await changed.wait()
                    changed.clear()
        finally:
            pipeline.close()
            if feeder:
                feeder.cancel()

    async def close(self) -> None:
        """End the session and free its targets."""
        self._exchange.close()
        self._client._sessions.discard(self)
        if self._reader:
            await asyncio.wait([self._reader], timeout=CLOSE_TIMEOUT_S)
            self._reader.cancel()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self._reader is None:
            opened: asyncio.Queue[Answer] = asyncio.Queue()
            self._exchange.on_open = opened.put_nowait
            self._reader = asyncio.create_task(self._read())
            self._client._sessions.add(self)
            try:
                if isinstance(refusal := await opened.get(), Exception):
                    raise refusal
            except BaseException:
                await self.close()
                raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, call: Call[T]) -> T:
        await self
        answer: asyncio.Queue[Answer] = asyncio.Queue()
        self._exchange.send(call.request, answer.put_nowait)
        return call.outcome(await answer.get())

    async def _read(self) -> None:
        try:
            while (pause_s := await self._run_stream()) is not None:
                await asyncio.sleep(pause_s)
        finally:
            self._exchange.end(SessionEndedError("the session's stream has ended"))
            self._client._sessions.discard(self)

    async def _run_stream(self) -> float | None:
        requests: asyncio.Queue[pb.TrackRequest | None] = asyncio.Queue()
        client, exchange = self._client, self._exchange
        if not exchange.begin(requests.put_nowait):
            return None
        call = client._stub.Track(self._outgoing(requests), metadata=client._route.metadata(self.id))
        try:
            async for response in call:
                exchange.receive(response)
        except grpc.RpcError as failure:
            return exchange.broke(explain(failure, client.address))
        finally:
            call.cancel()
        return exchange.broke(UnavailableError("the server ended the stream"))

    async def _outgoing(self, requests: asyncio.Queue[pb.TrackRequest | None]) -> AsyncIterator[pb.TrackRequest]:
        while True:
            try:
                async with asyncio.timeout(self._exchange.keep_alive_s):
                    request = await requests.get()
            except TimeoutError:
                self._exchange.keep_alive()
                continue
            if request is None:
                return
            yield request


async def _on_thread(frames: Iterable[StreamItem]) -> AsyncIterator[StreamItem]:
    """A thread of its own: asyncio's pool has only a few for all the cameras, and waits for a stalled one at exit."""
    source, end = iter(frames), object()
    asks: SimpleQueue[Future[Any] | None] = SimpleQueue()

    def read() -> None:
        for ask in iter(asks.get, None):
            if ask.set_running_or_notify_cancel():
                try:
                    ask.set_result(next(source, end))
                except BaseException as error:
                    ask.set_exception(error)

    threading.Thread(target=read, name="keepsight-frames", daemon=True).start()
    try:
        while True:
            asks.put(ask := Future[Any]())
            if (item := await asyncio.wrap_future(ask)) is end:
                return
            yield item
    finally:
        asks.put(None)


async def _feed(pipeline: Pipeline, source: AsyncIterator[StreamItem]) -> None:
    try:
        pipeline.offer(await anext(source))
    except StopAsyncIteration:
        pipeline.finish()
    except Exception as error:
        pipeline.finish(error)


async def _feed_all(pipeline: Pipeline, source: AsyncIterator[StreamItem]) -> None:
    while pipeline.accepting:
        await _feed(pipeline, source)
        await asyncio.sleep(0)  # a source that never waits must not hold up the loop
