"""From a transition matrix to a generator, by each of the closed forms.

They return what the formula gives, which need not be a valid generator; `is_generator` tells.
"""

import numpy as np

from sojourn._typing import Floats
from sojourn.markov.elimination import off_diagonal, reachable, with_row_sums

_ROUNDING = 1e-11


def logarithm(matrix: Floats, step: float) -> Floats:
    """log(Q)/h, for looks `step` apart. It is all NaN if there is no real principal logarithm."""
    from scipy.linalg import logm

    roots = np.linalg.eigvals(matrix)
    if ((roots.real < _ROUNDING) & (abs(roots.imag) < _ROUNDING)).any():
        return np.full(matrix.shape, np.nan)
    return _without_rounding(np.real(logm(matrix)).astype(float), matrix) / step


def euler(matrix: Floats, step: float) -> Floats:
    """(Q - I)/h, which is biased at any fixed step, as it allows one jump between looks."""
    return with_row_sums(matrix, 0.0) / step


def resolvent(matrix: Floats, rate: float) -> Floats:
    """λ(I - Q⁻¹), for looks at the times of an independent Poisson process; NaN if singular."""
    if np.linalg.matrix_rank(matrix) < len(matrix):
        return np.full(matrix.shape, np.nan)
    return rate * _without_rounding(-np.linalg.inv(matrix).astype(float), matrix)


def uniformized(matrix: Floats, rate: float) -> Floats:
    """λ(Q - I), which is right only if the chain can jump at no other times than the looks."""
    return rate * with_row_sums(matrix, 0.0)


def is_generator(matrix: Floats) -> bool:
    """Whether every rate of a closed form is zero or more."""
    return bool((off_diagonal(matrix) >= 0).all() and np.isfinite(matrix).all())


def _without_rounding(rates: Floats, matrix: Floats) -> Floats:
    """Zero the rates that differ from zero by rounding alone."""
    rates = off_diagonal(rates)
    barely_negative = (rates < 0) & (rates > -_ROUNDING * abs(rates).max())
    return with_row_sums(np.where(barely_negative | ~reachable(matrix), 0.0, rates), 0.0)
