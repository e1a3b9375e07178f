"""Running a stage on many targets at once: the path of a GPU, which also runs on a CPU."""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.algorithm import View
from keepsight_trackers.graphs import Graphs
from keepsight_trackers.pool import SCRATCH, Batch, Pool, PoolRow
from keepsight_trackers.stages import Prepare, Runner, Stage, T, no_inputs

BATCH_SIZES = (1, 4, 16, 64)
"""A batch is padded to one of these, so that each stage needs only a few CUDA graphs."""
CUTTERS = 8
_cutters = ThreadPoolExecutor(CUTTERS, "cutter")


class BatchedRunner(Runner):
    """Keeps its targets in one pool. Patches are cut by threads into pinned memory, and a stage is read back once."""

    batched = True

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._pool = Pool()
        self._graphs = Graphs(device) if device.type == "cuda" else None
        self._sizes = list(BATCH_SIZES)

    @torch.inference_mode()
    def new_row(self) -> PoolRow:
        if self._pool.full:
            # The old fields and graphs are still held while the new fields are made, so a growth that succeeds leaves
            # room to record the graphs again.
            self._pool.grow(self._forget_graphs)
            self._sizes = list(BATCH_SIZES)
        return self._pool.take(self)

    def read(self, row: PoolRow) -> dict[str, NDArray[Any]]:
        return {name: field[row.index].numpy(force=True) for name, field in self._pool.fields.items()}

    @torch.inference_mode()
    def write(self, row: PoolRow, fields: Mapping[str, NDArray[Any]]) -> None:
        batch = Batch(self._pool, torch.tensor([row.index], device=self.device))
        for name, field in fields.items():
            batch[name] = torch.from_numpy(field)[None].to(self.device)
        batch.commit()

    @torch.inference_mode()
    def run(self, stage: Stage, views: Sequence[View[T]], prepare: Prepare[T] = no_inputs) -> NDArray[Any]:
        outputs = []
        while views:
            size = next((size for size in self._sizes if size >= len(views)), self._sizes[-1])
            try:
                output = self._launch(stage, self._gather(views[:size], prepare, size))
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                # Targets that were let in must go on, so from now on batches are smaller.
                self._sizes = [smaller for smaller in self._sizes if smaller < size]
                self._forget_graphs()
                continue
            if output is not None:
                outputs.append(output[: len(views)])
            views = views[size:]
        return self.read_back(torch.cat(outputs)) if outputs else np.empty(0)

    def read_back(self, output: Tensor) -> NDArray[Any]:
        """The one place where the host waits for the device."""
        return output.cpu().numpy()

    def _gather(self, views: Sequence[View[T]], prepare: Prepare[T], size: int) -> list[Tensor]:
        """The views' rows and inputs, as host tensors of `size` entries."""
        first = (np.array(SCRATCH), *prepare(views[0]))
        # Torch reuses pinned memory only once the upload from it has ended, so each batch asks for its own.
        pinned = self.device.type == "cuda"
        tensors = [torch.empty(size, *a.shape, dtype=torch.from_numpy(a).dtype, pin_memory=pinned) for a in first]
        arrays = [tensor.numpy() for tensor in tensors]
        for array, value in zip(arrays, first, strict=True):
            array[0] = array[len(views) :] = value
        arrays[0][: len(views)] = [view.target.row.index for view in views]

        def cut(start: int) -> None:
            for i in range(start, len(views), CUTTERS):
                for array, value in zip(arrays[1:], prepare(views[i]), strict=True):
                    array[i] = value

        if prepare is not no_inputs:
            list(_cutters.map(cut, range(1, min(len(views), CUTTERS + 1))))
        return tensors

    def _launch(self, stage: Stage, inputs: Sequence[Tensor]) -> Tensor | None:
        on_rows = functools.partial(self._on_rows, stage)
        if self._graphs:
            return self._graphs.run((stage.__qualname__, len(inputs[0])), on_rows, inputs)
        return on_rows(*(value.to(self.device) for value in inputs))

    def _on_rows(self, stage: Stage, rows: Tensor, *inputs: Tensor) -> Tensor | None:
        batch = Batch(self._pool, rows)
        output = stage(batch, *inputs)
        batch.commit()
        return output

    def _forget_graphs(self) -> None:
        if self._graphs:
            self._graphs.clear()
