"""The blocking SDK. `keepsight.aio` mirrors it, and both only wait: their logic is in `keepsight.core`."""

import threading
import time
from collections.abc import Generator, Iterable, Iterator
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import grpc

from keepsight import wire
from keepsight.connection import CALL_TIMEOUT_S, CLOSE_TIMEOUT_S, explain, explained
from keepsight.core.base import BaseClient, BaseSession
from keepsight.core.calls import Call, frame_call, remove_call, start_call, targets_call
from keepsight.core.detections import KEEP_OVERLAP, MIN_OVERLAP, detections_call
from keepsight.core.exchange import Answer, Exchange
from keepsight.core.pipeline import Pipeline, check_frames
from keepsight.errors import SessionEndedError, UnavailableError
from keepsight.images import Image
from keepsight.records import Result, Selection, SessionInfo, StartFrame, StreamItem, Target, TrackerInfo
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Observation

T = TypeVar("T")


class Client(BaseClient["Session"]):
    """A connection to a server, for any number of sessions and threads."""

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
        self._closed = True
        for session in list(self._sessions):
            session.close()
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> Any:
        return self._route.channel(grpc)

    def _new_session(self, exchange: Exchange) -> "Session":
        return Session(self, exchange)

    def _ask(self, method: Any, request: object, session_id: str | None = None) -> Any:
        self._check_open()
        with explained(self.address):
            return method(request, timeout=CALL_TIMEOUT_S, metadata=self._route.metadata(session_id))


class Session(BaseSession):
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
        keep_overlap: float = KEEP_OVERLAP,
    ) -> list[Target]:
        """Start a target on each of a detector's boxes, or correct the one that it overlaps. Gives each box's target.

        A target that is TRACKING, and overlaps its box by `keep_overlap`, is left with all that it has learned.
        """
        call = detections_call(self._exchange, frame, boxes, capture_time_us, min_overlap, keep_overlap)
        return self._call(call)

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
            pipeline.close()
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
