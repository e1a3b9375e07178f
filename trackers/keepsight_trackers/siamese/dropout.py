"""Structured dropouts (Gupta, Gavves and Smeulders): masks on a template, and two ways to join their passes."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from keepsight_trackers.overlap import overlap
from keepsight_trackers.siamese.options import Dropout

PASSES, RATE = 21, 0.2
"""For the random kinds: the passes, and the share of the template that each leaves out."""
DEPTHS = (1 / 6, 1 / 3, 1 / 2)
SAME_OBJECT = 0.7


def draw_masks(kind: Dropout, channels: int, side: int) -> Tensor:
    """(passes, channels or 1, side or 1, side or 1), always the same. The first keeps all, and each has a mean of 1."""
    rng, cells = np.random.default_rng(0), np.arange(side)

    def covered(start: float, length: float) -> NDArray[np.float64]:
        """How much of each cell lies in this part of the side."""
        return np.asarray((side * (start + length) - cells).clip(0, 1) - (side * start - cells).clip(0, 1))

    def draw() -> NDArray[np.float64]:
        if kind == "mc":
            return np.where(rng.random((channels, side, side)) < RATE, 0.0, 1.0)
        if kind == "channel":
            return np.where(rng.permutation(channels) < round(RATE * channels), 0.0, 1.0)[:, None, None]
        sides = math.sqrt(RATE) * 2 ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
        return 1 - np.outer(*(covered(rng.uniform(0, 1 - each), each) for each in sides))[None]

    if kind == "none":
        return torch.ones(1, 1, 1, 1)
    if kind == "slice":
        strips = [np.outer(1 - covered(0, depth), np.ones(side)) for depth in DEPTHS]
        masks = [np.rot90(strip, turns)[None] for strip in strips for turns in range(4)]
    else:
        masks = [draw() for _ in range(PASSES - 1)]
    return torch.from_numpy(np.array([np.ones_like(masks[0]), *(mask / mask.mean() for mask in masks)], np.float32))


def consensus(boxes: NDArray[np.float64], scores: Sequence[float]) -> int:
    """Explicit sampling: the best pass of the largest group of overlapping boxes. Ties go to the higher total score."""
    if len(scores) == 1:
        return 0
    alike, left, groups = overlap(boxes[:, None], boxes[None]) >= SAME_OBJECT, np.ones(len(boxes), bool), []
    for seed in np.argsort(scores, kind="stable")[::-1]:
        if left[seed]:
            members = left & alike[seed]
            groups.append((members.sum(), np.dot(members, scores), int(seed)))
            left &= ~members
    return max(groups)[2]


class Encoder(nn.Module):
    """Learned aggregation: a correction to the unmasked pass. It is tied to its masks, and so holds them."""

    masks: Tensor

    def __init__(self, masks: Tensor, outputs: int) -> None:
        super().__init__()
        hidden = 16 if outputs == 1 else 80
        last = nn.Conv2d(hidden, outputs, 1, bias=False)
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(nn.Conv2d(len(masks) * outputs, hidden, 1), nn.BatchNorm2d(hidden), nn.ReLU(), last)
        self.register_buffer("masks", masks)

    def forward(self, maps: Tensor) -> Tensor:
        """(n, passes, outputs, cells, cells) -> (n, outputs, cells, cells)."""
        first = maps[:, :1]
        return maps[:, 0] + self.layers(torch.cat([first, maps[:, 1:] - first], 1).flatten(1, 2))
