"""CUDA graphs: a stage's hundreds of small kernels, recorded once and launched as one."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Function = Callable[..., Tensor | None]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor | None


class Graphs:
    """Recordings that run one at a time on one device, and so share their working memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._recordings: dict[Hashable, _Recording] = {}

    def run(self, key: Hashable, function: Function, inputs: Sequence[Tensor]) -> Tensor | None:
        """`function` of these pinned host tensors, without waiting for it. It must be harmless on inputs of zeros."""
        with torch.cuda.device(self._device):
            if key not in self._recordings:
                self._recordings[key] = self._record(function, inputs)
            graph, slots, output = self._recordings[key]
            for slot, value in zip(slots, inputs, strict=True):
                slot.copy_(value, non_blocking=True)
            graph.replay()
            # The next replay of any recording may write over this one's output.
            return None if output is None else output.clone()

    def clear(self) -> None:
        """Forget every recording. They hold addresses, so this must precede any move of a tensor that they use."""
        torch.cuda.synchronize(self._device)
        self._recordings.clear()

    def _record(self, function: Function, inputs: Sequence[Tensor]) -> _Recording:
        slots = [torch.zeros_like(value, device=self._device) for value in inputs]
        # A plain run comes first, as cuFFT and cuDNN make their plans on first use and cannot while recording.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            function(*slots)
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        memory = next((recording.graph.pool() for recording in self._recordings.values()), None)
        with torch.cuda.graph(graph, pool=memory, stream=self._stream, capture_error_mode="thread_local"):
            output = function(*slots)
        return _Recording(graph, slots, output)
