"""Unconstrained coordinates for a model's free parameters.

Each parameter is first put on its own scale (a logarithm, a logit), with one number for each set
of tied parameters and none for fixed ones. That vector is then whitened, so that a unit step in
any direction changes log-rates, logits or standardised means by about 1 on a typical row. Hence
no result depends on the units, or the origin, of time, covariates or outcomes.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn._typing import Bools, Floats, Ints
from sojourn.errors import ModelError, listed
from sojourn.parameters import totals_by
from sojourn.scales import link
from sojourn.structure.structure import Structure

_SMALLEST_SHARE = 1e-14
_LARGEST_LOG = 680.0


class _Laws(NamedTuple):
    """Probabilities that sum to 1: soft entries share, by softmax, what direct ones leave."""

    soft: Ints
    soft_law: Ints
    direct: Ints
    direct_law: Ints
    references: Ints
    caps: Floats
    """For every parameter: the most that a direct entry can be."""


def _split_laws(structure: Structure, values: Floats, held: Bools) -> _Laws:
    leaders, laws = structure.leaders, structure.laws
    law_of = np.full(len(values), -1)
    for number, law in enumerate(laws):
        law_of[law] = number
    direct, caps = held.copy(), np.ones(len(values))
    for leader in np.flatnonzero(np.bincount(leaders) > 1):
        members = leaders == leader
        if law_of[leader] < 0 or held[leader]:
            continue
        shared = [laws[number] for number in set(law_of[members])]
        room = [1 - values[law[held[law]]].sum() for law in shared]
        # Tied logits give tied probabilities only if the laws are alike in everything else.
        if len({tuple(sorted(leaders[law[~held[law]]])) for law in shared}) > 1 or np.ptp(room) > 0:
            direct |= members
            caps[members] = min(r / members[law].sum() for r, law in zip(room, shared, strict=True))

    regressed = {regression.baseline for regression in structure.regressions}
    references = []
    for law in laws:
        soft = law[~direct[law]].tolist()
        if soft:
            plain = [k for k in soft if k not in regressed] or soft
            references.append(max(plain, key=lambda k: (values[leaders[k]], -leaders[k])))
        elif not held[law].all():
            names = listed(structure.parameters[k].name for k in law)
            raise ModelError(f"{names} must sum to 1, so leave one of them free of ties.")
    soft_places, direct_places = (np.flatnonzero((law_of >= 0) & m) for m in (~direct, direct))
    return _Laws(
        soft_places,
        law_of[soft_places],
        direct_places,
        law_of[direct_places],
        np.array(references, dtype=np.int64),
        caps,
    )


def free_places(structure: Structure, laws: _Laws, held: Bools) -> tuple[Ints, int]:
    """Each parameter's place among the free ones, and their number, which stands for none."""
    leaders = structure.leaders
    leads = (leaders == np.arange(len(leaders))) & ~held
    leads[leaders[laws.references]] = False
    size = int(leads.sum())
    return np.where(leads, np.cumsum(leads) - 1, size)[leaders], size


def count_free(structure: Structure, values: Floats) -> int:
    laws = _split_laws(structure, values, structure.fixed)
    return free_places(structure, laws, structure.fixed)[1]


def count_roughly_free(structure: Structure) -> int:
    """Quicker than `count_free`, for limits: it takes no account of ties."""
    return int(np.count_nonzero(~structure.fixed)) - len(structure.laws)


