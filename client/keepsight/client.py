"""The blocking SDK. `keepsight.aio` mirrors it, and both leave their logic to `exchange` and `pipeline`."""

import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from queue import SimpleQueue
from typing import Self, TypeVar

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

T = TypeVar("T")


class Client:
    """A connection to a server, for any number of sessions and threads."""

    def __init__(self, address: str = DEFAULT_ADDRESS) -> None:
        self.address = address
        self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self._stub = TrackingServiceStub(self._channel)
        self._sessions: set[Session] = set()

    def session(
        self,
        tracker: str | None = None,
        *,
        options: Mapping[str, object] | None = None,
        live: bool = False,
        jpeg: bool | None = None,
        **more_options: object,
    ) -> "Session":
        """Open a session for one camera. If it is `live`, the newest frame wins; otherwise every frame is tracked.

        `jpeg` says whether arrays are compressed on the way. By default they are only if live and over a network.
        """
        opening = open_call(tracker, {**(options or {}), **more_options}, live)
        return Session(self, opening, sends_jpeg(self.address, live=live, jpeg=jpeg))

    def trackers(self) -> list[TrackerInfo]:
        """The server's trackers and their options."""
        with explained(self.address):
            response = self._stub.ListTrackers(pb.ListTrackersRequest(), timeout=CALL_TIMEOUT_S)
        return [wire.read_tracker(tracker) for tracker in response.trackers]

    def sessions(self) -> list[SessionInfo]:
        """Every open session on the server, oldest first."""
        with explained(self.address):
            response = self._stub.ListSessions(pb.ListSessionsRequest(), timeout=CALL_TIMEOUT_S)
        return [wire.read_session(session) for session in response.sessions]

    def get_session(self, session_id: str) -> SessionInfo:
        """One session's targets and counts."""
        with explained(self.address):
            response = self._stub.GetSession(pb.GetSessionRequest(id=session_id), timeout=CALL_TIMEOUT_S)
        return wire.read_session(response.session)

    def delete_session(self, session_id: str) -> None:
        """End a session, whoever opened it."""
        with explained(self.address):
            self._stub.DeleteSession(pb.DeleteSessionRequest(id=session_id), timeout=CALL_TIMEOUT_S)

    def close(self) -> None:
        """Close this client's sessions and its connection."""
        for session in list(self._sessions):
            session.close()
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session:
    """One camera and its targets. Any thread may call any method, also while `stream` runs."""

    def __init__(self, client: Client, opening: Call[SessionInfo], jpeg: bool) -> None:
        requests: SimpleQueue[pb.TrackRequest | None] = SimpleQueue()
        self._client = client
        self._exchange = Exchange(requests.put, jpeg=jpeg)
        self._responses = client._stub.Track(iter(requests.get, None))
        self._reader = threading.Thread(target=self._read, name="keepsight-session", daemon=True)
        client._sessions.add(self)
        self._reader.start()
        try:
            opened = self._call(opening)
        except BaseException:
            self.close()
            raise
        self.id, self.tracker, self.live = opened.id, opened.tracker, opened.live

    def add_target(self, frame: Image, box: Iterable[float], capture_time_us: int | None = None) -> Target:
        """Start following what `box` (x, y, width, height) encloses. Other targets do not see this frame."""
        return self.add_targets(frame, [box], capture_time_us)[0]

    def add_targets(
        self, frame: Image, boxes: Iterable[Iterable[float]], capture_time_us: int | None = None
    ) -> list[Target]:
        """Start several targets on one frame: all of them or, if any is refused, none."""
        return self._call(start_call(frame, [(None, box) for box in boxes], capture_time_us, jpeg=self._exchange.jpeg))

    def reselect(
        self, target: Target | int, frame: Image, box: Iterable[float], capture_time_us: int | None = None
    ) -> Target:
        """Start a target afresh under the same id."""
        return self._call(start_call(frame, [(target, box)], capture_time_us, jpeg=self._exchange.jpeg))[0]

    def remove_target(self, target: Target | int) -> None:
        """Stop following a target."""
        self._call(remove_call(target))

    def update(self, frame: Image, capture_time_us: int | None = None) -> Result:
        """Find every target in the next frame, and wait for the answer."""
        return self._call(frame_call(next(self._exchange.frame_ids), frame, capture_time_us, jpeg=self._exchange.jpeg))

    def stream(self, frames: Iterable[StreamItem], window: int | None = None) -> Generator[Result, None, None]:
        """Track frames, or (frame, capture_time_us) pairs, with up to `window` in flight.

        A refused frame gives a result with `error` set, and the stream goes on. A live session reads `frames` on
        a thread of its own, as fast as they come, and sends the newest.
        """
        check_frames(frames)
        changed, source = threading.Event(), iter(frames)
        pipeline = Pipeline(self._exchange, changed.set, live=self.live, window=window)
        feeder = threading.Thread(target=_feed_all, args=(pipeline, source), name="keepsight-frames", daemon=True)
        if self.live:
            feeder.start()
        try:
            while not pipeline.over():
                if result := pipeline.take():
                    yield result
                elif pipeline.wants_frame:
                    _feed(pipeline, source)
                else:
                    changed.wait()
                    changed.clear()
        finally:
            pipeline.finish()
            if self.live:
                feeder.join(CLOSE_TIMEOUT_S)  # the caller may be about to close the source

    def close(self) -> None:
        """End the session and free its targets."""
        self._exchange.end(SessionEndedError("the session is closed"))
        self._reader.join(CLOSE_TIMEOUT_S)
        self._responses.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, call: Call[T]) -> T:
        answer: SimpleQueue[Answer] = SimpleQueue()
        self._exchange.send(call.request, answer.put)
        return call.outcome(answer.get())

    def _read(self) -> None:
        try:
            for response in self._responses:
                self._exchange.receive(response)
        except grpc.RpcError as failure:
            self._exchange.end(explain(failure, self._client.address))
        finally:
            self._exchange.end(SessionEndedError("the session's stream has ended"))
            self._client._sessions.discard(self)


def _feed(pipeline: Pipeline, source: Iterator[StreamItem]) -> None:
    try:
        pipeline.offer(next(source))
    except StopIteration:
        pipeline.finish()
    except Exception as error:
        pipeline.finish(error)


def _feed_all(pipeline: Pipeline, source: Iterator[StreamItem]) -> None:
    try:
        while pipeline.accepting:
            _feed(pipeline, source)
    except BaseException as error:  # such as SystemExit, which would end this thread alone
        pipeline.finish(error)
