"""ECO's stages: all that it does on the device."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from keepsight_trackers.conjugate_gradient import Momentum, conjugate_gradient
from keepsight_trackers.eco.domain import Domain
from keepsight_trackers.eco.factorization import FirstFrame, covariance, project
from keepsight_trackers.eco.features import HandCrafted
from keepsight_trackers.eco.options import EcoHcOptions
from keepsight_trackers.eco.sample_space import SampleSpace
from keepsight_trackers.eco.training import Objective, energy, preconditioner
from keepsight_trackers.peak import PeakFinder
from keepsight_trackers.stages import Runner, State

FIRST_ROUNDS, FIRST_STEPS = 5, 15
"""Gauss-Newton rounds on the first frame, and conjugate-gradient steps in each."""
FORGETTING = 50
"""ν: a training inherits its last direction damped by (1 - learning rate)^ν."""


class Model:
    """A target's filter, projections and sample space."""

    def __init__(self, features: HandCrafted, options: EcoHcOptions, runner: Runner) -> None:
        self._features, self._options = features, options
        self.blocks = [b if options.factorize else b._replace(projected=b.channels) for b in features.blocks]
        self.domain = Domain(self.blocks, runner)
        self.peaks = PeakFinder(self.domain.finest, runner)
        rate = 1 - (1 - options.learning_rate) ** options.train_every
        self._space = SampleSpace(options.samples, rate, merge=options.mixture, device=runner.device)

    def covariances(self, state: State, patch: Tensor, gray: Tensor) -> Tensor:
        """Each block's channel covariance, flattened and end to end."""
        return torch.cat([covariance(block).flatten(1) for block in self._features(patch, gray)], 1)

    def start(self, state: State, patch: Tensor, gray: Tensor, label: Tensor, *per_block: Tensor) -> None:
        """Learn from the first sample. `per_block` is every block's first projection, then every block's w²."""
        domain = self.domain
        projections: Sequence[Tensor] = per_block[: len(self.blocks)]
        penalties = per_block[len(self.blocks) :]
        spectra = domain.transform([(block * _gain(block)).contiguous() for block in self._features(patch, gray)])
        problem = FirstFrame(domain, spectra, label, penalties)
        if self._options.factorize:
            state["filter"], projections = problem.solve_jointly(projections, FIRST_ROUNDS, FIRST_STEPS)
        else:
            state["filter"] = problem.solve_filter(projections, FIRST_ROUNDS * FIRST_STEPS)
        for block, (projection, penalty) in enumerate(zip(projections, penalties, strict=True)):
            state[f"projection_{block}"], state[f"penalty_{block}"] = projection, penalty
        sample = domain.join(problem.project(projections))
        self._space.start(state, sample)
        state["label"], state["energy"] = label, energy(sample)
        state["waiting"] = sample[:, None].repeat(1, self._options.train_every, 1)
        state["direction"], state["residual"], state["rho"] = Momentum.none(sample)

    def locate(self, state: State, patches: Tensor, gray: Tensor) -> Tensor:
        """(targets, sizes, side, side, 3) -> a probe of the score's peak at each size, (targets, sizes, 10)."""
        targets, sizes = patches.shape[:2]

        def each_size(value: Tensor) -> Tensor:
            return value.repeat_interleave(sizes, 0) if sizes > 1 else value

        maps = [
            project(each_size(state[f"projection_{b}"]), block).mul_(_gain(block))
            for b, block in enumerate(self._features(patches.flatten(0, 1), gray.flatten()))
        ]
        spectra = self.domain.transform(maps)
        state["located"] = self.domain.join(spectra).view(targets, sizes, -1)
        score = self.domain.convolve(self.domain.split(each_size(state["filter"])), spectra)
        return self.peaks.probe(score).view(targets, sizes, -1)

    def keep(self, state: State, size: Tensor, slot: Tensor) -> None:
        """Put the sample in which the target was found in this slot among those that wait for the next training.

        Only training reads the sample space, so leaving it alone until then keeps it out of a CPU's cache.
        """
        located, waiting, targets = state["located"], state["waiting"], torch.arange(len(slot), device=slot.device)
        sample = located.flatten(0, 1).index_select(0, size.add(targets, alpha=located.shape[1]))
        waiting.flatten(0, 1).index_copy_(0, slot.add(targets, alpha=waiting.shape[1]), sample)
        state["waiting"] = waiting

    def train(self, state: State, places: Tensor) -> None:
        """Centre each waiting sample on its place (targets, waiting, 2), take in their mean, and improve the filter.

        Neighbouring frames are what the mixture would merge first, so half as many components remember as much.
        """
        rate, newest = self._options.learning_rate, state["waiting"]
        self.domain.shift(newest, places)
        self._space.add(state, newest.mean(1))
        penalties = [state[f"penalty_{block}"] for block in range(len(self.blocks))]
        objective = Objective(self.domain, state["samples"], self._space.shares(state), state["label"], penalties)
        state["energy"] = state["energy"].lerp_(energy(newest[:, -1]), rate)
        state["filter"], (state["direction"], state["residual"], state["rho"]) = conjugate_gradient(
            objective.operator,
            objective.right_side,
            state["filter"],
            preconditioner(self.domain, state["energy"], penalties),
            self._options.cg_steps,
            Momentum(state["direction"], state["residual"], state["rho"] / (1 - rate) ** FORGETTING),
        )


def _gain(block: Tensor) -> Tensor:
    """(n, 1, 1, 1): the factor that gives a map (n, channels, N, N) a mean square of 1."""
    norm = torch.linalg.vector_norm(block, dim=(1, 2, 3), keepdim=True)
    return math.sqrt(math.prod(block.shape[1:])) / norm.clamp_min_(1e-6)
