"""Parametric families for one numeric outcome: the class to extend for a new one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sojourn import _core
from sojourn._typing import Bools, Codes, Floats, Ints, Label, Scale
from sojourn.arguments import as_number
from sojourn.data.column import Column
from sojourn.data.grid import Grid
from sojourn.data.panel import Panel
from sojourn.emissions.base import Densities, Emission, Outcome, Placement, resolution
from sojourn.emissions.law import DistributionLaw
from sojourn.errors import ModelError, unknown
from sojourn.parameters import Parameter
from sojourn.randomness import core_seed
from sojourn.scales import Link, link

Named = dict[str, Any]
"""Each parameter's value, by name: numbers, or arrays that broadcast against the outcomes."""


class Family(Emission):
    """A family of laws for one numeric outcome, with one member for each state.

    A new family needs `parameters`, `distribution` and `start`, and `supports` unless it can show
    any number. Writing `log_density` and `score` too makes it several times faster. The density
    must be smooth in the parameters.

    Parameters
    ----------
    covariates
        A formula. It acts on the first parameter, on that parameter's scale.
    **values
        Starting values by parameter name: one for all states, a list or a dict.

    Examples
    --------
    >>> from scipy import stats
    >>> class Gumbel(sj.Family):
    ...     parameters = {"mode": "linear", "width": "log"}
    ...     spread = "width"
    ...     def distribution(self, mode, width):
    ...         return stats.gumbel_r(mode, width)
    ...     def start(self, y, weights):
    ...         mean = np.average(y, weights=weights)
    ...         width = np.average(abs(y - mean), weights=weights)
    ...         return {"mode": mean - 0.58 * width, "width": width}
    >>> sj.HMM(sj.DTMC(2), Gumbel()).parameter_names[-2:]
    ('width[0]', 'width[1]')
    """

    parameters: ClassVar[dict[str, Scale]]
    """Each parameter's name, and the scale on which it is unbounded."""
    spread: ClassVar[str | None] = None
    """The parameter that is the width of `feature(y)`, if one is. It is kept from reaching 0."""
    discrete: ClassVar[bool] = False
    support = "any number"
    term: ClassVar[Callable[..., _core.Term] | None] = None
    """The engine's own density for this family, if it has one."""
    sampler: ClassVar[Callable[..., Floats] | None] = None
    """The core's own random draws, if it has them."""

    def __init__(self, *ordered: Any, covariates: str | None = None, **values: Any) -> None:
        name = type(self).__name__
        if len(ordered) > len(self.parameters):
            raise ModelError(f"{name} has the parameters {', '.join(self.parameters)}.")
        for key in values.keys() - self.parameters.keys():
            raise ModelError(unknown(f"{name} parameter", key, self.parameters))
        super().__init__(covariates, **dict(zip(self.parameters, ordered, strict=False)), **values)

    @abstractmethod
    def distribution(self, *args: Any, **values: Any) -> Any:
        """The frozen SciPy distribution with these values."""

    @abstractmethod
    def start(self, y: Floats, weights: Floats) -> Named:
        """Rough values for one state, from outcomes and their weights."""

    def supports(self, y: Floats) -> Bools | None:
        """Which outcomes the family can show; `None` for all."""
        return None

    def feature(self, y: Floats) -> Floats:
        """The outcomes on a scale where states are about equally wide."""
        return y

    def log_density(self, y: Floats, *args: Any, **values: Any) -> Any:
        law = self.distribution(**values)
        return law.logpmf(y) if self.discrete else law.logpdf(y)

    def score(self, y: Floats, *args: Any, **values: Any) -> Sequence[Any]:
        """The derivative of the log-density in each parameter."""
        derivatives = []
        for name, scale in self.parameters.items():
            value = values[name]
            width = values[self.spread] if scale == "linear" and self.spread else 1.0
            step = 1e-5 * width * link(scale).slope(value)
            above, below = value + step, value - step
            change = self.log_density(y, **values | {name: above})
            change = change - self.log_density(y, **values | {name: below})
            derivatives.append(change / (above - below))
        return derivatives

    def width(self, single_state: bool) -> int:
        given = [self.arguments[name] for name in self.parameters if name in self.arguments]
        if not single_state:
            listings = [list(g.values()) if isinstance(g, dict) else g for g in given]
            given = [entry for g in listings if np.iterable(g) for entry in g]
        return max((int(np.size(entry)) for entry in given), default=1)

    def place(self, placement: Placement, seen: Sequence[Label] | None) -> FamilyOutcome:
        return FamilyOutcome(self, placement)


