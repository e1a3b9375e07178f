"""The front process, from binding its ports to a clean stop."""

import asyncio
import gc
import itertools
import logging
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import start_http_server

from keepsight.connection import SHARED_OPTIONS
from keepsight.errors import UnavailableError
from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1.tracking_pb2_grpc import add_TrackingServiceServicer_to_server
from keepsight.values import State
from keepsight_server import metrics
from keepsight_server.devices import plan_devices
from keepsight_server.pool import Pool
from keepsight_server.process import configure_process
from keepsight_server.service import TrackingService
from keepsight_server.sessions import Sessions
from keepsight_server.settings import Settings, split_address
from keepsight_trackers import TRACKERS, Config, configure

log = logging.getLogger(__name__)

SERVICE = pb.DESCRIPTOR.services_by_name["TrackingService"].full_name
STOP_GRACE_S = 1.0
_OPTIONS = (
    *SHARED_OPTIONS,
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
)


class Addresses(NamedTuple):
    """Where a server listens, with any port 0 replaced by the one it got."""

    grpc: str
    http: str


def run(settings: Settings, log_level: int, on_ready: Callable[[Addresses], None] = lambda _: None) -> None:
    """Be a server until SIGTERM or SIGINT. `on_ready` is called once the workers are warm."""
    configure_process(log_level)
    asyncio.run(_serve(settings, on_ready))


async def _serve(settings: Settings, on_ready: Callable[[Addresses], None]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    devices = plan_devices(settings.device, settings.workers)
    pool = Pool(devices, _configs_to_warm(settings), settings.hang_timeout)
    sessions = Sessions(pool, settings)
    checker = health.aio.HealthServicer()
    await _set_health(checker, serving=False)
    server = _grpc_server(sessions, checker)
    _export_gauges(sessions, pool)

    async def report_health() -> None:
        while not pool.warm:
            await pool.changed()
        await _set_health(checker, serving=True)
        gc.freeze()  # a full collection over every imported module would stall all cameras
        log.info("serving on %s; metrics at http://%s/metrics", *addresses)
        on_ready(addresses)
        for serving in itertools.cycle((False, True)):
            while pool.serving != serving:
                await pool.changed()
            await _set_health(checker, serving=serving)

    addresses = Addresses(_bind_grpc(server, settings.listen), _bind_http(settings.http))
    await server.start()
    log.info("warming up workers: %s", ", ".join(devices))
    tasks = [asyncio.create_task(job) for job in (pool.run(), sessions.expire_idle(), report_health(), stop.wait())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        log.info("stopping")
        await checker.enter_graceful_shutdown()
        sessions.stop()
        await server.stop(STOP_GRACE_S)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _configs_to_warm(settings: Settings) -> list[Config]:
    if settings.warm is not None:
        return [configure(name) for name in settings.warm]
    configs = [configure(name) for name in TRACKERS]
    return [config for config in configs if all(weights.local() for weights in config.options.weights)]


def _grpc_server(sessions: Sessions, checker: health.aio.HealthServicer) -> grpc.aio.Server:
    server = grpc.aio.server(options=_OPTIONS)
    add_TrackingServiceServicer_to_server(TrackingService(sessions), server)  # type: ignore[arg-type]
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return server


async def _set_health(checker: health.aio.HealthServicer, *, serving: bool) -> None:
    for service in ("", SERVICE):
        statuses = health_pb2.HealthCheckResponse
        await checker.set(service, statuses.SERVING if serving else statuses.NOT_SERVING)


def _export_gauges(sessions: Sessions, pool: Pool) -> None:
    metrics.SESSIONS.set_function(lambda: len(sessions.all()))
    metrics.WORKERS.set_function(lambda: sum(worker.ready for worker in list(pool.workers.values())))
    for state in State:
        metrics.TARGETS.labels(state.value).set_function(partial(sessions.count_targets, state))


def _bind_grpc(server: grpc.aio.Server, address: str) -> str:
    host, port = split_address(address)
    with _binding(address, "--listen"):
        # gRPC does not say why it failed, and prints a log line of its own, so the address is tried first.
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        return _with_port(address, server.add_insecure_port(address))


def _bind_http(address: str) -> str:
    host, port = split_address(address)
    with _binding(address, "--http"):
        return _with_port(address, start_http_server(port, host)[0].server_port)


@contextmanager
def _binding(address: str, option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise UnavailableError(f"cannot listen on {address}; choose another with {option}: {error}") from None


def _with_port(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0]}:{port}"
