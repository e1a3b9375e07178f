"""Simulated cameras that load a server and measure how it answers."""

import asyncio
import itertools
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, Self

import cv2
import numpy as np

from keepsight.aio import AsyncClient, AsyncSession
from keepsight.scene import Scene
from keepsight.values import Box

CLIP_FRAMES = 60
JPEG_QUALITY = 85
SETTLE_S = 1.0
"""Time at the start of a run that is not measured."""
DRIFT = 0.02
"""Each camera's clock is off by up to this share, so that a run sees their frames coincide in every way."""
MAX_DROP_SHARE = 0.01


@dataclass(frozen=True)
class Clip:
    """The demo scene as JPEG frames, played forward and backward so that it never ends or jumps."""

    frames: list[bytes]
    box: Box

    @classmethod
    def render(cls, width: int = 1280, height: int = 720) -> Self:
        """The clip at this size."""
        scene, quality = Scene(width, height, CLIP_FRAMES), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
        frames = [cv2.imencode(".jpg", frame, quality)[1].tobytes() for frame in scene]
        return cls(frames + frames[-2:0:-1], scene.box(0))

    def frame(self, index: int) -> bytes:
        """Any frame; `box` belongs to frame 0."""
        return self.frames[index % len(self.frames)]


@dataclass(frozen=True)
class Load:
    """What each camera does. With `fps` 0 it is lossless and sends as fast as it is answered; otherwise it is live."""

    clip: Clip
    fps: float = 30
    seconds: float = 10
    tracker: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    targets: int = 1
    access: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The keywords of each camera's client."""


@dataclass
class Report:
    """What came back in the measured time."""

    cameras: int
    seconds: float
    latencies_ms: list[float] = field(default_factory=list)
    """One for each result, in order of arrival."""
    dropped: int = 0

    @property
    def throughput(self) -> float:
        """Results a second, over all cameras."""
        return len(self.latencies_ms) / self.seconds

    @property
    def drop_share(self) -> float:
        """The share of frames that got no result."""
        return self.dropped / max(self.dropped + len(self.latencies_ms), 1)

    def latency_ms(self, percentile: float) -> float:
        """From a frame's being handed to the SDK to its result."""
        return float(np.percentile(self.latencies_ms, percentile)) if self.latencies_ms else float("inf")

    def holds(self, p99_ms: float) -> bool:
        """Whether the server kept up."""
        return self.latency_ms(99) <= p99_ms and self.drop_share <= MAX_DROP_SHARE


def run_load(address: str, load: Load, cameras: int) -> Report:
    """Run this many cameras at once, each on its own connection."""
    return asyncio.run(_run(address, load, cameras))


def most_held(holds: Callable[[int], bool]) -> int:
    """The largest count for which `holds` is true, found by doubling and then halving the gap."""
    low, high = 0, 1
    while holds(high):
        low, high = high, high * 2
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


async def _run(address: str, load: Load, cameras: int) -> Report:
    report = Report(cameras, load.seconds)
    async with AsyncExitStack() as stack:
        sessions = []
        for _ in range(cameras):
            client = await stack.enter_async_context(AsyncClient(address, **load.access))
            sessions.append(await client.session(load.tracker, options=load.options, live=load.fps > 0))
        boxes = [load.clip.box] * load.targets
        await asyncio.gather(*(session.add_targets(load.clip.frame(0), boxes) for session in sessions))
        began = time.monotonic() + SETTLE_S
        await asyncio.gather(*(_camera(session, load, seed, began, report) for seed, session in enumerate(sessions)))
    return report


async def _camera(session: AsyncSession, load: Load, seed: int, began: float, report: Report) -> None:
    ends = began + load.seconds
    async for result in session.stream(_frames(load, random.Random(seed), ends)):
        if result.error:
            raise result.error
        if began <= time.monotonic() < ends:
            report.latencies_ms.append(result.latency_us / 1000)
            report.dropped += result.dropped


async def _frames(load: Load, chance: random.Random, ends: float) -> AsyncIterator[bytes]:
    period = chance.uniform(1 - DRIFT, 1 + DRIFT) / load.fps if load.fps else 0
    first = time.monotonic() - chance.random() * period
    for index in itertools.count(1):
        due = first + index * period
        if max(due, time.monotonic()) >= ends:
            return
        if period:
            await asyncio.sleep(due - time.monotonic())
        yield load.clip.frame(index)