class FamilyOutcome(Outcome):
    """Values: each of the family's parameters by state, then the effects [state, covariate]."""

    def __init__(self, family: Family, placement: Placement) -> None:
        super().__init__(family, placement)
        self.family, self.discrete, self.support = family, family.discrete, family.support
        self.location = next(iter(family.parameters))
        own = [p for name in family.parameters for p in self._parameters_named(name)]
        self.n_own = len(own)
        self.parameters = own + self._effects(own[: len(self.states)])

    @property
    def link(self) -> Link:
        """That of the parameter on which covariates act."""
        return link(self.family.parameters[self.location])

    def _parameters_named(self, name: str) -> list[Parameter]:
        placement, (column,) = self.placement, self.placement.columns
        role = placement.prefix(column) + name
        groups = ("emission",) if role == "rate" else ("emission", role, name)
        parameters = []
        entries = placement.by_state(self.family.arguments.get(name), name)
        for state, entry in zip(self.states, entries, strict=True):
            full_name = f"{role}[{placement.labels[state]}]"
            if np.ndim(entry) == 1:
                if len(entry) != (len(placement.names) if placement.shared else 1):
                    raise ModelError(f"{full_name} needs one value for each outcome column.")
                entry = entry[column if placement.shared else 0]
            scale, value = self.family.parameters[name], as_number(entry, full_name)
            parameters.append(Parameter(full_name, scale, value, groups, (state,), role))
        return parameters

    def named(self, values: Floats, x: Floats | None = None) -> Named:
        """Each parameter by state; with covariates, the first is [row, state]."""
        own = values[: self.n_own].reshape(-1, len(self.states))
        named: Named = dict(zip(self.family.parameters, own, strict=True))
        if x is not None:
            effects = values[self.n_own :].reshape(len(self.states), -1)
            named[self.location] = self.link.inverse(self.link.forward(own[0]) + x @ effects.T)
        return named

    def can_show(self, panel: Panel, column: Column) -> Bools | None:
        if type(self.family).supports is Family.supports:
            return None
        key = ("support", column.name, type(self.family), self.support)
        return panel.memo(key, lambda: self._supported(column.numbers()))

    def _supported(self, y: Floats) -> Bools | None:
        supported = self.family.supports(y)
        return None if supported is None or (supported | np.isnan(y)).all() else supported

    def bind(
        self, grid: Grid, columns: Sequence[Column], usable: Bools | None, x: Floats | None
    ) -> _core.Term | Densities:
        (column,), term = columns, type(self.family).term
        if term is not None:
            return term(grid.outcome(column, usable), self.states, grid.covariates(x))
        y = column.numbers()
        seen = np.flatnonzero(~np.isnan(y) if usable is None else usable & ~np.isnan(y))
        return _FamilyDensities(self, seen, y[seen, None], None if x is None else x[seen])

    def _feature(self, y: Floats) -> Floats:
        supported = self.family.supports(y)
        return self.family.feature(y if supported is None else np.where(supported, y, np.nan))

    def features(self, columns: Sequence[Column], sample: Ints) -> Floats:
        return self._feature(columns[0].numbers()[sample])[:, None]

    def start(self, columns: Sequence[Column], sample: Ints, weights: Floats) -> Floats:
        y = columns[0].numbers()[sample]
        seen = ~np.isnan(self._feature(y))
        values = np.zeros(len(self.parameters))
        own = values[: self.n_own].reshape(-1, len(self.states))
        for state, share in enumerate(weights[seen].T):
            if share.any():
                start = self.family.start(y[seen], share)
                own[:, state] = [start[name] for name in self.family.parameters]
            else:
                scales = self.family.parameters.values()
                own[:, state] = [link(scale).inverse(np.zeros(())) for scale in scales]
        return values

    def locations(self, values: Floats) -> Floats:
        if self.location in ("mean", "meanlog"):
            return values[: len(self.states)]
        return np.asarray(self.family.distribution(**self.named(values)).mean(), dtype=float)

    def units(self, values: Floats) -> Floats:
        units = np.ones(len(values))
        if self.family.spread:
            spread = self.named(values)[self.family.spread]
            own = units[: self.n_own].reshape(-1, len(self.states))
            own[[scale == "linear" for scale in self.family.parameters.values()]] = spread
        return units

    def floors(self, columns: Sequence[Column]) -> Floats:
        floors = np.zeros(len(self.parameters))
        if self.family.spread:
            y = self._feature(columns[0].numbers())
            self.named(floors)[self.family.spread].fill(resolution(y))
        return floors

    def collapsed(self, values: Floats, columns: Sequence[Column], floors: Floats) -> Bools:
        named, spread = self.named(values), self.family.spread
        if spread:
            width, floor = named[spread], self.named(floors)[spread]
        else:
            with np.errstate(all="ignore"):
                width = self.family.distribution(**named).std()
            floor = resolution(columns[0].numbers())
        wide: Bools = width > 2 * floor
        return ~wide

    def _by_row(self, values: Floats, states: Ints | Codes, x: Floats | None) -> Named:
        named = self.named(values, x).items()
        rows = np.arange(len(states))
        return {name: v[rows, states] if v.ndim == 2 else v[states] for name, v in named}

    def distribution(self, values: Floats, states: Ints | Codes, x: Floats | None) -> Any:
        """A frozen SciPy distribution with one member for each row."""
        return self.family.distribution(**self._by_row(values, states, x))

    def draw(
        self, values: Floats, states: Codes, x: Floats | None, rng: np.random.Generator
    ) -> Floats:
        sampler = type(self.family).sampler
        if sampler is None:
            drawn = self.distribution(values, states, x).rvs(size=len(states), random_state=rng)
            return np.asarray(drawn, dtype=float)
        if x is None:
            return sampler(states, seed=core_seed(rng), **self.named(np.ascontiguousarray(values)))
        rows = np.arange(len(states), dtype=np.int32)
        return sampler(rows, seed=core_seed(rng), **self._by_row(values, states, x))

    def law(self, values: Floats, state: int, x: Floats | None) -> DistributionLaw:
        named = {name: value[state] for name, value in self.named(values, x).items()}
        return DistributionLaw(self.family.distribution(**named), self.discrete)


