"""Stages: the torch half of an algorithm, written once and run one target at a time or in batches.

A stage is a function `stage(state, *inputs) -> Tensor | None`. Every tensor has a leading axis over targets and a
shape that does not depend on them. A stage never branches on a tensor's values, and never touches the host.
It reads a field as `state[name]`, and stores one by assigning it, even after changing it in place. A target has all
its fields once it has started.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.algorithm import Target, View


class State(Protocol):
    """The named tensors of the targets that a stage is running on."""

    def __getitem__(self, name: str, /) -> Tensor: ...

    def __setitem__(self, name: str, value: Tensor, /) -> None: ...


class Row:
    """One target's tensors. Only the runner that made it knows where they are."""

    runner: "Runner"


@dataclass(kw_only=True, eq=False)
class TensorTarget(Target):
    """A target whose model is tensors on a runner's device."""

    row: Any
    """From `Runner.new_row`."""


T = TypeVar("T", bound=TensorTarget)
Stage = Callable[..., Tensor | None]
Inputs = tuple[NDArray[Any], ...]
Prepare = Callable[[View[T]], Inputs]


def no_inputs(view: View[T]) -> Inputs:
    """For a stage that needs only the state."""
    return ()


class Runner(ABC):
    """Keeps the tensors of one algorithm's targets, and runs its stages on them."""

    batched: ClassVar[bool]
    """Whether a stage sees many targets at once."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._siblings: list[Runner] = []

    def sibling(self) -> Self:
        """A new, empty runner of the same kind on the same device. Ask for it while building the algorithm."""
        sibling = type(self)(self.device)
        self._siblings.append(sibling)
        return sibling

    def family(self) -> list["Runner"]:
        """This runner and all that came from it, in an order that is the same on every device."""
        return [self, *(runner for sibling in self._siblings for runner in sibling.family())]

    def constant(self, values: NDArray[Any]) -> Tensor:
        """An array on the device, in single precision, for stages to use."""
        dtype = np.complex64 if np.iscomplexobj(values) else np.float32
        return torch.from_numpy(np.ascontiguousarray(values, dtype)).to(self.device)

    @abstractmethod
    def new_row(self) -> Row:
        """Room for one target's tensors, given back when the result is dropped."""

    @abstractmethod
    def read(self, row: Any) -> dict[str, NDArray[Any]]:
        """A row's fields on the host, without the axis over targets. They may change when a stage next runs."""

    @abstractmethod
    def write(self, row: Any, fields: Mapping[str, NDArray[Any]]) -> None:
        """Copy into a new row what `read` gave, on this runner or one of any other kind."""

    @abstractmethod
    def run(self, stage: Stage, views: Sequence[View[T]], prepare: Prepare[T] = no_inputs) -> NDArray[Any]:
        """Run a stage on each view's target, with the arrays that `prepare` makes for it, perhaps on another thread.

        Returns a row of a few numbers for each view, or no rows if the stage returns nothing. Stages are told apart
        by name, and a stage's inputs have the same shapes every time.
        """


class _OwnRow(Row, dict[str, Tensor]):
    def __init__(self, runner: Runner) -> None:
        self.runner = runner


class SoloRunner(Runner):
    """One target at a time, on tensors of its own: nothing is copied, which is fastest on a CPU."""

    batched = False

    def new_row(self) -> _OwnRow:
        return _OwnRow(self)

    def read(self, row: _OwnRow) -> dict[str, NDArray[Any]]:
        return {name: field[0].numpy(force=True) for name, field in row.items()}

    @torch.inference_mode()
    def write(self, row: _OwnRow, fields: Mapping[str, NDArray[Any]]) -> None:
        with one_thread():
            row.update({name: torch.from_numpy(field)[None].clone() for name, field in fields.items()})

    @torch.inference_mode()
    def run(self, stage: Stage, views: Sequence[View[T]], prepare: Prepare[T] = no_inputs) -> NDArray[Any]:
        with one_thread():
            outputs = [stage(view.target.row, *(torch.from_numpy(a[None]) for a in prepare(view))) for view in views]
        return np.array([output.numpy()[0] for output in outputs if output is not None])


@contextmanager
def one_thread() -> Iterator[None]:
    """On tensors this small a second thread is slower, and would change the order of sums, and so the boxes."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
