"""The blocking SDK. `keepsight.aio` mirrors it, and both leave their logic to `exchange` and `pipeline`."""

import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import grpc

from keepsight import wire
from keepsight.calls import (
    MIN_OVERLAP,
    Call,
    frame_call,
    match_detections,
    opening,
    remove_call,
    start_call,
    targets_call,
)
from keepsight.connection import (
    CALL_TIMEOUT_S,
    CHANNEL_OPTIONS,
    CLOSE_TIMEOUT_S,
    DEFAULT_ADDRESS,
    RECONNECT_S,
    Route,
    explain,
    explained,
    sends_jpeg,
)
from keepsight.credentials import File
from keepsight.errors import SessionEndedError, UnavailableError
from keepsight.exchange import Answer, Exchange, SessionFacts
from keepsight.images import Image
from keepsight.pipeline import Pipeline, check_frames
from keepsight.records import Result, Selection, SessionInfo, StartFrame, StreamItem, Target, TrackerInfo
from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub
from keepsight.values import Observation

T = TypeVar("T")


class Client:
    """A connection to a server, for any number of sessions and threads."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: bool = False,
        ca: File | None = None,
        cert: File | None = None,
        key: File | None = None,
        insecure: bool = False,
        reconnect_s: float = RECONNECT_S,
    ) -> None:
        self.address = address
        self._route = route = Route(address, token, tls, ca, cert, key, insecure)
        self._reconnect_s = reconnect_s
        self._channel = (
            grpc.secure_channel(address, route.credentials(), CHANNEL_OPTIONS)
            if route.encrypted
            else grpc.insecure_channel(address, CHANNEL_OPTIONS)
        )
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

        `jpeg` says whether arrays are compressed on the way. By default they are only over a network.
        """
        request = opening(tracker, {**(options or {}), **more_options}, live)
        return Session(self, Exchange(request, jpeg=sends_jpeg(self.address, jpeg), reconnect_s=self._reconnect_s))

    def trackers(self) -> list[TrackerInfo]:
        """The server's trackers and their options."""
        response = self._ask(self._stub.ListTrackers, pb.ListTrackersRequest())
        return [wire.read_tracker(tracker) for tracker in response.trackers]

    def sessions(self) -> list[SessionInfo]:
        """The sessions that this client's token has open, oldest first."""
        response = self._ask(self._stub.ListSessions, pb.ListSessionsRequest())
        return [wire.read_session(session) for session in response.sessions]

    def get_session(self, session_id: str) -> SessionInfo:
        """One session's targets and counts."""
        response = self._ask(self._stub.GetSession, pb.GetSessionRequest(id=session_id), session_id)
        return wire.read_session(response.session)

    def delete_session(self, session_id: str) -> None:
        """End any session that this client's token has open."""
        self._ask(self._stub.DeleteSession, pb.DeleteSessionRequest(id=session_id), session_id)

    def close(self) -> None:
        """Close this client's sessions and its connection."""
        for session in list(self._sessions):
            session.close()
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, method: Any, request: object, session_id: str | None = None) -> Any:
        with explained(self.address):
            return method(request, timeout=CALL_TIMEOUT_S, metadata=self._route.metadata(session_id))


class Session(SessionFacts):
    """One camera and its targets. Any thread may call any method, also while `stream` runs."""

    def __init__(self, client: Client, exchange: Exchange) -> None:
        opened: SimpleQueue[Answer] = SimpleQueue()
        self._client = client
        self._exchange = exchange
        self._responses: Any = None
        self._reader = threading.Thread(target=self._read, name="keepsight-session", daemon=True)
        exchange.on_open = opened.put
        client._sessions.add(self)
        self._reader.start()
        try:
            if isinstance(refusal := opened.get(), Exception):
                raise refusal
        except BaseException:
            self.close()
            raise

    def add_target(self, frame: StartFrame, box: Selection, capture_time_us: int | None = None) -> Target:
        """Start following what a box (x, y, width, height) encloses, or what lies at a point (x, y).

        Other targets do not see this frame. Given a `Result` or a `Past` in its place, the target starts on that
        frame and catches up.
        """
        return self.add_targets(frame, [box], capture_time_us)[0]

    def add_targets(
        self, frame: StartFrame, boxes: Iterable[Selection], capture_time_us: int | None = None
    ) -> list[Target]:
        """Start several targets on one frame: all of them or, if any is refused, none."""
        return self._call(start_call(self._exchange, frame, [(None, box) for box in boxes], capture_time_us))

    def reselect(
        self, target: Target | int, frame: StartFrame, box: Selection, capture_time_us: int | None = None
    ) -> Target:
        """Start a target afresh under the same id."""
        return self._call(start_call(self._exchange, frame, [(target, box)], capture_time_us))[0]

    def apply_detections(
        self,
        frame: StartFrame,
        boxes: Iterable[Iterable[float]],
        capture_time_us: int | None = None,
        *,
        min_overlap: float = MIN_OVERLAP,
    ) -> list[Target]:
        """Re-select the target that each of a detector's boxes overlaps, or else start one. Gives each box's target."""
        selections = match_detections(self._exchange, frame, boxes, min_overlap)
        return self._call(start_call(self._exchange, frame, selections, capture_time_us)) if selections else []

    def targets(self) -> dict[int, Observation]:
        """Each target's latest observation, those added in the console included."""
        return self._call(targets_call())

    def remove_target(self, target: Target | int) -> None:
        """Stop following a target."""
        self._call(remove_call(target))

    def update(self, frame: Image, capture_time_us: int | None = None) -> Result:
        """Find every target in the next frame, and wait for the answer."""
        return self._call(frame_call(self._exchange, next(self._exchange.frame_ids), frame, capture_time_us))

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
        self._exchange.close()
        self._reader.join(CLOSE_TIMEOUT_S)
        if self._responses:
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
            while (pause_s := self._run_stream()) is not None:
                time.sleep(pause_s)
        finally:
            self._exchange.end(SessionEndedError("the session's stream has ended"))
            self._client._sessions.discard(self)

    def _run_stream(self) -> float | None:
        requests: SimpleQueue[pb.TrackRequest | None] = SimpleQueue()
        client, exchange = self._client, self._exchange
        with exchange.lock:  # so that the client does not close its channel in between
            if not exchange.begin(requests.put):
                return None
            self._responses = client._stub.Track(self._outgoing(requests), metadata=client._route.metadata(self.id))
        try:
            for response in self._responses:
                exchange.receive(response)
        except grpc.RpcError as failure:
            return exchange.broke(explain(failure, client.address))
        return exchange.broke(UnavailableError("the server ended the stream"))

    def _outgoing(self, requests: SimpleQueue[pb.TrackRequest | None]) -> Iterator[pb.TrackRequest]:
        while True:
            try:
                yield from iter(lambda: requests.get(timeout=self._exchange.keep_alive_s), None)
                return
            except Empty:
                self._exchange.keep_alive()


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
