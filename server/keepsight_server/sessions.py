"""All open sessions: who is let in, and who has been idle for too long."""

import asyncio
import threading
from concurrent.futures import Future

from keepsight.errors import CapacityError, NotFoundError, SessionEndedError, UnavailableError
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import State
from keepsight_server.pool import Pool
from keepsight_server.session import Session
from keepsight_server.settings import Settings
from keepsight_trackers import DEFAULT_TRACKER, Config, configure
from keepsight_trackers.weights import Weights

STOPPING = "the server is stopping"


class Sessions:
    """Opens sessions within the server's limits, and finds them by id."""

    def __init__(self, pool: Pool, settings: Settings) -> None:
        self._pool = pool
        self._settings = settings
        self._open: dict[str, Session] = {}
        self._fetches: dict[tuple[Weights, ...], Future[None]] = {}
        self._stopping = False

    async def open(self, request: pb.OpenSession) -> Session:
        """A new session on the least loaded worker."""
        config = configure(request.tracker or DEFAULT_TRACKER, request.options)
        self._admit()
        await self._fetch_weights(config)
        worker = await self._pool.least_loaded(config)
        self._admit()  # others may have come in meanwhile
        session = Session(config, request.live, worker, self._admit_targets)
        self._open[session.id] = session
        session.ended.add_done_callback(lambda _: self._open.pop(session.id))
        return session

    def get(self, session_id: str) -> Session:
        """Raises `NotFoundError`."""
        if session_id not in self._open:
            raise NotFoundError(f"there is no session {session_id!r}")
        return self._open[session_id]

    def all(self) -> list[Session]:
        """Oldest first. Safe to call from the metrics' thread."""
        return list(self._open.values())

    def count_targets(self, state: State) -> int:
        """Safe to call from the metrics' thread."""
        return sum(seen.state is state for session in self.all() for seen in list(session.targets.values()))

    async def expire_idle(self) -> None:
        """End idle sessions, until cancelled."""
        timeout = self._settings.idle_timeout
        while True:
            await asyncio.sleep(min(timeout / 4, 1))
            for session in self.all():
                if session.idle_s > timeout:
                    session.end("expired", SessionEndedError(f"the session expired after {timeout:g} idle seconds"))

    def stop(self) -> None:
        """End every session and refuse new ones."""
        self._stopping = True
        for session in self.all():
            session.end("shutdown", UnavailableError(STOPPING))

    def _admit(self) -> None:
        if self._stopping:
            raise UnavailableError(STOPPING)
        if len(self._open) >= self._settings.max_sessions:
            raise CapacityError(f"the server is at its limit of {self._settings.max_sessions} sessions (max_sessions)")

    def _admit_targets(self, count: int) -> None:
        held = sum(len(session.targets) + session.starting for session in self._open.values())
        if held + count > self._settings.max_targets:
            limit = self._settings.max_targets
            raise CapacityError(f"the server has {held} targets, and its limit is {limit} (max_targets)")

    async def _fetch_weights(self, config: Config) -> None:
        """Sessions that need the same files share one fetch. Each later one looks again, or a worker might download."""
        if not (weights := config.options.weights):
            return
        fetch = self._fetches.get(weights)
        if fetch is None or fetch.done():
            fetch = self._fetches[weights] = Future()
            fetch.set_running_or_notify_cancel()  # so that one client's leaving does not cancel it for the rest
            # An executor's threads would keep the server from stopping during a download.
            threading.Thread(target=_fetch, args=(config, fetch), name="weights", daemon=True).start()
        await asyncio.wrap_future(fetch)


def _fetch(config: Config, outcome: Future[None]) -> None:
    try:
        config.fetch_weights()
        outcome.set_result(None)
    except Exception as error:
        outcome.set_exception(error)
