"""ECO's continuous domain: feature maps of different resolutions as Fourier series over one period, t in [0, 1)².

A block of N x N cells becomes a half spectrum as `fourier` lays it out, so a coarse block's frequencies are a plain
slice of a finer one's. All of a sample's blocks are stored end to end in one real vector, so that the solver and the
sample space need not know about blocks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from keepsight_trackers.fourier import frequencies, multiplicity
from keepsight_trackers.stages import Runner

CUBIC = -0.75


def cubic_spectrum(frequency: NDArray[np.float64]) -> NDArray[np.float64]:
    """B(f), the Fourier transform of the cubic convolution kernel."""
    w, a = 2 * np.pi * np.where(frequency, frequency, 1), CUBIC
    above = 6 * (1 - np.cos(w)) + 3 * a * (1 - np.cos(2 * w)) - w * ((3 + 4 * a) * np.sin(w) + a * np.sin(2 * w))
    return np.where(frequency, 4 * above / w**4, 1)


class Block(NamedTuple):
    """One feature map."""

    cells: int
    """Along each side; even."""
    channels: int
    projected: int
    """The channels left after factorisation. `channels` times this is even, to keep complex views aligned."""
    weight: float = 1.0
    """Its root mean square, which sets how much it counts beside the other blocks."""
    centre: float = 0.5
    """Where in its cell a value is centred. A padded, strided convolution's lies towards the top left."""


class Domain:
    """The layout of a sample's projected blocks, and the operations on it."""

    def __init__(self, blocks: Sequence[Block], runner: Runner) -> None:
        self.cells = cells = [block.cells for block in blocks]
        self.finest = max(cells)
        self._shapes = [(block.projected, block.cells, block.cells // 2 + 1) for block in blocks]
        self._sizes = [int(np.prod(shape)) for shape in self._shapes]
        self._supports = [
            (..., slice((self.finest - n) // 2, (self.finest + n) // 2), slice(n // 2 + 1)) for n in cells
        ]
        self._windows = [runner.constant(_window(n)) for n in cells]
        self._kernels = [runner.constant(block.weight * _interpolation(block.cells, block.centre)) for block in blocks]
        self._angular = [runner.constant(2j * np.pi * k) for k in reversed(frequencies(self.finest))]
        counts = [np.broadcast_to(multiplicity(shape[1]), shape).ravel() for shape in self._shapes]
        self.multiplicity = runner.constant(np.concatenate(counts).repeat(2))
        """(size): how often each stored number occurs in the full spectrum."""

    def transform(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """x̂[k] = DFT(window · x)[k] b̂[k₁] b̂[k₂] for each block: (..., N, N) -> (..., N, N/2 + 1)."""
        blocks = zip(maps, self._windows, self._kernels, strict=True)
        return [torch.fft.rfft2(block * window).mul_(kernel) for block, window, kernel in blocks]

    def shift(self, vectors: Tensor, places: Tensor) -> None:
        """x̂[k] exp(2πi k·d) in place, which moves what lies at d to the origin: (..., size), d (..., 2) as x, y."""
        axes = zip(self._angular, places.unbind(-1), strict=True)
        along, down = ((k * place[..., None, None, None]).exp_() for k, place in axes)
        for block, factor in zip(self.split(vectors), self.restrict(along * down), strict=True):
            block *= factor.contiguous()

    def split(self, vectors: Tensor) -> list[Tensor]:
        """Real (..., size) -> a complex view (..., channels, N, N/2 + 1) of each block."""
        lead, parts = vectors.shape[:-1], vectors.view(torch.complex64).split_with_sizes(self._sizes, -1)
        return [part.view(*lead, *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def join(self, blocks: Sequence[Tensor]) -> Tensor:
        """The inverse of `split`."""
        return torch.cat([block.flatten(-3) for block in blocks], -1).view(torch.float32)

    def restrict(self, spectrum: Tensor) -> list[Tensor]:
        """A view of a finest spectrum at each block's frequencies."""
        return [spectrum[support] for support in self._supports]

    def convolve(self, filters: Sequence[Tensor], samples: Sequence[Tensor]) -> Tensor:
        """Ŝ = Σ_b Σ_c f̂_bc ẑ_bc, over blocks (targets, [L,] channels, N, N/2 + 1) -> the finest, without channels."""
        score = samples[0].new_zeros(*samples[0].shape[:-3], self.finest, self.finest // 2 + 1)
        for part, block_filter, sample in zip(self.restrict(score), filters, samples, strict=True):
            if sample.dim() == 4:
                part += (block_filter * sample).sum(-3)
                continue
            # With many samples a target, the product of all channels at once would not fit in the cache.
            total = part.contiguous()
            for f, z in zip(block_filter.unbind(-3), sample.unbind(-3), strict=True):
                total.addcmul_(f, z)
            part.copy_(total)
        return score

    def correlate(self, samples: Sequence[Tensor], weights: Tensor, scores: Tensor) -> list[Tensor]:
        """The adjoint of `convolve`: Σ_l π_l conj(ẑ_l) Ŝ_l for each block.

        Blocks of (targets, L, channels, N, N/2 + 1), π (targets, 1, L) and Ŝ (targets, L, ...) -> blocks without L.
        """
        blocks = []
        # conj(ẑ) Ŝ = conj(ẑ conj(Ŝ)), which spares conjugating every sample.
        for sample, part in zip(samples, self.restrict(scores.conj_physical()), strict=True):
            score = part.flatten(2)
            sums = [torch.bmm(weights, (z * score).view(torch.float32)) for z in sample.flatten(3).unbind(2)]
            blocks.append(torch.cat(sums, 1).view(torch.complex64).unflatten(2, part.shape[2:]).conj())
        return blocks


def _window(cells: int) -> NDArray[np.float64]:
    """A Hann window without zero ends. The alternating sign moves row frequency 0 to the middle of the DFT."""
    hann = np.hanning(cells + 2)[1:-1]
    return np.outer(hann * (-1) ** np.arange(cells), hann)


def _interpolation(cells: int, centre: float) -> NDArray[np.complex128]:
    """b̂[k] = B(k/N) exp(-2πi centre k/N) / N per axis, whose phase aligns the blocks. Nyquist terms are dropped."""
    rows, columns = (
        cubic_spectrum(k / cells) * np.exp(-2j * np.pi * centre * k / cells) * (2 * abs(k) < cells) / cells
        for k in frequencies(cells)
    )
    return np.asarray(rows * columns)
