import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.fourier import frequencies
from keepsight_trackers.peak import PeakFinder
from tests.trackers.tracking import CPU

CELLS = 24
FINDER = PeakFinder(CELLS, CPU)
places = st.floats(-0.4, 0.4)


@given(places, places)
def test_a_gaussian_is_found_between_the_grid_points(x, y):
    (rows, columns), sigma = frequencies(CELLS), 1.2 / CELLS
    bell = 2 * np.pi * sigma**2 * np.exp(-2 * (np.pi * sigma) ** 2 * (rows**2 + columns**2))
    [probe] = FINDER.probe(CPU.constant(bell * np.exp(-2j * np.pi * (rows * y + columns * x)))[None]).tolist()
    height, *place = FINDER.refine(probe)
    assert place == pytest.approx([x, y], abs=0.02 / CELLS)
    assert height == pytest.approx(1, abs=0.02)
    assert FINDER.on_grid(probe)[1:] == pytest.approx((x, y), abs=0.501 / CELLS)


def test_an_empty_score_stays_put():
    [probe] = FINDER.probe(torch.zeros(1, CELLS, CELLS // 2 + 1, dtype=torch.complex64)).tolist()
    assert FINDER.refine(probe) == (0, 0, 0)
