"""A number for each pair of states, read from an array or from a wide or long table."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Floats, Label
from sojourn.data.table import Table, is_table
from sojourn.errors import DataError, listed
from sojourn.states import as_labels

if TYPE_CHECKING:
    import pandas as pd


class _Cells(NamedTuple):
    """Each entry as (from, to, value), and the states in the order in which they are written."""

    entries: list[tuple[str, str, Any]]
    states: list[str]


def read_square(given: Any, states: Sequence[Label] | None) -> tuple[Floats, tuple[Label, ...]]:
    """A square array of numbers that are zero or more, and its labels."""
    if is_table(given):
        given, states = _arranged(_cells(_as_frame(given)), states)
    try:
        table = np.array(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"The table must hold numbers only: {error}") from None
    if table.ndim != 2 or table.shape[0] != table.shape[1]:
        raise DataError(f"The table must be square, but its shape is {table.shape}.")
    limits.require_within(len(table), limits.STATES, "states")
    labels = as_labels(range(len(table)) if states is None else states, "The states")
    if len(labels) != len(table):
        raise DataError(f"states= must give {len(table)} labels, not {len(labels)}.")
    bad = np.argwhere(~(np.isfinite(table) & (table >= 0)))
    if len(bad):
        cells = listed(f"{labels[i]!r} -> {labels[j]!r}" for i, j in bad)
        raise DataError(f"These entries are blank, infinite or negative: {cells}.")
    if not table.any():
        raise DataError("The table is empty.")
    return table, labels


def _as_frame(given: Any) -> pd.DataFrame:
    import pandas as pd

    if isinstance(given, Mapping) and all(isinstance(row, Mapping) for row in given.values()):
        cells = [(a, b, value) for a, row in given.items() for b, value in row.items()]
        return pd.DataFrame(cells, columns=["from", "to", "value"])
    table = Table.snapshot(given)
    return table.to_pandas(np.arange(table.length))


def _cells(frame: pd.DataFrame) -> _Cells:
    if frame.empty:
        raise DataError("The table is empty.")
    columns, rows = _texts(frame.columns), _texts(frame.index)
    values, first = frame.to_numpy(dtype=object), _texts(frame.iloc[:, 0])
    names = [name.lower() for name in columns]
    if len(names) == 3 and {"from", "to"} < set(names):
        source, target = names.index("from"), names.index("to")
        return _long(values[:, [source, target, 3 - source - target]])
    if columns[0] not in rows and set(first) <= set(columns[1:]):
        return _wide(values[:, 1:], first, columns[1:])
    if set(rows) <= set(columns):
        return _wide(values, rows, columns)
    if set(columns) < set(rows):
        raise DataError("Some rows have no column. If each column is a start, pass the transpose.")

    # Three rows of three whole numbers could be either of the last two forms, and are refused.
    numbers = frame.select_dtypes("number").to_numpy(dtype=float)
    unlabelled = numbers.shape == (len(columns),) * 2 and frame.index.dtype.kind == "i"
    has_pairs = len(columns) == 3 and not (numbers[:, :-1] % 1).any()
    if has_pairs and not unlabelled and set(first) & set(_texts(values[:, 1])):
        return _long(values)
    if unlabelled and not has_pairs:
        return _wide(values, columns, columns)
    raise DataError(
        "Give a table with the states as its columns and as its index or first column, or one "
        "with three columns named from, to and the value."
    )


def _wide(values: Any, rows: list[str], columns: list[str]) -> _Cells:
    return _Cells([(rows[i], columns[j], x) for (i, j), x in np.ndenumerate(values)], columns)


def _long(values: Any) -> _Cells:
    import pandas as pd

    if pd.isna(values[:, :2]).any():
        raise DataError("A row of the table has a blank state.")
    sources, targets = _texts(values[:, 0]), _texts(values[:, 1])
    entries = list(zip(sources, targets, values[:, 2], strict=True))
    return _Cells(entries, list(dict.fromkeys(sources + targets)))


def _arranged(cells: _Cells, states: Sequence[Label] | None) -> tuple[Any, Sequence[Label]]:
    """The entries with their rows and columns in one order; what is left out is 0."""
    if states is None:
        numbered = all(re.fullmatch(r"0|-?[1-9][0-9]*", text) for text in cells.states)
        states = [int(text) if numbered else text for text in cells.states]
    limits.require_within(len(states), limits.STATES, "states")
    places = {text: k for k, text in enumerate(_texts(states))}
    if unlisted := [text for text in cells.states if text not in places]:
        raise DataError(f"states= leaves out {listed(unlisted)}.")
    square, seen = np.zeros((len(states), len(states)), dtype=object), set()
    for source, target, value in cells.entries:
        if (source, target) in seen:
            raise DataError(f"The move {source} -> {target} appears twice.")
        seen.add((source, target))
        square[places[source], places[target]] = value
    return square, states


def _texts(labels: Iterable[Any]) -> list[str]:
    """Labels as text, since a file gives the same state as 2 in a row and as "2" in its header."""
    return [f"{x:.15g}" if isinstance(x, float) else str(x).strip() for x in labels]
