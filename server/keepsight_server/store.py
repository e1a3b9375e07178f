"""Sessions' snapshots in Valkey or Redis. The store may fail at any time, and tracking must go on without it."""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import Awaitable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from keepsight.errors import BadInputError
from keepsight_server import metrics

log = logging.getLogger(__name__)

CONNECT_S, OPERATION_S = 1.0, 5.0
"""The longest waits: for a connection, and for a whole operation."""
PING_S = 1.0
_FORGOTTEN = 1 << 53
"""A sequence that no save reaches."""
_FAILED = object()

_PUT = """
if tonumber(redis.call('HGET', KEYS[1], 'sequence') or -1) > tonumber(ARGV[1]) then return 0 end
redis.call('HSET', KEYS[1], 'sequence', ARGV[1], 'record', ARGV[2], 'snapshot', ARGV[3])
redis.call('PEXPIRE', KEYS[1], ARGV[4])
return 1
"""


class Stored(NamedTuple):
    """A session at one moment."""

    sequence: int
    """Grows over the session's whole life, on whichever server."""
    record: bytes
    """The front's part."""
    snapshot: bytes
    """The worker's part."""


class Store:
    """No method raises when the store fails, or waits longer than `OPERATION_S`. The log and the metrics tell of it."""

    def __init__(self, address: str, ttl_s: float) -> None:
        try:
            import valkey.asyncio
        except ImportError:
            raise BadInputError("--store needs the `store` extra: pip install '.[store]'") from None
        try:
            parts = urlsplit(address)
            # A password with a bare /, ? or # ends the host early, and would be taken for the host and shown.
            if "@" in parts.path + parts.query or parts.fragment:
                raise ValueError
            self._client = valkey.asyncio.from_url(  # type: ignore[no-untyped-call]
                address,
                socket_connect_timeout=CONNECT_S,
                socket_timeout=None,  # it would bound the whole of a large snapshot's transfer, not a silence
                # An idle connection may have died with the store's last life, and every command can be repeated.
                retry_on_error=[valkey.ConnectionError],
                # By default any name is accepted in a certificate.
                **{"ssl_check_hostname": True} if parts.scheme in ("valkeys", "rediss") else {},
            )
            self._client.connection_pool.make_connection()  # refuses an unknown ?setting now rather than later
        except (ValueError, TypeError):
            raise BadInputError(
                "the store's address must be valkey://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or the same with "
                "valkeys://, redis:// or rediss://, or unix://PATH. Percent-encode any / ? # or @ in the password"
            ) from None
        self._name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._faults = (valkey.ValkeyError, OSError)
        self._ttl_ms = max(round(ttl_s * 1000), 1)
        self._failing: set[str] = set()

    def __str__(self) -> str:
        """The address without its secrets."""
        return self._name

    async def save(self, owner: str, session: str, stored: Stored) -> bool:
        """Keep this unless the store has a later one, or the session was forgotten. Returns whether it was kept."""
        kept = await self._operate("save", self._put(owner, session, stored))
        if kept:
            metrics.SNAPSHOT_BYTES.inc(len(stored.snapshot))
        return bool(kept)

    async def load(self, owner: str, session: str) -> Stored | None:
        """The owner's latest save of a session, if there is one and the store answers."""
        stored: Stored | None = await self._operate("load", self._get(owner, session))
        return stored

    async def forget(self, owner: str, session: str) -> None:
        """Drop a session that has ended, leaving a mark so that a save still under way cannot bring it back."""
        await self._operate("forget", self._put(owner, session, Stored(_FORGOTTEN, b"", b"")))

    async def watch(self) -> None:
        """Keep asking whether the store answers, so that its loss is known before anything needs it."""
        while True:
            answer = await self._attempt("ping", self._client.ping())
            metrics.STORE_UP.set(answer is not _FAILED)
            await asyncio.sleep(PING_S)

    async def close(self) -> None:
        """Close the connections."""
        await self._client.aclose()

    async def _put(self, owner: str, session: str, stored: Stored) -> bool:
        return bool(await self._client.eval(_PUT, 1, _key(owner, session), *stored, self._ttl_ms))

    async def _get(self, owner: str, session: str) -> Stored | None:
        sequence, record, snapshot = await self._client.hmget(_key(owner, session), Stored._fields)
        if None in (sequence, record, snapshot) or not sequence.isdigit() or int(sequence) == _FORGOTTEN:
            return None
        return Stored(int(sequence), record, snapshot)

    async def _operate(self, operation: str, call: Awaitable[Any]) -> Any:
        began = time.perf_counter()
        result = await self._attempt(operation, call)
        outcome = "failed" if result is _FAILED else "done" if result else "missed"
        metrics.STORE_OPERATIONS.labels(operation, outcome).inc()
        metrics.STORE_TIME.observe(time.perf_counter() - began)
        return None if result is _FAILED else result

    async def _attempt(self, operation: str, call: Awaitable[Any]) -> Any:
        try:
            async with asyncio.timeout(OPERATION_S):
                result = await call
        except self._faults as error:
            if operation not in self._failing:
                log.warning("the store at %s fails to %s: %s", self, operation, str(error) or "it took too long")
            self._failing.add(operation)
            return _FAILED
        if operation in self._failing:
            log.info("the store at %s can %s again", self, operation)
        self._failing.discard(operation)
        return result


def _key(owner: str, session: str) -> str:
    """Another owner's session of the same id is another key, so it can be neither read nor replaced."""
    return f"keepsight:session:{hashlib.sha256(json.dumps([owner, session]).encode()).hexdigest()}"
