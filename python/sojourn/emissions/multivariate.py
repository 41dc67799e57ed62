"""Several Normal outcomes that are correlated given the state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn import _core
from sojourn._scipy import stats
from sojourn._typing import Bools, Codes, Floats, Ints, Label, Scale
from sojourn.data.column import Column
from sojourn.data.design import column_names
from sojourn.data.grid import Grid
from sojourn.emissions.base import Emission, Outcome, Placement, resolution, weighted_moments
from sojourn.emissions.law import DistributionLaw
from sojourn.errors import ModelError
from sojourn.parameters import Parameter


class MultivariateNormal(Emission):
    """All outcome columns together, with a full covariance matrix in each state.

    For a diagonal one, use `Normal`.

    Parameters
    ----------
    mean, cov
        For each state, a vector and a matrix over the outcome columns. One matrix serves for all.
    covariates
        A formula that acts on every mean.

    Examples
    --------
    >>> signal = sj.MultivariateNormal([[0, 0], [3, 1]], [[[1, 0.5], [0.5, 1]], np.eye(2)])
    >>> sj.HMM(sj.DTMC(2), signal).values["corr[0](y1,y2)"]
    0.5
    """

    joint = True

    def __init__(self, mean: Any = None, cov: Any = None, *, covariates: str | None = None):
        super().__init__(covariates, mean=mean, cov=cov)

    def width(self, single_state: bool) -> int:
        given = next(iter(self.arguments.values()), [0.0])
        entries = list(given.values()) if isinstance(given, dict) else given
        return len(np.atleast_1d(entries if single_state else entries[0]))

    def place(self, placement: Placement, seen: Sequence[Label] | None) -> MultivariateOutcome:
        return MultivariateOutcome(self, placement)


class MultivariateOutcome(Outcome):
    """Values: mean[column, state], sd[column, state], correlation[pair, state], then effects."""

    discrete = False
    support = "any number"

    def __init__(self, emission: MultivariateNormal, placement: Placement) -> None:
        super().__init__(emission, placement)
        self.size = len(placement.columns)
        self.pairs = np.triu_indices(self.size, 1)
        mean, cov = self._given("mean", (self.size,)), self._given("cov", (self.size, self.size))
        for state, matrix in zip(self.states, cov, strict=True):
            if not np.isnan(matrix).all() and not _is_covariance(matrix):
                label = placement.labels[state]
                raise ModelError(f"cov of state {label!r} must be symmetric and positive definite.")
        sd = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))
        correlation = (cov / sd[:, :, None] / sd[:, None, :])[:, self.pairs[0], self.pairs[1]]

        names, prefixes = placement.names, [placement.prefix(c) for c in placement.columns]
        pairs = [f"({names[a]},{names[b]})" for a, b in zip(*self.pairs, strict=True)]
        means = self._block("mean", "linear", [(prefix, "") for prefix in prefixes], mean)
        sds = self._block("sd", "log", [(prefix, "") for prefix in prefixes], sd)
        correlations = self._block(
            "corr", "correlation", [("", pair) for pair in pairs], correlation
        )
        self.parameters = means + sds + correlations + self._effects(means)

    def _given(self, name: str, shape: tuple[int, ...]) -> Floats:
        result = np.full((len(self.states), *shape), np.nan)
        given = self.emission.arguments.get(name)
        if name == "cov" and not self.placement.single_state and _is_one_matrix(given):
            given = [given] * len(self.states)
        for k, entry in enumerate(self.placement.by_state(given, name)):
            if entry is not None:
                if np.shape(entry) != shape or not np.isfinite(entry).all():
                    raise ModelError(
                        f"{name} needs finite numbers of shape {shape} for each state."
                    )
                result[k] = entry
        return result

    def _block(
        self, name: str, scale: Scale, affixes: list[tuple[str, str]], values: Floats
    ) -> list[Parameter]:
        return [
            Parameter(
                f"{prefix}{name}[{self.placement.labels[state]}]{suffix}",
                scale,
                float(values[k, column]),
                ("emission", name, prefix + name),
                (state,),
                prefix + name + suffix,
            )
            for column, (prefix, suffix) in enumerate(affixes)
            for k, state in enumerate(self.states)
        ]

    def _split(self, values: Floats) -> list[Floats]:
        """Views of the means, deviations, correlations and effects, with the state second."""
        count = len(self.states)
        ends = np.cumsum([self.size, self.size, len(self.pairs[0])]) * count
        width = len(column_names(self.design))
        *own, effects = np.split(values, ends)
        return [part.reshape(-1, count) for part in own] + [
            effects.reshape(self.size, count, width)
        ]

    def moments(self, values: Floats, state: int, x: Floats | None) -> tuple[Floats, Floats]:
        """The mean, [column] or with covariates [row, column], and the covariance."""
        mean, sd, correlation, effects = (part[:, state] for part in self._split(values))
        matrix = np.eye(self.size)
        matrix[self.pairs] = matrix[self.pairs[::-1]] = correlation
        return mean if x is None else mean + x @ effects.T, matrix * np.outer(sd, sd)

    def bind(
        self, grid: Grid, columns: Sequence[Column], usable: Bools | None, x: Floats | None
    ) -> _core.Term:
        y = [grid.outcome(column, usable) for column in columns]
        return _core.Term.multivariate_normal(y, self.states, grid.covariates(x))

    def features(self, columns: Sequence[Column], sample: Ints) -> Floats:
        return np.column_stack([column.numbers()[sample] for column in columns])

    def start(self, columns: Sequence[Column], sample: Ints, weights: Floats) -> Floats:
        values = np.zeros(len(self.parameters))
        mean, sd, _, _ = self._split(values)
        sd[:] = 1.0
        for column, y in enumerate(self.features(columns, sample).T):
            seen = ~np.isnan(y)
            for state, share in enumerate(weights[seen].T):
                if share.any():
                    mean[column, state], variance = weighted_moments(y[seen], share)
                    sd[column, state] = variance**0.5
        return values

    def locations(self, values: Floats) -> Floats:
        return values[: len(self.states)]

    def units(self, values: Floats) -> Floats:
        units = np.ones(len(values))
        self._split(units)[0][:] = self._split(values)[1]
        return units

    def floors(self, columns: Sequence[Column]) -> Floats:
        floors = np.zeros(len(self.parameters))
        self._split(floors)[1][:] = [[resolution(column.numbers())] for column in columns]
        return floors

    def collapsed(self, values: Floats, columns: Sequence[Column], floors: Floats) -> Bools:
        narrowest = self._split(floors)[1][:, 0]
        covariances = [self.moments(values, state, None)[1] for state in range(len(self.states))]
        too_thin = np.diag((2 * narrowest) ** 2)
        return np.array([not _is_covariance(cov - too_thin) for cov in covariances])

    def draw(
        self, values: Floats, states: Codes, x: Floats | None, rng: np.random.Generator
    ) -> Floats:
        drawn = rng.standard_normal((len(states), self.size))
        for state in range(len(self.states)):
            here = states == state
            mean, cov = self.moments(values, state, None if x is None else x[here])
            drawn[here] = mean + drawn[here] @ np.linalg.cholesky(cov).T
        return drawn

    def law(self, values: Floats, state: int, x: Floats | None) -> DistributionLaw:
        """The law of the first column, which is asked for only when there is no other."""
        mean, cov = self.moments(values, state, x)
        return DistributionLaw(stats().norm(mean[0], cov[0, 0] ** 0.5), discrete=False)


def _is_one_matrix(given: Any) -> bool:
    return isinstance(given, list | tuple | np.ndarray) and all(np.ndim(row) == 1 for row in given)


def _is_covariance(matrix: Floats) -> bool:
    if not (np.diag(matrix) > 0).all():
        return False
    sd = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(sd, sd)
    return bool(np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 0)
