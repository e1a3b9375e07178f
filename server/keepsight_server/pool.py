"""The front's view of its workers: starting them, talking to them, and replacing those that die or hang."""

import asyncio
import logging
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Protocol

from keepsight.errors import CapacityError, UnavailableError
from keepsight_server import metrics, warming
from keepsight_server.messages import HEADER, PULSE_S, Job, Pulse, Reply, Setup, pack, unpack
from keepsight_server.settings import SECRETS, Settings, environment_without
from keepsight_trackers import Config

log = logging.getLogger(__name__)

LOADING_TIMEOUT_S = 300
"""How long a worker may be silent while it loads weights and compiles."""
READY_TIMEOUT_S = 60
"""How long a new session waits for a worker that is warming up."""
RETRY_S = 1
SOCKET_BUFFER_BYTES = 8 << 20
LARGE_FRAME_BYTES = 512 << 10
# Processes scale across cores where threads inside these small operations do not.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Tenant(Protocol):
    """What a worker needs of the sessions that it holds."""

    config: Config

    @property
    def load(self) -> float:
        """Its expected share of the worker's time."""

    def on_reply(self, reply: Reply) -> None:
        """Take the answer to its job."""

    def on_worker_lost(self, error: UnavailableError) -> None:
        """End, since its targets are gone."""


class Worker(asyncio.Protocol):
    """One worker process, from its start to its end."""

    def __init__(self, number: int, setup: Setup, hang_timeout_s: float, on_ready: Callable[[], None]) -> None:
        self.number = number
        self.device = setup.device
        self.ready = self.full = False
        self.past_bytes = 0
        self.tenants: dict[str, Tenant] = {}
        self._setup = setup
        self._hang_timeout_s = hang_timeout_s
        self._on_ready = on_ready
        self._patience_s: float = LOADING_TIMEOUT_S
        self._received = bytearray()
        self._disconnected = asyncio.Event()

    async def run(self) -> str:
        """Run the process until it ends, and say how: "died" or "hung"."""
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
        command = [sys.executable, "-P", "-m", "keepsight_server.worker", str(theirs.fileno())]
        with theirs:
            # A process group of its own keeps Ctrl-C from the worker: the front decides when it stops.
            process = subprocess.Popen(
                command,
                env=environment_without(*SECRETS) | _ONE_THREAD,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        try:
            self._transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, sock=ours)
            self.send(self._setup)
            # Counting ticks, not reading a clock, spares the workers when the whole machine was paused.
            while self._patience_s > 0:
                try:
                    async with asyncio.timeout(PULSE_S):
                        await self._disconnected.wait()
                    return "died"
                except TimeoutError:
                    self._patience_s -= PULSE_S
            self._transport.abort()
            return "hung"
        finally:
            self.ready = False
            process.kill()
            asyncio.get_running_loop().run_in_executor(None, process.wait)

    def send(self, message: Setup | Job) -> None:
        """Queue a message. Each session has one frame here at most, which bounds the queue."""
        if not self._transport.is_closing():
            head, data = pack(message)
            # One write wakes the worker once; two spare a large frame a copy.
            for part in (head + data,) if len(data) < LARGE_FRAME_BYTES else (head, data):
                self._transport.write(part)

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= HEADER.size:
            end = HEADER.size + HEADER.unpack_from(self._received)[0]
            if len(self._received) < end:
                return
            message = unpack(self._received[HEADER.size : end])
            del self._received[:end]
            self._dispatch(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._disconnected.set()

    def _dispatch(self, message: Reply | Pulse) -> None:
        self._patience_s = self._hang_timeout_s
        if isinstance(message, Reply):
            if tenant := self.tenants.get(message.session):
                tenant.on_reply(message)
        elif message.loading:
            self._patience_s = LOADING_TIMEOUT_S
        else:
            self.past_bytes, self.full = message.past_bytes, message.full
            if not self.ready:
                self.ready = True
                self._on_ready()


class Pool:
    """One worker for each of `devices`, kept running."""

    def __init__(self, devices: list[str], warm: list[Config], settings: Settings) -> None:
        self.size = len(devices)
        self.workers: dict[int, Worker] = {}
        self.warm = False
        """Whether every worker has been ready."""
        self._devices = devices
        self._configs = warm
        self._settings = settings
        self._changed = asyncio.Event()

    @property
    def past_bytes(self) -> int:
        """What the workers' past frames take."""
        return sum(worker.past_bytes for worker in self.workers.values() if worker.ready)

    @property
    def serving(self) -> bool:
        """Whether the pool has warmed up and can take a session now."""
        return self.warm and any(worker.ready for worker in self.workers.values())

    async def run(self) -> None:
        """Keep the workers running until cancelled. Raises `UnavailableError` if one cannot start."""
        try:
            async with asyncio.TaskGroup() as group:
                for number, device in enumerate(self._devices):
                    group.create_task(self._keep(number, device))
        except* UnavailableError as failures:
            raise failures.exceptions[0] from None

    async def changed(self) -> None:
        """Wait until a worker becomes ready or is lost."""
        await self._changed.wait()

    async def least_loaded(self, config: Config) -> Worker:
        """The worker for a new session. If all that could run it are warming up, waits for one."""
        try:
            async with asyncio.timeout(READY_TIMEOUT_S):
                while not (workers := self._candidates(config)):
                    await self.changed()
        except TimeoutError:
            raise UnavailableError("the server's workers are still warming up; try again") from None
        if not (workers := [worker for worker in workers if not worker.full]):
            raise CapacityError(f"every worker is at its limit of {self._settings.max_worker_mb:,} MiB (max_worker_mb)")
        return min(workers, key=lambda worker: sum(tenant.load for tenant in worker.tenants.values()))

    def _candidates(self, config: Config) -> list[Worker]:
        if not self.warm:
            return []  # or early sessions would crowd onto whichever worker was first
        return [worker for worker in self.workers.values() if worker.ready and self._suits(worker.device, config)]

    def _suits(self, device: str, config: Config) -> bool:
        on_gpu = not config.entry.cpu_only and any(other != "cpu" for other in self._devices)
        return on_gpu == (device != "cpu")

    async def _keep(self, number: int, device: str) -> None:
        warm = [config for config in self._configs if self._suits(device, config)]
        settings = self._settings
        limits = settings.max_worker_mb << 20, settings.buffer_bytes(self.size) // 2 // self.size
        setup = Setup(device, warm, *limits, settings.log_format, restores=bool(settings.store))
        while True:
            worker = self.workers[number] = Worker(number, setup, settings.hang_timeout, self._notify)
            started = asyncio.get_running_loop().time()
            how = await worker.run()
            if not self.warm:
                raise UnavailableError(f"worker {number} on {device} {how} while the server was starting")
            log.error("worker %d %s with %d sessions, and is being replaced", number, how, len(worker.tenants))
            metrics.WORKER_RESTARTS.labels(how).inc()
            # Cameras are waiting, so the new worker warms only what they use.
            in_use = {warming.stand_in(tenant.config) for tenant in worker.tenants.values()}
            setup = setup._replace(warm=list(in_use) or warm)
            for tenant in list(worker.tenants.values()):
                tenant.on_worker_lost(UnavailableError(f"the session's worker {how}"))
            self._notify()
            await asyncio.sleep(started + RETRY_S - asyncio.get_running_loop().time())

    def _notify(self) -> None:
        self.warm = self.warm or sum(worker.ready for worker in self.workers.values()) == len(self._devices)
        self._changed.set()
        self._changed.clear()
