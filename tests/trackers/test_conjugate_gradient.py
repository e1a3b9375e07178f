import torch
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.conjugate_gradient import conjugate_gradient
from tests.trackers.tracking import noise


def system(seed, size):
    roots = noise(3, size, size, seed=seed, dtype=torch.float64)
    matrices = roots @ roots.mT + torch.eye(size)
    return matrices, noise(3, size, seed=seed + 1, dtype=torch.float64)


def solve(matrices, right, start, steps, momentum=None):
    diagonal = matrices.diagonal(dim1=1, dim2=2)
    return conjugate_gradient(lambda x: (matrices @ x[..., None])[..., 0], right, start, diagonal, steps, momentum)


@given(st.integers(0, 999), st.integers(1, 6))
def test_each_system_is_solved_in_as_many_steps_as_unknowns(seed, size):
    matrices, right = system(seed, size)
    torch.testing.assert_close(solve(matrices, right, 0 * right, size)[0], torch.linalg.solve(matrices, right))


@given(st.integers(0, 999))
def test_momentum_continues_a_run(seed):
    matrices, right = system(seed, 8)
    half_way, momentum = solve(matrices, right, 0 * right, 3)
    torch.testing.assert_close(
        solve(matrices, right, half_way, 2, momentum)[0], solve(matrices, right, 0 * right, 5)[0]
    )


def test_a_solved_system_stands_still_beside_the_others():
    matrices, right = system(0, 4)
    right[1] = 0
    torch.testing.assert_close(solve(matrices, right, 0 * right, 4)[0], torch.linalg.solve(matrices, right))
