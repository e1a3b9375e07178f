"""The front process, from binding its ports to a clean stop."""

import asyncio
import gc
import itertools
import logging
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import NamedTuple

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from keepsight.connection import SHARED_OPTIONS
from keepsight.errors import UnavailableError
from keepsight_server import metrics, warming
from keepsight_server.access import Access
from keepsight_server.archive import DRAIN_S
from keepsight_server.console import serve_http
from keepsight_server.devices import plan_devices
from keepsight_server.pool import Pool
from keepsight_server.process import configure_process
from keepsight_server.service import SERVICE, Gate
from keepsight_server.sessions import Sessions
from keepsight_server.settings import Settings, split_address
from keepsight_server.store import Store

log = logging.getLogger(__name__)

STOP_GRACE_S = 1.0
# A frozen peer is found only if the ping's own timeout is set too.
_PING_TIMES = ("grpc.keepalive_time_ms", "grpc.keepalive_timeout_ms", "grpc.http2.ping_timeout_ms")
_OPTIONS = (
    *SHARED_OPTIONS,
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
    # Or a dead connection with no call would stay for ever, and a client that pings between calls be sent away.
    ("grpc.keepalive_permit_without_calls", 1),
    # gRPC inflates a whole message before it checks the size, and a health check needs no token.
    ("grpc.compression_enabled_algorithms_bitset", 1 << grpc.Compression.NoCompression),
)


class Addresses(NamedTuple):
    """Where a server listens, with any port 0 replaced by the one it got."""

    grpc: str
    http: str


def run(settings: Settings, log_level: int, on_ready: Callable[[Addresses], None] = lambda _: None) -> None:
    """Be a server until SIGTERM or SIGINT. `on_ready` is called once the workers are warm."""
    configure_process(log_level, settings.log_format)
    uvloop.run(_serve(settings, on_ready))  # a frame takes six turns of the loop, which asyncio makes in Python


async def _serve(settings: Settings, on_ready: Callable[[Addresses], None]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    access = Access(settings)
    store = Store(settings.store.get_secret_value(), settings.store_ttl) if settings.store else None
    devices = plan_devices(settings.device, settings.workers)
    pool = Pool(devices, warming.at_start(settings.warm), settings)
    sessions = Sessions(pool, settings, store)
    checker = health.aio.HealthServicer()
    await _set_health(checker, serving=False)
    server = _grpc_server(Gate(sessions, access), checker, settings.link_timeout)
    sessions.export_gauges()
    metrics.WORKERS.set_function(lambda: sum(worker.ready for worker in pool.workers.values()))

    async def report_health() -> None:
        while not pool.warm:
            await pool.changed()
        await _set_health(checker, serving=True)
        gc.freeze()  # a full collection over every imported module would stall all cameras
        log.info("serving on %s; the console and /metrics are at %s", addresses.grpc, sessions.console_url)
        on_ready(addresses)
        for serving in itertools.cycle((False, True)):
            while pool.serving != serving:
                await pool.changed()
            await _set_health(checker, serving=serving)

    async with AsyncExitStack() as stack:
        grpc_address = _bind_grpc(server, settings.listen, access)
        with _binding(settings.http, "--http"):
            http_port = await stack.enter_async_context(serve_http(*split_address(settings.http), sessions, access))
        addresses = Addresses(grpc_address, _with_port(settings.http, http_port))
        sessions.console_url = f"{'https' if access.ssl_context() else 'http'}://{addresses.http}"
        await server.start()
        log.info("warming up workers: %s", ", ".join(devices))
        tasks = [asyncio.create_task(job) for job in (pool.run(), sessions.expire(), report_health(), stop.wait())]
        if store:
            stack.push_async_callback(store.close)
            tasks.append(asyncio.create_task(store.watch()))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            log.info("stopping")
            await checker.enter_graceful_shutdown()
            await _drain(server, sessions)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


async def _drain(server: grpc.aio.Server, sessions: Sessions) -> None:
    """The port closes first, so that a proxy sends the sessions that end here to another replica."""
    closing = asyncio.create_task(server.stop(DRAIN_S + STOP_GRACE_S))
    await sessions.drain()
    await asyncio.gather(server.stop(STOP_GRACE_S), closing)


def _grpc_server(gate: Gate, checker: health.aio.HealthServicer, link_timeout_s: float) -> grpc.aio.Server:
    pings = [(name, round(link_timeout_s * 1000 / 2)) for name in _PING_TIMES]
    server = grpc.aio.server(handlers=[gate], options=(*_OPTIONS, *pings))
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return server


async def _set_health(checker: health.aio.HealthServicer, *, serving: bool) -> None:
    for service in ("", SERVICE.full_name):
        statuses = health_pb2.HealthCheckResponse
        await checker.set(service, statuses.SERVING if serving else statuses.NOT_SERVING)


def _bind_grpc(server: grpc.aio.Server, address: str, access: Access) -> str:
    host, port = split_address(address)
    with _binding(address, "--listen"):
        # gRPC does not say why it failed, and prints a log line of its own, so the address is tried first.
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        if credentials := access.grpc_credentials():
            return _with_port(address, server.add_secure_port(address, credentials))
        return _with_port(address, server.add_insecure_port(address))


@contextmanager
def _binding(address: str, option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise UnavailableError(f"cannot listen on {address}; choose another with {option}: {error}") from None


def _with_port(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0]}:{port}"
