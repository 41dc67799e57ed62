"""A valid generator from a published transition matrix, or from a table of counts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from sojourn._typing import Floats, Label
from sojourn.arguments import as_number
from sojourn.errors import DataError, FitWarning, listed
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.elimination import off_diagonal, with_row_sums
from sojourn.markov.embedding import is_generator, logarithm
from sojourn.markov.square import read_square

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING_OF_A_ROW = 0.02
_MOST_JUMPS = 1e3
"""The search keeps each rate below this many jumps in a period, as the best may be infinite."""


@dataclass(frozen=True, eq=False)
class Embedding:
    """A valid generator, and how closely it reproduces the table that it came from.

    Attributes
    ----------
    generator
        The rates, in the order of `states`.
    method
        "logarithm" if it reproduces the table exactly, else "nearest" or "maximum likelihood".
    distance
        The Frobenius distance from its transition matrix to the table's, with rows summing to 1.
    """

    generator: Floats
    states: tuple[Label, ...]
    method: Literal["logarithm", "nearest", "maximum likelihood"]
    distance: float

    def to_frame(self) -> pd.DataFrame:
        """The generator, with its labels."""
        import pandas as pd

        sources, targets = (pd.Index(self.states, name=name) for name in ("from", "to"))
        return pd.DataFrame(self.generator, index=sources, columns=targets)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.array(self.generator, dtype=dtype)

    def __repr__(self) -> str:
        return f"generator ({self.method}, distance {self.distance:.3g})\n{self.to_frame()}"


def generator_from_matrix(
    matrix: Any, t: float = 1.0, *, states: Sequence[Label] | None = None
) -> Embedding:
    """The generator whose transition matrix over `t` is `matrix`, or else is nearest to it.

    Parameters
    ----------
    matrix
        A square array; a dict of dicts; a table with the states as its columns and as its index
        or first column; or a long table with the columns from, to and the probability. Rows that
        rounding has left within 0.02 of 1 are rescaled. A state with no row, or one of zeros,
        absorbs.
    t
        The length of the period that the matrix covers.
    states
        The labels of an array's rows, or the order for a table's.

    Examples
    --------
    >>> sj.generator_from_matrix([[0.9, 0.1], [0, 1]]).generator.round(4)
    array([[-0.1054,  0.1054],
           [ 0.    ,  0.    ]])
    >>> sj.generator_from_matrix([[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]).method
    'nearest'
    """
    table, labels = read_square(matrix, states)
    _require_laws_in_rows(table, labels)
    target = _proportions(table)

    def squared_distance(fitted: Floats) -> tuple[float, Floats]:
        return float(np.sum((fitted - target) ** 2)), 2 * (fitted - target)

    return _embed(target, labels, t, "nearest", squared_distance, np.ones(table.shape))


def generator_from_counts(
    counts: Any, t: float = 1.0, *, states: Sequence[Label] | None = None
) -> Embedding:
    """The maximum-likelihood generator, from counts of the states at both ends of periods `t`.

    `counts` takes the forms that `generator_from_matrix` does. A state that no one was seen to
    leave absorbs. For standard errors, fit a `CTMC` to a `Panel` with `count=`.

    Examples
    --------
    >>> sj.generator_from_counts([[90, 10], [0, 0]], states=["good", "default"]).to_frame()
    to          good   default
    from
    good    -0.105361  0.105361
    default  0.000000  0.000000
    """
    table, labels = read_square(counts, states)
    target, seen, shares = _proportions(table), table > 0, table / table.sum()

    def deviance(fitted: Floats) -> tuple[float, Floats]:
        fitted = np.maximum(fitted, 1e-100)
        return float(shares[seen] @ np.log(target[seen] / fitted[seen])), -shares / fitted

    # Roughly each rate's standard error, so that the search sees a round bowl.
    exposure = np.maximum(shares.sum(axis=1, keepdims=True), shares[seen].min())
    units = np.sqrt(np.maximum(shares, shares[seen].min())) / exposure
    return _embed(target, labels, t, "maximum likelihood", deviance, units)


def _require_laws_in_rows(table: Floats, labels: tuple[Label, ...]) -> None:
    rows, columns = (np.where(sums > 0, sums, 1.0) for sums in (table.sum(1), table.sum(0)))
    row_error, column_error = abs(rows - 1).max(), abs(columns - 1).max()
    # When few move in a period, the rows of a transposed matrix pass for rounded ones.
    transposed = row_error > 1e-3 and column_error <= min(row_error / 10, _ROUNDING_OF_A_ROW)
    if transposed or row_error > _ROUNDING_OF_A_ROW:
        wrong = np.flatnonzero(abs(rows - 1) > min(row_error / 2, _ROUNDING_OF_A_ROW))
        sums = listed(f"{labels[k]!r} ({rows[k]:g})" for k in wrong)
        advice = (
            "Its columns do, so pass the transpose."
            if column_error <= _ROUNDING_OF_A_ROW
            else "Divide percentages by 100, and pass counts to generator_from_counts."
        )
        raise DataError(f"These rows of the matrix do not sum to 1: {sums}. {advice}")


def _embed(
    target: Floats,
    states: tuple[Label, ...],
    t: float,
    fallback: Literal["nearest", "maximum likelihood"],
    loss: Callable[[Floats], tuple[float, Floats]],
    units: Floats,
) -> Embedding:
    if not (t := as_number(t, "t")) > 0:
        raise DataError(f"t must be the positive length of the period; it is {t}.")
    rates = logarithm(target, 1.0)
    exact = is_generator(rates)
    if not exact:
        rates = _search(target, target if np.isnan(rates).any() else rates, loss, units)
    distance = float(np.linalg.norm(_over_one_period(rates) - target))
    return Embedding(rates / t, states, "logarithm" if exact else fallback, distance)


def _search(
    target: Floats, guess: Floats, loss: Callable[[Floats], tuple[float, Floats]], units: Floats
) -> Floats:
    """The valid generator that minimises `loss`, which gives its gradient in P too."""
    from scipy.linalg import expm_frechet
    from scipy.optimize import Bounds, minimize

    moved = off_diagonal(target)
    free = moved.any(axis=1, keepdims=True) & ~np.eye(len(target), dtype=bool)

    def generator(point: Floats) -> Floats:
        rates = np.zeros(target.shape)
        rates[free] = point * units[free]
        return with_row_sums(rates, 0.0)

    def objective(point: Floats) -> tuple[float, Floats]:
        rates = generator(point)
        value, slope = loss(_over_one_period(rates))
        gradient = np.real(expm_frechet(rates.T, slope, compute_expm=False))
        return value, ((gradient - np.diag(gradient)[:, None]) * units)[free]

    # A move that was seen keeps a trace of a rate, so that the data never become impossible.
    lowest, highest = (1e-10 * moved / units)[free], _MOST_JUMPS / units[free]
    start = (np.maximum(guess, moved / 10) / units)[free]
    found = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lowest, highest),
        options={"ftol": 0.0, "gtol": 1e-11, "maxiter": 2_000},
    )
    if found.status == 1:
        message = "The search for a generator reached its iteration limit; a closer one may exist."
        warnings.warn(message, FitWarning, stacklevel=4)
    return generator(found.x)


def _over_one_period(rates: Floats) -> Floats:
    return Dynamics(tuple(range(len(rates))), (rates,)).transition_matrix(1.0)


def _proportions(table: Floats) -> Floats:
    filled = table + np.diag(~table.any(axis=1))
    return np.asarray(filled / filled.sum(axis=1, keepdims=True))
