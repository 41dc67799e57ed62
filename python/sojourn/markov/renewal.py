"""A solver for Markov renewal equations, Z(t) = g(t) + ∫ L(ds) Z(t - s).

Z is replaced by its mean over each cell of a grid. The weights that this gives keep both the
mass and the mean of every sojourn law, so a repair far shorter than a cell still counts in full.
The grid is halved, with Richardson extrapolation, until successive answers agree.
"""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from sojourn._typing import Floats
from sojourn.errors import ModelError

OfTime: TypeAlias = Callable[[Floats], Floats]
"""A function from a vector of times to a stack of matrices, one for each."""

_FIRST_CELLS = 128
_LEAST_HALVINGS = 3
_MOST_ENTRIES = 2**22
"""Cells times entries of the kernel, which bounds the memory at about 500 MB."""
_RANGE_OF_A_GRID = 8.0
_SHORTEST_TIME = 1e-200


class Solution(NamedTuple):
    """The solution of a renewal equation, and an estimate of its largest error.

    The error is absolute for values up to 1, and relative for larger ones.
    """

    value: Floats
    error: float


def solve_renewal(kernel: OfTime, forcing: OfTime, times: Floats, tol: float) -> Solution:
    """Z at each of a vector of finite times. It warns if the finest grid does not reach `tol`."""
    if not 0 < tol < 1:
        raise ModelError(f"tol must lie between 0 and 1; it is {tol}.")
    value, error = np.array(forcing(times), dtype=float), 0.0
    # Each time is solved on a grid of about its own length, where it is many cells from the start.
    waiting = times > _SHORTEST_TIME
    while waiting.any():
        served = waiting & (times >= times[waiting].max() / _RANGE_OF_A_GRID)
        part = _refine(kernel, forcing, times[served], tol)
        value[served] += part.value
        error, waiting = max(error, part.error), waiting & ~served
    if error > tol:
        warnings.warn(
            f"The renewal equation was solved to about {error:.1e}, not to tol={tol:g}, as a "
            "sojourn law changes too sharply for the finest grid. Give a larger tol.",
            RuntimeWarning,
            stacklevel=4,
        )
    return Solution(value, error)


def _refine(kernel: OfTime, forcing: OfTime, times: Floats, tol: float) -> Solution:
    """Z - g, on ever finer grids."""
    n_cells, entries = _FIRST_CELLS, max(kernel(times[:1]).size, forcing(times[:1]).size)
    coarse = best = _on_grid(kernel, forcing, times, n_cells)
    changes: list[float] = []
    while True:
        n_cells *= 2
        fine = _on_grid(kernel, forcing, times, n_cells)
        extrapolated = fine + (fine - coarse) / 3
        changes.append(float(np.max(abs(extrapolated - best) / np.maximum(abs(fine), 1.0))))
        coarse, best = fine, extrapolated
        if len(changes) >= _LEAST_HALVINGS:
            # Halving gains at most a factor of 16, so any closer agreement is luck.
            error = max(changes[-1], changes[-2] / 16)
            if error <= tol or 2 * n_cells * entries > _MOST_ENTRIES:
                return Solution(best, error)


def _on_grid(kernel: OfTime, forcing: OfTime, times: Floats, n_cells: int) -> Floats:
    """Z - g at the given times, from one grid. The convolution is undone in the Fourier domain."""
    from scipy.interpolate import CubicSpline

    width = times.max() / (n_cells - 4)
    weights = np.diff(_cell_means(kernel, width, n_cells), axis=0, prepend=0.0)
    # Damping makes what wraps around the padded transform smaller than 1e-13.
    length = 4 * n_cells
    damping = np.exp(math.log(1e-13) / length * np.arange(n_cells))[:, None, None]
    transform = np.fft.rfft(weights * damping, length, axis=0)
    forced = transform @ np.fft.rfft(_cell_means(forcing, width, n_cells) * damping, length, axis=0)
    solved = np.linalg.solve(np.eye(weights.shape[1]) - transform, forced)
    means = np.fft.irfft(solved, length, axis=0)[:n_cells] / damping
    return np.asarray(CubicSpline(np.arange(n_cells) + 0.5, means)(times / width), dtype=float)


def _cell_means(f: OfTime, width: float, n_cells: int) -> Floats:
    """By Gauss-Legendre. The first cells are cut ever finer towards 0, where laws may be sharp."""
    edges = np.union1d(np.arange(n_cells + 1), 2 ** np.arange(-40, 4, 0.25))
    starts, sizes = edges[:-1], np.diff(edges)
    areas = sum(
        weight / 2 * sizes[:, None, None] * f(width * (starts + sizes * (node + 1) / 2))
        for node, weight in zip(*np.polynomial.legendre.leggauss(3), strict=True)
    )
    return np.add.reduceat(areas, np.searchsorted(starts, np.arange(n_cells)), dtype=float)
