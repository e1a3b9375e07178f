import asyncio
from types import SimpleNamespace

import pytest

from keepsight import WeightsError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.sessions import Sessions
from keepsight_server.settings import Settings
from keepsight_trackers.weights import Weights


def test_weights_that_go_missing_are_noticed_before_a_worker_needs_them(monkeypatch):
    def missing(_):
        raise WeightsError("missing")

    async def least_loaded(_):
        return SimpleNamespace(tenants={}, send=lambda _: None)

    async def open_around_a_loss():
        sessions, request = (
            Sessions(SimpleNamespace(least_loaded=least_loaded, size=1), Settings()),
            pb.OpenSession(tracker="eco"),
        )
        monkeypatch.setattr(Weights, "fetch", lambda _: None)
        first, _ = await sessions.open("", request)
        monkeypatch.setattr(Weights, "fetch", missing)
        with pytest.raises(WeightsError):
            await sessions.open("", request)
        assert sessions.all("") == [first]

    asyncio.run(open_around_a_loss())
