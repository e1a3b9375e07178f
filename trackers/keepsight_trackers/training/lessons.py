"""The loop that all training shares: seeded rounds of fresh pairs, each saved so that a killed run goes on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from keepsight_trackers.training.pairs import Pair, Pairs

ROUND, BATCH = 384, 12
"""Pairs drawn for a round, and used in a step."""
WARM_UP = 0.02
SMALL_SIDE = 191
"""Search patches of half the usual area, which teach as much in half the time."""


class Course(nn.Module, ABC):
    """One thing to learn. Its state is all that changes in training."""

    uses: int
    """How many times a round goes through its pairs."""
    occluded: float
    """The share of pairs in which something stands before the target."""

    @abstractmethod
    def search_side(self, done: float) -> int:
        """The search patches' side, with this share of the rounds done."""

    @abstractmethod
    def rates(self) -> list[dict[str, Any]]:
        """The optimizer's groups of parameters, each with its highest `lr`."""

    @abstractmethod
    def study(self, template: Tensor, search: Tensor, size: Tensor) -> Sequence[Tensor]:
        """What frozen layers make of a batch of pairs. It is worked out once, however often a pair is used."""

    @abstractmethod
    def loss(self, box: Tensor, *studied: Tensor) -> Tensor:
        """One batch's loss."""

    @abstractmethod
    def learned(self) -> dict[str, Tensor]:
        """What goes into the file of weights."""


def teach(
    course: Course, pairs: Pairs, count: int, seed: int, checkpoint: Path, report: Callable[[int, float], None]
) -> None:
    """Train on about `count` pairs. `report` is told the pairs done and the last round's mean loss."""
    rounds, optimizer = math.ceil(count / ROUND), torch.optim.AdamW(course.rates(), betas=(0.9, 0.98), fused=True)
    peaks, done = [group["lr"] for group in optimizer.param_groups], 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        course.load_state_dict(saved["course"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["rounds"]
    for round_ in range(done, rounds):
        rng, losses = np.random.default_rng([seed, round_]), []
        drawn = min(ROUND, count - round_ * ROUND)
        studied = _draw(course, pairs, rng, max(drawn, BATCH), course.search_side(round_ / rounds))
        order = np.concatenate([rng.permutation(len(studied[0])) for _ in range(course.uses)])
        batches = torch.from_numpy(order[: len(order) // BATCH * BATCH]).split(BATCH)
        for step, batch in enumerate(batches):
            share = (round_ + (step + 0.5) / len(batches)) / rounds
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * min(share / WARM_UP, 1, 1.5 * (1 - share))
            loss = course.loss(*(each[batch] for each in studied))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        state = {"course": course.state_dict(), "optimizer": optimizer.state_dict(), "rounds": round_ + 1}
        torch.save(state, part := checkpoint.with_suffix(".part"))
        part.replace(checkpoint)
        report(round_ * ROUND + drawn, float(torch.stack(losses).mean()))


@torch.no_grad()
def _draw(course: Course, pairs: Pairs, rng: np.random.Generator, count: int, side: int) -> list[Tensor]:
    device, studied = next(course.parameters()).device, []
    for start in range(0, count, BATCH // 2):
        batch: list[Pair] = [pairs.draw(rng, side) for _ in range(min(BATCH // 2, count - start))]
        template, search, size, box = (torch.from_numpy(np.array(each)).to(device) for each in zip(*batch, strict=True))
        studied.append([box.float(), *course.study(template, search, size.float())])
    return [torch.cat(each) for each in zip(*studied, strict=True)]
