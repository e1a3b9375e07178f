"""All open sessions: who is let in or let back in, and who has been away for too long."""

import asyncio
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial

from keepsight import wire
from keepsight.errors import (
    BadInputError,
    BadOptionError,
    CapacityError,
    KeepsightError,
    NotFoundError,
    SessionEndedError,
    UnavailableError,
)
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import State
from keepsight_server import metrics
from keepsight_server.archive import Archive
from keepsight_server.downloads import Downloads
from keepsight_server.limits import (
    MAX_OPTIONS,
    MAX_TEXT_CHARS,
    MAX_UNOPENED_STREAMS,
    SECRET_BYTES,
    UNREAD_TIMEOUT_S,
    check_count,
)
from keepsight_server.mailbox import Budget
from keepsight_server.pool import Pool
from keepsight_server.session import Identity, Session
from keepsight_server.settings import Settings
from keepsight_server.store import Store, Stored
from keepsight_trackers import DEFAULT_TRACKER, Config, configure

log = logging.getLogger(__name__)

STOPPING = "the server is stopping"
REMEMBERED_ENDS = 4096
_FINAL = ("closed", "deleted", "expired")
"""The ends that a client must not undo by resuming."""


class Sessions:
    """Opens and resumes sessions within the server's limits, and finds them by owner and id."""

    def __init__(self, pool: Pool, settings: Settings, store: Store | None = None) -> None:
        self.console_url = ""
        self.settings = settings
        self.budget = Budget(settings.buffer_bytes(pool.size) // 2)
        self._pool = pool
        self._archive = Archive(store)
        self._downloads = Downloads()
        self._open: dict[Identity, Session] = {}
        self._ends: dict[Identity, KeepsightError] = {}
        self._unopened = 0
        self._stopping = False

    @property
    def ready(self) -> bool:
        """Whether a new session would be served now."""
        return self._pool.serving and not self._stopping

    async def open(self, owner: str, request: pb.OpenSession) -> tuple[Session, pb.Origin.ValueType]:
        """A new session on the least loaded worker, or the one to be resumed. Attach a stream before yielding."""
        config = _checked(request)
        identity = Identity(owner, wire.session_id(request.secret) if request.secret else uuid.uuid4().hex)
        if held := self._held(identity, request):
            metrics.RESUMES.labels("memory").inc()
            return held, pb.ORIGIN_HELD
        self._admit()
        if request.generation > 1 and not self._pool.serving:  # another replica may serve it sooner
            raise UnavailableError("the server's workers are warming up; try again")
        stored = await self._archive.load(identity, request.resume_generation) if request.resume_generation else None
        await self._downloads.fetch(config)
        worker = await self._pool.least_loaded(config)
        if held := self._held(identity, request):  # others may have come in meanwhile
            return held, pb.ORIGIN_HELD
        self._admit()
        session = self._open[identity] = Session(identity, request, config, worker, self)
        if stored:
            await _restore(session, stored)
            if session.ended or session.generation != request.generation:
                raise UnavailableError("the session was taken away while it was being restored")
        if request.generation > 1:
            metrics.RESUMES.labels("snapshot" if stored else "restart").inc()
        return session, pb.ORIGIN_STORE if stored else pb.ORIGIN_NEW

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Count a stream that has no session yet."""
        if self._unopened >= MAX_UNOPENED_STREAMS:
            raise CapacityError(f"at most {MAX_UNOPENED_STREAMS:,} streams can be waiting to open a session")
        self._unopened += 1
        try:
            yield
        finally:
            self._unopened -= 1

    def get(self, session_id: str, owner: str) -> Session:
        """Raises `NotFoundError`, also for another owner's session."""
        check_count(session_id, MAX_TEXT_CHARS, "characters in a session's id")
        if (session := self._open.get(Identity(owner, session_id))) is None:
            raise NotFoundError(f"there is no session {session_id!r}")
        return session

    def all(self, owner: str) -> list[Session]:
        """One owner's sessions, oldest first."""
        return [session for session in self._open.values() if session.identity.owner == owner]

    def export_gauges(self) -> None:
        """Have the metrics read these sessions."""
        sessions = self._open.values()
        metrics.SESSIONS.set_function(lambda: len(sessions))
        metrics.DETACHED_SESSIONS.set_function(lambda: sum(not session.connected for session in sessions))
        metrics.BUFFERED_BYTES.set_function(lambda: self.budget.nbytes + self._pool.past_bytes)
        for state in State:
            metrics.TARGETS.labels(state.value).set_function(partial(self._count_targets, state))

    async def expire(self) -> None:
        """End the sessions that are idle, or whose client has not come back, until cancelled."""
        idle_s, grace_s = self.settings.idle_timeout, self.settings.resume_grace
        unread_s = min(UNREAD_TIMEOUT_S, idle_s)
        while True:
            await asyncio.sleep(min(idle_s / 4, 0.25))
            for session in list(self._open.values()):
                if not session.connected:
                    if session.idle_s > grace_s:
                        session.end("disconnected", UnavailableError("the session's client did not come back in time"))
                elif session.writing and session.idle_s > unread_s:
                    session.end("expired", SessionEndedError(f"the client read nothing for {unread_s:g} seconds"))
                elif session.idle_s > idle_s:
                    session.end("expired", SessionEndedError(f"the session expired after {idle_s:g} idle seconds"))

    async def drain(self) -> None:
        """Refuse new sessions, and end each open one once the store has it."""
        self._stopping = True
        await self._archive.hand_over(list(self._open.values()), UnavailableError(STOPPING))
        for session in list(self._open.values()):
            session.end("shutdown", UnavailableError(STOPPING))

    def admit_targets(self, count: int) -> None:
        """Raise `CapacityError` unless there is room for this many more."""
        held = sum(session.remote.target_count for session in self._open.values())
        if held + count > self.settings.max_targets:
            limit = self.settings.max_targets
            raise CapacityError(f"the server has {held} targets, and its limit is {limit} (max_targets)")

    def on_detached(self, session: Session) -> None:
        """Save a session whose client may come back to another replica."""
        log.info("the stream broke; waiting for the client", extra={"session": session.id})
        self._archive.save_soon(session)

    def on_ended(self, session: Session, reason: str, error: KeepsightError | None) -> None:
        """Forget a session."""
        del self._open[session.identity]
        metrics.SESSIONS_ENDED.labels(reason).inc()
        log.info("ended: %s", reason, extra={"session": session.id})
        if session.resumable and reason in _FINAL:
            self._archive.forget_soon(session.identity)
            self._ends[session.identity] = copy(error) or SessionEndedError("the session is closed")
            if len(self._ends) > REMEMBERED_ENDS:
                del self._ends[next(iter(self._ends))]

    def _held(self, identity: Identity, request: pb.OpenSession) -> Session | None:
        """The session to resume, if it is here and has not been left behind by a stream to another replica."""
        if self._stopping:
            raise UnavailableError(STOPPING)
        if identity in self._ends:
            raise copy(self._ends[identity])
        if held := self._open.get(identity):
            if request.generation <= held.generation:
                raise SessionEndedError(f"a stream of generation {held.generation} has already opened this session")
            if 0 < request.resume_generation <= held.generation:
                return held
            held.end("replaced", SessionEndedError("a newer stream has taken over the session"))
        return None

    def _admit(self) -> None:
        if len(self._open) >= self.settings.max_sessions:
            raise CapacityError(f"the server is at its limit of {self.settings.max_sessions} sessions (max_sessions)")

    def _count_targets(self, state: State) -> int:
        return sum(seen.state is state for session in self._open.values() for seen in session.ledger.targets.values())


def _checked(request: pb.OpenSession) -> Config:
    if request.secret and len(request.secret) not in SECRET_BYTES:
        raise BadInputError(f"a secret takes {SECRET_BYTES[0]} to {SECRET_BYTES[-1]} bytes; got {len(request.secret)}")
    check_count(request.options, MAX_OPTIONS, "options", BadOptionError)
    for text in (request.tracker, *request.options, *request.options.values()):
        check_count(text, MAX_TEXT_CHARS, "characters in a tracker's name or an option", BadOptionError)
    return configure(request.tracker or DEFAULT_TRACKER, request.options)


async def _restore(session: Session, stored: Stored) -> None:
    try:
        await session.restore(stored)
    except BaseException as error:  # cancellation too, or a session with half of its targets could be resumed
        interrupted = session.ended
        session.end("failed", UnavailableError("the session could not be restored"))
        if isinstance(error, CapacityError) or not isinstance(error, KeepsightError):
            raise
        if interrupted:
            raise UnavailableError("the session was taken away while it was being restored") from None
        metrics.SNAPSHOTS_REFUSED.inc()
        log.warning("%s", error, extra={"session": session.id})
        raise NotFoundError("the session's snapshot cannot be used; begin afresh") from None
