"""Half spectra of real N x N maps, N even: (N, N/2 + 1), row frequencies from -N/2 up and columns from 0 up."""

import numpy as np
from numpy.typing import NDArray


def frequencies(cells: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The row frequencies (N, 1) and the column frequencies (N/2 + 1)."""
    return np.arange(-cells // 2, cells // 2)[:, None], np.arange(cells // 2 + 1)


def multiplicity(cells: int) -> NDArray[np.int64]:
    """(N/2 + 1): each column stands for two of the full spectrum's, except the first and the last."""
    return np.where(frequencies(cells)[1] % (cells // 2), 2, 1)
