"""New readings, each subject's behind the last one that it had before."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from numbers import Real
from types import NoneType
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn._typing import Floats, Ints
from sojourn.arguments import as_list
from sojourn.data.clock import Clock
from sojourn.data.part import Part
from sojourn.data.rows import Rows
from sojourn.data.table import Table, is_table
from sojourn.data.values import Factor, Values, blanks, decoded, refuse, to_values
from sojourn.errors import DataError, unknown

_COLUMN_OPTIONS = ("subject", "time", "outcome", "kind", "verified", "known")
_OTHER_OPTIONS = ("exact", "censored", "missing", "repeated", "time_unit")


@dataclass(frozen=True)
class Layout:
    """How readings are read, and which of their columns a model needs."""

    options: Mapping[str, Any]
    """Those of `Panel`."""
    time_origin: np.datetime64 | None = None
    poisson_rate: float | None = None
    of_rates: Sequence[str] = ()
    of_outcomes: Sequence[str] = ()
    of_first_row: Sequence[str] = ()
    """The covariates of the rates, of the emissions and of the initial law."""

    def __post_init__(self) -> None:
        for name in self.options.keys() - {*_COLUMN_OPTIONS, *_OTHER_OPTIONS}:
            known = [*_COLUMN_OPTIONS, *_OTHER_OPTIONS, "time_origin", "poisson_rate"]
            raise DataError(unknown("option", name, known))
        if is_table(self.options["subject"]):
            raise DataError("online() takes the names of columns. Give the rows to its extend().")
        if (rate := self.poisson_rate) is not None:
            if not (isinstance(rate, Real) and 0 < float(rate) < np.inf):
                raise DataError(f"poisson_rate= must be a positive number, not {rate!r}.")
            if self.options["time"] is not None:
                raise DataError("poisson_rate= is for unrecorded times. Give it or time=.")

    @cached_property
    def named(self) -> list[Any]:
        """The columns that the options name."""
        return [name for option in _COLUMN_OPTIONS for name in as_list(self.options.get(option))]

    @cached_property
    def columns(self) -> list[Any]:
        covariates = [*self.of_rates, *self.of_outcomes, *self.of_first_row]
        return list(dict.fromkeys([*self.named, *covariates]))

    def subjects(self, table: Table) -> list[Hashable]:
        """The distinct ids in a table; 0 if no column names them."""
        ids: list[Hashable] = Rows.grouped(
            table, as_list(self.options["subject"])
        ).subjects.tolist()
        return ids


class LastReading(NamedTuple):
    cells: tuple[Any, ...]
    """In the order of `Layout.columns`."""
    time: float


class Readings(Table):
    """A table's needed columns, each converted once, below the `earlier` readings."""

    is_excerpt = True

    def __init__(self, layout: Layout, earlier: Sequence[LastReading], new: Table | None) -> None:
        columns = {
            name: _joined([last.cells[k] for last in earlier], new, name)
            for k, name in enumerate(layout.columns)
        }
        super().__init__(columns, layout.columns, len(earlier) + (new.length if new else 0))
        self._n_earlier, self._new = len(earlier), new

    def row_name(self, position: int) -> str:
        if self._new is None or position < self._n_earlier:
            return "the last reading"
        if self._new.length == 1 and self._new.index is None:
            return "the new reading"
        return self._new.row_name(position - self._n_earlier)


def _joined(earlier: list[Any], new: Table | None, name: object) -> Values:
    if new is None:
        return to_values(_column(earlier), name)
    values = new.values(name)
    return to_values(_column([*earlier, *decoded(values)]), name) if earlier else values


def table_of_one(reading: Mapping[Any, Any]) -> Table:
    return Table({name: _column([cell]) for name, cell in reading.items()}, list(reading), 1)


def _column(cells: list[Any]) -> Any:
    """The usual cells in a form that `to_values` takes without pandas, whose fixed cost for a
    column is that of a whole update."""
    kinds = set(map(type, cells))
    if str in kinds and kinds <= {str, NoneType}:
        levels = sorted({cell for cell in cells if cell and cell.strip()})
        codes = {level: code for code, level in enumerate(levels)}
        return Factor(np.array([codes.get(cell, -1) for cell in cells], np.int32), levels)
    if any(issubclass(kind, datetime) for kind in kinds):
        import pandas as pd

        return [pd.Timestamp(cell).to_datetime64() for cell in cells]
    return [np.nan if cell is None else cell for cell in cells] if NoneType in kinds else cells


class Window(Part):
    """The panel of some subjects' last readings, and of the `new` ones."""

    def __init__(
        self, layout: Layout, earlier: Mapping[Hashable, LastReading], new: Table | None = None
    ) -> None:
        span = None if layout.poisson_rate is None else 1.0
        super().__init__(
            Readings(layout, list(earlier.values()), new), **layout.options, poisson_span=span
        )
        self._layout, self._n_earlier = layout, len(earlier)
        self.places: Ints = self._rows.in_table(np.arange(self.n_rows)).argsort()
        """The row of each of the earlier readings, and then of each new one."""
        overtaken = np.zeros(self.n_rows + 1, dtype=bool)
        overtaken[self.places[: len(earlier)]] = True
        overtaken[self.offsets] = False
        refuse(
            overtaken[1:],
            self.describe_rows,
            "The time is before that of the subject's last reading",
            "Readings must come in order. To start the subject afresh, forget() it first.",
        )
        if layout.options["time"] is None:
            ids = self.subjects.tolist()
            starts = np.array([earlier[key].time if key in earlier else 0.0 for key in ids])
            self._clock = Clock(self._clock.times(self._rows) + starts.repeat(self._rows.lengths))

    def in_study(self) -> Self:
        """With the study's rate of looks, and its dates counted from the study's origin."""
        origin, rate = self._layout.time_origin, self._layout.poisson_rate
        own = origin is None or self.time_origin is None
        return self.within(self.time_origin if own else origin, rate)

    def of_new_rows(self, results: Floats) -> Floats:
        """Results for the new rows alone, in their table's order."""
        return results[self.places[self._n_earlier :]]

    def last_readings(self) -> list[LastReading]:
        """Each subject's last row, with the covariates that the next window will ask of it."""
        columns = map(self._kept, self._layout.columns)
        times = self.times[self.offsets[1:] - 1].tolist()
        return list(map(LastReading, zip(*map(decoded, columns), strict=True), times))

    def _kept(self, name: Any) -> Values:
        layout, values = self._layout, self._rows.values(name)
        firsts, lasts = self.offsets[:-1], self.offsets[1:] - 1
        if name in layout.named:
            return values[lasts]
        if name not in layout.of_rates:
            return values[firsts if name in layout.of_first_row else lasts]
        latest = values[np.where(blanks(values[lasts]), np.maximum(lasts - 1, firsts), lasts)]
        problem = f"The covariate {name!r} is missing"
        refuse(blanks(latest), lambda subjects: self.describe_rows(lasts[subjects]), problem)
        return latest
