"""Preconditioned conjugate gradient on a batch of independent systems."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Momentum(NamedTuple):
    """What one run leaves for the next run on a similar system."""

    direction: Tensor
    """(targets, unknowns)"""
    residual: Tensor
    """(targets, unknowns), from before the last step."""
    rho: Tensor
    """(targets, 1)"""

    @classmethod
    def none(cls, like: Tensor) -> "Momentum":
        """Nothing to inherit, for systems with these unknowns."""
        return cls(torch.zeros_like(like), torch.zeros_like(like), like.new_zeros(len(like), 1))


def conjugate_gradient(
    operator: Callable[[Tensor], Tensor],
    right_side: Tensor,
    start: Tensor,
    diagonal: Tensor,
    steps: int,
    momentum: Momentum | None = None,
) -> tuple[Tensor, Momentum]:
    """Take `steps` steps from `start` towards operator(x) = right_side. All are real (targets, unknowns).

    `diagonal` approximates the operator's. Directions follow Fletcher-Reeves, or Polak-Ribière when given `momentum`,
    as that rule copes with a system that has changed. A solved system stands still instead of stopping the batch.
    """
    solution, residual = start, right_side - operator(start)
    last = momentum or Momentum.none(start)
    for _ in range(steps):
        descent = residual / diagonal
        rho = _dot(residual, descent)
        gain = rho if momentum is None else (rho - _dot(last.residual, descent)).relu_()
        direction = torch.addcmul(descent, _ratio(gain, last.rho), last.direction)
        image = operator(direction)
        length = _ratio(rho, _dot(direction, image))
        last = Momentum(direction, residual, rho)
        solution = torch.addcmul(solution, length, direction)
        residual = torch.addcmul(residual, length, image, value=-1)
    return solution, last


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, keepdim=True)


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """above / below, or 0 where `below` is not positive."""
    return (above / below.relu()).nan_to_num_(0, 0, 0)
