"""SiamRPN++ (Li et al.) in full, under pysot's names: a stride-8 ResNet-50 with a head on each of three stages."""

import re
from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from keepsight_trackers.siamese.networks.network import (
    ANCHORS,
    BoxNetwork,
    depthwise_correlation,
    from_anchors,
    planes,
)

WIDTH, LEVELS = 256, (2, 3, 4)
MMTRACKING_ANCHORS = (*ANCHORS[:3], (40, 88), (32, 104))
_MMTRACKING_PARTS = {
    "kernel_convs": "conv_kernel",
    "search_convs": "conv_search",
    "head_convs.1.conv": "head.3",
    "head_convs.0": "head",
    ".conv.": ".0.",
    ".bn.": ".1.",
}


def _normed(inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0, gap: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, padding, gap, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    """A block that halves the size is not padded. A stage's first block has a shortcut with a kernel of `skip`."""

    def __init__(self, inputs: int, width: int, stride: int, gap: int, skip: int = 0) -> None:
        super().__init__()
        padding = gap if stride == 1 else 0
        self.conv1, self.bn1 = _normed(inputs, width, 1)
        self.conv2, self.bn2 = _normed(width, width, 3, stride, padding, gap)
        self.conv3, self.bn3 = _normed(width, 4 * width, 1)
        self.downsample = _normed(inputs, 4 * width, skip, stride, padding * (skip > 1), gap) if skip else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        inner = F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(maps))))))
        return F.relu(self.bn3(self.conv3(inner)) + self.downsample(maps))


class Branch(nn.Module):
    """One level's class maps or box maps."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.conv_kernel = _normed(WIDTH, WIDTH, 3).append(nn.ReLU())
        self.conv_search = _normed(WIDTH, WIDTH, 3).append(nn.ReLU())
        self.head = _normed(WIDTH, WIDTH, 1).extend([nn.ReLU(), nn.Conv2d(WIDTH, outputs, 1)])

    def forward(self, search: Tensor, kernels: Tensor) -> Tensor:
        return self.head(depthwise_correlation(self.conv_search(search), kernels))


class SiamRpnR50(BoxNetwork):
    """Its maps are each anchor's background logit, its target logit, and its four offsets."""

    graph, stride, kernel_shape, outputs, cells = "siamrpn-r50", 8, (6 * WIDTH, 5), 6 * len(ANCHORS), 25
    anchors: Tensor

    def __init__(self) -> None:
        super().__init__()
        first, norm = _normed(3, 64, 7, 2)
        self.backbone = nn.Sequential(OrderedDict(conv1=first, bn1=norm, relu=nn.ReLU(), pool=nn.MaxPool2d(3, 2, 1)))
        stages = [(64, 64, 3, 1, 1, 1), (256, 128, 4, 2, 1, 3), (512, 256, 6, 1, 2, 3), (1024, 512, 3, 1, 4, 3)]
        for number, (inputs, width, blocks, stride, gap, skip) in enumerate(stages, 1):
            rest = (Bottleneck(4 * width, width, 1, gap) for _ in range(blocks - 1))
            opening = Bottleneck(inputs, width, stride, max(gap // 2, 1), skip)
            self.backbone.add_module(f"layer{number}", nn.Sequential(opening, *rest))
        self.neck, self.rpn_head, self._branches = nn.ModuleDict(), nn.ModuleDict(), list[tuple[Branch, Branch]]()
        for level in LEVELS:
            self.neck[f"downsample{level}"] = nn.Sequential(OrderedDict(downsample=_normed(128 << level, WIDTH, 1)))
            self._branches.append(pair := (Branch(2 * len(ANCHORS)), Branch(4 * len(ANCHORS))))
            self.rpn_head[f"rpn{level}"] = nn.ModuleDict({"cls": pair[0], "loc": pair[1]})
        self.cls_weight, self.loc_weight = nn.Parameter(torch.zeros(3)), nn.Parameter(torch.zeros(3))
        self.register_buffer("anchors", torch.tensor(ANCHORS).T.float().contiguous())

    def translate(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """pysot's or MMTracking's. Where a checkpoint has no weights for the levels, they count the same."""
        anchors = MMTRACKING_ANCHORS if "head.cls_weight" in tensors else ANCHORS
        known = {"anchors": torch.tensor(anchors).T, "cls_weight": torch.zeros(3), "loc_weight": torch.zeros(3)}
        return known | {_own_name(name): tensor for name, tensor in tensors.items()}

    def template(self, patch: Tensor) -> Tensor:
        levels = zip(self._levels(patch), self._branches, strict=True)
        return torch.cat([branch.conv_kernel(level[..., 4:11, 4:11]) for level, pair in levels for branch in pair], 1)

    def forward(self, patch: Tensor, kernels: Tensor, size: Tensor) -> Tensor:
        shares, levels = iter(kernels.split(WIDTH, 2)), zip(self._levels(patch), self._branches, strict=True)
        maps = [branch(level, next(shares)) for level, pair in levels for branch in pair]
        classes = torch.stack(maps[0::2], -1) @ self.cls_weight.softmax(0)
        boxes = torch.stack(maps[1::2], -1) @ self.loc_weight.softmax(0)
        return torch.cat([classes, boxes], 1).unflatten(0, kernels.shape[:2])

    def candidates(self, maps: Tensor) -> Tensor:
        background, target, offsets = maps.unflatten(-3, (6, len(ANCHORS))).split([1, 1, 4], -4)
        return from_anchors(target - background, offsets, self.anchors)

    def _levels(self, patch: Tensor) -> list[Tensor]:
        maps, levels = self.backbone[:-3](planes(patch)), []
        for stage, neck in zip(list(self.backbone)[-3:], self.neck.values(), strict=True):
            levels.append(neck(maps := stage(maps)))
        return levels


def _own_name(name: str) -> str:
    if name.startswith(("neck.convs.", "head.")):
        name = re.sub(r"^neck\.convs\.(\d)", lambda m: f"neck.downsample{int(m[1]) + 2}.downsample", name)
        name = re.sub(r"^head\.(cls|reg)_heads\.(\d)", lambda m: f"rpn_head.rpn{int(m[2]) + 2}.{m[1]}", name)
        for theirs, ours in _MMTRACKING_PARTS.items():
            name = name.replace(theirs, ours)
    return re.sub(r"^(rpn_)?head\.(?=\w+_weight)", "", name).replace("reg", "loc")
