"""CUDA graphs: a stage's hundreds of small kernels, recorded once and launched as one."""

import gc
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from keepsight.errors import CapacityError

Function = Callable[..., Tensor | None]

STREAMS = 32
"""How many streams torch hands out in turn on one device."""
_in_use: "weakref.WeakKeyDictionary[Graphs, torch.cuda.Stream]" = weakref.WeakKeyDictionary()
_recording = threading.Lock()
"""A process may record one graph at a time, and no other thread may wait for the whole device meanwhile."""


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor | None


class Graphs:
    """Recordings that run one at a time on one device, and so share their working memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        with _recording:
            self._stream = _in_use[self] = _unused_stream(device)
        self._recordings: dict[Hashable, _Recording] = {}

    def run(self, key: Hashable, function: Function, inputs: Sequence[Tensor]) -> Tensor | None:
        """`function` of these pinned host tensors, without waiting for it. It must be harmless on inputs of zeros."""
        with torch.cuda.device(self._device):
            if key not in self._recordings:
                try:
                    self._recordings[key] = self._record(function, inputs)
                except BaseException:
                    self.clear()  # see `_unused_stream`
                    raise
            graph, slots, output = self._recordings[key]
            for slot, value in zip(slots, inputs, strict=True):
                slot.copy_(value, non_blocking=True)
            graph.replay()
            # The next replay of any recording may write over this one's output.
            return None if output is None else output.clone()

    def clear(self) -> None:
        """Forget every recording. They hold addresses, so this must precede any move of a tensor that they use."""
        with _recording:
            torch.cuda.synchronize(self._device)
        # A traceback could otherwise keep a graph, and destroy it once there are new ones: see `_unused_stream`.
        for recording in self._recordings.values():
            recording.graph.reset()
        self._recordings.clear()

    def _record(self, function: Function, inputs: Sequence[Tensor]) -> _Recording:
        slots = [torch.zeros_like(value, device=self._device) for value in inputs]
        graph = torch.cuda.CUDAGraph()
        memory = next((recording.graph.pool() for recording in self._recordings.values()), None)
        usual = torch.cuda.current_stream()
        self._stream.wait_stream(usual)
        # The stream is set here too, as `torch.cuda.graph` does not set it back if the recording fails to end.
        with _recording, torch.cuda.stream(self._stream), _no_collection():
            # A plain run comes first, as cuFFT and cuDNN make their plans on first use and cannot while recording.
            function(*slots)
            usual.wait_stream(self._stream)
            try:
                with torch.cuda.graph(graph, pool=memory, stream=self._stream, capture_error_mode="thread_local"):
                    return _Recording(graph, slots, function(*slots))
            except BaseException:
                graph.reset()  # as in `clear`
                raise


@contextmanager
def _no_collection() -> Iterator[None]:
    """A collection could destroy some other graph, which is not allowed while recording."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _unused_stream(device: torch.device) -> torch.cuda.Stream:
    """Destroying a graph frees the cuBLAS workspace of its stream, so graphs that share a stream must end together."""
    for _ in range(STREAMS):
        if (stream := torch.cuda.Stream(device)) not in list(_in_use.values()):
            return stream
    raise CapacityError(f"{device} has room for {STREAMS} tracker configurations (fusion takes two); use one it runs")
