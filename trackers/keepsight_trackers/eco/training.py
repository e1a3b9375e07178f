"""Training the filter on weighted samples, with the projection fixed."""

from collections.abc import Sequence

import torch
from torch import Tensor

from keepsight_trackers.eco.domain import Domain
from keepsight_trackers.eco.penalty import penalise

OWN_ENERGY, PENALTY_SHARE = 0.75, 0.25
"""μ_d and μ_r of the preconditioner."""


class Objective:
    """The normal equations of E = Σ_l π_l ‖Ŝ{ẑ_l} - ŷ‖² + ‖w f‖², on filters (targets, size).

    Takes `samples` (targets, L, size), their `weights` (targets, L), ŷ (targets, 1, N, N/2 + 1) and each block's w².
    Both sides count a coefficient as often as the full spectrum holds it, so that plain dot products serve the solver.
    """

    def __init__(
        self, domain: Domain, samples: Tensor, weights: Tensor, label: Tensor, penalties: Sequence[Tensor]
    ) -> None:
        self._domain, self._penalties = domain, penalties
        self._samples, self._weights = domain.split(samples), weights[:, None]
        means = zip(domain.split((self._weights @ samples)[:, 0]), domain.restrict(label), strict=True)
        self.right_side = domain.join([mean.conj() * part for mean, part in means]).mul_(domain.multiplicity)
        """ŷ Σ_l π_l conj(ẑ_l)"""

    def operator(self, vector: Tensor) -> Tensor:
        """Σ_l π_l conj(ẑ_l) Ŝ{ẑ_l} + W f̂."""
        domain, filters = self._domain, self._domain.split(vector)
        scores = domain.convolve([f[:, None] for f in filters], self._samples)
        data = domain.correlate(self._samples, self._weights, scores)
        terms = zip(penalise(filters, self._penalties), data, strict=True)
        return domain.join([penalty.add_(fit) for penalty, fit in terms]).mul_(domain.multiplicity)


def energy(sample: Tensor) -> Tensor:
    """G = |ẑ|² in the layout of the sample (targets, size): once for the real part and once for the imaginary."""
    squares = sample.square().unflatten(1, (-1, 2))
    return (squares + squares.flip(2)).flatten(1)


def preconditioner(domain: Domain, energies: Tensor, penalties: Sequence[Tensor]) -> Tensor:
    """(1 - μ_r)(μ_d G + (1 - μ_d) mean_c G) + μ_r Σŵ², as (targets, size)."""
    blocks = []
    for block, squared in zip(domain.split(energies), penalties, strict=True):
        data, penalty = block.mean(1, keepdim=True).lerp(block, OWN_ENERGY), squared.mean((2, 3), keepdim=True)
        blocks.append((1 - PENALTY_SHARE) * data + PENALTY_SHARE * torch.complex(penalty, penalty))
    return domain.join(blocks) * domain.multiplicity