@dataclass(frozen=True)
class _FamilyDensities:
    outcome: FamilyOutcome
    rows: Ints
    y: Floats
    x: Floats | None

    def log_densities(self, values: Floats) -> Floats:
        named = self.outcome.named(values, self.x)
        return np.asarray(self.outcome.family.log_density(self.y, **named), dtype=float)

    def score(self, values: Floats, posterior: Floats) -> tuple[Floats, Floats]:
        family = self.outcome.family
        named, baseline = self.outcome.named(values, self.x), self.outcome.named(values)
        gradient, information, in_effects = [], [], []
        scores = family.score(self.y, **named)
        for (name, scale), derivative in zip(family.parameters.items(), scores, strict=True):
            slope = link(scale).slope
            # Where a state is ruled out, its derivative may have overflowed.
            on_scale = np.where(posterior > 1e-150, derivative * slope(named[name]), 0.0)
            weighted = posterior * on_scale
            gradient.append(weighted.sum(axis=0) / np.maximum(slope(baseline[name]), 1e-300))
            information.append((weighted * on_scale).sum(axis=0))
            if self.x is not None and name == self.outcome.location:
                in_effects.append((weighted.T @ self.x).ravel())
        padding = [np.zeros(len(values) - self.outcome.n_own)]
        return np.concatenate(gradient + in_effects), np.concatenate(information + padding)
