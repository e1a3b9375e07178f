"""The gRPC methods."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from keepsight import wire
from keepsight.errors import BadInputError, KeepsightError, SessionEndedError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.mailbox import Mailbox
from keepsight_server.session import Session, refuse
from keepsight_server.sessions import Sessions
from keepsight_trackers import DEFAULT_TRACKER, TRACKERS

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
OPEN_TIMEOUT_S = 30


class TrackingService:
    """keepsight.v1.TrackingService; tracking.proto describes each method."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def Track(self, _: object, context: Context) -> None:
        async with _status(context):
            first = await _read_open(context)
            session = await self._sessions.open(first.open)
            mailbox = Mailbox(first.open.live)
            opened = pb.TrackResponse(request_id=first.request_id, opened=session.describe())
            tasks = [
                asyncio.create_task(_read(context, mailbox)),
                asyncio.create_task(_answer(context, mailbox, session, opened)),
            ]
            for task in tasks:
                task.add_done_callback(lambda task: _end_on_failure(session, task))
            try:
                ending = await asyncio.shield(session.ended)
            finally:
                session.end("closed")
                for task in tasks:
                    task.cancel()
            if ending.error:
                raise ending.error

    async def ListTrackers(self, _: pb.ListTrackersRequest, context: Context) -> pb.ListTrackersResponse:
        response = pb.ListTrackersResponse()
        for name, entry in TRACKERS.items():
            tracker = response.trackers.add(name=name, summary=entry.summary, is_default=name == DEFAULT_TRACKER)
            for key, default, allowed, description in entry.options.describe():
                tracker.options.add(name=key, default_value=default, allowed=allowed, description=description)
        return response

    async def ListSessions(self, _: pb.ListSessionsRequest, context: Context) -> pb.ListSessionsResponse:
        return pb.ListSessionsResponse(sessions=[session.describe() for session in self._sessions.all()])

    async def GetSession(self, request: pb.GetSessionRequest, context: Context) -> pb.GetSessionResponse:
        async with _status(context):
            return pb.GetSessionResponse(session=self._sessions.get(request.id).describe())

    async def DeleteSession(self, request: pb.DeleteSessionRequest, context: Context) -> pb.DeleteSessionResponse:
        async with _status(context):
            self._sessions.get(request.id).end("deleted", SessionEndedError("the session was deleted"))
            return pb.DeleteSessionResponse()


@asynccontextmanager
async def _status(context: Context) -> AsyncIterator[None]:
    """Turn a refusal into the call's status."""
    try:
        yield
    except KeepsightError as error:
        refusal = refuse(error)
        metadata = ((wire.REASON_KEY, pb.ErrorReason.Name(refusal.reason)),)
        await context.abort(wire.REFUSALS[type(error)][1], refusal.message, metadata)


async def _next_request(context: Context) -> pb.TrackRequest | None:
    try:
        request = await context.read()
    except DecodeError:
        raise BadInputError("a message is not a TrackRequest") from None
    return request if isinstance(request, pb.TrackRequest) else None


async def _read_open(context: Context) -> pb.TrackRequest:
    try:
        request = await asyncio.wait_for(_next_request(context), OPEN_TIMEOUT_S)
    except TimeoutError:
        raise BadInputError(f"no `open` request came within {OPEN_TIMEOUT_S} seconds") from None
    if request is None or not request.HasField("open"):
        raise BadInputError("a stream's first request must be `open`")
    return request


async def _read(context: Context, mailbox: Mailbox) -> None:
    while request := await _next_request(context):
        await mailbox.put(request)
    await mailbox.close()


async def _answer(context: Context, mailbox: Mailbox, session: Session, opened: pb.TrackResponse) -> None:
    # Waiting for each write holds back the work of a client that does not read.
    await context.write(opened)
    while letter := await mailbox.get():
        await context.write(await session.answer(letter))
    session.end("closed")


def _end_on_failure(session: Session, task: asyncio.Task[None]) -> None:
    error = None if task.cancelled() else task.exception()
    if isinstance(error, grpc.aio.BaseError):
        session.end("closed")
    elif isinstance(error, KeepsightError):
        session.end("failed", error)
    elif error:
        log.error("session %s failed", session.id, exc_info=error)
        session.end("failed", KeepsightError("the session failed; the server's log has the details"))
