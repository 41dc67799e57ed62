"""The observations that every model takes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sojourn import _core
from sojourn._typing import Codes, Floats, Ints, Label
from sojourn.arguments import as_list
from sojourn.data import digest
from sojourn.data.arrays import SUBJECT, TIME, read_arrays
from sojourn.data.clock import Clock, read_clock, read_poisson_span
from sojourn.data.column import Column
from sojourn.data.evidence import Evidence, read_exact, read_outcomes
from sojourn.data.rows import Rows, ranges
from sojourn.data.table import Table, is_dask, is_table
from sojourn.data.values import Values, frozen, to_pandas
from sojourn.data.wide import lengthen
from sojourn.errors import DataError, listed, unknown

if TYPE_CHECKING:
    import pandas as pd

Built = TypeVar("Built")
_MEMO_SIZE = 32
NEEDS_MEMORY = "This needs rows in memory, not on Dask. Make a Panel of frame[...].compute()."


class Panel:
    """Subjects, each observed at a series of times.

    A panel keeps its own copy of the data. All its arrays are read-only, and in the order of
    subject and then time; models give their results back in the order of the input.

    Parameters
    ----------
    frame : pandas, polars or pyarrow table, Dask frame, or dict of columns
        One row for each look at a subject, in any order.
    subject : str or list of str, optional
        The columns that identify a subject. Without them all rows are of one subject.
    time : str, optional
        A column of numbers, dates or durations. Without it rows are one unit apart.
    outcome : str or list of str
        What was observed. A blank is a missed look.
    exact : list of states, or True
        Entry to these states is timed exactly; or every change was seen as it happened.
    kind : str, optional
        A column that says "snapshot", "entry" or "continuous" for each row.
    censored : dict, optional
        Outcomes that only say that the state is one of several, as in ``{99: [1, 2, 3]}``.
    missing : list, optional
        Outcomes that stand for a missed look.
    verified : str, optional
        A column that is true where the outcome is the true state.
    known : str, optional
        A column that holds the true state where it is not blank. The outcome still counts.
    count : str, optional
        A column with the number of identical subjects that each one stands for.
    weight : str, optional
        A column with each subject's sampling weight.
    repeated : bool
        Whether rows of a subject may share a time.
    time_unit : str, optional
        The unit in which dates and durations are counted: "days" by default, or any from
        "nanoseconds" to "years". For a column of numbers it only names their unit.
    poisson_span : float, str or list of float, optional
        The looks came at unrecorded Poisson times over this span: one for all subjects, a
        column, or one for each subject in the order in which they first appear.

    Examples
    --------
    >>> visits = {"id": [7, 7, 7, 9, 9], "years": [0, 1.5, 2, 0, 3], "state": [1, 2, 3, 1, 1]}
    >>> sj.Panel(visits, subject="id", time="years", outcome="state", exact=[3])
    Panel(2 subjects, 5 rows, outcome 'state', irregular times, exact=[3])
    """

    outcomes: dict[str, Column]
    """The outcome columns. Censored and verified outcomes are missed here, and in `evidence`."""
    evidence: Evidence | None = None
    exact: tuple[Label, ...] = ()
    kinds: Codes | None = None
    """For each row, 0 (a snapshot), 1 (an entry) or 2 (continuous observation)."""
    weights: Floats | None = None
    """Each subject's count times its sampling weight."""
    counts: Floats | None = None
    has_sampling_weights: bool = False
    poisson_span: Floats | None = None
    is_whole = True  # False for a `Part`, whose study may show what it lacks.
    _clock: Clock = Clock()

    def __init__(
        self,
        frame: Any,
        subject: str | Sequence[str] | None = None,
        time: str | None = None,
        outcome: str | Sequence[str] | None = None,
        *,
        exact: bool | Label | Iterable[Label] = False,
        kind: str | None = None,
        censored: Mapping[Any, Iterable[Label]] | None = None,
        missing: Iterable[Any] | None = None,
        verified: str | None = None,
        known: str | None = None,
        count: str | None = None,
        weight: str | None = None,
        repeated: bool = False,
        time_unit: str | None = None,
        poisson_span: str | ArrayLike | None = None,
    ) -> None:
        table = Table.snapshot(frame)
        if table.length == 0:
            raise DataError("There are no observations: the table is empty.")
        names = table.column_names(outcome, "outcome")
        if not names:
            raise DataError(f"Name the observed column with outcome=: {listed(table.names, 20)}.")
        rows = Rows.grouped(table, table.column_names(subject, "subject"))
        self._set_times(rows, time, 1.0, time_unit, repeated, poisson_span)
        rows = self._rows
        self.outcomes, self.evidence = read_outcomes(
            rows, names, missing, censored, verified, known
        )
        self.exact, self.kinds = read_exact(rows, exact, kind)
        if count is not None:
            self.weights = self.counts = rows.subject_numbers(count, "count")
        if weight is not None:
            sampling = rows.subject_numbers(weight, "weight")
            self.weights = sampling if self.counts is None else frozen(sampling * self.counts)
            self.has_sampling_weights = True
        if self.weights is not None and self.is_whole and not self.weights.any():
            raise DataError("There are no observations: every subject's count or weight is 0.")

    def __new__(cls, frame: Any = None, *columns: Any, **options: Any) -> Self:
        if not is_dask(frame):
            return super().__new__(cls)
        from sojourn.cluster.panel import DistributedPanel  # It is made of panels.

        return cast("Self", DistributedPanel(frame, *columns, **options))

    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]  # For help() to show.

    @classmethod
    def from_arrays(
        cls,
        y: Any,
        lengths: ArrayLike | None = None,
        times: Any = None,
        step: float = 1.0,
        poisson_span: ArrayLike | None = None,
        *,
        covariates: Mapping[str, Any] | None = None,
        exact: bool | Label | Iterable[Label] = False,
        censored: Mapping[Any, Iterable[Label]] | None = None,
        missing: Iterable[Any] | None = None,
        repeated: bool = False,
        time_unit: str | None = None,
    ) -> Panel:
        """A panel of sequences. Its outcome is called "y", or "y1", "y2" and so on.

        Parameters
        ----------
        y : array, or list of arrays
            One value for each row, or rows by outcome columns. NaN and masked values are missed.
        lengths : list of int, optional
            The lengths of the sequences that lie end to end in one array.
        times : array, or list of arrays, optional
            The time of each row. Without them each sequence starts at 0 and moves by `step`.
        step : float
            The time between rows.
        poisson_span : float or list of float, optional
            The looks came at unrecorded Poisson times over this span, one for each sequence.
        covariates : dict, optional
            For each name, one value for each row.
        exact, censored, missing, repeated, time_unit
            As for `Panel`.

        Examples
        --------
        >>> sj.Panel.from_arrays([0.1, 0.3, np.nan, 2.2, 1.9], lengths=[3, 2], step=0.5)
        Panel(2 subjects, 5 rows, outcome 'y', step 0.5)
        """
        rows, names = read_arrays(y, lengths, times, covariates)
        panel = cls.__new__(cls)
        time = None if times is None else TIME
        panel._set_times(rows, time, step, time_unit, repeated, poisson_span)
        panel.outcomes, panel.evidence = read_outcomes(panel._rows, names, missing, censored)
        panel.exact, panel.kinds = read_exact(panel._rows, exact)
        return panel

    @classmethod
    def from_wide(
        cls,
        frame: Any,
        visits: Sequence[Any] | Mapping[str, Sequence[Any]],
        subject: str | Sequence[str] | None = None,
        times: Sequence[Any] | None = None,
        **options: Any,
    ) -> Panel:
        """A panel from a table with one row for each subject and one column for each visit.

        Parameters
        ----------
        frame, subject, **options
            As for `Panel`. `outcome` and `time` name the new columns: "y" and "time" by default.
        visits : list, or dict of lists
            The outcome's columns, in order; or such a list for each thing that was recorded.
        times : list, optional
            Each visit's time, or the column that holds it. By default it is the number in the
            column's name, or 0, 1, 2 and so on if the names have none.

        Examples
        --------
        >>> sj.Panel.from_wide({"day0": [1, 1], "day7": [2, None]}, ["day0", "day7"])
        Panel(2 subjects, 4 rows, outcome 'y', step 7)
        """
        long, arguments = lengthen(frame, visits, subject, times, options)
        return cls(long, **arguments)

    def _set_times(
        self, rows: Rows, time: object, step: float, unit: str | None, repeated: bool, span: Any
    ) -> None:
        if not isinstance(step, float | Real) or not 0 < step < np.inf:
            raise DataError(f"step= must be a positive number, not {step!r}.")
        if (time is not None) + int(step != 1) + (span is not None) > 1:
            raise DataError("Give only one of the times, a step and poisson_span.")
        if time is not None:
            rows, self._clock = read_clock(rows, time, unit, repeated)
        elif step != 1 or unit is not None:
            self._clock = Clock(regular_step=float(step), unit=unit)
        if span is not None:
            self.poisson_span = read_poisson_span(rows, span)
        self._rows = rows
        self._memo: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return digest.one_line(self)

    def __getstate__(self) -> dict[str, Any]:  # So a copy too starts with an empty memo.
        return self.__dict__ | {"_memo": {}}

    @property
    def n_rows(self) -> int:
        return len(self._rows)

    @property
    def n_subjects(self) -> int:
        return len(self._rows.offsets) - 1

    @property
    def offsets(self) -> Ints:
        """Subject i has the rows from ``offsets[i]`` up to ``offsets[i + 1]``."""
        return self._rows.offsets

    @property
    def subjects(self) -> NDArray[Any]:
        """The id of each subject."""
        return self._rows.subjects

    @property
    def from_table(self) -> bool:
        return self._rows.sequences is None

    @property
    def times(self) -> Floats:
        """The time of each row. Dates count from `time_origin`, in `time_unit`."""
        return self.memo("times", lambda: self._clock.times(self._rows))

    @property
    def gaps(self) -> Floats:
        """The time since the subject's previous row; 0 on first rows."""
        return self.memo("gaps", lambda: self._clock.gaps(self._rows))

    @cached_property
    def step(self) -> float | None:
        """The gap, if all are the same up to the rounding of the times."""
        return self._clock.step(self._rows)

    @property
    def time_unit(self) -> str | None:
        return self._clock.unit

    @property
    def time_origin(self) -> np.datetime64 | None:
        """The earliest date, if the times are dates; in UTC if they have a zone."""
        return self._clock.origin

    @property
    def poisson_rate(self) -> float | None:
        """Gaps between looks for each unit of `poisson_span`, over all subjects."""
        if self.poisson_span is None:
            return None
        gaps = self._rows.lengths - 1
        rate = np.average(gaps, weights=self.weights)
        return float(rate / np.average(self.poisson_span, weights=self.weights))

    @property
    def columns(self) -> tuple[str, ...]:
        """The names that a formula may use."""
        names = self._rows.table.names
        return tuple(names if self.from_table or TIME in names else [*names, TIME])

    def column_values(self, name: str) -> Values:
        """Any column. The time column is given as `times`."""
        if name == (self._clock.column if self.from_table else TIME):
            return self.times
        if name not in self.columns:
            raise DataError(unknown("column", name, self.columns))
        return self._rows.values(name)

    def covariates(self, names: str | Iterable[str]) -> dict[str, NDArray[Any] | pd.Categorical]:
        """Copies of these columns. Text and categories come as a `pandas.Categorical`."""
        return {name: to_pandas(self.column_values(name)) for name in as_list(names)}

    def to_frame(self) -> pd.DataFrame:
        """Every column as it was given, with the rows in the order of subject and time.

        Examples
        --------
        >>> sj.Panel.from_arrays([[1, 2], [3]]).to_frame()
           subject  time  y
        0        0   0.0  1
        1        0   1.0  2
        2        1   0.0  3
        """
        frame = self._rows.table.to_pandas(self._rows.in_table(np.arange(self.n_rows)))
        if not self.from_table:
            frame.insert(0, TIME, frame.pop(TIME) if TIME in frame else self.times.copy())
            frame.insert(0, SUBJECT, self.subjects.repeat(self._rows.lengths))
        return frame.reset_index(drop=True)

    def transitions(self, outcome: str | None = None) -> pd.DataFrame:
        """How often each outcome was followed by each other at the next look that saw one.

        A subject counts `count` times; sampling weights are not applied. Missed and censored looks
        are passed over. With several outcome columns, name one.

        Examples
        --------
        >>> table = sj.Panel.from_arrays([["up", "up", None, "down"], ["up", "down"]]).transitions()
        >>> table.loc["up"].to_dict()
        {'down': 2, 'up': 1}
        """
        return digest.transition_table(self, outcome)

    def fingerprint(self) -> str:
        """A hash of all that a likelihood depends on, apart from covariates."""
        return self.memo("fingerprint", lambda: digest.fingerprint(self))

    def select(self, subjects: ArrayLike) -> Panel:
        """The subjects at these places in `subjects`. Each repeat is a subject of its own."""
        chosen = np.asarray(subjects)
        if chosen.ndim != 1 or chosen.dtype.kind not in "iu" or len(chosen) == 0:
            raise DataError("Select one or more subjects by their places, as a list of integers.")
        if chosen.min() < 0 or chosen.max() >= self.n_subjects:
            raise DataError(f"The places of the subjects run from 0 to {self.n_subjects - 1:,}.")
        panel = self._subset(*ranges(self.offsets[chosen], self._rows.lengths[chosen]))
        panel.weights = _taken(self.weights, chosen)
        panel.counts = _taken(self.counts, chosen)
        panel.poisson_span = _taken(self.poisson_span, chosen)
        return panel

    def head(self, rows: int) -> Panel:
        """Each subject's first `rows` rows. A Poisson span shrinks with its number of gaps."""
        if not isinstance(rows, int | np.integer) or rows < 1:
            raise DataError(f"Keep a whole number of rows, at least 1, not {rows!r}.")
        lengths = self._rows.lengths
        if rows >= lengths.max():
            return self
        kept = np.minimum(lengths, rows)
        panel = self._subset(*ranges(self.offsets[:-1], kept))
        if self.poisson_span is not None:
            share = np.maximum(kept - 1, 1) / np.maximum(lengths - 1, 1)
            panel.poisson_span = frozen(self.poisson_span * share)
        return panel

    def with_poisson_span(self, span: str | ArrayLike) -> Panel:
        """The same looks, taken to have come at Poisson times over this span."""
        panel = self._subset(np.arange(self.n_rows), self.offsets)
        panel.poisson_span = read_poisson_span(self._rows, span)
        return panel

    def _subset(self, chosen: Ints, offsets: Ints) -> Panel:
        panel = copy.copy(self)
        panel.__dict__.pop("step", None)
        rows = panel._rows = self._rows.subset(chosen, offsets)
        panel._clock = self._clock.subset(chosen)
        panel.outcomes = {name: y.subset(chosen, rows) for name, y in self.outcomes.items()}
        panel.evidence = self.evidence and self.evidence.subset(chosen)
        panel.kinds = _taken(self.kinds, chosen)
        return panel

    def describe_rows(self, positions: ArrayLike) -> str:
        """The first few of these rows as the user knows them, for a message."""
        return self._rows.describe(positions)

    def restore(self, values: NDArray[Any], columns: Sequence[Label] | str) -> Any:
        """Results for each row, in the order of the input.

        They stay an array if the input was one. Otherwise they get the input's index, as a
        series called `columns` if that is a string, and else as a frame.
        """
        return self._rows.restore(values, columns)

    @property
    def lanes(self) -> _core.Lanes:
        """How the engine deals the subjects into SIMD lanes."""
        return self.memo("lanes", lambda: _core.Lanes(self._rows.offsets))

    def packed(self, name: str) -> _core.PackedNumbers:
        """An outcome column, as the engine takes it."""
        return self.memo(("packed", name), lambda: self.lanes.pack(self.outcomes[name].numbers()))

    def memo(self, key: Hashable, build: Callable[[], Built]) -> Built:
        """What `build` returned for this key, if it is among the latest used; else it is built."""
        memo = self._memo
        value = memo.pop(key, memo)
        if value is memo:
            value = build()
            if len(memo) >= _MEMO_SIZE:
                memo.pop(list(memo)[0], None)  # noqa: RUF015 - another thread may be adding keys
        memo[key] = value
        return cast("Built", value)


def as_panel(data: Any) -> Panel:
    """A panel as it is, or else the panel of an array, a series or a list of them."""
    if isinstance(data, Panel):
        return data
    if getattr(type(data), "is_distributed", False):
        raise DataError(NEEDS_MEMORY)
    first = data[0] if isinstance(data, list | tuple) and data else data
    if not isinstance(first, np.ndarray) and is_table(first):
        raise DataError(
            "A table does not say which column is which. "
            "Pass sojourn.Panel(table, subject='...', time='...', outcome='...')."
        )
    return Panel.from_arrays(data)


def _taken(values: NDArray[Any] | None, chosen: NDArray[Any]) -> NDArray[Any] | None:
    return None if values is None else frozen(values[chosen])
