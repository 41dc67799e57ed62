"""What lies ahead of subjects, given what is known of each now."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sojourn._typing import Bools, Covariates, Floats, Ints, Label
from sojourn.arguments import require_level
from sojourn.data.design import single_value, variables_in
from sojourn.data.grid import first_rows
from sojourn.data.panel import Panel
from sojourn.errors import DataError, ModelError
from sojourn.markov.dynamics import Dynamics, as_times
from sojourn.markov.labels import StateSet, members
from sojourn.markov.system import System
from sojourn.structure.moves import Moves

if TYPE_CHECKING:
    import pandas as pd


_COMMON = 32
"""So many cases with the same dynamics are worth a computation of their own."""
_STACKED_ENTRIES = 1 << 14
"""The most matrix entries in one stack, which bounds the memory."""


class Group(NamedTuple):
    """Cases at the same clock time, with a stack of one chain for them all or one for each."""

    cases: Ints
    dynamics: Dynamics


@dataclass(frozen=True, eq=False)
class Outlook:
    """Cases that each have a law of the state now, and a law of motion from now on.

    Results have the cases on their first axis. With an `index` they are pandas objects.
    """

    states: tuple[Label, ...]
    laws: Floats
    groups: Sequence[Group]
    index: pd.Index | None = None

    def forecast(self, horizon: ArrayLike) -> Floats:
        times = as_times(horizon, "horizon")
        return self.gather(
            lambda dynamics, laws: _mixed(laws, dynamics.transition_matrix(times), times.ndim)
        )

    def forecast_table(self, horizon: ArrayLike) -> Any:
        return self.present(self.forecast(horizon), "forecast", horizon=horizon, state=self.states)

    def gather(self, f: Callable[[Dynamics, Floats], Floats]) -> Floats:
        """`f` of each group's dynamics and laws, put back in the order of the cases."""
        parts = np.concatenate([f(dynamics, self.laws[cases]) for cases, dynamics in self.groups])
        gathered = np.empty_like(parts)
        gathered[np.concatenate([cases for cases, _ in self.groups])] = parts
        return gathered

    def present(self, values: Floats, name: str, **axes: Any) -> Any:
        """As pandas if there is an index, with a level of columns for each axis that is a list."""
        if self.index is None:
            return values
        import pandas as pd

        levels = {axis: np.ravel(np.array(x, object)) for axis, x in axes.items() if np.ndim(x)}
        if not levels:
            return pd.Series(values, self.index, name=name)
        product = pd.MultiIndex.from_product([list(x) for x in levels.values()], names=list(levels))
        columns = product if len(levels) > 1 else product.get_level_values(0)
        return pd.DataFrame(values.reshape(len(values), -1), self.index, columns)


class RemainingLife:
    """For each case, the law of the time until it first leaves the states that are up.

    A case that may be down already has that chance of a life of 0. The methods give pandas
    objects for a table and NumPy arrays for arrays, with a row for each case.
    """

    def __init__(self, outlook: Outlook, up: StateSet) -> None:
        self.outlook, self._up = outlook, members(outlook.states, up, "up")

    def mean(self) -> Any:
        """The expected remaining life; infinite for a case that may never fail."""
        return self.outlook.present(self._averaged(System.mean_time_to_failure), "mean")

    def sf(self, t: ArrayLike) -> Any:
        """The chance of lasting longer than `t`."""
        chances = self._averaged(lambda system: system.until_failure().availability(t))
        return self.outlook.present(chances, "sf", t=t)

    def cdf(self, t: ArrayLike) -> Any:
        """The chance of failing within `t`."""
        chances = self._averaged(lambda system: system.until_failure().unavailability(t))
        return self.outlook.present(chances, "cdf", t=t)

    def quantile(self, q: ArrayLike) -> Any:
        """The time within which failure has the chance `q`; infinite if it never has."""
        return self.outlook.present(self._quantiles(q), "quantile", q=q)

    def to_frame(self, level: float = 0.9) -> pd.DataFrame:
        """The `mean`, the `median`, and the `lower` and `upper` ends of a central interval.

        The interval holds the life with the chance `level`, if the model's values are right.
        """
        import pandas as pd

        require_level(level)
        quantiles = self._quantiles([0.5, (1 - level) / 2, (1 + level) / 2])
        table = np.column_stack([self.mean(), quantiles])
        return pd.DataFrame(table, self.outlook.index, ["mean", "median", "lower", "upper"])

    def __repr__(self) -> str:
        return f"remaining life, with 90% prediction intervals\n{self.to_frame()}"

    def _averaged(self, from_each_state: Callable[[System], Floats]) -> Floats:
        def average(dynamics: Dynamics, laws: Floats) -> Floats:
            values = from_each_state(System(dynamics, self._up, np.eye(len(self._up))))
            # An infinite value counts only from a state that is possible.
            endless = np.isinf(values)
            finite = _mixed(laws, np.where(endless, 0.0, values), values.ndim - 2)
            return np.where(_mixed(laws > 0, endless, values.ndim - 2), np.inf, finite)

        return self.outlook.gather(average)

    def _quantiles(self, q: ArrayLike) -> Floats:
        chances = np.asarray(q, dtype=float)
        if not chances.size or not ((chances > 0) & (chances < 1)).all():
            raise ModelError(f"q must lie strictly between 0 and 1; it is {q!r}.")

        def quantiles(dynamics: Dynamics, laws: Floats) -> Floats:
            return System(dynamics, self._up, laws).time_to_failure_quantiles(chances)

        return self.outlook.gather(quantiles)


