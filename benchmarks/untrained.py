"""Random stand-ins for pretrained weights, so that every tracker's code can be run and timed with no download."""

import contextlib
import math
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from safetensors.torch import save_file

from keepsight_trackers import TRACKERS
from keepsight_trackers.eco.options import RESNET
from keepsight_trackers.features.resnet import load_resnet
from keepsight_trackers.siamese.matcher import build_network
from keepsight_trackers.siamese.options import SiameseOptions
from keepsight_trackers.siamese.published import BUNDLE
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


def synthetic_tensors(shapes):
    """Weights that keep a Siamese network's maps in a useful range. The golden outputs were made with the same."""
    return {key: torch.from_numpy(np.asarray(_synthetic(key, shape), np.float32)) for key, shape in shapes.items()}


def _synthetic(key, shape):
    noise = 2 * np.random.default_rng(zlib.crc32(key.encode())).random(shape) - 1
    if key.endswith("num_batches_tracked"):
        return 0 * noise
    if len(shape) == 4:
        damping = {128: shape[1] == 3, 64: key.endswith(".head.0.weight"), 16: key.endswith(".loc.head.3.weight")}
        return noise * math.sqrt(6 / math.prod(shape[1:])) / math.prod(by for by, applies in damping.items() if applies)
    if key.endswith(("cls_weight", "loc_weight")):
        return noise
    if key.endswith((".weight", ".running_var")):
        return (1 + 0.1 * noise) * (
            0.1 if key.endswith(".bn3.weight") else 0.5 if key.endswith(".conv.7.weight") else 1
        )
    return 0.1 * noise


def _stand_in(weights):
    if weights == RESNET:
        return resnet_tensors()
    choices = (each for entry in TRACKERS.values() for each in entry.options.choices())
    source = next(each.source for each in choices if isinstance(each, SiameseOptions) and weights in each.weights)
    shapes = {key: tuple(each.shape) for key, each in build_network(source.network).state_dict().items()}
    tensors = synthetic_tensors({key: shape for key, shape in shapes.items() if key != "anchors"})
    # NanoTrack's correlations are not scaled, and a box that followed its noise would magnify rounding.
    tensors |= {key: each / 64 for key, each in tensors.items() if key.endswith("conv_kernel.1.weight")}
    tensors |= {
        key: each / 500 for key, each in tensors.items() if key.endswith(("_pred.0.weight", "_logits.0.weight"))
    }
    tensors |= {
        key: torch.tensor([0.0, 3]) for key in tensors if key.endswith(("cls_pred.0.bias", "cls_logits.0.bias"))
    }
    return tensors | {key: each + math.log(32) for key, each in tensors.items() if key.endswith("bbox_pred.0.bias")}


@contextlib.contextmanager
def untrained_weights():
    """Inside this, trackers in this process load the stand-ins, unless their weights come with the package."""

    def fetch(weights):
        if (bundled := BUNDLE / weights.file).is_file():
            return bundled
        if not (path := Path(folder, f"{weights.name}.safetensors")).exists():
            save_file(_stand_in(weights), path)
        return path

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Weights, "fetch", fetch))
        load_resnet.cache_clear()
        stack.callback(load_resnet.cache_clear)
        yield
