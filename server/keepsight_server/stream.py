"""One `Track` call, from its `open` request to its end."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import grpc

from keepsight import wire
from keepsight.errors import BadInputError, KeepsightError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.limits import OPEN_TIMEOUT_S
from keepsight_server.mailbox import Mailbox
from keepsight_server.parsing import parse_request
from keepsight_server.session import Session
from keepsight_server.sessions import Sessions

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
FAREWELL_S = 0.5
CANCELLATION_S = 0.05
"""gRPC reports a broken stream as the end of its requests, and only then cancels the call."""


async def run_stream(context: Context, sessions: Sessions, owner: str) -> None:
    """Open or resume a session and serve it. Raises the refusal, or whatever ends the session early."""
    with sessions.opening():
        first = await _read_open(context)
        session, origin = await sessions.open(owner, first.open)
    tracker = session.remote.config.name
    log.info("opened (%s) with %s", pb.Origin.Name(origin), tracker, extra={"session": session.id})
    opened = pb.OpenedSession(origin=origin, idle_timeout_seconds=sessions.settings.idle_timeout)
    stream = _Stream(context, session, Mailbox(session.live, sessions.budget), first.open.generation)
    await stream.run(pb.TrackResponse(request_id=first.request_id, opened=opened), first.acknowledged_id)


class _Stream:
    """One task reads requests into the mailbox, and another answers them."""

    def __init__(self, context: Context, session: Session, mailbox: Mailbox, generation: int) -> None:
        self._context = context
        self._session = session
        self._link = session.attach(generation)
        self._mailbox = mailbox
        self._writing = asyncio.Lock()
        self._in_session = False

    async def run(self, greeting: pb.TrackResponse, acknowledged_id: int) -> None:
        reading = asyncio.create_task(self._read())
        answering = asyncio.create_task(self._answer(greeting, acknowledged_id))
        reading.add_done_callback(self._end_on_failure)
        answering.add_done_callback(self._end_on_failure)
        try:
            if error := await asyncio.shield(self._link):
                await self._say_farewell(error, answering)
                raise error
        finally:
            self._session.detach(self._link)
            reading.cancel()
            self._stop(answering)
            self._mailbox.discard()

    async def _read(self) -> None:
        while isinstance(data := await self._context.read(), bytes):
            putting = self._mailbox.put(*parse_request(data), len(data))
            del data  # a frame may be large, and the mailbox full for long
            await putting
        await self._mailbox.close()

    async def _answer(self, greeting: pb.TrackResponse, acknowledged_id: int) -> None:
        session = self._session
        await session.settled()
        greeting.opened.session.CopyFrom(session.describe())
        greeting.opened.last_request_id = session.ledger.last_request_id
        for response in (greeting.SerializeToString(), *session.ledger.unacknowledged(acknowledged_id)):
            await self._write(response)
        while (letter := await self._mailbox.get()) and not self._link.done():
            if letter.request.HasField("close"):
                session.end("closed")
                return
            self._in_session = True
            response = await session.answer(letter)
            self._in_session = False
            if self._link.done():
                return
            self._mailbox.done(letter)
            del letter  # the next may be long in coming
            await self._write(response)
        if session.resumable:
            session.detach(self._link)
        else:
            await asyncio.sleep(CANCELLATION_S)
            session.end("closed")

    def _stop(self, answering: asyncio.Task[None]) -> None:
        """A request that the session has taken is carried to its end, and the task then stops by itself."""
        if not self._in_session:
            answering.cancel()

    async def _write(self, response: bytes) -> None:
        async with self._writing:
            self._session.writing = True
            await self._context.write(response)  # waiting here holds back a client that does not read
            self._session.writing = False

    async def _say_farewell(self, error: KeepsightError, answering: asyncio.Task[None]) -> None:
        """Send the cause ahead of the status, which a grpc.aio client loses if it is in the middle of a write."""
        with suppress(TimeoutError, grpc.aio.BaseError):
            async with asyncio.timeout(FAREWELL_S), self._writing:
                self._stop(answering)
                await self._context.write(pb.TrackResponse(ended=wire.write_error(error)).SerializeToString())
                while await self._mailbox.get():
                    pass

    def _end_on_failure(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if error is None or self._link.done():
            return
        if isinstance(error, grpc.aio.BaseError):
            self._session.detach(self._link)
        elif isinstance(error, KeepsightError):
            self._session.end("failed", error)
        else:
            log.error("the session failed", exc_info=error, extra={"session": self._session.id})
            self._session.end("failed", KeepsightError("the session failed; the server's log has the details"))


async def _read_open(context: Context) -> pb.TrackRequest:
    try:
        async with asyncio.timeout(OPEN_TIMEOUT_S):
            data = await context.read()
    except TimeoutError:
        raise BadInputError(f"no `open` request came within {OPEN_TIMEOUT_S} seconds") from None
    if not isinstance(data, bytes) or not (first := parse_request(data)[0]).HasField("open"):
        raise BadInputError("a stream's first request must be `open`")
    return first
