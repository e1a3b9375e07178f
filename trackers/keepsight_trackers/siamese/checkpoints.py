"""Reading weights as they are published, without running any pickled code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from keepsight.errors import WeightsError

# NanoTrack's files hold one NumPy number, under the name that NumPy 1 gave its constructor.
_HARMLESS: list[Any] = [
    (np.float64().__reduce__()[0], "numpy.core.multiarray.scalar"),
    np.dtype,
    np.dtypes.Float64DType,
]


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A safetensors file, or a state dict that may be wrapped and prefixed by a training program."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            saved = torch.load(path, map_location="cpu", weights_only=True)
        return {name.removeprefix("module."): tensor for name, tensor in saved.get("state_dict", saved).items()}
    except Exception as error:  # a damaged file can fail anywhere in a loader
        raise WeightsError(f"{path} is damaged, or holds more than tensors ({type(error).__name__})") from error


def fill(network: nn.Module, tensors: Mapping[str, Tensor], path: Path) -> None:
    """Give a network its weights. A fully connected layer's may fill a 1 × 1 convolution; unused ones are ignored."""
    for name, own in network.state_dict().items():
        if name.endswith("num_batches_tracked"):
            continue
        if name not in tensors or tensors[name].squeeze().shape != own.squeeze().shape:
            raise WeightsError(f"{path} is for another network: it has no {name} of shape {tuple(own.shape)}")
        own.copy_(tensors[name].reshape(own.shape))
