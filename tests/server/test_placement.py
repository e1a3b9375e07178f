"""Settings, the choice of devices and workers, and the fetching of weights."""

import asyncio
import inspect
import re
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

from keepsight import BadInputError, CapacityError, WeightsError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server import devices
from keepsight_server.commands.serve import serve
from keepsight_server.pool import Pool
from keepsight_server.sessions import Sessions
from keepsight_server.settings import Settings
from keepsight_trackers import TRACKERS, configure
from keepsight_trackers.options import Options
from keepsight_trackers.weights import OnHub


def warm_pool(names):
    pool = Pool(names, [], Settings())
    for number, device in enumerate(names):
        pool.workers[number] = SimpleNamespace(
            number=number, device=device, ready=True, full=False, tenants={}, send=id
        )
    pool.warm = True
    return pool


def test_arguments_beat_variables_which_beat_loopback_defaults(monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_WORKERS", "3")
    monkeypatch.setenv("KEEPSIGHT_MAX_SESSIONS", "3")
    monkeypatch.setenv("KEEPSIGHT_WARM", "eco-hc, ")
    settings = Settings.load(workers=None, max_sessions=7)
    assert (settings.workers, settings.max_sessions, settings.warm) == (3, 7, ("eco-hc",))
    assert (settings.listen, settings.http) == ("127.0.0.1:50051", "127.0.0.1:8050")


def test_every_setting_is_in_the_manual_and_is_an_option_that_shows_its_default():
    manual = (Path(__file__).parents[2] / "docs/server.md").read_text()
    options = {name: each.annotation.__metadata__[0] for name, each in inspect.signature(serve).parameters.items()}
    assert set(options) == set(Settings.model_fields) - {"token"}
    for name, option in options.items():
        assert re.search(rf"^\|.*`{name}`", manual, re.M), name
        if default := Settings.model_fields[name].default:
            assert option.show_default == str(default)


@pytest.mark.parametrize(("name", "value"), [("listen", "50051"), ("http", "a:99999"), ("workers", 0), ("warm", "x")])
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(BadInputError, match=f"{name} cannot be {value!r}"):
        Settings.load(**{name: value})


@pytest.mark.parametrize(
    ("gpus", "device", "workers", "plan"),
    [
        (0, "auto", None, ["cpu"] * cv2.getNumberOfCPUs()),
        (2, "auto", None, ["cuda:0", "cuda:1", "cpu"]),
        (2, "cpu", 3, ["cpu"] * 3),
        (2, "cuda:1,cuda:1", 2, ["cuda:1", "cuda:1", "cpu", "cpu"]),
    ],
)
def test_each_gpu_gets_a_worker_and_there_is_always_a_cpu_one(monkeypatch, gpus, device, workers, plan):
    monkeypatch.setattr(devices, "_count_gpus", lambda: gpus)
    assert devices.plan_devices(device, workers) == plan


@pytest.mark.parametrize(("gpus", "device"), [(0, "cuda"), (1, "cuda:1"), (1, "gpu")])
def test_a_missing_device_is_refused(monkeypatch, gpus, device):
    monkeypatch.setattr(devices, "_count_gpus", lambda: gpus)
    with pytest.raises(BadInputError, match=device):
        devices.plan_devices(device, None)


def test_only_cpu_only_trackers_leave_the_gpu(monkeypatch):
    monkeypatch.setitem(TRACKERS, "plain", replace(TRACKERS["eco-hc"], cpu_only=True))
    pool = warm_pool(["cuda:0", "cpu"])
    assert [asyncio.run(pool.least_loaded(configure(name))).device for name in ("eco-hc", "plain")] == ["cuda:0", "cpu"]


def test_a_worker_with_no_memory_gets_no_new_session():
    pool = warm_pool(["cpu", "cpu"])
    pool.workers[0].full = True
    assert asyncio.run(pool.least_loaded(configure("kcf"))).number == 1
    pool.workers[1].full = True
    with pytest.raises(CapacityError, match="max_worker_mb"):
        asyncio.run(pool.least_loaded(configure("kcf")))


def test_a_download_is_shared_stalls_nobody_and_is_retried_after_failing(monkeypatch):
    release, fetches = threading.Event(), []

    class SlowWeights:
        def fetch(self):
            fetches.append(release.wait())
            if len(fetches) == 1:
                raise WeightsError("offline")

    weights = (SlowWeights(),)

    class HeavyOptions(Options):
        @property
        def weights(self):
            return weights

    monkeypatch.setitem(TRACKERS, "heavy", replace(TRACKERS["eco-hc"], options=HeavyOptions))

    async def run():
        sessions, heavy = Sessions(warm_pool(["cpu"]), Settings()), pb.OpenSession(tracker="heavy")
        waiting = asyncio.gather(sessions.open("", heavy), sessions.open("", heavy), return_exceptions=True)
        await asyncio.sleep(0)
        await sessions.open("", pb.OpenSession(tracker="eco-hc"))
        release.set()
        assert [type(outcome) for outcome in await waiting] == [WeightsError] * 2
        await sessions.open("", heavy)
        assert (len(fetches), len(sessions.all(""))) == (2, 2)

    asyncio.run(run())


def test_weights_that_go_missing_are_noticed_before_a_worker_needs_them(monkeypatch):
    def missing(_):
        raise WeightsError("missing")

    async def open_around_a_loss():
        sessions, request = Sessions(warm_pool(["cpu"]), Settings()), pb.OpenSession(tracker="eco")
        monkeypatch.setattr(OnHub, "fetch", lambda _: None)
        first, _ = await sessions.open("", request)
        monkeypatch.setattr(OnHub, "fetch", missing)
        with pytest.raises(WeightsError):
            await sessions.open("", request)
        assert sessions.all("") == [first]

    asyncio.run(open_around_a_loss())
