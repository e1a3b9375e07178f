"""SiamFC (Bertinetto et al.), in Huang's layout: an unpadded AlexNet and one cross-correlation."""

from collections import OrderedDict

import torch.nn.functional as F
from torch import Tensor, nn

from keepsight_trackers.siamese.networks.network import Network, planes

GAIN = 1e-3


class SiamFc(Network):
    """Its one map is the response."""

    graph, stride, outputs, cells = "siamfc-huang", 8, 1, 17
    widths = (3, 96, 256, 384, 384, 256)

    def __init__(self) -> None:
        super().__init__()
        layers = OrderedDict[str, nn.Module]()
        for i, (kernel, stride, groups) in enumerate([(11, 2, 1), (5, 1, 2), (3, 1, 1), (3, 1, 2), (3, 1, 2)], 1):
            layer = nn.Sequential(nn.Conv2d(self.widths[i - 1], self.widths[i], kernel, stride, groups=groups))
            layer.extend([nn.BatchNorm2d(self.widths[i], eps=1e-6), nn.ReLU()] if i < 5 else [])
            layers[f"conv{i}"] = layer.extend([nn.MaxPool2d(3, 2)] if i < 3 else [])
        self.backbone = nn.Sequential(layers)
        self.kernel_shape = self.widths[-1], 6

    def translate(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """The published weights take RGB."""
        return {name: each.flip(1) if name == "backbone.conv1.0.weight" else each for name, each in tensors.items()}

    def template(self, patch: Tensor) -> Tensor:
        return GAIN * self.backbone(planes(patch))

    def forward(self, patch: Tensor, kernels: Tensor, size: Tensor) -> Tensor:
        features = self.backbone(planes(patch))
        maps = F.conv2d(features.flatten(0, 1)[None], kernels.flatten(0, 1), groups=len(patch))
        return maps.reshape(*kernels.shape[:2], 1, *maps.shape[2:])


class FdSiamFc(SiamFc):
    """FDSiamFC-30 (Huang et al.): distilled to 30% of the channels."""

    graph = "fdsiamfc-30"
    widths = (3, 28, 76, 114, 114, 76)
