import itertools

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.eco.sample_space import SampleSpace
from tests.trackers.tracking import CPU, noise


def with_lists(samples, size, rate, merge):
    """[(weight, mean)], kept with plain lists."""
    memory = [(1.0, samples[0])]
    for sample in samples[1:]:
        memory = [(weight * (1 - rate), mean) for weight, mean in memory] + [(rate, sample)]
        if len(memory) <= size:
            continue
        memory.sort(key=lambda component: component[0])
        if not merge or memory[0][0] < rate * (1 - rate) ** (2 * size + 0.5):
            memory = memory[1:]
            continue
        a, b = min(itertools.combinations(memory, 2), key=lambda pair: np.linalg.norm(pair[0][1] - pair[1][1]))
        merged = (a[0] + b[0], (a[0] * a[1] + b[0] * b[1]) / (a[0] + b[0]))
        memory = [component for component in memory if component is not a and component is not b] + [merged]
    return sorted(memory, key=lambda component: component[0])


@given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([0.01, 0.1]), st.booleans(), st.integers(1, 40))
def test_each_target_of_a_batch_decays_drops_and_merges_by_the_rules(seed, size, rate, merge, count):
    samples, space, state = noise(count, 2, 5, seed=seed), SampleSpace(size, rate, merge=merge, device=CPU.device), {}
    space.start(state, samples[0])
    for sample in samples[1:]:
        space.add(state, sample)
    for target in range(2):
        weights, means = zip(*with_lists(samples[:, target].double().numpy(), size, rate, merge), strict=True)
        used = state["weights"][target].argsort()[-len(weights) :]
        np.testing.assert_allclose(space.shares(state)[target, used], np.divide(weights, sum(weights)), atol=1e-5)
        np.testing.assert_allclose(state["samples"][target, used], means, atol=1e-4)
    if merge:
        torch.testing.assert_close(state["gram"], state["samples"] @ state["samples"].mT, atol=1e-4, rtol=0)
