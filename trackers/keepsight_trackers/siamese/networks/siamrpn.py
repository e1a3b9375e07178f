"""The bundled network: SiamRPN++'s levels, depthwise correlation and anchors, on a MobileNet."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from keepsight_trackers.siamese.networks.mobilenet import convolution, mobilenet
from keepsight_trackers.siamese.networks.network import (
    ANCHORS,
    BoxNetwork,
    depthwise_correlation,
    fold_norms,
    from_anchors,
    pixelwise_correlation,
    planes,
)

LEVEL, WIDTH, KERNEL = 48, 64, 5
"""Channels of each of the two levels and of the head, and the side of the template's kernels in cells."""
EARLY, MIDDLE = 4, 7
"""Where the backbone's stride-8 features and its first level are taken."""


class SiamRpn(BoxNetwork):
    """Its maps are a logit and four offsets for each anchor. Training leaves `early` as ImageNet made it."""

    graph, stride, kernel_shape, outputs, cells = "siamrpn", 16, (2 * LEVEL, KERNEL), 5 * len(ANCHORS), 16
    absent_logit = -5.5
    anchors: Tensor

    def __init__(self, backbone: nn.Sequential | None = None) -> None:
        """`backbone` has the weights to start training from, and takes BGR from -1 to 1."""
        super().__init__()
        backbone = backbone or mobilenet(8, excite_first=False)
        fold_norms(backbone)
        self.early, self.middle, self.late = backbone[:EARLY], backbone[EARLY:MIDDLE], backbone[MIDDLE:]
        self.detail = nn.Sequential(*convolution(24, 32, 3, 2), nn.ReLU())
        self.first_level = nn.Sequential(*convolution(32 + 40, LEVEL))
        self.second_level = nn.Sequential(*convolution(48, LEVEL))
        self.to_kernels = nn.Sequential(*convolution(2 * LEVEL, 2 * LEVEL, 3, groups=2 * LEVEL))
        self.from_channels = nn.Sequential(*convolution(2 * LEVEL, WIDTH))
        self.from_cells = nn.Sequential(*convolution(KERNEL**2, WIDTH))
        self.from_search = nn.Sequential(*convolution(2 * LEVEL, WIDTH))
        self.from_size = nn.Linear(2, WIDTH)
        self.tower = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, k, padding="same", groups=WIDTH), *convolution(WIDTH, WIDTH))
            for k in (3, 5, 3, 3)
        )
        self.last = nn.Conv2d(WIDTH, 5 * len(ANCHORS), 1)
        self.register_buffer("anchors", torch.tensor(ANCHORS).T.float().contiguous())

    def template(self, patch: Tensor) -> Tensor:
        return self.kernels(self.levels(self.stem(patch)))

    def forward(self, patch: Tensor, kernels: Tensor, size: Tensor) -> Tensor:
        return self.head(self.levels(self.stem(patch)), kernels, size)

    def candidates(self, maps: Tensor) -> Tensor:
        logits, offsets = maps.unflatten(-3, (5, len(ANCHORS))).split([1, 4], -4)
        return from_anchors(logits, offsets, self.anchors)

    def stem(self, patch: Tensor) -> Tensor:
        """(n, 24, side / 8, side / 8)."""
        return self.early(planes(patch) / 127.5 - 1)

    def levels(self, stem: Tensor) -> Tensor:
        """Both levels, stacked: (n, 96, side / 16, side / 16)."""
        middle = self.middle(stem)
        first = self.first_level(torch.cat([self.detail(stem), middle], 1))
        return torch.cat([first, self.second_level(self.late(middle))], 1)

    def kernels(self, levels: Tensor) -> Tensor:
        """The template's middle cells, which cover the box: (n, 96, 5, 5)."""
        middle = slice(4 - KERNEL // 2, 5 + KERNEL // 2)
        return (levels + self.to_kernels(levels))[..., middle, middle]

    def head(self, levels: Tensor, kernels: Tensor, size: Tensor) -> Tensor:
        """Unlike SiamRPN++'s, it also sees each template cell's matches, the search features and the box's shape."""
        channels = self.from_channels(depthwise_correlation(levels, kernels, KERNEL // 2))
        matches = channels + self.from_cells(pixelwise_correlation(levels, kernels))
        shared = self.from_search(levels) + self.from_size((size / 64).log())[..., None, None]
        maps = F.relu(matches.unflatten(0, kernels.shape[:2]) + shared[:, None]).flatten(0, 1)
        for unit in self.tower:
            maps = F.relu(maps + unit(maps))
        return self.last(maps).unflatten(0, kernels.shape[:2])