def cases_of(panel: Panel, last: bool) -> tuple[Ints, pd.Index | None]:
    """The rows to predict from, in the order of the results, and their labels for a table."""
    if not panel.from_table:
        return (
            panel.offsets[1:] - 1 if last else panel.restore(np.arange(len(panel)), "row")
        ), None
    import pandas as pd

    if last:
        return panel.offsets[1:] - 1, pd.Index(panel.subjects.tolist())
    rows = panel.restore(np.arange(len(panel)), "row")
    return rows.to_numpy(), rows.index


def groups_of(
    moves: Moves, values: Floats, panel: Panel, rows: Ints, given: Covariates
) -> list[Group]:
    """These rows, by their dynamics. `given` replaces their covariates."""
    x = _rate_covariates(moves, panel, rows, given)
    if not moves.effects:
        return [Group(np.arange(len(rows)), moves.dynamics(values, x[:1], 0.0))]
    # After the last break the clock no longer matters.
    clock = np.minimum(panel.times[rows], max(moves.breaks, default=-np.inf))

    def group(cases: Ints, chains: Ints) -> Group:
        return Group(cases, moves.dynamics(values, x[chains], clock[cases[0]]))

    groups, rare = [], np.ones(len(rows), dtype=bool)
    for cases in _alike(np.column_stack([x, clock]), _COMMON):
        groups.append(group(cases, cases[:1]))
        rare[cases] = False
    others, most = np.flatnonzero(rare), max(_STACKED_ENTRIES // len(moves.states) ** 2, 1)
    for alike in _alike(clock[others, None]):
        for cases in np.array_split(others[alike], -(-len(alike) // most)):
            stacked = group(cases, cases)
            # A rate can underflow in some chains only, and then they cannot be stacked.
            positive = np.array(stacked.dynamics.matrices) > 0
            apart = (positive != positive[:, :1]).any()
            groups += [group(case, case) for case in cases[:, None]] if apart else [stacked]
    return groups


def _alike(keys: Floats, least: int = 1) -> list[Ints]:
    """The places of each set of `least` or more equal rows."""
    order = np.lexsort(keys.T)
    changes = np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1)) + 1
    starts, ends = np.append(0, changes), np.append(changes, len(keys))
    return [order[starts[k] : ends[k]] for k in np.flatnonzero(ends - starts >= least)]


def _mixed(laws: NDArray[Any], by_state: NDArray[Any], axis: int) -> NDArray[Any]:
    """Each case's average of values whose chain is on `axis` and whose state is on the next."""
    values = np.moveaxis(by_state, (axis, axis + 1), (0, 1))
    if len(values) == 1:
        return np.tensordot(laws, values[0], 1)
    mixed: NDArray[Any] = np.einsum("ci,ci...->c...", laws, values)
    return mixed


def _rate_covariates(moves: Moves, panel: Panel, rows: Ints, given: Covariates) -> Floats:
    """The designs' columns at these rows."""
    names = variables_in(moves.designs)
    table = {
        name: [single_value(given, name)] * len(rows)
        if name in given
        else _latest(panel, name, rows)
        for name in names
    }
    return np.hstack([np.empty((len(rows), 0)), *(design.rows(table) for design in moves.designs)])


def _latest(panel: Panel, name: str, rows: Ints) -> Any:
    """A covariate at these rows. A last row may leave it blank, and then has the one before's."""
    import pandas as pd

    values = panel.covariates(name)[name]
    blank: Bools = np.asarray(pd.isna(values))
    sources = rows - (blank & ~first_rows(panel))[rows]
    if blank[sources].any():
        raise DataError(
            f"The covariate {name!r} is missing: {panel.describe_rows(rows[blank[sources]])}. "
            "Fill it in, or give its value with covariates=."
        )
    return values[sources]
