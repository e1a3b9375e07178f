"""Weights that are not yet on disk, fetched while only the sessions that need them wait."""

import asyncio
import threading
from concurrent.futures import Future

from keepsight_trackers import Config
from keepsight_trackers.weights import Weights


class Downloads:
    """Sessions that need the same files share one fetch. Each later one looks again, or a worker might download."""

    def __init__(self) -> None:
        self._fetches: dict[tuple[Weights, ...], Future[None]] = {}

    async def fetch(self, config: Config) -> None:
        """Wait until the tracker's weights are on disk. Raises `WeightsError`."""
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
