"""fHOG's body for the CPU. Each inner loop walks flat arrays from zero, so that LLVM vectorises it."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

BINS = 18
CHANNELS = 31
BORDER = 8 / 7
"""Makes up for the votes that a border cell does not get from outside the patch."""
CLIP = 0.2
TEXTURE = 0.2357

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]


@njit(cache=True, nogil=True, fastmath=True)
def fhog_kernel(patches: Bytes, cell: int, bin_table: Bytes, floor: float) -> Floats:
    """(n, side, side, colours) -> (n, 31, cells, cells)."""
    count, side, _, colours = patches.shape
    cells = side // cell
    maps = np.empty((count, CHANNELS, cells * cells), np.float32)
    plane = np.empty((side + 2) * (side + 2), np.int32)
    strongest = np.empty(side * (side + 2), np.int32)
    direction = np.empty(side * (side + 2), np.int32)
    for n in range(count):
        strongest.fill(-1)
        for colour in range(colours):
            _pad_plane(patches[n].reshape(side, side * colours), colour, plane.reshape(side + 2, side + 2))
            _keep_stronger(plane, side + 2, strongest, direction)
        histograms = _vote(strongest, direction, side, cell, bin_table)
        _normalise(histograms, cells, np.float32(floor), maps[n])
    return maps.reshape(count, CHANNELS, cells, cells)


@njit(cache=True, fastmath=True)
def _pad_plane(patch: Bytes, colour: int, plane: Ints) -> None:
    """One colour of (side, side * colours), with its border pixels repeated."""
    side = len(patch)
    for y in range(side + 2):
        source, row = patch[min(max(y - 1, 0), side - 1), colour:], plane[y]
        if patch.shape[1] == side:
            for x in range(side):
                row[x + 1] = source[x]
        else:  # a literal stride lets the loop vectorise
            for x in range(side):
                row[x + 1] = source[3 * x]
        row[0], row[side + 1] = row[1], row[side]


@njit(cache=True, fastmath=True)
def _keep_stronger(plane: Ints, stride: int, strongest: Ints, direction: Ints) -> None:
    """Where this colour's gradient beats the colours before it, note its squared length and its table index."""
    above, left, right, below = plane[1:], plane[stride:], plane[stride + 2 :], plane[2 * stride + 1 :]
    for i in range(len(strongest) - 2):
        dx, dy = np.int32(right[i] - left[i]), np.int32(below[i] - above[i])
        power = np.int32(dx * dx + dy * dy)
        direction[i] = np.int32((dy + 255) * 511 + dx + 255) if power > strongest[i] else direction[i]
        strongest[i] = max(power, strongest[i])


@njit(cache=True, fastmath=True)
def _vote(strongest: Ints, direction: Ints, side: int, cell: int, bin_table: Bytes) -> Floats:
    """(27, cells²) signed and unsigned histograms. Votes are pooled down each pixel column, then across.

    The columns' histograms are laid out (pixels past a cell centre, bin, that cell + 1), so that pooling across
    adds whole arrays.
    """
    cells, span = side // cell, side // cell + 1
    histograms = np.empty((BINS + BINS // 2, cells * cells), np.float32)
    upper, lower = np.zeros(cell * BINS * span, np.float32), np.zeros(cell * BINS * span, np.float32)
    length, column = np.empty(side, np.float32), np.empty(side, np.uint32)
    for x in range(side):
        column[x] = (x + cell // 2) % cell * BINS * span + (x + cell // 2) // cell
    for row in range(-1, cells):
        centre = row * cell + cell // 2
        for y in range(max(centre, 0), min(centre + cell, side)):
            powers, indexes = strongest[y * (side + 2) :], direction[y * (side + 2) :]
            for x in range(side):
                length[x] = np.sqrt(np.float32(powers[x])) * np.float32(0.5 / cell**2)
            down = np.float32((y - centre + 0.5) / cell)
            for x in range(side):
                at = np.uint32(column[x] + np.uint32(span) * bin_table[np.uint32(indexes[x])])
                upper[at] += (np.float32(1) - down) * length[x]
                lower[at] += down * length[x]
        if row >= 0:
            _pool_across(upper, cell, cells, row, histograms)
        upper, lower = lower, upper
        lower.fill(0)
    for b in range(BINS // 2):
        one, opposite, both = histograms[b], histograms[b + BINS // 2], histograms[BINS + b]
        for i in range(cells * cells):
            both[i] = one[i] + opposite[i]
    return histograms


@njit(cache=True, fastmath=True)
def _pool_across(columns: Floats, cell: int, cells: int, row: int, histograms: Floats) -> None:
    """One row of cells, from the histograms of its pixel columns."""
    span = cells + 1
    pooled = np.zeros(BINS * span, np.float32)
    weight = np.float32(BORDER if row in (0, cells - 1) else 1)
    for past in range(cell):
        before, after = columns[past * BINS * span :], columns[past * BINS * span + 1 :]
        share = weight * np.float32((past + 0.5) / cell)
        for i in range(BINS * span - 1):
            pooled[i] += share * before[i] + (weight - share) * after[i]
    for b in range(BINS):
        source, out = pooled[b * span :], histograms[b, row * cells :]
        source[0] *= np.float32(BORDER)
        source[cells - 1] *= np.float32(BORDER)
        for i in range(cells):
            out[i] = source[i]


@njit(cache=True, fastmath=True)
def _normalise(histograms: Floats, cells: int, floor: np.float32, out: Floats) -> None:
    """Clip each bin under the four 2 x 2 groups that its cell is in, and sum into `out` (31, cells²)."""
    area = cells * cells
    energy = np.zeros(area, np.float32)
    for b in range(BINS, BINS + BINS // 2):
        for i in range(area):
            energy[i] += histograms[b, i] * histograms[b, i]
    groups = np.empty(area, np.float32)
    right, below, diagonal = energy[1:], energy[cells:], energy[cells + 1 :]
    for i in range(area - cells - 1):
        groups[i] = np.float32(1) / np.sqrt(energy[i] + right[i] + below[i] + diagonal[i] + floor)
    out.fill(0)
    norm = np.empty(area, np.float32)
    for corner in range(4):
        for y in range(cells):
            group_row = groups[min(max(y + corner // 2 - 1, 0), cells - 2) * cells :]
            for x in range(cells):
                norm[np.uint32(y * cells + x)] = group_row[np.uint32(min(max(x + corner % 2 - 1, 0), cells - 2))]
        texture = out[BINS + BINS // 2 + corner]
        for b in range(BINS + BINS // 2):
            histogram, channel, gain = histograms[b], out[b], np.float32(TEXTURE if b < BINS else 0)
            for i in range(area):
                clipped = min(histogram[i] * norm[i], np.float32(CLIP))
                channel[i] += np.float32(0.5) * clipped
                texture[i] += gain * clipped
