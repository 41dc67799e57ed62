"""Where columns of covariates lie, in a form that can be pooled over sets of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Bools, Floats
from sojourn.errors import DataError, listed

_COLLINEAR = 1e-12
"""The least share of a column's variance that the others must leave unexplained."""


class Spread(NamedTuple):
    n_rows: int
    low: Floats
    high: Floats
    mean: Floats
    scatter: Floats
    """Sums of products of the centred columns, each divided by its range lest they underflow."""

    @classmethod
    def of(cls, matrix: Floats, used: Bools | None = None) -> Spread:
        """Of the used rows of a matrix [row, column]."""
        columns = matrix.T if used is None else matrix.T.compress(used, axis=1)
        low, high = columns.min(axis=1, initial=np.inf), columns.max(axis=1, initial=-np.inf)
        mean = columns.sum(axis=1) / max(columns.shape[1], 1)
        centred = (columns - mean[:, None]) / _units(low, high)[:, None]
        return cls(columns.shape[1], low, high, mean, centred @ centred.T)

    def pooled(self, other: Spread) -> Spread:
        n_rows = self.n_rows + other.n_rows
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        share, shift = other.n_rows / max(n_rows, 1), other.mean - self.mean
        units = _units(low, high)
        between = self.n_rows * share * np.outer(shift / units, shift / units)
        scatter = self._scatter_in(units) + other._scatter_in(units) + between
        return Spread(n_rows, low, high, self.mean + share * shift, scatter)

    def _scatter_in(self, units: Floats | float) -> Floats:
        scales = np.maximum(self.high - self.low, 0.0) / units
        scatter: Floats = self.scatter * scales * scales[:, None]
        return scatter

    def moments(self) -> Floats:
        """The mean of z zᵀ, where z is 1 and then the columns."""
        means = np.append(1.0, self.mean)
        moments: Floats = means[:, None] * means
        moments[1:, 1:] += self._scatter_in(1.0) / max(self.n_rows, 1)
        return moments

    def require_independent(self, columns: Sequence[int], names: Sequence[str]) -> None:
        """Refuse these columns if any is constant, or a combination of the others."""
        if self.n_rows == 0:
            return
        chosen = list(columns)
        low, high = self.low[chosen], self.high[chosen]
        for name, largest in zip(names, np.maximum(-low, high).tolist(), strict=True):
            limits.require_ordinary_magnitude(largest, name)
        constant = high - low <= 4 * np.spacing(np.maximum(-low, high))
        if constant.any():
            raise DataError(
                f"These covariates are constant: {_named(names, constant)}. Their effects cannot "
                "be told from the baseline; remove them from the formula."
            )
        if len(chosen) < 2:
            return
        products = self.scatter[chosen][:, chosen]
        norms = np.sqrt(products.diagonal())
        variances, directions = np.linalg.eigh(products / np.outer(norms, norms))
        involved = np.linalg.norm(directions[:, variances < _COLLINEAR], axis=1) > 1e-5
        if involved.any():
            raise DataError(
                f"These covariates are collinear: {_named(names, involved)}. Their effects cannot "
                "be told apart; remove one from the formula."
            )


def _units(low: Floats, high: Floats) -> Floats:
    return np.where(high > low, high - low, 1.0)


def _named(names: Sequence[str], flags: Bools) -> str:
    return listed(repr(name) for name, flag in zip(names, flags, strict=True) if flag)
