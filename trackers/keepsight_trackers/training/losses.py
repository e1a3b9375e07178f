"""How far a network's maps are from a pair's box."""

import torch
import torch.nn.functional as F
from torch import Tensor

from keepsight_trackers.siamese.networks.network import BoxNetwork

BOX_WEIGHT, RANK_WEIGHT = 2.5, 0.3


def box_loss(network: BoxNetwork, maps: Tensor, boxes: Tensor, present: Tensor) -> Tensor:
    """GIoU near the target's middle, and a score trained to be each box's overlap (quality focal loss).

    `maps` is (n, outputs, cells, cells), `boxes` (n, 4), and `present` (n,) is 0 where the template is another's.
    """
    logits, moves, sizes = network.candidates(maps).split([1, 2, 2], 1)
    grid = network.grid(maps.shape[-1], maps.device)
    middle, size = boxes[..., None, None, None].chunk(2, 1)
    distance = ((grid - middle) / (0.3 * size).clamp(min=0.85 * network.stride)).square().sum(1, keepdim=True)
    near = ((distance < 1) * present.view(-1, 1, 1, 1, 1)).expand_as(logits)
    overlap, generalised = _overlaps(grid + moves, sizes, middle, size)

    positives, quality = near.sum().clamp(min=1), near * overlap.detach()
    errors = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    scores = (errors * (logits.sigmoid() - quality).square()).sum() / positives
    # The target must also outscore the rest of its own patch, which is all that a tracker asks.
    ranks = logits.flatten(1).logsumexp(1) - (logits + (near - 1) * 30).flatten(1).logsumexp(1)
    return scores + BOX_WEIGHT * (near * (1 - generalised)).sum() / positives + RANK_WEIGHT * (present * ranks).mean()


def response_loss(maps: Tensor, boxes: Tensor, stride: int) -> Tensor:
    """SiamFC's logistic loss: cells within two of the target's are positive, and the two classes weigh the same."""
    steps = torch.arange(maps.shape[-1], device=maps.device) - maps.shape[-1] // 2
    across, down = (steps - boxes[:, :2, None] / stride).abs().unbind(1)
    near = (across[:, None, :] + down[:, :, None] <= 2).float()
    weights = near / near.sum().clamp(min=1) + (1 - near) / (1 - near).sum()
    return F.binary_cross_entropy_with_logits(maps[:, 0], near, weights, reduction="sum") / 2


def _overlaps(middle: Tensor, size: Tensor, true_middle: Tensor, true_size: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and GIoU, with x and y along axis 1."""
    lows, highs = (middle - size / 2, true_middle - true_size / 2), (middle + size / 2, true_middle + true_size / 2)
    shared = _area((torch.minimum(*highs) - torch.maximum(*lows)).clamp(min=0))
    union, hull = _area(size) + _area(true_size) - shared, _area(torch.maximum(*highs) - torch.minimum(*lows))
    return shared / union, shared / union - (hull - union) / hull


def _area(size: Tensor) -> Tensor:
    return size[:, :1] * size[:, 1:]
