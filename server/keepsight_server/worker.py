"""A worker process: `python -m keepsight_server.worker FD`. It lives until the front's end of that socket closes."""

import gc
import logging
import math
import os
import select
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import cv2
import torch

from keepsight.allocator import release_memory
from keepsight.errors import WeightsError
from keepsight_server.memory import Memory
from keepsight_server.messages import HEADER, PULSE_S, Close, Pulse, Remove, Reply, Setup, pack, unpack
from keepsight_server.process import configure_process
from keepsight_server.scheduler import Scheduler
from keepsight_trackers import snapshot
from keepsight_trackers.engine import Engine

log = logging.getLogger("keepsight_server.worker")

RELEASE_DELAY_S = 1.0
"""Targets freed within this time of each other share one return of memory to the system."""


class _Link:
    """The worker's end of the socket."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def has_message(self, timeout_s: float) -> bool:
        return bool(self._poll.poll(timeout_s * 1000))

    def receive(self) -> Any:
        body_size, data_size = HEADER.unpack(self._read(HEADER.size))
        return unpack(self._read(body_size), self._read(data_size))

    def send(self, message: Reply | Pulse) -> None:
        self._socket.sendall(pack(message)[0])

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            part = self._socket.recv(size - len(data), socket.MSG_WAITALL)
            if not part:
                raise ConnectionError("the front has gone")
            data += part
        return data


def _set_up(setup: Setup, link: _Link, memory: Memory) -> Scheduler:
    configure_process(logging.WARNING, setup.log_format)
    cv2.setNumThreads(1)
    if setup.device != "cpu":
        # Torch can recover when its own allocator runs out, but not when the driver, cuFFT or cuBLAS does.
        torch.cuda.set_per_process_memory_fraction(0.9, setup.device)
    engine = Engine(setup.device)
    scheduler = Scheduler(engine, link.send, ThreadPoolExecutor(cv2.getNumberOfCPUs(), "decode"), memory)
    for config in setup.warm:
        try:
            scheduler.warm(config)
            if setup.restores:
                snapshot.layout(engine, config)
        except WeightsError as error:
            log.warning("%s is not warm: %s", config.name, error)
    gc.freeze()  # a full collection over torch's modules would stall a frame for 100 ms
    memory.mark_warm()
    return scheduler


def _work(link: _Link) -> None:
    setup: Setup = link.receive()
    memory = Memory(setup.limit_bytes, setup.past_bytes)
    scheduler = _set_up(setup, link, memory)
    pulse_at, release_at = 0.0, math.inf
    while True:
        now = time.monotonic()
        if now >= pulse_at:
            link.send(Pulse(past_bytes=memory.room.nbytes, full=memory.full))
            pulse_at = now + PULSE_S
        if now >= release_at:
            release_memory()
            release_at = math.inf
        # Each session has one frame here at most, so reading first starves nobody.
        if link.has_message(0 if scheduler.busy else PULSE_S):
            scheduler.submit(job := link.receive())
            if isinstance(job, Close | Remove):
                release_at = min(release_at, now + RELEASE_DELAY_S)
        elif scheduler.busy:
            scheduler.step()


if __name__ == "__main__":
    with suppress(ConnectionError):
        _work(_Link(int(sys.argv[1])))
    os._exit(0)  # nothing needs saving, and unloading torch is slow
