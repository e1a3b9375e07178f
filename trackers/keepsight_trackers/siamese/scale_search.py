"""SiamFC's tracking loop: the response's peak gives the place, and the best of three scales the size."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from keepsight.images import Pixels
from keepsight.values import Box
from keepsight_trackers.algorithm import Algorithm, Estimate, View
from keepsight_trackers.frame import Frame
from keepsight_trackers.siamese.dropout import consensus
from keepsight_trackers.siamese.matcher import Matcher, SiameseTarget, choose_fill, lacks_colour
from keepsight_trackers.siamese.networks.network import SEARCH_SIDE, TEMPLATE_SIDE, context_side
from keepsight_trackers.siamese.options import SiamFcOptions
from keepsight_trackers.stages import Inputs, Runner, State

SCALES = (1.0, 1 / 1.0375, 1.0375)
SCALE_RATE, WINDOW = 0.59, 0.176
PUBLISHED_PENALTY, SCALE_PENALTY = 0.0255, 0.019
"""On a change of scale. With the first, which `recover=false` keeps, the box lags far behind a receding target."""
ENLARGEMENT = 16


class ScaleSearch(Algorithm[SiameseTarget]):
    """The aspect ratio never changes."""

    def __init__(self, options: SiamFcOptions, runner: Runner) -> None:
        self._matcher, self._runner = Matcher(options, runner), runner
        cells = self._matcher.network.cells
        self._side = ENLARGEMENT * cells
        # Bicubic enlargement is linear, so it is a matrix on each side of the response.
        enlarge = cv2.resize(np.eye(cells), (cells, self._side), interpolation=cv2.INTER_CUBIC)
        self._fine, self._coarse = runner.constant(enlarge), runner.constant(enlarge[2::4])
        window = np.outer(np.hanning(self._side), np.hanning(self._side))
        self._window = runner.constant(WINDOW / (1 - WINDOW) * window.ravel() / window.sum())
        self._penalties = runner.constant(
            (SCALE_PENALTY if options.recover else PUBLISHED_PENALTY) * (np.array(SCALES) != 1)
        )

    def start(self, frame: Frame, box: Box) -> SiameseTarget:
        view = View(SiameseTarget(row=self._runner.new_row(), fill=choose_fill(frame, box)), frame, box)
        patches = [_crop(view, TEMPLATE_SIDE, gray=gray) for gray in (False, True)]
        self._runner.run(self._matcher.remember, [view], lambda _: (*patches, np.ones(2, np.float32)))
        return view.target

    def locate(self, views: Sequence[View[SiameseTarget]]) -> list[Estimate]:
        estimates = []
        for view, passes in zip(views, self._runner.run(self._search, views, _cut).tolist(), strict=True):
            boxes = [self._box(view, SCALES[int(scale)], int(place)) for _, scale, place in passes]
            best = consensus(np.array(boxes), [peak for peak, _, _ in passes])
            estimates.append(Estimate(boxes[best], passes[best][0]))
        return estimates

    def learn(self, views: Sequence[View[SiameseTarget]]) -> None:
        """A template stays as the first frame made it."""

    def _search(self, state: State, patches: Tensor, gray: Tensor) -> Tensor:
        """(n, passes, 3): each pass's peak, the index of its scale, and its flat place in the enlarged response."""
        maps = self._matcher.maps(state, patches, gray)[:, :, 0].unflatten(0, patches.shape[:2]).transpose(1, 2)
        peaks = (self._coarse @ maps @ self._coarse.T).amax((3, 4))
        peak, scale = (peaks - self._penalties * peaks.abs()).max(2)
        chosen = maps.take_along_dim(scale[..., None, None, None], 2)[:, :, 0]
        response = (self._fine @ chosen @ self._fine.T).flatten(2)
        # Scaling the window by the response's sum picks the same place as scaling the response to a sum of 1.
        total = response.sum(2, keepdim=True) - response.shape[2] * response.amin(2, keepdim=True)
        return torch.stack([peak, scale, response.addcmul_(total, self._window).argmax(2)], 2)

    def _box(self, view: View[SiameseTarget], scale: float, place: int) -> Box:
        step = self._matcher.network.stride / ENLARGEMENT * scale * context_side(*view.box[2:]) / TEMPLATE_SIDE
        y, x = (step * (each - (self._side - 1) / 2) for each in divmod(place, self._side))
        return view.frame.nearest(view.frame.resized(view.box, 1 + SCALE_RATE * (scale - 1)).moved(x, y))


def _crop(view: View[SiameseTarget], side: int, scale: float = 1, *, gray: bool) -> Pixels:
    span = scale * context_side(*view.box[2:]) * side / TEMPLATE_SIDE
    return view.target.patch(view.frame, Box.from_center(*view.box.center, span, span), side, gray=gray)


def _cut(view: View[SiameseTarget]) -> Inputs:
    gray = lacks_colour(view.frame, view.box)
    return np.array([_crop(view, SEARCH_SIDE, scale, gray=gray) for scale in SCALES]), np.array(gray, np.int32)
