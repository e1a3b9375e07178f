"""NanoTrack v2 and v3 (Honglin Chu): a MobileNet with an anchor-free head."""

from abc import abstractmethod
from collections import OrderedDict

import torch
from torch import Tensor, nn

from keepsight_trackers.siamese.networks.mobilenet import convolution, mobilenet
from keepsight_trackers.siamese.networks.network import (
    BoxNetwork,
    depthwise_correlation,
    pixelwise_correlation,
    planes,
)

CELLS, WIDTH, UNITS = 64, 96, 6
"""The template's cells, and the towers' channels and depth."""


class Depthwise(nn.Module):
    """Projects both sides, and correlates the template's middle 4 × 4 cells channel by channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv_kernel = nn.Sequential(nn.Conv2d(channels, channels, 1), nn.BatchNorm2d(channels))
        self.conv_search = nn.Sequential(nn.Conv2d(channels, channels, 1), nn.BatchNorm2d(channels))

    def forward(self, search: Tensor, kernels: Tensor) -> Tensor:
        return depthwise_correlation(self.conv_search(search), kernels[..., 2:6, 2:6], padding=1)


class Pixelwise(Depthwise):
    """Correlates cell by cell instead, and weighs the template's cells by attention."""

    def __init__(self, channels: int, *after: nn.Module) -> None:
        super().__init__(channels)
        first, second = nn.Conv2d(CELLS, CELLS, 1), nn.Conv2d(CELLS, CELLS, 1)
        self.CA_layer = nn.Sequential(
            OrderedDict(mean=nn.AdaptiveAvgPool2d(1), fc1=first, relu=nn.ReLU(), fc2=second, gate=nn.Sigmoid())
        )
        self.conv = nn.Sequential(*after)

    def forward(self, search: Tensor, kernels: Tensor) -> Tensor:
        maps = pixelwise_correlation(self.conv_search(search), kernels)
        return self.conv(maps * self.CA_layer(maps))


class NanoTrack(BoxNetwork):
    """Its maps are two class logits, and the logarithms of the distances to the left, top, right and bottom."""

    stride, outputs = 16, 6

    def __init__(self, blocks: int, correlations: dict[str, Depthwise], layers: dict[str, nn.Module]) -> None:
        super().__init__()
        self.backbone = nn.Sequential(OrderedDict(features=mobilenet(blocks, excite_first=True)))
        self.ban_head = nn.ModuleDict(correlations | layers)
        self._correlations = list(correlations.values())

    def template(self, patch: Tensor) -> Tensor:
        features = self.backbone(planes(patch))
        return torch.cat([correlation.conv_kernel(features) for correlation in self._correlations], 1)

    def forward(self, patch: Tensor, kernels: Tensor, size: Tensor) -> Tensor:
        features, shares = self.backbone(planes(patch)), kernels.chunk(len(self._correlations), 2)
        matches = [correlate(features, share) for correlate, share in zip(self._correlations, shares, strict=True)]
        return torch.cat(self._towers(*matches), 1).unflatten(0, kernels.shape[:2])

    def candidates(self, maps: Tensor) -> Tensor:
        logits = maps[..., 1:2, :, :] - maps[..., :1, :, :]
        before, after = maps[..., 2:, :, :].exp().chunk(2, -3)
        return torch.cat([logits, (after - before) / 2, after + before], -3).unsqueeze(-3)

    @abstractmethod
    def _towers(self, *matches: Tensor) -> tuple[Tensor, Tensor]:
        """The class maps and the box maps."""


class NanoTrackV2(NanoTrack):
    """Pixel-wise correlation alone."""

    graph, kernel_shape, cells = "nanotrack-v2", (2 * 48, 8), 16

    def __init__(self) -> None:
        layers: dict[str, nn.Module] = {}
        for branch, outputs in (("cls", 2), ("bbox", 4)):
            tower = layers[f"{branch}_pw_tower"] = nn.Sequential()
            for width in [CELLS] + [WIDTH] * (UNITS - 1):
                filters = nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)
                tower.extend([filters, *convolution(width, WIDTH), nn.ReLU6()])
            layers[f"{branch}_pred"] = nn.Sequential(nn.Conv2d(WIDTH, outputs, 1))
        super().__init__(8, {"corr_pw_cls": Pixelwise(48), "corr_pw_reg": Pixelwise(48)}, layers)

    def _towers(self, *matches: Tensor) -> tuple[Tensor, Tensor]:
        head = self.ban_head
        return head["cls_pred"](head["cls_pw_tower"](matches[0])), head["bbox_pred"](head["bbox_pw_tower"](matches[1]))


class NanoTrackV3(NanoTrack):
    """One more block, and both kinds of correlation."""

    graph, kernel_shape, cells = "nanotrack-v3", (4 * WIDTH, 8), 15

    def __init__(self) -> None:
        correlations: dict[str, Depthwise] = {}
        layers: dict[str, nn.Module] = {}
        for branch, name, last, outputs in (("cls", "cls", "cls_logits", 2), ("reg", "bbox", "bbox_pred", 4)):
            shrink = [*convolution(CELLS, CELLS, 2, groups=CELLS), nn.ReLU6(), nn.Conv2d(CELLS, CELLS, 1)]
            correlations[f"corr_pw_{branch}"] = Pixelwise(WIDTH, *shrink, nn.BatchNorm2d(CELLS))
            correlations[f"corr_dw_{branch}"] = Depthwise(WIDTH)
            layers[f"down_{branch}"] = nn.Sequential(nn.Conv2d(CELLS + WIDTH, WIDTH, 1))
            tower = layers[f"{name}_tower"] = nn.Sequential()
            for _ in range(UNITS):
                tower.extend([*convolution(WIDTH, WIDTH, 3, groups=WIDTH), nn.ReLU6(), *convolution(WIDTH, WIDTH)])
            layers[last] = nn.Sequential(nn.Conv2d(WIDTH, outputs, 1))
        super().__init__(9, correlations, layers)

    def _towers(self, *matches: Tensor) -> tuple[Tensor, Tensor]:
        head = self.ban_head
        classes, boxes = head["down_cls"](torch.cat(matches[:2], 1)), head["down_reg"](torch.cat(matches[2:], 1))
        return head["cls_logits"](head["cls_tower"](classes)), head["bbox_pred"](head["bbox_tower"](boxes))
