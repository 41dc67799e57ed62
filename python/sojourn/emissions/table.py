"""Which emission stands for which states and outcome columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from sojourn._typing import Bools, Floats, Label
from sojourn.data.column import Column, seen_anywhere
from sojourn.data.design import Learn
from sojourn.data.panel import Panel
from sojourn.emissions.base import Emission, Outcome, Placement
from sojourn.emissions.constant import Constant, ConstantOutcome
from sojourn.emissions.family import FamilyOutcome
from sojourn.errors import DataError, ModelError, listed, unknown
from sojourn.parameters import Parameter
from sojourn.states import StateSets, by_state, find, intersection


class Cell(NamedTuple):
    """An emission as the user placed it: for one state or all, and for one column or all."""

    emission: Emission | None
    state: int | None = None
    column: int | None = None


def _cells(given: Any, labels: tuple[Label, ...], cell: Cell) -> list[Cell]:
    if isinstance(given, Emission) or (given is None and cell.state is not None):
        if given is not None and given.joint and cell.column is not None:
            raise ModelError(f"{type(given).__name__} covers all columns; take it out of the list.")
        return [cell._replace(emission=given)]
    if isinstance(given, Mapping) and cell.state is None:
        for key in given:
            if find(key, labels) is None:
                raise ModelError(
                    f"{unknown('state', key, labels)} A dict gives each state its emission; to "
                    "give one to each outcome column, use a list."
                )
        entries = by_state(given, labels, "The emission")
        absent = [label for label in labels if find(label, list(given)) is None]
        if absent:
            raise ModelError(
                f"The emission leaves out the states {listed(map(repr, absent))}. "
                "Give each a family, or None if it emits nothing."
            )
        return [c for k, e in enumerate(entries) for c in _cells(e, labels, cell._replace(state=k))]
    if isinstance(given, list | tuple) and given and cell.column is None:
        return [c for k, e in enumerate(given) for c in _cells(e, labels, cell._replace(column=k))]
    raise ModelError(
        "An emission is a family such as sojourn.Normal(), a dict with one for each state, or a "
        f"list with one for each outcome column; not {given!r}."
    )


@dataclass(frozen=True, eq=False)
class EmissionTable:
    """A model's emissions. `names` and `outcomes` are empty until it has been `learnt`."""

    labels: tuple[Label, ...]
    cells: tuple[Cell, ...]
    names: tuple[str, ...] = ()
    outcomes: tuple[Outcome, ...] = ()

    @classmethod
    def of(cls, given: Any, labels: tuple[Label, ...]) -> EmissionTable:
        return cls(labels, tuple(_cells(given, labels, Cell(None))))

    @cached_property
    def needs_data(self) -> bool:
        emissions = [cell.emission for cell in self.cells if cell.emission]
        return not self.names and any(e.covariates or e.needs_categories for e in emissions)

    @cached_property
    def parameters(self) -> list[Parameter]:
        return [parameter for outcome in self.outcomes for parameter in outcome.parameters]

    @cached_property
    def slices(self) -> list[slice]:
        """Where each outcome's values are among `parameters`."""
        ends = list(accumulate(len(outcome.parameters) for outcome in self.outcomes))
        return list(map(slice, [0, *ends], ends))

    @property
    def treats_states_alike(self) -> bool:
        return all(cell.state is None for cell in self.cells)

    def learnt(self, panel: Panel | None, learn: Learn) -> EmissionTable:
        """With its columns, categories and codings taken from the data, if there are any."""
        if self.names:
            return self
        names = self._default_names() if panel is None else tuple(panel.outcomes)
        listed_columns = {cell.column for cell in self.cells} - {None}
        if listed_columns and len(listed_columns) != len(names):
            raise ModelError(
                f"A list gives one emission to each outcome column, but it has "
                f"{len(listed_columns)} for the columns {listed(map(repr, names))}. "
                "To give each state its own family, use a dict."
            )
        outcomes = []
        for emission, placement in self.placements(names):
            columns = [self._column(panel, names[k]) for k in placement.columns] if panel else []
            seen = self._categories(columns[0]) if columns and emission.needs_categories else None
            outcome = emission.place(placement, seen)
            if emission.covariates:
                used = self._rows_used(outcome, panel, columns) if panel else None
                placement = replace(placement, design=learn(emission.covariates, used))
                outcome = emission.place(placement, seen)
            outcomes.append(outcome)
        return replace(self, names=names, outcomes=tuple(outcomes))

    def _rows_used(self, outcome: Outcome, panel: Panel, columns: list[Column]) -> Bools | None:
        """Covariates are needed only where the outcome could have been shown: not at a death."""
        used = seen_anywhere(columns)
        for index, column in zip(outcome.placement.columns, columns, strict=True):
            constants = [
                emission.place(replace(outcome.placement, states=()), None)
                for emission, _, place in self.cells
                if isinstance(emission, Constant) and place in (None, index)
            ]
            shown = _rows_shown(panel, column, [outcome, *constants]) if constants else {}
            if outcome in shown:
                used = shown[outcome] if used is None else used & shown[outcome]
        return used

    def placements(self, names: tuple[str, ...]) -> list[tuple[Emission, Placement]]:
        """Each emission with each place where it stands, in the order of `outcomes`."""
        found, every = [], tuple(range(len(names)))
        for emission, state, column in self.cells:
            if emission is None:
                continue
            states = tuple(range(len(self.labels))) if state is None else (state,)
            chosen = every if column is None else (column,)
            for columns in [chosen] if emission.joint else [(k,) for k in chosen]:
                placement = Placement(
                    self.labels, states, names, columns, None, state is not None, column is None
                )
                found.append((emission, placement))
        return found

    def _default_names(self) -> tuple[str, ...]:
        widths = [
            emission.width(state is not None) if column is None else column + 1
            for emission, state, column in self.cells
            if emission
        ]
        width = max(widths, default=1)
        return ("y",) if width == 1 else tuple(f"y{k + 1}" for k in range(width))

    def _categories(self, column: Column) -> list[Label]:
        reserved = [c.emission.value for c in self.cells if isinstance(c.emission, Constant)]
        labels = [label for label in column.coded()[1] if label not in reserved]
        if not labels or any(isinstance(label, float) for label in labels):
            raise DataError(
                f"Categorical needs whole numbers or text, which the outcome ({column.name!r}) "
                "does not hold. For measurements, use a family such as Normal."
            )
        return labels

    def columns(self, panel: Panel) -> list[Column]:
        """The panel's outcomes in the model's order: by name if they have its names."""
        names = tuple(panel.outcomes)
        if len(names) != len(self.names) or 0 < len({*names} & {*self.names}) < len(names):
            raise DataError(
                f"The model is for the outcomes {listed(map(repr, self.names), 30)}, "
                f"but the data have {listed(map(repr, names), 30)}."
            )
        return [self._column(panel, n) for n in (self.names if names[0] in self.names else names)]

    @cached_property
    def _words(self) -> tuple[str, ...]:
        """The text of each `Constant`, such as "dead", which may stand in a column of numbers."""
        constants = [c.emission for c in self.cells if isinstance(c.emission, Constant)]
        return tuple(constant.value for constant in constants if isinstance(constant.value, str))

    def _column(self, panel: Panel, name: str) -> Column:
        column, words = panel.outcomes[name], self._words
        return panel.memo((name, words), lambda: column.reserving(words)) if words else column

    def support(self, panel: Panel) -> tuple[StateSets | None, dict[Outcome, Bools]]:
        """The states that could show each row, and the rows that an outcome can show if not all."""
        restrictions, usable = [], dict[Outcome, Bools]()
        for index, column in enumerate(self.columns(panel)):
            here = [outcome for outcome in self.outcomes if index in outcome.placement.columns]
            shown = _rows_shown(panel, column, here)
            silent = {*range(len(self.labels))} - {s for outcome in here for s in outcome.states}
            if not shown and not silent:
                continue
            present = column.present()
            present = np.ones(panel.n_rows, dtype=bool) if present is None else present
            if len(shown) == len(here):
                _require_shown(panel, column, present, shown)
            for outcome, rows in shown.items():
                usable[outcome] = usable.get(outcome, True) & (rows | ~present)
                restrictions.append(self._without(outcome.states, present & ~rows))
            if silent:
                restrictions.append(self._without(sorted(silent), present))
        return intersection(*restrictions), usable

    def _without(self, states: Sequence[int], rows: Bools) -> StateSets:
        others = np.ones((1, len(self.labels)), dtype=bool)
        others[0, list(states)] = False
        return StateSets.of(rows.astype(np.int32) - 1, others)

    def locations(self, values: Floats) -> Floats:
        """A typical value of the first outcome in each state; NaN where there is none."""
        locations = np.full(len(self.labels), np.nan)
        for outcome, own in zip(self.outcomes, self.slices, strict=True):
            if outcome.placement.columns[0] == 0:
                locations[list(outcome.states)] = outcome.locations(values[own])
        return locations


def _rows_shown(panel: Panel, column: Column, outcomes: list[Outcome]) -> dict[Outcome, Bools]:
    shown = {o: rows for o in outcomes if (rows := o.can_show(panel, column)) is not None}
    for constant in outcomes:
        if isinstance(constant, ConstantOutcome):
            # A point mass outweighs any density, and no family of numbers shows a word.
            is_word, unclaimed = isinstance(constant.value, str), ~shown[constant]
            for o in outcomes:
                if not o.discrete or (is_word and isinstance(o, FamilyOutcome)):
                    shown[o] = shown.get(o, True) & unclaimed
    return shown


def _require_shown(
    panel: Panel, column: Column, present: Bools, shown: dict[Outcome, Bools]
) -> None:
    stray = np.flatnonzero(reduce(np.logical_and, [~rows for rows in shown.values()], present))
    if len(stray):
        codes, labels = column.coded()
        values = listed(repr(labels[code]) for code in np.unique(codes[stray]))
        supports = dict.fromkeys(f"{type(o.emission).__name__} shows {o.support}" for o in shown)
        raise DataError(
            f"No state can show the outcome {values} in {column.name!r}: "
            f"{panel.describe_rows(stray)}. {'; '.join(supports)}."
        )
