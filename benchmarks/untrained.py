"""Random stand-ins for pretrained weights, so that every tracker's code can be run and timed with no download."""

import contextlib
import tempfile
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file

from keepsight_trackers.features.resnet import load_resnet
from keepsight_trackers.weights import Weights


def resnet_tensors():
    """ResNet-18's first two stages, under timm's names."""
    layers = [("conv1", "bn1", (64, 3, 7, 7))]
    for stage, (before, width) in enumerate([(64, 64), (64, 128)], 1):
        for block, convolution in [(0, 1), (0, 2), (1, 1), (1, 2)]:
            name, inputs = f"layer{stage}.{block}", before if (block, convolution) == (0, 1) else width
            layers.append((f"{name}.conv{convolution}", f"{name}.bn{convolution}", (width, inputs, 3, 3)))
        if before != width:
            layers.append((f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", (width, before, 1, 1)))
    chance, tensors = torch.Generator().manual_seed(0), {}
    for convolution, norm, shape in layers:
        tensors[f"{convolution}.weight"] = torch.nn.init.kaiming_normal_(torch.empty(shape), generator=chance)
        for key, middle in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{key}"] = middle + 0.1 * torch.randn(shape[0], generator=chance)
    return tensors


@contextlib.contextmanager
def untrained_weights():
    """Inside this, trackers in this process load the stand-ins."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        path = Path(folder, "resnet.safetensors")
        save_file(resnet_tensors(), path)
        stack.enter_context(mock.patch.object(Weights, "fetch", return_value=path))
        load_resnet.cache_clear()
        stack.callback(load_resnet.cache_clear)
        yield
