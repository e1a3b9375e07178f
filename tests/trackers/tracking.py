"""What the trackers' tests share."""

import numpy as np
import pytest
import torch

from keepsight.scene import Scene
from keepsight_trackers import TRACKERS
from keepsight_trackers.stages import SoloRunner

SCENE = Scene(640, 360, frames=40)
FRAMES = list(SCENE)
BOX = SCENE.box(0)
CPU = SoloRunner(torch.device("cpu"))
TORCH_TRACKERS = [name for name, entry in TRACKERS.items() if not entry.cpu_only]
CONFIGURATIONS = [
    *((name, {}) for name in TORCH_TRACKERS),
    ("eco-hc", {"scale": "search", "mixture": False, "factorize": False}),
    ("siamrpn", {"dropout": "slice", "aggregate": "encoder"}),
    ("siamfc", {"dropout": "channel"}),
]
"""Between them they reach every stage."""
ON_CUDA = pytest.param(
    "cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
)


def iou(a, b):
    a, b = np.array(a), np.array(b)
    common = np.maximum(np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return common / (a[2:].prod() + b[2:].prod() - common)


def follow(tracker, frames, box=BOX):
    tracker.init(frames[0], box)
    return [tracker.update(frame) for frame in frames[1:]]


def noise(*shape, seed=0, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)