class Coordinates:
    """Coordinates whose origin is at `values`.

    Parameters
    ----------
    moments
        As `Likelihood.moments`.
    held
        Parameters to hold, besides the fixed ones.
    floors
        Values that positive parameters stay above.
    basis
        That of earlier coordinates, which are then restored without `moments`.
    """

    def __init__(
        self,
        structure: Structure,
        values: Floats,
        moments: Mapping[int, Floats],
        held: Bools | None = None,
        floors: Floats | None = None,
        basis: Floats | None = None,
    ) -> None:
        self.structure, self._start, self.moments = structure, values, moments
        self.held = structure.fixed if held is None else structure.fixed | held
        self.laws = _split_laws(structure, values, self.held)
        self.place, self.size = free_places(structure, self.laws, self.held)
        self._floors = np.zeros(len(values)) if floors is None else floors

        bounded = structure.on_scale["logit"] & ~self.held
        bounded[self.laws.soft] = False
        self._linear = np.flatnonzero(structure.on_scale["linear"] & ~self.held)
        self._positive = np.flatnonzero(structure.on_scale["log"] & ~self.held)
        self._bounded = np.flatnonzero(bounded)
        self._correlations = np.flatnonzero(structure.on_scale["correlation"] & ~self.held)

        self.units = structure.units(values)
        self.origin = self._unbounded(values)
        self.basis = inverse_root(self._quadratic(self.units**-2)) if basis is None else basis
        """Columns: the change on the parameters' own scales along each coordinate."""

    def _collect(self, by_parameter: Floats) -> Floats:
        return totals_by(self.place, by_parameter, self.size + 1)[:-1]

    def _unbounded(self, values: Floats) -> Floats:
        laws, result = self.laws, values.copy()
        floors = self._floors[self._positive]
        above = np.maximum(values[self._positive] - floors, np.maximum(1e-6 * floors, 1e-300))
        result[self._positive] = np.log(above)
        # With covariates a baseline is an extrapolation, and may rightly be minute.
        smallest = 1e-300 if self.structure.regressions else _SMALLEST_SHARE
        shares = np.where(values > smallest, values, _SMALLEST_SHARE)
        if len(self._bounded) or len(self._correlations):
            share = (shares / laws.caps)[self._bounded]
            result[self._bounded] = link("logit").forward(share.clip(max=1 - _SMALLEST_SHARE))
            result[self._correlations] = np.arctanh(values[self._correlations])
        if len(laws.soft):
            logs = np.log(shares)
            reference = np.zeros(len(self.structure.laws))
            reference[np.unique(laws.soft_law)] = logs[laws.references]
            result[laws.soft] = logs[laws.soft] - reference[laws.soft_law]
        return self._collect(result) / self._collect(np.ones(len(values)))

    def values(self, point: Floats) -> Floats:
        free = np.append(self.origin + self.basis @ point, 0.0)[self.place]
        values, laws = self._start.copy(), self.laws
        values[self._linear] = free[self._linear]
        powers = np.exp(np.maximum(np.minimum(free, _LARGEST_LOG), -_LARGEST_LOG))
        values[self._positive] = (self._floors + powers)[self._positive]
        if len(self._bounded) or len(self._correlations):
            values[self._bounded] = (laws.caps * link("logit").inverse(free))[self._bounded]
            values[self._correlations] = np.tanh(free[self._correlations])
        if len(laws.soft):
            shares = powers[laws.soft]
            shares /= np.bincount(laws.soft_law, shares)[laws.soft_law]
            if self.structure.regressions:
                np.maximum(shares, 1e-299, out=shares)
            if len(laws.direct):
                taken = np.bincount(laws.direct_law, values[laws.direct], len(self.structure.laws))
                shares *= np.where(abs(1 - taken) < 1e-12, 0.0, 1 - taken)[laws.soft_law]
            values[laws.soft] = shares
        return values

    def own_scale_gradient(self, values: Floats, gradient: Floats) -> Floats:
        """For each parameter, the derivative on its own scale, with laws kept summing to 1."""
        laws, slopes = self.laws, values - self._floors
        slopes[self._linear] = 1.0
        if len(self._bounded) or len(self._correlations):
            slopes[self._bounded] *= 1 - values[self._bounded] / laws.caps[self._bounded]
            slopes[self._correlations] = 1 - values[self._correlations] ** 2
        if len(laws.soft):
            size, shares = len(self.structure.laws), values[laws.soft]
            mean = totals_by(laws.soft_law, shares * gradient[laws.soft], size)
            mean = mean / np.maximum(np.bincount(laws.soft_law, shares, size), 1e-300)
            gradient = gradient.copy()
            gradient[laws.soft] -= mean[laws.soft_law]
            gradient[laws.direct] -= mean[laws.direct_law]
        return slopes * gradient

    def pull_back(self, values: Floats, gradient: Floats) -> Floats:
        """A gradient in the parameters, as one in the coordinates."""
        return self._collect(self.own_scale_gradient(values, gradient)) @ self.basis

    def jacobian(self, values: Floats) -> Floats:
        """[parameter, coordinate]."""
        rows = [self._collect(self.own_scale_gradient(values, row)) for row in np.eye(len(values))]
        return np.reshape(rows, (len(values), self.size)) @ self.basis

    @cached_property
    def _quadratic_pattern(self) -> tuple[Ints, Floats, Ints]:
        """`_quadratic` adds each coefficient, times the weight of its source, to its cell."""
        width, parameters = self.size + 1, self.structure.parameters
        plain = np.flatnonzero([parameter.effect is None for parameter in parameters])
        cells, coefficients, sources = (
            [self.place[plain] * (width + 1)],
            [np.ones(len(plain))],
            [plain],
        )
        blocks: dict[tuple[int, ...], Floats] = {}
        for part, baseline, effects, columns in self.structure.regressions:
            if (part, *columns) not in blocks:
                chosen = [0, *(column + 1 for column in columns)]
                blocks[part, *columns] = self.moments[part][chosen][:, chosen].ravel()[1:]
            places = np.append(self.place, self.size)[[baseline, *effects]]
            cells.append((places[:, None] * width + places).ravel()[1:])
            coefficients.append(blocks[part, *columns])
            sources.append(np.full(len(cells[-1]), effects[0]))
        return np.concatenate(cells), np.concatenate(coefficients), np.concatenate(sources)

    def _quadratic(self, weights: Floats) -> Floats:
        width, (cells, coefficients, sources) = self.size + 1, self._quadratic_pattern
        flat = totals_by(cells, coefficients * weights[sources], width * width)
        return flat.reshape(width, width)[:-1, :-1]

    def information(self, by_parameter: Floats) -> Floats:
        """The information of complete data in these coordinates, from `Score.information`."""
        matrix, laws = self._quadratic(by_parameter), self.laws
        if len(laws.soft):
            counts = np.zeros((len(self.structure.laws), self.size + 1))
            np.add.at(counts, (laws.soft_law, self.place[laws.soft]), by_parameter[laws.soft])
            totals = np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
            if self.structure.regressions:
                baselines = [regression.baseline for regression in self.structure.regressions]
                counts[laws.soft_law[np.isin(laws.soft, baselines)]] = 0.0
            matrix -= counts[:, :-1].T @ (counts / totals)[:, :-1]
        return self.basis.T @ matrix @ self.basis

    def information_sizes(self, by_parameter: Floats) -> Floats:
        """Roughly the diagonal of `information`, at a fraction of the cost."""
        return self._collect(by_parameter * self.units**2)

    def resolvable(self, directions: Floats) -> Floats:
        """For each column, a step along it that rounding of the parameters cannot spoil."""
        changes = np.abs(self.basis @ directions)
        blur = (np.spacing(np.abs(self.origin)) / np.abs(self.basis).max(axis=1, initial=0))[
            :, None
        ]
        lengths = np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
        steps: Floats = (
            np.minimum(1e4 * (blur * (changes > 0)).max(axis=0, initial=0.0), 1) / lengths
        )
        return steps


def inverse_root(matrix: Floats) -> Floats:
    """The upper triangular R with Rᵀ M R = I, for a positive semi-definite M of any scaling."""
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    scaled = matrix / scales / scales[:, None]
    np.fill_diagonal(scaled, 1 + 1e-13)
    try:
        root = np.linalg.inv(np.linalg.cholesky(scaled)).T
    except np.linalg.LinAlgError:
        root = np.eye(len(matrix))
    whitening: Floats = root / scales[:, None]
    return whitening
