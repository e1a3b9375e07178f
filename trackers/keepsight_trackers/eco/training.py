"""Training the filter on the sample space, with the projection fixed."""

from collections.abc import Sequence

import torch
from torch import Tensor

from keepsight_trackers.conjugate_gradient import Momentum, conjugate_gradient
from keepsight_trackers.eco.domain import Domain
from keepsight_trackers.eco.penalty import penalise
from keepsight_trackers.stages import State
from keepsight_trackers.tune import P


def penalties(state: State, domain: Domain) -> list[Tensor]:
    """Each block's w², (targets, 1, N, N)."""
    return [state[f"penalty_{block}"] for block in range(len(domain.cells))]


def energy(sample: Tensor) -> Tensor:
    """|ẑ|² in the layout of the sample (targets, size), once for the real part and once for the imaginary."""
    squares = sample.square().unflatten(1, (-1, 2))
    return (squares + squares.flip(2)).flatten(1)


def preconditioner(domain: Domain, energies: Tensor, squared_penalties: Sequence[Tensor]) -> Tensor:
    """(1 - μ_r)(μ_d G + (1 - μ_d) mean_c G) + μ_r Σŵ², as (targets, size)."""
    blocks = []
    mud, mur = P("mud", 0.75), P("mur", 0.25)
    for block, squared in zip(domain.split(energies), squared_penalties, strict=True):
        data = block.mean(1, keepdim=True).lerp(block, mud)
        blocks.append((1 - mur) * data + complex(mur, mur) * squared.mean((2, 3), keepdim=True))
    return domain.join(blocks) * domain.multiplicity


def train(state: State, domain: Domain, newest: Tensor, rate: float, steps: int) -> None:
    """Step towards Σ_l π_l conj(ẑ_l) Ŝ{ẑ_l} + W f̂ = ŷ Σ_l π_l conj(ẑ_l), going on from the last training."""
    stored, weights, squared = state["samples"], state["weights"][:, None], penalties(state, domain)
    samples = domain.split(stored)

    def operator(vector: Tensor) -> Tensor:
        filters = domain.split(vector)
        scores = domain.convolve([f[:, None] for f in filters], samples)
        terms = zip(penalise(filters, squared), domain.correlate(samples, weights, scores), strict=True)
        return domain.join([penalty.add_(data) for penalty, data in terms]).mul_(domain.multiplicity)

    means = zip(domain.split((weights @ stored)[:, 0]), domain.restrict(state["label"]), strict=True)
    right_side = domain.join([mean.conj() * label for mean, label in means]).mul_(domain.multiplicity)
    energies = state["energy"] = state["energy"].lerp_(energy(newest), rate)
    # Dividing ρ by (1 - γ)^ν damps the old direction.
    momentum = Momentum(state["direction"], state["residual"], state["rho"] / (1 - rate) ** P("nu", 50))
    diagonal = preconditioner(domain, energies, squared)
    state["filter"], momentum = conjugate_gradient(operator, right_side, state["filter"], diagonal, steps, momentum)
    state["direction"], state["residual"], state["rho"] = momentum
