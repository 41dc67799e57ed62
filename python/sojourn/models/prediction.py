"""What lies ahead of subjects, given what is known of each now."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Bools, Covariates, Floats, Ints, Label
from sojourn.arguments import require_level
from sojourn.data.grid import first_rows
from sojourn.data.panel import Panel
from sojourn.errors import DataError, ModelError
from sojourn.markov.dynamics import Dynamics, as_times
from sojourn.markov.labels import StateSet, members
from sojourn.markov.system import System

if TYPE_CHECKING:
    import pandas as pd


class Situation(NamedTuple):
    """The cases that share their covariates and clock time, and so their dynamics."""

    cases: Ints
    covariates: Covariates
    since: float


@dataclass(frozen=True, eq=False)
class Outlook:
    """Cases that each have a law of the state now, and a law of motion from now on.

    Results have the cases on their first axis. With an `index` they are pandas objects.
    """

    states: tuple[Label, ...]
    laws: Floats
    groups: Sequence[tuple[Ints, Dynamics]]
    index: pd.Index | None = None

    def forecast(self, horizon: ArrayLike) -> Floats:
        times = as_times(horizon, "horizon")
        return self.gather(
            lambda dynamics, laws: np.moveaxis(laws @ dynamics.transition_matrix(times), -2, 0)
        )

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
            finite = np.inner(laws, np.where(endless, 0.0, values))
            return np.where(np.inner(laws > 0, endless), np.inf, finite)

        return self.outlook.gather(average)

    def _quantiles(self, q: ArrayLike) -> Floats:
        chances = np.asarray(q, dtype=float)
        if not chances.size or not ((chances > 0) & (chances < 1)).all():
            raise ModelError(f"q must lie strictly between 0 and 1; it is {q!r}.")

        def quantiles(dynamics: Dynamics, laws: Floats) -> Floats:
            return System(dynamics, self._up, laws).time_to_failure_quantiles(chances)

        return self.outlook.gather(quantiles)


def covariate_values(given: Covariates | None) -> Covariates:
    """`covariates=` as a dict. A row of a pandas table serves too."""
    if given is None:
        return {}
    if not hasattr(given, "keys") or hasattr(given, "columns"):
        raise ModelError("Give covariates= as a dict with one value each, such as {'sex': 1}.")
    return dict(given)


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


def situations_of(
    panel: Panel, rows: Ints, names: Sequence[str], breaks: Sequence[float], given: Covariates
) -> list[Situation]:
    """These rows, grouped by what decides their dynamics. `given` replaces their covariates."""
    own = [name for name in names if name not in given]
    if not own and not breaks:
        return [Situation(np.arange(len(rows)), given, 0.0)]
    import pandas as pd

    columns: Mapping[int, Any] = {k: _latest(panel, name, rows) for k, name in enumerate(own)}
    # After the last break the clock no longer matters.
    clock = np.minimum(panel.times[rows], max(breaks)) if breaks else np.zeros(len(rows))
    frame = pd.DataFrame({**columns, len(own): clock})
    codes = frame.groupby(list(frame), sort=False, observed=True).ngroup().to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    distinct = frame.iloc[[cases[0] for cases in groups]].itertuples(index=False, name=None)
    return [
        Situation(cases, {**dict(zip(own, values, strict=True)), **given}, since)
        for cases, (*values, since) in zip(groups, distinct, strict=True)
    ]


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
