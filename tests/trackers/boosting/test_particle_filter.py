import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight_trackers.boosting.particle_filter import Particles, weights
from keepsight_trackers.boosting.window import BOX, REACH

SIZE = np.array([BOX, BOX])


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=50), st.integers(0, 2**32))
def test_resampling_keeps_each_particle_in_proportion_to_its_weight(scores, seed):
    scores, particles = np.array(scores), Particles.at_rest(len(scores))
    particles.velocities[:, 0] = np.arange(len(scores))
    particles.resample(scores, np.zeros(3), np.random.default_rng(seed))
    copies = np.bincount(particles.velocities[:, 0].astype(int), minlength=len(scores))
    assert np.abs(copies - len(scores) * weights(scores)).max() <= 1


def test_the_motion_model_learns_a_velocity_and_coasts_on_it():
    rng, particles, move = np.random.default_rng(0), Particles.at_rest(1000), np.array([6.0, -3, 0])
    for _ in range(20):
        places = particles.predict(SIZE, 0, rng)
        particles.resample(-np.hypot(*(places - move)[:, :2].T) / 10, move, rng)
    particles.predict(SIZE, 0, rng)
    coasted = particles.coast()
    assert coasted / np.linalg.norm(coasted) == pytest.approx(move / np.linalg.norm(move), abs=0.1)
    assert 0.25 < np.linalg.norm(coasted) / np.linalg.norm(move) < 1


def test_particles_stay_in_reach_however_long_they_coast():
    rng, particles = np.random.default_rng(0), Particles.at_rest(100)
    for _ in range(300):
        assert (np.abs(particles.predict(SIZE, 1, rng)) <= (REACH, REACH, 1)).all()
        particles.coast()
