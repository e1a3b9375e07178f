import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.boosting.selectors import (
    COUNT,
    MAX_IMPORTANCE,
    MEAN,
    MEMORY,
    RESERVES,
    STATISTICS,
    TOTAL,
    WRONG,
    replace_worst,
    train,
)

SELECTORS, SIZE, PATCHES = 10, 4 + RESERVES, 60
GOOD = 2


def untrained():
    return np.zeros((SELECTORS, SIZE, STATISTICS)), np.zeros(SELECTORS, np.int64), np.zeros(SELECTORS)


def samples(seed, gap):
    """Noise, but for feature GOOD of each pool, whose classes lie 2 gaps apart."""
    labels = np.tile([-1.0, 1.0], PATCHES // 2)
    values = np.random.default_rng(seed).normal(0, 100, (SELECTORS, SIZE, PATCHES))
    values[:, GOOD] += gap * labels
    return (1000 * values).astype(np.int32), labels  # fine enough that no value falls on a threshold


def by_the_formulas(values, teacher, semi_supervised):
    """Means, errors and votes, by whole-array arithmetic with no shortcut."""
    sums, counts = np.zeros((2, 2, SELECTORS, SIZE))
    right, wrong = np.ones((2, SELECTORS, SIZE))
    votes = np.zeros(SELECTORS)
    for v, prior in zip(values.transpose(2, 0, 1), teacher, strict=True):
        old_votes, says, y, importance = votes.copy(), np.zeros(SELECTORS), np.sign(prior), 1.0
        for n in range(SELECTORS):
            if semi_supervised:
                z = np.tanh(2 * prior) - np.tanh(2 * old_votes @ says / (old_votes.sum() or 1))
                y, importance = np.sign(z), abs(z)
            sums[int(y > 0), n] += (1 + importance) * v[n]
            counts[int(y > 0), n] += 1 + importance
            background, target = sums[:, n] / np.maximum(counts[:, n], 1)
            h = np.sign((v[n] - (background + target) / 2) * (target - background))
            right[n] += importance * (h == y)
            wrong[n] += importance * (h != y)
            errors = (wrong[n] / (right[n] + wrong[n]))[:-RESERVES].round(12)
            says[n], error = h[errors.argmin()], min(errors.min(), 0.5)
            votes[n] = np.log((1 - error) / error)
            importance = min(importance * ((1 - error) / error) ** (-y * says[n] / 2), MAX_IMPORTANCE)
    return sums / counts, wrong / (right + wrong), votes


@pytest.mark.parametrize("semi_supervised", [False, True])
def test_training_follows_the_formulas(semi_supervised):
    values, labels = samples(0, gap=60)
    teacher = labels * np.random.default_rng(1).uniform(0.05, 1, PATCHES)
    pools, picks, votes = untrained()
    train(pools, picks, votes, values, np.arange(PATCHES), teacher, semi_supervised)
    means, errors, expected_votes = by_the_formulas(values, teacher, semi_supervised)
    assert pools[..., MEAN : MEAN + 2].transpose(2, 0, 1) == pytest.approx(means)
    assert (pools[..., WRONG] + 1) / (pools[..., TOTAL] + 2) == pytest.approx(errors)
    assert votes == pytest.approx(expected_votes)


def test_the_best_feature_is_picked_unless_it_is_a_reserve():
    values, labels = samples(0, gap=200)
    values[:, -1] = labels
    pools, picks, votes = untrained()
    train(pools, picks, votes, values, np.arange(PATCHES), labels, True)
    assert (picks[:5] == GOOD).all()
    assert (picks < SIZE - RESERVES).all()


def test_selectors_are_taught_the_opposite_once_they_are_surer_than_the_prior():
    values, labels = samples(0, gap=1000)
    pools, picks, votes = untrained()
    train(pools, picks, votes, values, np.arange(PATCHES), labels, True)
    before = pools[:, 0, COUNT + 1].copy()
    train(pools, picks, votes, values, np.array([1]), np.full(PATCHES, 0.3), True)
    taught_as_target = pools[:, 0, COUNT + 1] > before
    assert taught_as_target[0]
    assert not taught_as_target[-1]


@given(st.integers(0, 2**32), st.sampled_from([0, 50, 1e5]), st.booleans())
def test_long_training_stays_finite_and_able_to_adapt(seed, gap, semi_supervised):
    values, labels = samples(seed, gap)
    pools, picks, votes = untrained()
    train(pools, picks, votes, values, np.arange(100 * PATCHES) % PATCHES, labels, semi_supervised)
    assert np.isfinite(pools).all()
    assert np.isfinite(votes).all()
    assert votes.min() >= 0
    assert pools[..., COUNT : COUNT + 2].max() == MEMORY


@pytest.mark.parametrize(("reserve_wrong", "seated"), [(20, [0, 4, 2, 3]), (45, [0, 1, 2, 3])])
def test_a_better_reserve_replaces_the_worst_unpicked(reserve_wrong, seated):
    pools, features = np.zeros((1, SIZE, STATISTICS)), np.arange(SIZE)[None].copy()
    pools[0, :5, WRONG], pools[..., TOTAL] = [10, 40, 30, 50, reserve_wrong], 100
    pools[0, :, MEAN] = features[0]
    replace_worst(pools, np.array([3]), features, 4, np.array([99]))
    assert features[0, :5].tolist() == [*seated, 99]
    assert pools[0, :4, MEAN].tolist() == seated
    assert not pools[0, 4].any()
