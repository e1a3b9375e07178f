import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.features.fhog import Fhog
from tests.trackers.tracking import CPU, FRAMES


@given(st.integers(0, 99), st.sampled_from([2, 4, 6]), st.integers(2, 9), st.sampled_from([1, 3]), st.integers(1, 256))
def test_the_kernel_equals_the_torch_body(seed, cell, cells, colours, levels):
    side = cell * cells
    patches = torch.from_numpy(np.random.default_rng(seed).integers(0, levels, (3, side, side, colours), np.uint8))
    fhog = Fhog(side, cell, CPU.device)
    torch.testing.assert_close(fhog(patches), fhog.in_torch(patches), atol=1e-5, rtol=0)


def test_they_agree_on_a_real_sample():
    patch, fhog = torch.from_numpy(FRAMES[0][None, 80:272, 200:392]), Fhog(192, 6, CPU.device)
    torch.testing.assert_close(fhog(patch), fhog.in_torch(patch), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("dx", "dy", "signed"), [(3, 0, 0), (-3, 0, 9), (3, 1, 1), (2, 3, 3), (-2, -3, 12)])
def test_a_ramp_fills_one_clipped_bin(dx, dy, signed):
    y, x = np.mgrid[-12:12, -12:12]
    ramp = torch.from_numpy((128 + dx * x + dy * y).astype(np.uint8))[None, :, :, None]
    expected = torch.zeros(31)
    expected[[signed, 18 + signed % 9]], expected[27:] = 4 * 0.2 / 2, 0.2357 * 0.2
    torch.testing.assert_close(Fhog(24, 4, CPU.device)(ramp)[0, :, 2, 3], expected)
