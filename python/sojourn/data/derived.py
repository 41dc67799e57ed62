"""Panels made by the library itself, whose rows are known to be in order."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn._typing import Codes, Floats, Ints, Label
from sojourn.data.arrays import TIME
from sojourn.data.clock import Clock
from sojourn.data.column import Column
from sojourn.data.evidence import Evidence
from sojourn.data.panel import Panel
from sojourn.data.rows import Rows
from sojourn.data.table import Table
from sojourn.data.values import Values, frozen


@dataclass(frozen=True)
class _Overlay:
    """New columns over some rows of a table, whose own are taken only when asked for."""

    own: Mapping[Any, Values]
    table: Table
    positions: Ints | None

    def __getitem__(self, name: object) -> Values:
        if name in self.own:
            return self.own[name]
        values = self.table.values(name)
        return values if self.positions is None else values[self.positions]


def _overlaid(rows: Rows, own: Mapping[Any, Values], offsets: Ints, chosen: Ints | None) -> Rows:
    positions = rows.positions if chosen is None else rows.in_table(chosen)
    names = list(dict.fromkeys([*rows.table.names, *own]))
    table = Table(_Overlay(own, rows.table, positions), names, int(offsets[-1]))
    sequences = None if rows.sequences is None else offsets
    return Rows(table, offsets, None, rows.subject_columns, sequences)


def unobserved(columns: Mapping[str, Values], offsets: Ints, times: Floats | float) -> Panel:
    """Sequences with covariates and no outcomes yet, at these times or at this step from 0."""
    panel = Panel.__new__(Panel)
    table = Table(columns, list(columns), int(offsets[-1]))
    panel._rows, panel._memo, panel.outcomes = Rows(table, offsets, sequences=offsets), {}, {}
    panel._clock = Clock(regular_step=times) if isinstance(times, float) else Clock(frozen(times))
    return panel


def rearranged(panel: Panel, sources: Ints, offsets: Ints, times: Floats) -> Panel:
    """The same subjects at new times, with the columns of the rows `sources` and no outcomes."""
    result, clock = copy.copy(panel), panel._clock
    result.__dict__.pop("step", None)
    column = TIME if clock.column is None else clock.column
    result._rows = _overlaid(panel._rows, {column: frozen(times)}, offsets, sources)
    result._clock = replace(clock, recorded=times, column=column)
    result.outcomes, result.evidence, result.kinds = {}, None, None
    return result


def evenly_spaced(panel: Panel, step: float) -> Panel:
    """The same rows, this far apart."""
    result = copy.copy(panel)
    result.__dict__.pop("step", None)
    result._clock = Clock(regular_step=step)
    return result


def observed(
    panel: Panel,
    outcomes: Mapping[str, Values],
    others: Mapping[str, Values],
    evidence: Evidence | None,
    exact: tuple[Label, ...],
    kinds: Codes | None,
) -> Panel:
    """The same rows with these outcomes, and with `others` as further columns."""
    result = copy.copy(panel)
    rows = result._rows = _overlaid(panel._rows, {**outcomes, **others}, panel.offsets, None)
    result.outcomes = {name: Column(name, values, rows) for name, values in outcomes.items()}
    result.evidence, result.exact = evidence, exact
    result.kinds = None if kinds is None else frozen(kinds)
    return result


def weighted_subjects(panel: Panel) -> Panel:
    """Without the subjects whose weight is 0."""
    weights = panel.weights
    if weights is None or weights.all():
        return panel
    return panel.memo("weighted", lambda: panel.select(np.flatnonzero(weights)))
