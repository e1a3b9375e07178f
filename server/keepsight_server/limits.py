"""The limits that are not settings. docs/server.md has them all in one table."""

from collections.abc import Sized

from keepsight.errors import BadInputError, KeepsightError

MAX_TARGETS = 512
"""In one session."""
MAX_FIELDS = 10_000
MAX_OPTIONS = 64
MAX_TEXT_CHARS = 256
"""Of an id, a name or an option's value."""
SECRET_BYTES = range(16, 65)
MAX_UNOPENED_STREAMS = 1024
OPEN_TIMEOUT_S = 30
UNREAD_TIMEOUT_S = 30
"""How long a response may wait for a client that does not read."""
PAST_FRAMES = 90
PAST_BYTES = 384 << 20
"""In one session: half a second of raw 4K."""
MAX_SNAPSHOT_BYTES = 512 << 20
"""The longest value that Valkey and Redis take by default."""


def check_count(items: Sized, limit: int, what: str, kind: type[KeepsightError] = BadInputError) -> None:
    """Refuse more than `limit` items, naming the limit."""
    if len(items) > limit:
        raise kind(f"there can be at most {limit:,} {what}; got {len(items):,}")
