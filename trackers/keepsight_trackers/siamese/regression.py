"""The tracking loop of every network that regresses boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from keepsight.images import Pixels
from keepsight.values import Box
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.frame import MIN_TARGET_SIDE, Frame
from keepsight_trackers.siamese.dropout import consensus
from keepsight_trackers.siamese.matcher import Matcher, SiameseTarget, choose_fill, lacks_colour
from keepsight_trackers.siamese.networks.network import SEARCH_SIDE, TEMPLATE_SIDE, BoxNetwork, context_side
from keepsight_trackers.siamese.options import RegressionOptions
from keepsight_trackers.stages import Inputs, Runner, State

NUDGES = ((-5, -5), (5, 3), (3, -13), (-11, 7))
"""Where the first frame is searched from to calibrate, in pixels of the search patch."""
MOST_BIAS = 1.5
PUBLISHED_LEAST_SIDE = 10
NEAR = 28
"""How far from a hint, in pixels of the search patch, a candidate may lie."""


@dataclass(kw_only=True, eq=False)
class RegressionTarget(SiameseTarget):
    """A network has its own idea of an object's extent, and the error would compound from frame to frame."""

    bias: tuple[float, float] = (1.0, 1.0)
    """The first box's width and height over what the network made of them."""
    first: Box | None = None
    """The published loop takes the first box's middle to be half a pixel up and left, and no later one's."""


class Proposal(NamedTuple):
    """A box as the network gave it. `trust` is its probability, less the penalty for a change of size or shape.

    `peak` is its logit above an absent target's. Most networks give a probability over 0.9 even to a covered target.
    """

    box: Box
    peak: float
    trust: float


class Proposals(NamedTuple):
    """The best of the whole search, and the best at a hinted place."""

    best: Proposal
    near: Proposal


