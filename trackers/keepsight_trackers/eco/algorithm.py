"""ECO's three verbs: the geometry on the host, and the stages that run on the device."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from keepsight.values import Box
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.eco.domain import Domain
from keepsight_trackers.eco.factorization import FirstFrame, covariance, principal_components, project
from keepsight_trackers.eco.options import EcoHcOptions
from keepsight_trackers.peak import PeakFinder
from keepsight_trackers.eco.penalty import gaussian_label, squared_penalty
from keepsight_trackers.eco.sample_space import SampleSpace
from keepsight_trackers.eco.training import energy, train
from keepsight_trackers.features.colour_names import ColourNames, is_gray
from keepsight_trackers.features.fhog import Fhog
from keepsight_trackers.frame import Frame
from keepsight_trackers.scale_filter import ScaledTarget, ScaleFilter
from keepsight_trackers.stages import Inputs, Runner, State, TensorTarget
from keepsight_trackers.tune import P


class Block(NamedTuple):
    """One feature map: its cell's side in pixels, and its channels before and after projection."""

    cell: int
    channels: int
    projected: int
    gain: float = 1.0
    centre: float = 0.5


@dataclass(kw_only=True, eq=False)
class EcoTarget(ScaledTarget):
    """The host's part of a target."""

    share: tuple[float, float]
    """The box's width and height as shares of the sample's."""
    gray: bool = False
    found: tuple[float, float, int] = (0, 0, 0)
    """Where `locate` last found it: x and y within the sample, in periods, and which of the searched sizes."""
    places: list[tuple[float, float]] = field(default_factory=list)
    """Where it lies in each sample that waits for the next training."""

    def region(self, box: Box) -> Box:
        """The part of the frame that is sampled around a box."""
        return Box.from_center(*box.center, box.width / self.share[0], box.height / self.share[1])


