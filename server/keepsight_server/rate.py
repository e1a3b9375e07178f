"""A count per second over the recent past."""

import math
import time

MEMORY_S = 2.0


class Rate:
    """An exponentially weighted rate: sum of amount * exp(-age / MEMORY_S), over the weight of the time watched."""

    def __init__(self) -> None:
        self._sum = 0.0
        self._first_at: float | None = None
        self._last_at = 0.0

    def add(self, amount: float = 1.0) -> None:
        """Count something that happened now."""
        now = time.monotonic()
        self._sum = self._sum * math.exp((self._last_at - now) / MEMORY_S) + amount
        self._last_at = now
        self._first_at = self._first_at or now

    def read(self) -> float:
        """The amount per second."""
        if self._first_at is None:
            return 0.0
        now = time.monotonic()
        watched = MEMORY_S * -math.expm1((self._first_at - now) / MEMORY_S)
        return round(self._sum * math.exp((self._last_at - now) / MEMORY_S) / max(watched, 0.1), 3)
