"""The tensors of many targets, a row each, resident on one device."""

import weakref
from collections.abc import Callable

import torch
from torch import Tensor

from keepsight_trackers.stages import Row, Runner

SCRATCH = 0
"""The row that pads a batch. It belongs to no target, and holds rubbish."""
FIRST_CAPACITY = 8


class PoolRow(Row):
    """A target's place in a pool, which is free again once this is dropped."""

    def __init__(self, runner: Runner, index: int) -> None:
        self.runner, self.index = runner, index


class Pool:
    """Named fields of shape (rows, ...). A field comes into being when a stage first assigns it."""

    def __init__(self) -> None:
        self.fields: dict[str, Tensor] = {}
        self.rows = 1
        self._free: list[int] = []

    @property
    def full(self) -> bool:
        """Whether the pool must grow before it can give another row."""
        return not self._free

    def take(self, runner: Runner) -> PoolRow:
        """A free row."""
        row = PoolRow(runner, self._free.pop())
        weakref.finalize(row, self._free.append, row.index)
        return row

    def grow(self, before_moving: Callable[[], None]) -> None:
        """Double the targets that fit, which moves every field. If memory runs out, nothing has changed."""
        rows = 1 + max(2 * (self.rows - 1), FIRST_CAPACITY)
        grown = {name: field.new_zeros(rows, *field.shape[1:]) for name, field in self.fields.items()}
        before_moving()
        for name, field in self.fields.items():
            grown[name][: self.rows] = field
        self._free.extend(reversed(range(self.rows, rows)))
        self.fields, self.rows = grown, rows


class Batch:
    """The `State` of some rows. Fields are gathered when first read, and stored only by `commit`."""

    def __init__(self, pool: Pool, rows: Tensor) -> None:
        self._pool, self._rows = pool, rows
        self._read: dict[str, Tensor] = {}
        self._written: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._read:
            self._read[name] = self._pool.fields[name].index_select(0, self._rows)
        return self._read[name]

    def __setitem__(self, name: str, value: Tensor) -> None:
        self._read[name] = self._written[name] = value

    def commit(self) -> None:
        """Store what was assigned. A stage that fails before this has changed nothing, and can be run again."""
        fields = self._pool.fields
        for name, value in self._written.items():
            if name not in fields:
                fields[name] = torch.zeros(self._pool.rows, *value.shape[1:], dtype=value.dtype, device=value.device)
        for name, value in self._written.items():
            fields[name].index_copy_(0, self._rows, value)