class Regression(Algorithm[RegressionTarget]):
    """Scores each candidate by its probability, its likeness in size and shape, and its nearness."""

    seen_above, later_share, unseen_growth = 0.36, 0.8, 1.3

    def __init__(self, options: RegressionOptions, runner: Runner) -> None:
        self._matcher, self._runner, self._tuning = Matcher(options, runner), runner, options.tuning
        self._network = network = cast(BoxNetwork, self._matcher.network)
        grid, hann = network.grid(network.cells, torch.device("cpu")).numpy(), np.hanning(network.cells)
        self._window = runner.constant(self._tuning.window * np.outer(hann, hann))
        self._grid = runner.constant(np.concatenate([0 * grid[:1], grid, 0 * grid]))

    def start(self, frame: Frame, box: Box) -> RegressionTarget:
        target = RegressionTarget(row=self._runner.new_row(), fill=choose_fill(frame, box))
        target.first = box if self._tuning.as_published else None
        view = _as_meant(View(target, frame, box))
        patches = [self._crop(view, TEMPLATE_SIDE, gray=gray) for gray in (False, True)]
        self._runner.run(self._matcher.remember, [view], lambda _: (*patches, _size(view.box)))
        if not self._tuning.as_published:
            step = context_side(box.width, box.height) / TEMPLATE_SIDE
            found = self.propose([View(target, frame, box.moved(step * x, step * y)) for x, y in NUDGES], [box] * 4)
            sizes = np.mean([each.near.box[2:] for each in found], 0)
            wide, tall = (box[2:] / sizes).clip(1 / MOST_BIAS, MOST_BIAS).tolist()
            target.bias = wide, tall
        return target

    def locate(self, views: Sequence[View[RegressionTarget]]) -> list[Estimate]:
        estimates = []
        for view, (best, _) in zip(views, self.propose(views, [view.box for view in views]), strict=True):
            rate = self._tuning.size_rate * best.trust
            estimates.append(Estimate(self.resized(view.frame, view.box, best.box, rate), best.peak))
        return estimates

    def learn(self, views: Sequence[View[RegressionTarget]]) -> None:
        """A template stays as the first frame made it."""

    def propose(self, views: Sequence[View[RegressionTarget]], hints: Sequence[Box]) -> list[Proposals]:
        """What the network sees around each view's box, and at its hint."""
        views = [_as_meant(view) for view in views]
        hinted = dict(zip(views, hints, strict=True))
        picks = self._runner.run(self._search, views, lambda view: self._cut(view, hinted[view])).astype(float)
        return [
            Proposals(*(self._join(view, passes) for passes in each)) for view, each in zip(views, picks, strict=True)
        ]

    def resized(self, frame: Frame, old: Box, new: Box, rate: float) -> Box:
        """A box at the middle of `new`, whose size has gone that share of the way from the size of `old`."""
        least = PUBLISHED_LEAST_SIDE if self._tuning.as_published else MIN_TARGET_SIDE
        sides = zip(old[2:], new[2:], (frame.width, frame.height), strict=True)
        width, height = (max(min(was + rate * (now - was), most), least) for was, now, most in sides)
        return frame.nearest(Box.from_center(*new.center, width, height))

    def _crop(self, view: View[RegressionTarget], side: int, *, gray: bool) -> Pixels:
        (x, y), span = view.box.center, context_side(*view.box[2:]) * side / TEMPLATE_SIDE
        region = Box.from_center(x, y, span, span)
        if self._tuning.as_published:
            span = round(span)
            region = Box(math.floor(x - span / 2), math.floor(y - span / 2), span, span)
        patch = view.target.patch(view.frame, region, side, gray=gray)
        return np.asarray(cv2.cvtColor(patch, cv2.COLOR_BGR2RGB), np.uint8) if self._tuning.rgb else patch

    def _cut(self, view: View[RegressionTarget], hint: Box) -> Inputs:
        width, height = _size(view.box) / view.target.bias
        expected = np.log([context_side(width, height), width / height], dtype=np.float32)
        place = np.subtract(hint.center, view.box.center) * TEMPLATE_SIDE / context_side(*view.box[2:])
        gray = lacks_colour(view.frame, view.box)
        return self._crop(view, SEARCH_SIDE, gray=gray), np.array(gray, np.int32), expected, place.astype(np.float32)

    def _search(self, state: State, patch: Tensor, gray: Tensor, expected: Tensor, hint: Tensor) -> Tensor:
        """(n, 2, passes, 6): logit, x, y, width, height and trust of the best candidate, and of the best at the hint.

        penalty = exp(−k·(max(s, 1/s)·max(r, 1/r) − 1)), for changes s of scale and r of aspect ratio.
        """
        found = self._network.candidates(self._matcher.maps(state, patch[:, None], gray)) + self._grid
        logit, _, _, width, height = found.unbind(2)
        margin, (scale, shape) = (width + height) / 2, expected[..., None, None, None, None].unbind(1)
        change = (((width + margin) * (height + margin)).log() / 2 - scale).abs() + (
            (width / height).log() - shape
        ).abs()
        trust = logit.sigmoid() * (-self._tuning.penalty * change.expm1()).exp()
        remoteness = (self._grid[1:3] - hint[..., None, None, None]).square().sum(1, keepdim=True) / NEAR**2
        ranks = torch.add(self._window, trust, alpha=1 - self._tuning.window), trust - remoteness.square()
        winners = torch.stack(ranks, 2).flatten(3).argmax(3)
        table = torch.cat([found, trust[:, :, None]], 2).flatten(3)
        return table.take_along_dim(winners[:, :, None], 3).permute(0, 3, 1, 2)

    def _join(self, view: View[RegressionTarget], passes: NDArray[np.float64]) -> Proposal:
        boxes = np.column_stack([passes[:, 1:3] - passes[:, 3:5] / 2, passes[:, 3:5]])
        logit, x, y, width, height, trust = passes[consensus(boxes, passes[:, 0].tolist())].tolist()
        step, (wide, tall) = context_side(*view.box[2:]) / TEMPLATE_SIDE, view.target.bias
        box = Box.from_center(*view.box.center, max(width, 1) * wide * step, max(height, 1) * tall * step)
        return Proposal(box.moved(x * step, y * step), logit - self._network.absent_logit, trust)


def _as_meant(view: View[RegressionTarget]) -> View[RegressionTarget]:
    return view._replace(box=view.box.moved(-0.5, -0.5)) if view.box == view.target.first else view


def _size(box: Box) -> NDArray[np.float32]:
    """In pixels of a patch that is cut around it."""
    return np.array(box[2:], np.float32) * np.float32(TEMPLATE_SIDE / context_side(box.width, box.height))
