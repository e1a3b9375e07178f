"""Training the encoders that join a dropout's passes, on a frozen network and with its own loss."""

from collections.abc import Sequence
from typing import Any, get_args

import torch
from torch import Tensor, nn

from keepsight_trackers.siamese.dropout import Encoder, draw_masks
from keepsight_trackers.siamese.matcher import fingerprint
from keepsight_trackers.siamese.networks.network import SEARCH_SIDE, BoxNetwork, Network
from keepsight_trackers.siamese.options import Dropout
from keepsight_trackers.training.lessons import SMALL_SIDE, Course
from keepsight_trackers.training.losses import box_loss, response_loss

RATE = 2e-3


class EncoderCourse(Course):
    """One encoder for each kind of dropout, all from the same pairs."""

    uses, occluded = 3, 0.6

    def __init__(self, network: Network) -> None:
        super().__init__()
        kinds = [kind for kind in get_args(Dropout) if kind != "none"]
        self._encoders = [Encoder(draw_masks(kind, *network.kernel_shape), network.outputs) for kind in kinds]
        self.network, self.encoders = network, nn.ModuleDict(dict(zip(kinds, self._encoders, strict=True)))

    def search_side(self, done: float) -> int:
        return SMALL_SIDE if isinstance(self.network, BoxNetwork) else SEARCH_SIDE

    def rates(self) -> list[dict[str, Any]]:
        return [{"params": list(self.encoders.parameters()), "lr": RATE}]

    def study(self, template: Tensor, search: Tensor, size: Tensor) -> Sequence[Tensor]:
        kernels = self.network.template(template)[:, None]
        masked = [kernels * encoder.masks for encoder in self._encoders]
        maps: Tensor = self.network(search, torch.cat(masked, 1), size)
        return maps.split([each.shape[1] for each in masked], 1)

    def loss(self, box: Tensor, *studied: Tensor) -> Tensor:
        joined = (encoder(maps) for encoder, maps in zip(self._encoders, studied, strict=True))
        if isinstance(self.network, BoxNetwork):
            losses = [box_loss(self.network, maps, box, torch.ones_like(box[:, 0])) for maps in joined]
        else:
            losses = [response_loss(maps, box, self.network.stride) for maps in joined]
        return torch.stack(losses).mean()

    def learned(self) -> dict[str, Tensor]:
        return {"network": fingerprint(self.network), **self.encoders.state_dict()}
