import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers import create
from keepsight_trackers.kcf import losses
from tests.trackers.tracking import FRAMES, follow, noise

PRICES = {
    losses.l1: lambda e: e.abs().sum(),
    losses.elastic_net: lambda e: (e.abs().sum() + e.square().sum()) / 2,
    losses.l21: lambda e: e.square().sum(1).sqrt().sum(),
}
ROBUST = ["kcf-l1", "kcf-l1l2", "kcf-l21"]


@pytest.mark.parametrize("loss", PRICES)
@given(seed=st.integers(0, 999), tau=st.floats(0.01, 6))
def test_nothing_near_an_error_step_costs_less(loss, seed, tau):
    misfit = noise(1, 4, 4, seed=seed, dtype=torch.float64)
    misfit[:, :, 0] = 0

    def cost(error):
        return (error - misfit).square().sum() + tau * PRICES[loss](error)

    best = loss(misfit, tau)
    nudges = 1e-4 * torch.cat([torch.eye(16), -torch.eye(16), noise(16, 16, seed=seed)]).view(-1, 1, 4, 4)
    assert all(cost(best + nudge) > cost(best) for nudge in nudges)


@pytest.mark.parametrize("loss", PRICES)
def test_the_objective_falls_with_every_alternation(loss):
    tau, bell = 1e-3, np.exp(-0.5 * (np.fft.fftfreq(16) * 16) ** 2)
    label = torch.fft.rfft2(torch.from_numpy(np.outer(bell, bell)))
    kernel = torch.fft.rfft2(noise(1, 16, 16, dtype=torch.float64)).abs().square() * 1e-5

    def objective(iterations):
        error = losses.error_map(kernel, label, loss, tau, iterations)
        alpha = (label - error) / (kernel + losses.RIDGE)
        a, fit, e, y = (torch.fft.irfft2(x) for x in (alpha, alpha * kernel, error, label))
        return (fit + e - y).square().sum() + losses.RIDGE * (a * fit).sum() + tau * PRICES[loss](e)

    assert all(later < earlier for earlier, later in itertools.pairwise(map(objective, range(8))))


@pytest.mark.parametrize("name", ROBUST)
@pytest.mark.parametrize("options", [{"iterations": 0}, {"tau": 10}])
def test_an_empty_error_map_gives_plain_kcf(name, options):
    assert follow(create(name, **options), FRAMES[:6]) == follow(create("kcf"), FRAMES[:6])


def test_the_default_error_maps_are_neither_empty_nor_alike():
    peaks = [follow(create(name), FRAMES[:2])[0].peak for name in ["kcf", *ROBUST]]
    assert all(abs(a - b) > 1e-4 for a, b in itertools.combinations(peaks, 2))
