"""The asyncio SDK. It mirrors `keepsight.client`, whose methods carry the full descriptions."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import grpc

from keepsight import wire
from keepsight.connection import (
    CALL_TIMEOUT_S,
    CHANNEL_OPTIONS,
    CLOSE_TIMEOUT_S,
    DEFAULT_ADDRESS,
    explain,
    explained,
    sends_jpeg,
)
from keepsight.errors import SessionEndedError
from keepsight.exchange import Answer, Call, Exchange, frame_call, open_call, remove_call, start_call
from keepsight.pipeline import Pipeline, check_frames
from keepsight.records import Image, Result, SessionInfo, StreamItem, Target, TrackerInfo
from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub

if TYPE_CHECKING:
    from keepsight.v1.tracking_pb2_grpc import TrackingServiceAsyncStub

T = TypeVar("T")


class AsyncClient:
    """A connection to a server, for any number of sessions. Create it inside the event loop that uses it."""

    def __init__(self, address: str = DEFAULT_ADDRESS) -> None:
        self.address = address
        self._channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self._stub = cast("TrackingServiceAsyncStub", TrackingServiceStub(self._channel))
        self._sessions: set[AsyncSession] = set()

    def session(
        self,
        tracker: str | None = None,
        *,
        options: Mapping[str, object] | None = None,
        live: bool = False,
        jpeg: bool | None = None,
        **more_options: object,
    ) -> "AsyncSession":
        """A session for one camera, opened by `async with` or by `await`."""
        opening = open_call(tracker, {**(options or {}), **more_options}, live)
        return AsyncSession(self, opening, sends_jpeg(self.address, live=live, jpeg=jpeg))

    async def trackers(self) -> list[TrackerInfo]:
        """The server's trackers and their options."""
        with explained(self.address):
            response = await self._stub.ListTrackers(pb.ListTrackersRequest(), timeout=CALL_TIMEOUT_S)
        return [wire.read_tracker(tracker) for tracker in response.trackers]

    async def sessions(self) -> list[SessionInfo]:
        """Every open session on the server, oldest first."""
        with explained(self.address):
            response = await self._stub.ListSessions(pb.ListSessionsRequest(), timeout=CALL_TIMEOUT_S)
        return [wire.read_session(session) for session in response.sessions]

    async def get_session(self, session_id: str) -> SessionInfo:
        """One session's targets and counts."""
        with explained(self.address):
            response = await self._stub.GetSession(pb.GetSessionRequest(id=session_id), timeout=CALL_TIMEOUT_S)
        return wire.read_session(response.session)

    async def delete_session(self, session_id: str) -> None:
        """End a session, whoever opened it."""
        with explained(self.address):
            await self._stub.DeleteSession(pb.DeleteSessionRequest(id=session_id), timeout=CALL_TIMEOUT_S)

    async def close(self) -> None:
        """Close this client's sessions and its connection."""
        await asyncio.gather(*(session.close() for session in self._sessions))
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession:
    """One camera and its targets. Any task may call any method, also while `stream` runs."""

    def __init__(self, client: AsyncClient, opening: Call[SessionInfo], jpeg: bool) -> None:
        self._client = client
        self._opening = opening
        self._requests: asyncio.Queue[pb.TrackRequest | None] = asyncio.Queue()
        self._exchange = Exchange(self._requests.put_nowait, jpeg=jpeg)
        self._reader: asyncio.Task[None] | None = None

    async def add_target(self, frame: Image, box: Iterable[float], capture_time_us: int | None = None) -> Target:
        """Start following what `box` (x, y, width, height) encloses."""
        return (await self.add_targets(frame, [box], capture_time_us))[0]

    async def add_targets(
        self, frame: Image, boxes: Iterable[Iterable[float]], capture_time_us: int | None = None
    ) -> list[Target]:
        """Start several targets on one frame."""
        return await self._call(
            start_call(frame, [(None, box) for box in boxes], capture_time_us, jpeg=self._exchange.jpeg)
        )

    async def reselect(
        self, target: Target | int, frame: Image, box: Iterable[float], capture_time_us: int | None = None
    ) -> Target:
        """Start a target afresh under the same id."""
        return (await self._call(start_call(frame, [(target, box)], capture_time_us, jpeg=self._exchange.jpeg)))[0]

    async def remove_target(self, target: Target | int) -> None:
        """Stop following a target."""
        await self._call(remove_call(target))

    async def update(self, frame: Image, capture_time_us: int | None = None) -> Result:
        """Find every target in the next frame."""
        return await self._call(
            frame_call(next(self._exchange.frame_ids), frame, capture_time_us, jpeg=self._exchange.jpeg)
        )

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
            pipeline.finish()
            if feeder:
                feeder.cancel()

    async def close(self) -> None:
        """End the session and free its targets."""
        self._exchange.end(SessionEndedError("the session is closed"))
        self._client._sessions.discard(self)
        if self._reader:
            await asyncio.wait([self._reader], timeout=CLOSE_TIMEOUT_S)
            self._reader.cancel()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self._reader is None:
            self._reader = asyncio.create_task(self._read())
            self._client._sessions.add(self)
            try:
                opened = await self._call(self._opening)
            except BaseException:
                await self.close()
                raise
            self.id, self.tracker, self.live = opened.id, opened.tracker, opened.live
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, call: Call[T]) -> T:
        await self
        answer: asyncio.Queue[Answer] = asyncio.Queue()
        self._exchange.send(call.request, answer.put_nowait)
        return call.outcome(await answer.get())

    async def _outgoing(self) -> AsyncIterator[pb.TrackRequest]:
        while request := await self._requests.get():
            yield request

    async def _read(self) -> None:
        try:
            async for response in self._client._stub.Track(self._outgoing()):
                self._exchange.receive(response)
        except grpc.RpcError as failure:
            self._exchange.end(explain(failure, self._client.address))
        finally:
            self._exchange.end(SessionEndedError("the session's stream has ended"))
            self._client._sessions.discard(self)


async def _on_thread(frames: Iterable[StreamItem]) -> AsyncIterator[StreamItem]:
    source, end = iter(frames), object()
    while (item := await asyncio.to_thread(next, source, end)) is not end:
        yield cast("StreamItem", item)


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
