"""The scale filter of fDSST (Danelljan et al., 2017): a correlation filter along one axis of differently sized crops."""

import math
from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from keepsight.values import Box
from keepsight_trackers.algorithm import View
from keepsight_trackers.features.fhog import Fhog
from keepsight_trackers.stages import Inputs, Runner, State, TensorTarget
from keepsight_trackers.tune import P

T = TypeVar("T", bound=TensorTarget)

SCALES = 17
STEP = 1.02 ** (33 / 17)
"""The ratio between neighbouring crops."""
FINE = 16
"""Points between neighbouring crops at which the response is evaluated."""
MIN_SIDE = 4.0


class ScaleFilter:
    """Follows a target's size once a tracker has found its centre. Its fields in the state begin with `scale_`."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.side = side = P("sside", 24)
        self.crop = P("scrop", 48)
        self.rate = P("srate", 0.025)
        self.pad = P("spad", 1.0)
        self.pyr = P("spyr", 1)
        self.again = P("sagain", 0)
        self._fhog = Fhog(side, 4, runner.device)
        exponents = np.arange(SCALES) - SCALES // 2
        # Where each crop's pixels lie in the largest crop, stacked into one tall picture.
        offsets = ((np.arange(side) + 0.5) / side - 0.5) * STEP ** (exponents[:, None] - SCALES // 2)
        places = np.asarray((offsets + 0.5) * self.crop - 0.5, np.float32)
        self._map_x, self._map_y = np.repeat(places, side, 0), np.repeat(places.reshape(-1, 1), side, 1)

        frequency = np.arange(SCALES // 2 + 1)
        analysis = np.hanning(SCALES) * np.exp(-2j * np.pi * np.outer(frequency, exponents) / SCALES)
        label = np.fft.rfft(np.fft.ifftshift(np.exp(-0.5 * (exponents * 16 / SCALES / P("ssig", 1.0)) ** 2))).real
        steps = np.arange(-(SCALES // 2) * FINE, SCALES // 2 * FINE + 1) / FINE
        waves = np.exp(2j * np.pi * np.outer(steps, frequency) / SCALES)
        self._analysis = runner.constant(analysis)
        self._synthesis = runner.constant((waves * label * np.where(frequency, 2, 1)).T)
        self._waves = runner.constant(waves)

    def start(self, view: View[T]) -> None:
        """Learn the target at its first size."""
        self._runner.run(self._start, [view], self._cut)

    def resize(self, views: Sequence[View[T]]) -> list[Box]:
        """Each view's box at the size that matches best, kept between a few pixels and the frame's size."""
        boxes = []
        for view, [best] in zip(views, self._runner.run(self._locate, views, self._cut), strict=True):
            boxes.append(bounded(view, STEP ** (float(best) / FINE - SCALES // 2)))
        if self.again:
            self._runner.run(self._again, [v._replace(box=b) for v, b in zip(views, boxes)], self._cut)
        return boxes

    def _again(self, state, crops):
        state["scale_sample"] = self._spectrum(crops)

    def learn(self, state: State) -> None:
        """Part of a stage: blend in the sample that `resize` last took."""
        sample = state["scale_sample"]
        state["scale_template"] = state["scale_template"].lerp_(sample, self.rate)
        state["scale_energy"] = state["scale_energy"].lerp_(_energy(sample), self.rate)

    def _cut(self, view: View[T]) -> Inputs:
        region = view.box.scaled(self.pad * STEP ** (SCALES // 2))
        largest = view.frame.patch(region, self.crop << self.pyr, self.crop << self.pyr)
        if self.pyr:
            largest = cv2.resize(largest, (self.crop, self.crop), interpolation=cv2.INTER_AREA)
        crops = cv2.remap(largest, self._map_x, self._map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return (crops.reshape(SCALES, self.side, self.side, 3),)

    def _spectrum(self, crops: Tensor) -> Tensor:
        """(targets, 17, side, side, 3) -> the windowed DFT along the scales, (targets, 9, features)."""
        features = self._fhog(crops.flatten(0, 1)).view(len(crops), SCALES, -1)
        return torch.complex(self._analysis.real @ features, self._analysis.imag @ features)

    def _start(self, state: State, crops: Tensor) -> None:
        sample = self._spectrum(crops)
        state["scale_template"], state["scale_energy"], state["scale_sample"] = sample, _energy(sample), sample.clone()

    def _locate(self, state: State, crops: Tensor) -> Tensor:
        """The peak of IDFT(ĝ Σ conj(Û) V̂ / (H + λ)), as an index into the fine grid of scales."""
        sample = self._spectrum(crops)
        match = torch.linalg.vecdot(state["scale_template"], sample) / (state["scale_energy"] + 0.01)
        response = (match @ self._synthesis).real
        best = response.argmax(1)
        # Shifting the sample to the size that was found spares cutting a second one to learn from.
        state["scale_sample"] = sample * self._waves[best, :, None]
        return best[:, None]


def bounded(view: View[T], factor: float) -> Box:
    """The view's box grown by `factor`, unless that takes it further below a few pixels or beyond the frame's size."""
    box, frame = view.box, view.frame
    least, most = MIN_SIDE / math.sqrt(box.width * box.height), min(frame.width / box.width, frame.height / box.height)
    return box.scaled(min(max(factor, min(least, 1)), max(most, 1)))


def _energy(spectrum: Tensor) -> Tensor:
    return torch.view_as_real(spectrum).square().sum((2, 3))
