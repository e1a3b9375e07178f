"""What each of the two ECO trackers sees."""

from collections.abc import Sequence

import torch
from torch import Tensor

from keepsight_trackers.eco.domain import Block
from keepsight_trackers.eco.options import RESNET
from keepsight_trackers.features.colour_names import ColourNames
from keepsight_trackers.features.fhog import Fhog
from keepsight_trackers.features.resnet import load_resnet


class HandCrafted:
    """fHOG in cells of 6 pixels, and colour names in cells of 4."""

    side = 192
    blocks: Sequence[Block] = Block(32, Fhog.channels, 10), Block(48, ColourNames.channels, 4, weight=1.2)

    def __init__(self, device: torch.device) -> None:
        self._fhog, self._names = Fhog(self.side, 6, device), ColourNames(4, device)

    def __call__(self, patches: Tensor, gray: Tensor) -> list[Tensor]:
        """BGR uint8 (n, side, side, 3), and 1 in int32 (n) for gray video -> each block's (n, channels, N, N)."""
        return [self._fhog(patches), self._names(patches, gray)]


class Deep(HandCrafted):
    """The same, and ResNet-18's stem and second stage. Weighed higher, those make the filter cling to the ground."""

    blocks = (
        Block(32, Fhog.channels, 10, weight=0.7),
        Block(48, ColourNames.channels, 4, weight=0.85),
        Block(48, 64, 16, weight=0.43, centre=3 / 8),
        Block(24, 128, 32, weight=0.43, centre=1 / 16),
    )

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._resnet = load_resnet(RESNET, device)

    def __call__(self, patches: Tensor, gray: Tensor) -> list[Tensor]:
        return [*super().__call__(patches, gray), *self._resnet(patches)]
