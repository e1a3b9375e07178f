"""What each of the two ECO trackers sees."""

from collections.abc import Sequence

import torch
from torch import Tensor

from keepsight_trackers.eco.domain import Block
from keepsight_trackers.eco.options import RESNET
from keepsight_trackers.features.colour_names import ColourNames
from keepsight_trackers.features.fhog import Fhog
from keepsight_trackers.features.resnet import load_resnet
from keepsight_trackers.tune import P


class HandCrafted:
    """fHOG in cells of 6 pixels, and colour names in cells of 4."""

    side = 192
    blocks: Sequence[Block] = Block(32, Fhog.channels, 10), Block(48, ColourNames.channels, 4, weight=1.2)

    def __init__(self, device: torch.device) -> None:
        self._fhog, self._names = Fhog(self.side, 6, device), ColourNames(4, device)

    def __call__(self, patches: Tensor, gray: Tensor) -> list[Tensor]:
        return [self._fhog(patches), self._names(patches, gray)]


class Deep:
    def __init__(self, device: torch.device) -> None:
        self.side = side = P("side", 192)
        from keepsight_trackers.weights import Weights
        w = Weights("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807", "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81", "") if P("tv", 0) else RESNET
        self._fhog, self._resnet = Fhog(side, P("hcell", 6), device), load_resnet(w, device)
        L = {"0": Block(side // 4, 64, 16, P("sw", 1.0), 0.375), "2": Block(side // 4, 64, 16, P("sw", 1.0), 0.125), "4": Block(side // 8, 128, P("mc", 32), P("mw", 1.0), 1 / 16), "6": Block(side // 16, 256, P("dc", 64), P("dw", 1.0), 1 / 32)}
        self.blocks = [Block(side // self._fhog.cell, Fhog.channels, 10, P("hw", 1.0)), *(L[k] for k in P("L", "L06")[1:])] + [Block(side // 4, 10, 4, P("cn", 0))] * bool(P("cn", 0))
        self._names = ColourNames(4, device)

    def __call__(self, patches: Tensor, gray: Tensor) -> list[Tensor]:
        return [self._fhog(patches), *self._resnet(patches)] + ([self._names(patches, gray)] if P("cn", 0) else [])
