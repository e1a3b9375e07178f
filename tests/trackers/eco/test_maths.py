"""ECO's formulas against published values, and against the objective written out on the full spectrum."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.eco.domain import Block, Domain, cubic_spectrum
from keepsight_trackers.eco.factorization import PROJECTION_PENALTY, FirstFrame
from keepsight_trackers.eco.penalty import FLOOR, gaussian_label, squared_penalty
from keepsight_trackers.eco.training import Objective
from tests.trackers.tracking import CPU, noise

BLOCKS = [Block(8, 5, 2), Block(12, 3, 2)]
DOMAIN = Domain(BLOCKS, CPU)
LABEL = torch.from_numpy(gaussian_label(12, 0.9, 0.9))[None, None]
PENALTIES = [torch.from_numpy(squared_penalty(block.cells, 0.3, 0.2))[None, None] for block in BLOCKS]


def spectra(seed, channels, *lead):
    return DOMAIN.transform(
        [noise(*lead, n, b.cells, b.cells, seed=seed) for n, b in zip(channels, BLOCKS, strict=True)]
    )


def in_space(spectrum):
    """The Fourier series' values on its own grid."""
    return torch.fft.irfft2(torch.fft.ifftshift(spectrum, -2), norm="forward")


def full_objective(vector, samples, weights):
    """E, by Parseval's theorem as means over space, so that no half spectrum is summed."""
    filters = DOMAIN.split(vector)
    scores = sum(
        torch.nn.functional.pad((f * z).sum(-3), (0, (12 - n) // 2, (12 - n) // 2, (12 - n) // 2))
        for f, z, n in zip(filters, samples, DOMAIN.cells, strict=True)
    )
    misfit = in_space(scores - LABEL).square().mean((-2, -1))
    penalty = sum((w * in_space(f).square()).mean((-2, -1)).sum() for f, w in zip(filters, PENALTIES, strict=True))
    return (weights * misfit).sum() + penalty


def test_the_cubic_kernels_transform():
    assert cubic_spectrum(np.array([0, 0.1, 0.25, 0.5])) == pytest.approx([1, 1.010201, 0.985534, 0.492767], abs=1e-6)


def test_the_penalty_is_the_papers_cross():
    penalty = np.sqrt(squared_penalty(48, 50 / 212, 50 / 212))
    assert abs(np.fft.fft2(penalty)[0, :4]) / 48**2 == pytest.approx([0.1083, 0.03606, 0.00901, 0], abs=5e-5)
    assert penalty[24, 24] == pytest.approx(FLOOR)


def test_blocks_of_different_resolution_line_up():
    blocks = [Block(16, 2, 2), Block(48, 2, 2), Block(24, 2, 2, centre=0.1)]
    domain, maps = Domain(blocks, CPU), []
    for block in blocks:
        t = (torch.arange(block.cells) + block.centre) / block.cells
        maps.append(torch.exp(-((t - 0.45) ** 2 + (t[:, None] - 0.52) ** 2) / 0.005).expand(1, 2, -1, -1))
    sample = domain.join(domain.transform(maps))
    domain.shift(sample, torch.tensor([[0.45, 0.52]]))
    for block in domain.split(sample):
        rows = block.shape[2] // 2
        assert block[0, 0, rows : rows + 2, :2].angle().abs().max() < 0.02


@given(st.integers(0, 999))
def test_the_normal_equations_are_the_objectives_gradient(seed):
    samples, weights = spectra(seed, (2, 2), 1, 3), torch.tensor([[0.5, 0.3, 0.2]])
    objective = Objective(DOMAIN, DOMAIN.join(samples), weights, LABEL, PENALTIES)
    at, along = (DOMAIN.join(spectra(seed + i, (2, 2), 1)) * 10 for i in (1, 2))
    slope = (full_objective(at + along, samples, weights) - full_objective(at - along, samples, weights)) / 4
    torch.testing.assert_close(
        ((objective.operator(at) - objective.right_side) * along).sum(), slope, rtol=1e-3, atol=1e-5
    )
    torch.testing.assert_close((objective.operator(at) * along).sum(), (objective.operator(along) * at).sum())


def test_learning_the_projection_lowers_the_objective_round_by_round():
    problem = FirstFrame(DOMAIN, spectra(0, (5, 3), 1), LABEL, PENALTIES)
    first = [torch.eye(2, block.channels)[None] for block in BLOCKS]

    def cost(vector, projections):
        ridge = PROJECTION_PENALTY * sum(p.square().sum() for p in projections)
        return full_objective(vector, problem.project(projections), 1) + ridge

    costs = [cost(*problem.solve_jointly(first, rounds, 15)) for rounds in range(5)]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < 0.8 * cost(problem.solve_filter(first, 200), first)
