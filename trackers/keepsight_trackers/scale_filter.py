"""The scale filter of fDSST (Danelljan et al., 2017): a correlation filter across crops of different sizes.

A sample V and the template U are (scales, features). Everything the filter needs is in the small products U Vᵀ and
V Vᵀ, so the device computes only those, and the host does the Fourier maths along the scales.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.algorithm import Estimate, View
from keepsight_trackers.features.fhog import Fhog
from keepsight_trackers.stages import Inputs, Runner, State, TensorTarget

SCALES = 17
STEP = 1.02 ** (33 / 17)
"""The ratio between neighbouring crops."""
RATE, RIDGE = 0.025, 0.01
SURE_ABOVE = 0.45
"""Under this response, of a perfect 1, the size changes less: a box that follows noise grows or shrinks away."""
CROP_SIDE, SOURCE_SIDE = 24, 48

_EXPONENTS = np.arange(SCALES) - SCALES // 2
_FINE_EXPONENTS = np.linspace(_EXPONENTS[0], _EXPONENTS[-1], 16 * (SCALES - 1) + 1)
_FREQUENCIES = np.arange(SCALES // 2 + 1)
_INVERSE_WEIGHTS = np.where(_FREQUENCIES, 2, 1) / SCALES
_LAGS = _EXPONENTS[:, None] - _EXPONENTS


@dataclass(kw_only=True, eq=False)
class ScaledTarget(TensorTarget):
    """A target that a scale filter can follow."""

    scale_energy: NDArray[np.float64] = field(init=False)
    """H, the running mean of Σ|V̂|² at each frequency."""
    scale_found: tuple[int, NDArray[np.float64]] = field(init=False)
    """The best of the fine exponents in the last sample, and that sample's Σ|V̂|²."""


T = TypeVar("T", bound=ScaledTarget)


class ScaleFilter:
    """Follows a target's size once a tracker has found its centre. Its fields in the state begin with `scale_`."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._fhog = Fhog(CROP_SIDE, 4, runner.device)
        self._window = runner.constant(np.hanning(SCALES)[:, None])
        # Where each crop's pixels lie in the largest crop, with the crops stacked into one tall picture.
        offsets = ((np.arange(CROP_SIDE) + 0.5) / CROP_SIDE - 0.5) * STEP ** (_EXPONENTS[:, None] - _EXPONENTS[-1])
        places = np.asarray((offsets + 0.5) * SOURCE_SIDE - 0.5, np.float32)
        self._maps = np.repeat(places, CROP_SIDE, 0), np.repeat(places.reshape(-1, 1), CROP_SIDE, 1)

        self._to_spectrum = _waves(_LAGS.ravel())
        label = np.fft.rfft(np.fft.ifftshift(np.exp(-0.5 * (_EXPONENTS * 16 / SCALES) ** 2))).real
        self._to_response = (_waves(_FINE_EXPONENTS) * label * _INVERSE_WEIGHTS).T
        self._shifts = _shifts()

    def start(self, view: View[T]) -> None:
        """Learn the target at its first size."""
        [products] = self._runner.run(self._start, [view], self._cut)
        view.target.scale_energy = (products @ self._to_spectrum).real

    def resize(self, views: Sequence[View[T]], centred: Sequence[Estimate]) -> list[Estimate]:
        """Each estimate at the size that matches best: the peak of IDFT(ĝ Σ conj(Û) V̂ / (H + λ))."""
        views = [View(view.target, view.frame, estimate.box) for view, estimate in zip(views, centred, strict=True)]
        spectra = self._runner.run(self._match, views, self._cut) @ self._to_spectrum
        energies = np.array([view.target.scale_energy for view in views])
        responses = (spectra[:, 0] / (energies + RIDGE) @ self._to_response).real
        middle, trust = len(_FINE_EXPONENTS) // 2, np.clip(responses.max(1) / SURE_ABOVE, 0, 1) ** 2
        found = np.rint(middle + trust * (responses.argmax(1) - middle)).astype(int)
        for view, best, energy in zip(views, found, spectra[:, 1].real, strict=True):
            view.target.scale_found = best, energy
        results = zip(views, (STEP ** _FINE_EXPONENTS[found]).tolist(), centred, strict=True)
        return [Estimate(view.frame.resized(view.box, factor), old.peak) for view, factor, old in results]

    def learn(self, views: Sequence[View[T]]) -> None:
        """Blend in the sample that `resize` took, shifted to the size it found, which spares cutting another."""
        self._runner.run(self._learn, views, lambda view: (self._shifts[view.target.scale_found[0]],))
        for target, _, _ in views:
            target.scale_energy += RATE * (target.scale_found[1] - target.scale_energy)

    def _cut(self, view: View[T]) -> Inputs:
        # Halving a double-sized patch averages away the aliasing of a large target.
        double = view.frame.patch(view.box.scaled(STEP ** (SCALES // 2)), 2 * SOURCE_SIDE, 2 * SOURCE_SIDE)
        largest = cv2.resize(double, (SOURCE_SIDE, SOURCE_SIDE), interpolation=cv2.INTER_AREA)
        crops = cv2.remap(largest, *self._maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return (crops.reshape(SCALES, CROP_SIDE, CROP_SIDE, 3),)

    def _sample(self, crops: Tensor) -> Tensor:
        """(targets, scales, side, side, 3) -> windowed fHOG (targets, scales, features)."""
        return self._fhog(crops.flatten(0, 1)).view(len(crops), SCALES, -1).mul_(self._window)

    def _start(self, state: State, crops: Tensor) -> Tensor:
        state["scale_template"] = sample = self._sample(crops)
        return torch.bmm(sample, sample.mT).flatten(1)

    def _match(self, state: State, crops: Tensor) -> Tensor:
        state["scale_sample"] = sample = self._sample(crops)
        return torch.bmm(torch.cat([state["scale_template"], sample], 1), sample.mT).view(len(crops), 2, -1)

    def _learn(self, state: State, shift: Tensor) -> None:
        template = state["scale_template"]
        state["scale_template"] = template.baddbmm_(shift, state["scale_sample"], beta=1 - RATE, alpha=RATE)


@functools.cache
def _shifts() -> NDArray[np.float32]:
    """The band-limited shift along the scales by each fine exponent: (fine, scales, scales)."""
    return np.asarray((_waves(_FINE_EXPONENTS[:, None, None] + _LAGS).real * _INVERSE_WEIGHTS).sum(3), np.float32)


def _waves(exponents: NDArray[Any]) -> NDArray[np.complex128]:
    """exp(2πi k e / scales), with a last axis over the frequencies k."""
    return np.asarray(np.exp(2j * np.pi * exponents[..., None] * _FREQUENCIES / SCALES))
