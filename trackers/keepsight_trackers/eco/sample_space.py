"""ECO's model of past samples: the means and weights of a Gaussian mixture, kept small by merging.

There is one slot more than there are components. A newcomer takes the free slot, and then a slot is freed again,
by dropping a component that has faded or else by merging the closest two.
"""

import torch
from torch import Tensor

from keepsight_trackers.stages import State


class SampleSpace:
    """Keeps `samples` (targets, slots, size), their `weights` (targets, slots) and their inner products `gram`."""

    def __init__(self, components: int, rate: float, *, merge: bool, device: torch.device) -> None:
        self._slots, self._rate, self._merge = components + 1, rate, merge
        # A sample has faded once it is older than 2L others. The half keeps rounding from deciding that.
        self._faded = rate * (1 - rate) ** (2 * components + 0.5)
        self._eye = torch.eye(self._slots, device=device)
        self._not_pairs = torch.full_like(self._eye, torch.inf).tril()

    def start(self, state: State, sample: Tensor) -> None:
        """Begin with one sample (targets, size), of weight 1."""
        first = self._eye[0].expand(len(sample), -1)
        state["samples"] = first[:, :, None] * sample[:, None]
        state["weights"] = first.clone()
        state["gram"] = first[:, :, None] * first[:, None] * sample.square().sum(1)[:, None, None]

    def add(self, state: State, sample: Tensor) -> None:
        """Give a new sample (targets, size) the learning rate as its weight."""
        samples, weights = state["samples"], state["weights"]
        free = weights.argmin(1, keepdim=True)
        self._put(samples, free, sample)
        weights = (weights * (1 - self._rate)).scatter_(1, free, self._rate)
        if self._merge:
            state["gram"], weights = self._merge_or_drop(samples, weights, self._gram(state, samples, free, sample))
        else:
            weights.scatter_(1, weights.argmin(1, keepdim=True), 0)
        state["samples"], state["weights"] = samples, weights

    def shares(self, state: State) -> Tensor:
        """The weights π, which sum to 1. The stored ones are never rescaled, so a newcomer is never the lightest."""
        return state["weights"] / state["weights"].sum(1, keepdim=True)

    def _gram(self, state: State, samples: Tensor, slot: Tensor, sample: Tensor) -> Tensor:
        """The inner products, with those of the sample that has just been put in `slot`."""
        products, here = sample[:, None] @ samples.mT, self._eye[slot]
        return state["gram"].lerp(products, here.mT).lerp_(products.mT, here)

    def _merge_or_drop(self, samples: Tensor, weights: Tensor, gram: Tensor) -> tuple[Tensor, Tensor]:
        """Free one slot, changing `samples` in place. Returns the new inner products and weights."""
        norms = gram.diagonal(dim1=1, dim2=2)
        distances = (norms[:, None] + norms[:, :, None]).sub_(gram, alpha=2).add_(self._not_pairs)
        closest = distances.flatten(1).argmin(1, keepdim=True)
        least, lightest = weights.min(1, keepdim=True)
        merging = least >= self._faded
        kept, freed = closest // self._slots, torch.where(merging, closest % self._slots, lightest)
        moved = weights.gather(1, freed) * merging
        weights = weights.scatter_add(1, kept, moved)
        share = (moved / weights.gather(1, kept)).nan_to_num_(0)
        self._put(samples, kept, self._take(samples, kept).lerp_(self._take(samples, freed), share))
        # The merge is a linear map of the samples, so the same map gives their new inner products.
        into = self._eye[kept]
        mixing = torch.addcmul(self._eye, into.mT, (self._eye[freed] - into) * share[:, None])
        return mixing @ gram @ mixing.mT, weights.scatter_(1, freed, 0)

    def _take(self, samples: Tensor, slot: Tensor) -> Tensor:
        return samples.flatten(0, 1).index_select(0, self._flat(slot))

    def _put(self, samples: Tensor, slot: Tensor, sample: Tensor) -> None:
        samples.flatten(0, 1).index_copy_(0, self._flat(slot), sample)

    def _flat(self, slot: Tensor) -> Tensor:
        """Indexes of whole rows, which copy many times faster than `gather` and `scatter` do."""
        return torch.arange(0, len(slot) * self._slots, self._slots, device=slot.device).add_(slot.view(-1))
