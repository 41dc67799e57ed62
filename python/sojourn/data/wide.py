"""Tables with one row for each subject and one column for each visit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn._typing import Bools
from sojourn.arguments import as_list
from sojourn.data.arrays import SUBJECT, TIME
from sojourn.data.column import matching
from sojourn.data.table import Table
from sojourn.data.values import Values, as_label, blanks, to_values
from sojourn.errors import DataError, listed

if TYPE_CHECKING:
    import pandas as pd


def lengthen(
    frame: Any, visits: Any, subject: Any, times: Any, options: dict[str, Any]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The long table, indexed by row and visit, and the arguments that make a panel of it."""
    import pandas as pd

    table = Table.snapshot(frame)
    groups = _groups(table, visits, options.get("outcome"))
    first = next(iter(groups.values()))
    ids = SUBJECT if subject is None else subject
    options = {"outcome": next(iter(groups)), "time": TIME, "subject": ids} | options
    outcomes, time = as_list(options["outcome"]), options["time"]
    times = _times_in_names(first) if times is None else as_list(times)
    if len(times) != len(first):
        raise DataError(f"times= has {len(times)} entries for {len(first)} visits.")
    timed_by_columns = any(isinstance(when, str) and when in table.names for when in times)
    if timed_by_columns:
        groups[time] = times

    melted = [name for names in groups.values() for name in names]
    for name in melted:
        table.values(name)  # Refuses names that are unknown or not unique.
    wide = table.to_pandas(np.arange(table.length))
    long = wide.drop(columns=melted).take(np.tile(np.arange(table.length), len(first)))
    long.index = pd.MultiIndex.from_arrays(
        [long.index.to_flat_index(), pd.Index(first).repeat(table.length)], names=["row", "visit"]
    )
    added = {name: _stacked([wide[column] for column in names]) for name, names in groups.items()}
    if not timed_by_columns:
        added[time] = pd.Series(times).repeat(table.length).array
    if subject is None:
        added[SUBJECT] = np.tile(np.arange(table.length), len(first))
    for name, column in added.items():
        if name in long:
            raise DataError(f"The long table needs the name {name!r}. Rename that column.")
        long[name] = column

    source = Table.snapshot(long)
    stated = [source.values(name) for name in [*outcomes, *as_list(options.get("known"))]]
    missed = np.all([blanks(x) | matching(x, as_list(options.get("missing"))) for x in stated], 0)
    absent = blanks(to_values(added[time], time))
    absent |= _after_the_end(stated, missed, options.get("exact"), len(first))
    return long[~(missed & absent)], options


def _groups(table: Table, visits: Any, outcome: Any) -> dict[Any, list[Any]]:
    """For each column of the long table, the columns of the wide one that it is made from."""
    if not isinstance(visits, Mapping):
        visits = dict.fromkeys(as_list(outcome)[:1] or ["y"], visits)
    groups = {name: table.column_names(columns, "visits") for name, columns in visits.items()}
    counts = {len(columns) for columns in groups.values()}
    if len(counts) != 1 or 0 in counts:
        raise DataError("visits= must list one column for each visit, as many in every list.")
    if len(groups) > 1 and outcome is None:
        raise DataError(f"Say which is observed with outcome=: {listed(map(repr, groups))}.")
    return groups


def _times_in_names(names: list[Any]) -> list[float]:
    numbers = [re.findall(r"(?:(?<!\w)-)?\d+(?:\.\d+)?", str(name)) for name in names]
    if not any(numbers):
        return list(range(len(names)))
    times = [float(found[0]) for found in numbers if len(found) == 1]
    if len(times) < len(names) or (np.diff(times) <= 0).any():
        raise DataError(
            f"The names {listed(map(repr, names))} do not each hold one number, in rising order. "
            "Give the time of each visit with times=."
        )
    return times


def _stacked(columns: list[pd.Series[Any]]) -> Any:
    import pandas as pd

    if any(pd.api.types.infer_dtype(column.dropna()) == "string" for column in columns):
        # A file gives 1 for a visit at which all states are numbers, and "1" for the others.
        columns = [
            column.astype(object).map(lambda x: str(as_label(x)), na_action="ignore")
            for column in columns
        ]
    return pd.concat(columns).array


def _after_the_end(stated: list[Values], missed: Bools, exact: Any, visits: int) -> Bools:
    """The cells that pad a row after a last state that is timed exactly, such as a death."""
    states = [] if isinstance(exact, bool) else as_list(exact)
    ended = np.any([matching(values, states) for values in stated], 0).reshape(visits, -1)
    last_seen = visits - 1 - np.argmax(~missed.reshape(visits, -1)[::-1], axis=0)
    later = np.arange(visits)[:, None] > last_seen
    return np.ravel(later & ended[last_seen, np.arange(len(last_seen))])
