"""Training `siamrpn`: from ImageNet's MobileNet, on boxes, with NanoTrack v3's features as a guide."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from keepsight_trackers.features.resnet import DEVIATION, MEAN
from keepsight_trackers.siamese.checkpoints import fill, read_tensors
from keepsight_trackers.siamese.networks.mobilenet import mobilenet
from keepsight_trackers.siamese.networks.network import SEARCH_SIDE, fold_norms, planes
from keepsight_trackers.siamese.networks.siamrpn import LEVEL, SiamRpn
from keepsight_trackers.siamese.published import MOBILENET
from keepsight_trackers.training.lessons import SMALL_SIDE, Course
from keepsight_trackers.training.losses import box_loss

HEAD_RATE, BACKBONE_RATE = 3e-3, 8e-3
"""The backbone's is a share of each tensor's spread, since folded norms leave them on very different scales."""
GUIDE_WEIGHT = 2.5
SMALL_UNTIL = 0.9
_TIMM_ORDER = ("conv_stem", "conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3")


class NetworkCourse(Course):
    """`guide` is a backbone whose features the network's own are drawn towards. None of its weights are copied."""

    uses, occluded = 2, 0.25

    def __init__(self, network: SiamRpn, guide: nn.Module | None, pace: float) -> None:
        super().__init__()
        if guide:
            fold_norms(guide)
        self.network, self.guide, self._pace = network, guide, pace
        self.to_guide = nn.Conv2d(2 * LEVEL, 96, 1)
        self.standardise = nn.BatchNorm2d(96, affine=False, momentum=0.02)
        self.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # torch omits this form

    def search_side(self, done: float) -> int:
        return SMALL_SIDE if done < SMALL_UNTIL else SEARCH_SIDE

    def rates(self) -> list[dict[str, Any]]:
        head, groups = list(self.to_guide.parameters()), []
        for name, tensor in self.network.named_parameters():
            if name.startswith(("middle", "late")):
                spread = max(float(tensor.detach().std()), 0.05)
                groups.append({"params": [tensor], "lr": self._pace * BACKBONE_RATE * spread, "weight_decay": 0})
            elif not name.startswith("early"):
                head.append(tensor)
        return [*groups, {"params": head, "lr": self._pace * HEAD_RATE, "weight_decay": 0.02}]

    def study(self, template: Tensor, search: Tensor, size: Tensor) -> Sequence[Tensor]:
        guidance = [self.standardise(self.guide(planes(search)))] if self.guide else []
        return self.network.stem(template), self.network.stem(search), size, *guidance

    def loss(self, box: Tensor, *studied: Tensor) -> Tensor:
        template, search, size, *guidance = studied
        network, count = self.network, len(box)
        kernels, levels = network.kernels(network.levels(template)), network.levels(search)
        # A quarter of the patches are searched again, for a neighbour's target, which they do not hold.
        order = torch.arange(count + count // 4, device=box.device)
        patches, templates = order % count, (order + (order >= count)) % count
        maps = network.head(levels[patches], kernels[templates, None], size[templates])[:, 0]
        guided = sum(F.mse_loss(self.to_guide(levels), each) for each in guidance)
        return box_loss(network, maps, box[patches], (order < count).float()) + GUIDE_WEIGHT * guided

    def learned(self) -> dict[str, Tensor]:
        return self.network.state_dict()


def untrained_network() -> SiamRpn:
    """ImageNet's backbone under a random head that starts with anchor-sized boxes and low scores."""
    path, backbone = MOBILENET.fetch(), mobilenet(8, excite_first=False)
    timm = read_tensors(path)
    blocks = sorted({name[: len("blocks.0.0.")] for name in timm if name.startswith("blocks.")})
    first = ("conv_dw", "bn1", "se.conv_reduce", "se.conv_expand", "conv_pw", "bn2")
    for prefix, block in zip(["", *blocks], backbone, strict=False):
        names = [name for name in (first if prefix == blocks[0] else _TIMM_ORDER) if f"{prefix}{name}.weight" in timm]
        layers = [layer for layer in block.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        for name, layer in zip(names, layers, strict=True):
            fill(layer, {key.removeprefix(f"{prefix}{name}."): value for key, value in timm.items()}, path)
    network = SiamRpn(backbone)
    with torch.no_grad():
        # timm's first layer takes standardised RGB.
        weight, bias = list(network.early.parameters())[:2]
        mean, deviation = torch.tensor([MEAN, DEVIATION])[..., None, None]
        bias.add_((weight * (0.5 - mean) / deviation).sum((1, 2, 3)))
        weight.copy_((weight / (2 * deviation)).flip(1))
        weight, bias = network.last.parameters()
        weight.mul_(0.05)
        bias.zero_()[: len(bias) // 5] = -4
    return network
