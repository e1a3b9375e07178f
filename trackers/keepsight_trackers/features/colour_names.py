"""Colour names, and soft intensity bins in their place on gray video."""

import functools

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.frame import Pixels

PROTOTYPES = {
    "black": (15, 15, 15),
    "blue": (50, 90, 190),
    "brown": (115, 75, 45),
    "gray": (128, 128, 128),
    "green": (65, 145, 60),
    "orange": (240, 135, 30),
    "pink": (240, 140, 175),
    "purple": (125, 55, 150),
    "red": (195, 30, 35),
    "white": (240, 240, 240),
    "yellow": (235, 215, 50),
}
"""A typical RGB value for each of the eleven basic colour terms."""
SPREAD = 12.0
"""How far a name reaches from its prototype, in CIELAB units."""
COLOURS = 32**3


class ColourNames:
    """A table lookup, summed over every other row of each cell, which is as precise as over all of them."""

    channels = len(PROTOTYPES) - 1

    def __init__(self, cell: int, device: torch.device) -> None:
        self.cell = cell
        self._table = torch.from_numpy(_table()).to(device)
        self._strides = torch.tensor([32.0**2, 32, 1], device=device)

    def __call__(self, patches: Tensor, gray: Tensor) -> Tensor:
        """BGR uint8 (n, side, side, 3), and 1 in int32 (n) where the video is gray -> (n, 10, cells, cells)."""
        count, cells = len(patches), patches.shape[1] // self.cell
        levels = (patches[:, 1::2] >> 3).float().view(-1, 3)
        index = (levels @ self._strides).int().view(count, cells, -1, cells, self.cell)
        index.add_(gray.view(-1, 1, 1, 1, 1), alpha=COLOURS)
        bags = torch.cat(index.unbind(2), 3).view(count * cells * cells, -1)  # thrice as fast as a transposed copy
        names = F.embedding_bag(bags, self._table, mode="sum")
        return names.view(count, cells, cells, -1).permute(0, 3, 1, 2)


def is_gray(patch: Pixels) -> bool:
    """Whether a BGR patch has no colour beyond what compression adds to a gray picture."""
    return bool(np.abs(np.diff(patch[::4, ::4].astype(np.int16))).mean() < 1)


@functools.cache
def _table() -> NDArray[np.float32]:
    """(2 * 32768, 10): the rows for colour video, then the rows for gray, each at R/8 + 32 G/8 + 1024 B/8."""
    levels = np.arange(4, 256, 8)
    rgb = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], -1).reshape(-1, 3)
    intensity = np.pad(_intensity_bins(rgb[:, 1]), ((0, 0), (0, len(PROTOTYPES) - 6)))
    # Every row sums to zero, so an orthonormal basis of such rows holds it in one channel fewer.
    basis = np.linalg.qr(np.diff(np.eye(len(PROTOTYPES))))[0]
    return np.asarray(np.concatenate([_name_probabilities(rgb), intensity]) @ basis, np.float32)


def _name_probabilities(rgb: NDArray[np.int64]) -> NDArray[np.float64]:
    """softmax(-d² / 2σ²) - 1/11, with d the CIELAB distance to each prototype. (n, 3) -> (n, 11)."""
    colours, prototypes = (
        cv2.cvtColor(np.array([values], np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
        for values in (rgb, list(PROTOTYPES.values()))
    )
    likelihood = np.exp(-np.square(colours[:, None] - prototypes).sum(2, dtype=np.float64) / (2 * SPREAD**2))
    return np.asarray(likelihood / likelihood.sum(1, keepdims=True) - 1 / len(PROTOTYPES))


def _intensity_bins(level: NDArray[np.int64]) -> NDArray[np.float64]:
    """B₂(|4 g / 255 + ½ - j|) - 1/6 for j = 0..5, with B₂ the quadratic B-spline. (n) -> (n, 6)."""
    distance = np.abs(4 * level[:, None] / 255 + 0.5 - np.arange(6))
    return np.asarray(np.where(distance < 0.5, 0.75 - distance**2, np.maximum(1.5 - distance, 0) ** 2 / 2) - 1 / 6)