class Eco(Algorithm[EcoTarget]):
    """ECO on whatever feature maps a subclass extracts from a square sample of `side` pixels."""

    def __init__(self, options: EcoHcOptions, runner: Runner, side: int, blocks: Sequence[Block]) -> None:
        self._options, self._runner, self._side = options, runner, side
        self._blocks = [block if options.factorize else block._replace(projected=block.channels) for block in blocks]
        self._domain = Domain([side // b.cell for b in blocks], [b.projected for b in self._blocks], runner, [b.gain for b in blocks], [b.centre for b in blocks])
        self._peaks = PeakFinder(self._domain.finest, runner)
        self._space = SampleSpace(options.samples, options.learning_rate, merge=options.mixture, device=runner.device)
        self._scale_filter = ScaleFilter(runner) if options.scale == "filter" else None
        self._sizes = [1.02**step for step in (0, -1, 1, -2, 2)] if options.scale == "search" else [1.0]

    @abstractmethod
    def features(self, patches: Tensor, gray: Tensor) -> list[Tensor]:
        """BGR uint8 (n, side, side, 3) and int32 (n) -> each block's map (n, channels, cells, cells)."""

    def start(self, frame: Frame, box: Box) -> EcoTarget:
        span = max(self._options.search_factor * math.sqrt(box.width * box.height), P("minspan", 32))
        a = (box.width / box.height) ** P("aniso", 0.0)
        share = min(box.width / span / a, 0.7), min(box.height / span * a, 0.7)
        target = EcoTarget(row=self._runner.new_row(), share=share)
        view = View(target, frame, box)
        patch = frame.patch(target.region(box), self._side, self._side)
        target.gray = is_gray(patch)
        sample = patch, np.array(target.gray, np.int32)

        [covariances] = self._runner.run(self._covariances, [view], lambda _: sample)
        matrices = np.split(covariances, np.cumsum([block.channels**2 for block in self._blocks])[:-1])
        projections = [
            principal_components(matrix.reshape(block.channels, -1), block.projected)
            for matrix, block in zip(matrices, self._blocks, strict=True)
        ]
        label = gaussian_label(self._domain.finest, math.sqrt(share[0] * share[1]) / P("sig", 16))[None]
        penalties = [squared_penalty(cells, *share, P("edge", 0.01))[None] for cells in self._domain.cells]
        self._runner.run(self._start, [view], lambda _: (*sample, label, *projections, *penalties))
        target.cg_iterations = P("gn", 10) * P("cg0", 15)
        if self._scale_filter:
            self._scale_filter.start(view)
        return target

    def locate(self, views: Sequence[View[EcoTarget]]) -> list[Estimate]:
        moved, peaks = [], []
        for view, probes in zip(views, self._runner.run(self._locate, views, self._cut).tolist(), strict=True):
            peak, _, x, y, size = max((peak, -size, x, y, size) for size, (peak, x, y) in enumerate(map(self._peaks.refine, probes)))
            view.target.found = x, y, size
            region = view.target.region(view.box.scaled(self._sizes[size]))
            box = view.frame.resized(view.box, self._sizes[size]).moved(x * region.width, y * region.height)
            moved.append(View(view.target, view.frame, view.frame.nearest(box)))
            peaks.append(peak)
        boxes = self._scale_filter.resize(moved) if self._scale_filter else [view.box for view in moved]
        return [Estimate(box, peak) for box, peak in zip(boxes, peaks, strict=True)]

    def learn(self, views: Sequence[View[EcoTarget]]) -> None:
        if self._scale_filter:
            self._scale_filter.learn(views)
        self._runner.run(self._keep, views, lambda view: (np.array(view.target.found[2]), np.array(len(view.target.places))))
        due = []
        for view in views:
            view.target.places.append(view.target.found[:2])
            if len(view.target.places) == self._options.train_every:
                due.append(view)
        self._runner.run(self._train, due, lambda view: (np.array(view.target.places, np.float32),))
        for view in due:
            view.target.places.clear()
            view.target.cg_iterations += self._options.cg_steps

    def _cut(self, view: View[EcoTarget]) -> Inputs:
        region = view.target.region(view.box)
        patches = [view.frame.patch(region.scaled(size), self._side, self._side) for size in self._sizes]
        return np.array(patches), np.full(len(patches), view.target.gray, np.int32)

    def _covariances(self, state: State, patch: Tensor, gray: Tensor) -> Tensor:
        return torch.cat([covariance(block).flatten(1) for block in self.features(patch, gray)], 1)

    def _start(self, state: State, patch: Tensor, gray: Tensor, label: Tensor, *per_block: Tensor) -> None:
        projections, penalties = per_block[: len(self._blocks)], per_block[len(self._blocks) :]
        spectra = self._domain.transform([(block * _gain(block)).contiguous() for block in self.features(patch, gray)])
        problem = FirstFrame(self._domain, spectra, label, penalties)
        state["filter"], learned = problem.solve(projections, P("gn", 10), P("cg0", 15), joint=self._options.factorize)
        for block, (projection, penalty) in enumerate(zip(learned, penalties, strict=True)):
            state[f"projection_{block}"], state[f"penalty_{block}"] = projection, penalty
        sample = self._domain.join([project(p, spectrum) for p, spectrum in zip(learned, spectra, strict=True)])
        self._space.start(state, sample)
        state["label"], state["energy"] = label, energy(sample)
        state["waiting"] = sample.new_zeros(len(sample), self._options.train_every, sample.shape[1])
        state["direction"], state["residual"] = torch.zeros_like(sample), torch.zeros_like(sample)
        state["rho"] = sample.new_zeros(len(sample), 1)

    def _locate(self, state: State, patches: Tensor, gray: Tensor) -> Tensor:
        """(targets, sizes, side, side, 3) -> the peak's probe at each size, (targets, sizes, 10)."""
        sizes = len(self._sizes)

        def each_size(value: Tensor) -> Tensor:
            return value.repeat_interleave(sizes, 0) if sizes > 1 else value

        maps = [
            project(each_size(state[f"projection_{b}"]), block).mul_(_gain(block))
            for b, block in enumerate(self.features(patches.flatten(0, 1), gray.flatten()))
        ]
        spectra = self._domain.transform(maps)
        state["sample"] = self._domain.join(spectra).view(len(patches), sizes, -1)
        score = self._domain.convolve(self._domain.split(each_size(state["filter"])), spectra)
        return self._peaks.probe(score).view(len(patches), sizes, -1)

    def _keep(self, state: State, size: Tensor, slot: Tensor) -> None:
        """The sample in which the target was found is also the one to learn from."""
        waiting, targets = state["waiting"], torch.arange(len(slot), device=slot.device)
        sample = state["sample"].flatten(0, 1).index_select(0, size.add(targets, alpha=len(self._sizes)))
        waiting.flatten(0, 1).index_copy_(0, slot.add(targets, alpha=waiting.shape[1]), sample)
        state["waiting"] = waiting

    def _train(self, state: State, places: Tensor) -> None:
        newest = state["waiting"].clone()
        self._domain.shift(newest, places)
        for sample in newest.unbind(1):
            self._space.add(state, sample)
        train(state, self._domain, newest[:, -1], self._options.learning_rate, self._options.cg_steps)


def _gain(block: Tensor) -> Tensor:
    """(n, 1, 1, 1): the factor that gives a map (n, channels, cells, cells) a mean square of 1."""
    norm = torch.linalg.vector_norm(block, dim=(1, 2, 3), keepdim=True)
    return math.sqrt(block[0].numel()) / norm.clamp_min_(1e-6)
