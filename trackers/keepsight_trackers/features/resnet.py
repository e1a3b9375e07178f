"""ResNet-18 as far as its second stage, read from timm's weights."""

import functools

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.utils.fusion import fuse_conv_bn_weights

from keepsight_trackers.weights import Weights

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Convolution:
    """A convolution that keeps the size, or halves it, with the batch norm after it folded in."""

    def __init__(self, tensors: dict[str, Tensor], name: str, norm: str, stride: int = 1) -> None:
        mean, variance, gain, bias = (tensors[f"{norm}.{k}"] for k in ("running_mean", "running_var", "weight", "bias"))
        weight, bias = fuse_conv_bn_weights(tensors[f"{name}.weight"], None, mean, variance, 1e-5, gain, bias)
        self._weight, self._bias = weight.data.contiguous(memory_format=torch.channels_last), bias.data
        self._stride = stride

    def __call__(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps, self._weight, self._bias, self._stride, self._weight.shape[2] // 2)


class Residual:
    """A basic block."""

    def __init__(self, tensors: dict[str, Tensor], name: str) -> None:
        halves = f"{name}.downsample.0.weight" in tensors
        self._first = Convolution(tensors, f"{name}.conv1", f"{name}.bn1", 2 if halves else 1)
        self._second = Convolution(tensors, f"{name}.conv2", f"{name}.bn2")
        self._skip = Convolution(tensors, f"{name}.downsample.0", f"{name}.downsample.1", 2) if halves else None

    def __call__(self, maps: Tensor) -> Tensor:
        return self._second(self._first(maps).relu_()).add_(self._skip(maps) if self._skip else maps).relu_()


class ResNet:
    """Shallow and deep features. Get one from `load_resnet`, so that a device holds one copy of the weights."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._stem = Convolution(tensors, "conv1", "bn1", 2)
        self._blocks = [Residual(tensors, f"layer{stage}.{block}") for stage in (1, 2) for block in (0, 1)]
        mean, deviation = tensors["conv1.weight"].new_tensor([MEAN, DEVIATION])
        self._gain, self._offset = 1 / (255 * deviation), -mean / deviation

    def __call__(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """BGR uint8 (n, side, side, 3) -> (n, 64, side/4, side/4) and (n, 128, side/8, side/8)."""
        rgb = torch.addcmul(self._offset, patches.flip(3).float(), self._gain)
        stem = self._stem(rgb.permute(0, 3, 1, 2)).relu_()
        maps = F.max_pool2d(stem, 3, 2, 1)
        for block in self._blocks:
            maps = block(maps)
        return F.avg_pool2d(stem, 2), maps


@functools.cache
def load_resnet(weights: Weights, device: torch.device) -> ResNet:
    """Raises `WeightsError`."""
    return ResNet({name: tensor.to(device) for name, tensor in load_file(weights.fetch()).items()})
