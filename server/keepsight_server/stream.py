"""One `Track` call, from its `open` request to its end."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from keepsight import wire
from keepsight.errors import BadInputError, KeepsightError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.mailbox import Mailbox
from keepsight_server.session import Session
from keepsight_server.sessions import Sessions

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
OPEN_TIMEOUT_S = 30
FAREWELL_S = 0.5


async def run_stream(context: Context, sessions: Sessions) -> None:
    """Open a session and serve it. Raises the refusal, or whatever ends the session early."""
    try:
        async with asyncio.timeout(OPEN_TIMEOUT_S):
            first = await _next_request(context)
    except TimeoutError:
        raise BadInputError(f"no `open` request came within {OPEN_TIMEOUT_S} seconds") from None
    if first is None or not first.HasField("open"):
        raise BadInputError("a stream's first request must be `open`")
    session = await sessions.open(first.open)
    opened = pb.TrackResponse(request_id=first.request_id, opened=pb.OpenedSession(session=session.describe()))
    await _Stream(context, session, Mailbox(first.open.live)).run(opened)


class _Stream:
    """One task reads requests into the mailbox, and another answers them."""

    def __init__(self, context: Context, session: Session, mailbox: Mailbox) -> None:
        self._context = context
        self._session = session
        self._mailbox = mailbox
        self._writing = asyncio.Lock()

    async def run(self, opened: pb.TrackResponse) -> None:
        reading, answering = asyncio.create_task(self._read()), asyncio.create_task(self._answer(opened))
        reading.add_done_callback(self._end_on_failure)
        answering.add_done_callback(self._end_on_failure)
        try:
            if error := await asyncio.shield(self._session.ended):
                await self._say_farewell(error, answering)
                raise error
        finally:
            self._session.end("closed")
            reading.cancel()
            answering.cancel()

    async def _read(self) -> None:
        while request := await _next_request(self._context):
            await self._mailbox.put(request)
        await self._mailbox.close()

    async def _answer(self, response: pb.TrackResponse) -> None:
        while True:
            async with self._writing:
                await self._context.write(response)  # waiting here holds back a client that does not read
            letter = await self._mailbox.get()
            if letter is None:
                self._session.end("closed")
                return
            response = await self._session.answer(letter)
            del letter  # a raw frame is large, and the next may be long in coming

    async def _say_farewell(self, error: KeepsightError, answering: asyncio.Task[None]) -> None:
        """Send the cause ahead of the status, which a grpc.aio client loses if it is in the middle of a write."""
        with suppress(TimeoutError, grpc.aio.BaseError):
            async with asyncio.timeout(FAREWELL_S), self._writing:
                answering.cancel()
                await self._context.write(pb.TrackResponse(ended=wire.write_error(error)))
                while await self._mailbox.get():
                    pass

    def _end_on_failure(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, grpc.aio.BaseError):
            self._session.end("closed")
        elif isinstance(error, KeepsightError):
            self._session.end("failed", error)
        elif error:
            log.error("session %s failed", self._session.id, exc_info=error)
            self._session.end("failed", KeepsightError("the session failed; the server's log has the details"))


async def _next_request(context: Context) -> pb.TrackRequest | None:
    try:
        request = await context.read()
    except DecodeError:
        raise BadInputError("a message is not a TrackRequest") from None
    return request if isinstance(request, pb.TrackRequest) else None
