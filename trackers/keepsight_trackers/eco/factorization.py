"""Factorised convolution: on the first frame, the filter and a projection to fewer channels are learned together."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.conjugate_gradient import conjugate_gradient
from keepsight_trackers.eco.domain import Block, Domain
from keepsight_trackers.eco.penalty import penalise
from keepsight_trackers.eco.training import Objective, energy, preconditioner
from keepsight_trackers.stages import one_thread

PROJECTION_PENALTY = 1e-7
"""λ"""
PROJECTION_DIAGONAL = 40
"""μ_P of the preconditioner."""
FOCUS = 40
"""A cell t sample sides from the middle counts exp(-2 FOCUS t²) in the covariance: a third at the target's edge."""


def covariance(block: Tensor) -> Tensor:
    """Between the channels of a map, (targets, D, N, N) -> (targets, D, D).

    Cells count by a Gaussian about the middle, so that the leading components describe the target, not its ground.
    """
    bell = torch.exp(-FOCUS * torch.linspace(-0.5, 0.5, block.shape[2], device=block.device) ** 2)
    centred = ((block - block.mean((2, 3), keepdim=True)) * bell * bell[:, None]).flatten(2)
    return centred @ centred.mT


def principal_components(covariances: NDArray[np.float32], blocks: Sequence[Block]) -> list[NDArray[np.float32]]:
    """Each block's leading eigenvectors as rows (C, D). On the host, since CUDA's solver would stall a stage."""
    matrices = torch.from_numpy(covariances).double().split([block.channels**2 for block in blocks])
    components = []
    for matrix, block in zip(matrices, blocks, strict=True):
        with one_thread():
            _, ascending = torch.linalg.eigh(matrix.view(block.channels, -1))
        components.append(np.ascontiguousarray(ascending.numpy().T[::-1][: block.projected], np.float32))
    return components


def project(projection: Tensor, block: Tensor) -> Tensor:
    """Pᵀx for real maps or their spectra: (targets, C, D) and (targets, D, h, w) -> (targets, C, h, w)."""
    flat = block.flatten(2).view(torch.float32)
    return torch.bmm(projection, flat).view(block.dtype).view(len(block), -1, *block.shape[2:])


class FirstFrame:
    """Minimises ‖Σ_b f̂_bᵀ P_bᵀ x̂_b - ŷ‖² + ‖w f‖² + λ‖P‖² over the filter f and the projections P."""

    def __init__(self, domain: Domain, spectra: Sequence[Tensor], label: Tensor, penalties: Sequence[Tensor]) -> None:
        self._domain, self._spectra, self._label, self._penalties = domain, spectra, label, penalties

    def project(self, projections: Sequence[Tensor]) -> list[Tensor]:
        """Each block's Pᵀx̂."""
        return [project(projection, x) for projection, x in zip(projections, self._spectra, strict=True)]

    def solve_filter(self, projections: Sequence[Tensor], steps: int) -> Tensor:
        """The filter (targets, size) alone, after this many CG steps."""
        sample = self._domain.join(self.project(projections))
        objective = Objective(
            self._domain, sample[:, None], torch.ones_like(sample[:, :1]), self._label, self._penalties
        )
        diagonal = preconditioner(self._domain, energy(sample), self._penalties)
        zeros = torch.zeros_like(sample)
        return conjugate_gradient(objective.operator, objective.right_side, zeros, diagonal, steps)[0]

    def solve_jointly(self, projections: Sequence[Tensor], rounds: int, steps: int) -> tuple[Tensor, Sequence[Tensor]]:
        """The filter and the projections, after Gauss-Newton `rounds` of CG `steps` each."""
        sample = self._domain.join(self.project(projections))
        diagonals = [preconditioner(self._domain, energy(sample), self._penalties)]
        channels = sum(spectrum.shape[1] for spectrum in self._spectra)
        for projection, label in zip(projections, self._domain.restrict(self._label), strict=True):
            estimate = PROJECTION_DIAGONAL * (PROJECTION_PENALTY + 2 * label.square().sum((2, 3)) / channels)
            diagonals.append(estimate.expand_as(projection.flatten(1)))
        vector, diagonal = torch.zeros_like(sample), torch.cat(diagonals, 1)
        for _ in range(rounds):
            vector, projections = self._gauss_newton(vector, projections, diagonal, steps)
        return vector, projections

    def _gauss_newton(
        self, vector: Tensor, projections: Sequence[Tensor], diagonal: Tensor, steps: int
    ) -> tuple[Tensor, list[Tensor]]:
        """Linearise at (f⁰, P), and solve for the whole new filter f and the increments Δ, stored end to end."""
        domain, sizes = self._domain, [vector.shape[1], *(p[0].numel() for p in projections)]
        old_filters, samples = domain.split(vector), self.project(projections)
        filters_conj = [f.conj_physical() for f in domain.split(vector * domain.multiplicity)]
        samples_conj = [sample.conj_physical() for sample in samples]

        def unpack(unknowns: Tensor) -> tuple[Tensor, list[Tensor]]:
            new_filter, *increments = unknowns.split_with_sizes(sizes, 1)
            return new_filter, [increment.view_as(p) for increment, p in zip(increments, projections, strict=True)]

        def adjoint(score: Tensor, to_filters: Sequence[Tensor], to_increments: Sequence[Tensor]) -> Tensor:
            """Jᵀ score + (`to_filters`, λ `to_increments`)."""
            filters, increments = [], []
            for b, part in enumerate(domain.restrict(score)):
                part = part.contiguous()
                filters.append(torch.addcmul(to_filters[b], samples_conj[b], part))
                back, x = (t.flatten(2).view(torch.float32) for t in (filters_conj[b] * part, self._spectra[b]))
                increments.append(torch.baddbmm(to_increments[b], back, x.mT, beta=PROJECTION_PENALTY).flatten(1))
            return torch.cat([domain.join(filters).mul_(domain.multiplicity), *increments], 1)

        def operator(unknowns: Tensor) -> Tensor:
            new_filter, increments = unpack(unknowns)
            filters = domain.split(new_filter)
            score = domain.convolve(filters, samples).add_(domain.convolve(old_filters, self.project(increments)))
            return adjoint(score[:, None], penalise(filters, self._penalties), increments)

        right_side = adjoint(self._label, [torch.zeros_like(f) for f in old_filters], [-p for p in projections])
        start = torch.nn.functional.pad(vector, (0, sum(sizes[1:])))
        vector, increments = unpack(conjugate_gradient(operator, right_side, start, diagonal, steps)[0])
        return vector.contiguous(), [p + increment for p, increment in zip(projections, increments, strict=True)]
