"""Live monitoring: a filter that takes one reading at a time."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Covariates, Floats
from sojourn.arguments import as_list
from sojourn.data.design import variables_in, variables_of
from sojourn.data.panel import Panel
from sojourn.data.table import Table, is_sequence, is_table
from sojourn.data.window import LastReading, Layout, Window, table_of_one
from sojourn.errors import DataError, listed
from sojourn.likelihood.resumed import WideLaw, resume
from sojourn.markov.labels import StateSet
from sojourn.models.prediction import Outlook, RemainingLife

if TYPE_CHECKING:
    import pandas as pd

    from sojourn.models.model import Model


class _Track(NamedTuple):
    """All that is kept of a subject."""

    reading: LastReading
    law: WideLaw
    probabilities: Floats


class OnlineFilter:
    """Each subject's state probabilities, brought up to date as its readings arrive.

    They equal those of `model.filter` on the whole history, but only the last reading is kept. A
    reading that is refused changes nothing. Make one with `model.online` or `fit.online`.

    Parameters
    ----------
    model
        A model with all its values.
    subject, time, outcome
        The names of a reading's columns, as for a `Panel`. By default there is one subject, its
        readings are one unit apart, and the outcomes have the names that the model knows.
    time_origin
        The date at time 0, which dates need if the model has breaks or time as a covariate. A
        fitted model knows its own, and its `time_unit`.
    poisson_rate
        The readings come at unrecorded Poisson times, at this rate.
    **options
        `exact`, `kind`, `censored`, `missing`, `verified`, `known`, `repeated` and `time_unit`,
        as for a `Panel`.

    Examples
    --------
    >>> wear = sj.CTMC({"new": {"worn": 0.1}, "worn": {"failed": 0.5}})
    >>> live = wear.online("unit", "hours", "state")
    >>> live.update(unit="a", hours=0, state="new").tolist()
    [1.0, 0.0, 0.0]
    >>> live.update(unit="a", hours=5, state=None).round(2).to_dict()
    {'new': 0.61, 'worn': 0.13, 'failed': 0.26}
    """

    def __init__(
        self,
        model: Model,
        subject: str | Sequence[str] | None = None,
        time: str | None = None,
        outcome: str | Sequence[str] | None = None,
        *,
        time_origin: Any = None,
        poisson_rate: float | None = None,
        **options: Any,
    ) -> None:
        import pandas as pd

        # One reading cannot teach a coding, so a model that was not fitted takes plain numbers.
        formulas = model._structure.formulas if model._structure.needs_data else ()
        numbers = {name: 0.0 for formula in formulas for name in variables_of(formula, ())}
        structure, values = model.resolved(covariates=numbers)
        structure.require_values(values)
        self.model = model.at(structure, values)
        if outcome is None:
            outcome = list(structure.emissions.names) if structure.emissions else "y"
        unit, origin = model._calendar
        if unit is not None:
            options.setdefault("time_unit", unit)
        self._layout = Layout(
            {"subject": subject, "time": time, "outcome": outcome, **options},
            origin if time_origin is None else _date(time_origin),
            poisson_rate,
            of_rates=variables_in(structure.moves.designs),
            of_outcomes=variables_in(own.design for own in structure.outcomes),
            of_first_row=variables_in([structure.initial.design]),
        )
        covariates = variables_in(structure.designs)
        self._reads_the_clock = bool(structure.moves.breaks) or time in covariates
        self._states = pd.Index(model.states)
        self._tracks: dict[Hashable, _Track] = {}

    def update(self, reading: Any = ..., /, **columns: Any) -> pd.Series[float]:
        """Take one reading, and return its subject's state probabilities.

        Parameters
        ----------
        reading
            A dict or a pandas row, by column; or the outcome alone, or a list of the outcomes.
        **columns
            Further columns. `None` or NaN is a blank.

        Examples
        --------
        >>> live = sj.CTMC({"up": {"down": 1}, "down": {"up": 3}}).online(time="t")
        >>> live.update({"t": 0, "y": "down"}).tolist()
        [0.0, 1.0]
        >>> live.update(None, t=10).round(2).tolist()
        [0.75, 0.25]
        """
        import pandas as pd

        if isinstance(reading, Mapping | pd.Series):
            columns = {**reading, **columns}
        elif reading is not ...:
            columns = self._outcomes(reading) | columns
        return pd.Series(self._take(table_of_one(columns))[0], self._states, copy=False)

    def _outcomes(self, reading: Any) -> dict[Any, Any]:
        names = as_list(self._layout.options["outcome"])
        outcomes = list(reading) if is_sequence(reading) else [reading]
        if is_table(reading) or len(outcomes) != len(names):
            raise DataError(
                f"A reading has one value for each of {listed(map(repr, names))}. "
                "For a table of readings, use extend()."
            )
        return dict(zip(names, outcomes, strict=True))

    def extend(self, readings: Any) -> pd.DataFrame:
        """Take a table of readings, and return the state probabilities at each of its rows.

        The rows may be in any order, and of any subjects: a whole history, or the latest batch.

        Examples
        --------
        >>> live = sj.DTMC([[0.9, 0.1], [0.2, 0.8]]).online("unit")
        >>> live.extend({"unit": ["a", "b", "a"], "y": [0, 1, None]})
             0    1
        0  1.0  0.0
        1  0.0  1.0
        2  0.9  0.1
        """
        import pandas as pd

        if isinstance(readings, Panel) or not is_table(readings):
            names = listed(map(repr, self._layout.columns), 20)
            raise DataError(f"extend() takes a table or a dict with the columns {names}.")
        table = Table.snapshot(readings)
        laws = self._take(table) if table.length else np.empty((0, len(self._states)))
        return pd.DataFrame(laws, table.index, self._states)

    def _take(self, table: Table) -> Floats:
        tracks = self._tracks
        known = {key: tracks[key] for key in self._layout.subjects(table) if key in tracks}
        window = self._window(known, table)
        ids = window.subjects.tolist()
        before = [known[key].law if key in known else None for key in ids]
        laws, after = resume(*self.model.resolved(), window, before)
        now = map(np.copy, laws[window.offsets[1:] - 1])
        latest = map(_Track, window.last_readings(), after, now)
        tracks.update(zip(ids, latest, strict=True))
        return window.of_new_rows(laws)

    def _window(self, tracks: Mapping[Hashable, _Track], new: Table | None = None) -> Window:
        window = Window(self._layout, {key: track.reading for key, track in tracks.items()}, new)
        self.model._calendar.require_unit(window.time_unit)
        dated = window.time_origin is not None
        if dated and self._reads_the_clock and self._layout.time_origin is None:
            raise DataError(
                "The model's breaks or covariates count time from a date. Give it as "
                "time_origin=, such as the time_origin of the panel that was fitted."
            )
        return window.in_study()

    @property
    def subjects(self) -> list[Any]:
        """The ids of the subjects that have had a reading."""
        return list(self._tracks)

    def forget(self, subjects: Any) -> None:
        """Drop a subject, or a list of them. Its next reading will be its first.

        Examples
        --------
        >>> live = sj.DTMC([[0.9, 0.1], [0.2, 0.8]]).online("unit")
        >>> _ = live.extend({"unit": ["a", "b"], "y": [0, 1]})
        >>> live.forget("a")
        >>> live.subjects
        ['b']
        """
        for key in self._chosen(subjects):
            del self._tracks[key]

    def probabilities(self, subjects: Any = None) -> pd.DataFrame:
        """The state probabilities at the last reading of a subject, of a list of them, or of all.

        Examples
        --------
        >>> live = sj.DTMC([[0.9, 0.1], [0.2, 0.8]]).online("unit")
        >>> _ = live.extend({"unit": ["a", "b", "a"], "y": [0, 1, None]})
        >>> live.probabilities("a")
             0    1
        a  0.9  0.1
        """
        import pandas as pd

        tracks = self._chosen(subjects)
        laws = [track.probabilities for track in tracks.values()]
        return pd.DataFrame(np.array(laws), pd.Index(list(tracks)), self._states)

    def forecast(
        self, horizon: ArrayLike, subjects: Any = None, *, covariates: Covariates | None = None
    ) -> pd.DataFrame:
        """The state probabilities at `horizon` after each subject's last reading.

        Rates keep that reading's covariates, except those that `covariates` replaces.

        Examples
        --------
        >>> live = sj.DTMC([[0.9, 0.1], [0.2, 0.8]]).online()
        >>> _ = live.update(1)
        >>> live.forecast(2).round(2).to_numpy()
        array([[0.34, 0.66]])
        """
        return cast("pd.DataFrame", self._outlook(subjects, covariates).forecast_table(horizon))

    def remaining_life(
        self, subjects: Any = None, *, up: StateSet, covariates: Covariates | None = None
    ) -> RemainingLife:
        """The law of the time from each subject's last reading until it leaves the states `up`.

        Examples
        --------
        >>> live = sj.CTMC({"new": {"worn": 0.1}, "worn": {"failed": 0.5}}).online()
        >>> _ = live.update("new")
        >>> live.remaining_life(up=["new", "worn"]).mean().round(6).tolist()
        [12.0]
        """
        return RemainingLife(self._outlook(subjects, covariates), up)

    def _outlook(self, subjects: Any, covariates: Covariates | None) -> Outlook:
        tracks = self._chosen(subjects)
        window, now = self._window(tracks), self.probabilities(list(tracks))
        groups = self.model._ahead(window, window.places, covariates)
        return Outlook(self.model.states, now.to_numpy(), groups, now.index)

    def _chosen(self, subjects: Any) -> dict[Hashable, _Track]:
        """A tuple is the id of one subject, in several columns."""
        if subjects is None:
            keys = self.subjects
        else:
            keys = [subjects] if isinstance(subjects, tuple) else as_list(subjects)
        unseen = [key for key in keys if key not in self._tracks]
        if unseen or not keys:
            whose = f" for the subject {listed(map(repr, unseen))}" if unseen else ""
            raise DataError(f"There has been no reading{whose}.")
        return {key: self._tracks[key] for key in keys}

    def __repr__(self) -> str:
        return f"OnlineFilter({self.model!r}, {len(self._tracks):,} subjects)"


def _date(given: Any) -> np.datetime64:
    import pandas as pd

    date = pd.NaT if isinstance(given, Real) else pd.to_datetime(given, errors="coerce")
    if not isinstance(date, pd.Timestamp):
        raise DataError(f"time_origin= must be a date, not {given!r}.")
    return date.to_datetime64()
