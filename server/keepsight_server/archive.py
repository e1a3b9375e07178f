"""When sessions go to the store and come back from it. With no store, or one that is down, nothing is kept."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from functools import partial
from typing import Any

from keepsight.errors import KeepsightError, NotFoundError, UnavailableError
from keepsight_server import metrics
from keepsight_server.session import Identity, Session
from keepsight_server.store import Store, Stored

log = logging.getLogger(__name__)

DRAIN_S = 8
LATE_SAVE_S = 0.3
"""A client can reach a new replica before the old one has finished saving."""
AT_ONCE = 4
"""Snapshots on their way to the store. It bounds their memory, and the other sessions track on until their turn."""


class Archive:
    """Saves in the background. A snapshot's sequence is its stream's generation, so an old one never wins."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._places = asyncio.Semaphore(AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()

    async def load(self, identity: Identity, generation: int) -> Stored:
        """The session as the stream of this generation, or a later one, left it. Raises `NotFoundError`."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + LATE_SAVE_S
        while self._store and loop.time() < deadline:
            stored = await self._store.load(*identity)
            if stored and stored.sequence >= generation:
                return stored
            await asyncio.sleep(LATE_SAVE_S / 3)
        raise NotFoundError("the session is neither held here nor in a store; begin afresh")

    def save_soon(self, session: Session) -> None:
        """Save a session that waits for its client."""
        if self._store:
            self._spawn(self._save(self._store, session))

    def forget_soon(self, identity: Identity) -> None:
        """Delete whatever was saved of a session."""
        if self._store:
            self._spawn(self._store.forget(*identity))

    async def hand_over(self, sessions: Iterable[Session], error: UnavailableError) -> None:
        """Save and end as many of these sessions as there is time for."""
        if self._store:
            for session in sessions:
                self._spawn(self._save(self._store, session, error))
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=DRAIN_S)

    async def _save(self, store: Store, session: Session, last_word: UnavailableError | None = None) -> None:
        keep = partial(store.save, *session.identity)
        async with self._places:
            try:
                if last_word and session.resumable:
                    await session.hand_over(keep, last_word)
                elif not session.connected:
                    # If the client came back meanwhile, the save would pass for the end of its new stream.
                    generation = session.generation
                    if (stored := await session.save()).sequence == generation:
                        await keep(stored)
            except KeepsightError as error:
                if not session.ended:
                    metrics.STORE_OPERATIONS.labels("save", "failed").inc()
                    log.warning("the session was not saved: %s", error, extra={"session": session.id})

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
