"""The order of a panel's rows, and the way back to the rows that the user gave."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sojourn._typing import Bools, Floats, Ints, Label
from sojourn.data.table import Table
from sojourn.data.values import Factor, Values, blanks, decoded, frozen, refuse, to_numbers

if TYPE_CHECKING:
    import pandas as pd

_ROWS_NAMED = 5


class Rows:
    """Rows of a table, grouped by subject."""

    def __init__(
        self,
        table: Table,
        offsets: Ints,
        positions: Ints | None = None,
        subject_columns: Sequence[Any] = (),
        sequences: Ints | None = None,
    ) -> None:
        self.table = table
        self.offsets = frozen(offsets)
        """Subject i has the rows from `offsets[i]` up to `offsets[i + 1]`."""
        self.positions = positions
        """Where each row lies in the table; None if they are all there, in order."""
        self.subject_columns = subject_columns
        self.sequences = sequences
        """The offsets that the user gave with an array; None for a table."""

    @classmethod
    def grouped(cls, table: Table, subject_columns: Sequence[Any]) -> Rows:
        """Subjects in the order of their ids, each with its rows in the table's order."""
        whole = cls(table, np.array([0, table.length]))
        if not subject_columns:
            return whole
        keys = [whole._sort_key(name) for name in subject_columns]
        # Only runs of one subject are sorted, so a table that is grouped already costs one pass.
        runs = _run_offsets(keys)
        heads = [key[runs[:-1]] for key in keys]
        order = np.lexsort(heads[::-1])
        if (order[1:] > order[:-1]).all():
            return cls(table, runs, None, subject_columns)
        positions, moved_runs = ranges(runs[order], np.diff(runs)[order])
        offsets = moved_runs[_run_offsets([head[order] for head in heads])]
        return cls(table, offsets, positions, subject_columns)

    def _sort_key(self, name: object) -> NDArray[Any]:
        ids = self.table.values(name)
        self.require_filled(ids, f"The subject ({name!r})")
        return ids.codes if isinstance(ids, Factor) else ids

    def __getstate__(self) -> dict[str, Any]:
        """A few subjects that go to another process leave the rest of their table behind."""
        if self.positions is None or 2 * len(self.positions) > self.table.length:
            return self.__dict__
        kept, positions = np.unique(self.positions, return_inverse=True)
        sequences = None if self.sequences is None else np.searchsorted(kept, self.sequences)
        taken = {"table": self.table.take(kept), "positions": positions, "sequences": sequences}
        return self.__dict__ | taken

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def subset(self, rows: Ints, offsets: Ints) -> Rows:
        return Rows(self.table, offsets, self.in_table(rows), self.subject_columns, self.sequences)

    def in_table(self, rows: Ints) -> Ints:
        return rows if self.positions is None else self.positions[rows]

    def within_subjects(self, holds: Bools) -> Bools:
        """A comparison of each row with the next, made false where they are of two subjects."""
        holds[self.offsets[1:-1] - 1] = False
        return holds

    def values(self, name: object) -> Values:
        """A column in this order, in memory of its own."""
        values = self.table.values(name)
        if self.positions is not None:
            return values[self.positions]
        return values if isinstance(values, Factor) else values.copy()

    def subject_numbers(self, name: object, what: str) -> Floats:
        """Each subject's value of a column that is finite, not negative and constant for it."""
        numbers = to_numbers(self.values(name), name, self.describe)
        what = f"The {what} ({name!r})"
        self.require_filled(numbers, what)
        refuse(np.isinf(numbers) | (numbers < 0), self.describe, f"{what} is negative or infinite")
        refuse(
            self.within_subjects(numbers[1:] != numbers[:-1]),
            lambda rows: self.describe(rows + 1),
            f"{what} changes within a subject",
            "It must be the same on all of a subject's rows.",
        )
        return frozen(numbers[self.offsets[:-1]])

    def require_filled(self, values: Values, what: str) -> None:
        if isinstance(values, Factor) or values.dtype.kind in "fmM":
            advice = "Fill it in, or remove those rows."
            refuse(blanks(values), self.describe, f"{what} is missing", advice)

    @cached_property
    def subjects(self) -> NDArray[Any]:
        """The id of each subject: a tuple if it has several columns, a number if it has none."""
        firsts = self.in_table(self.offsets[:-1])
        if self.sequences is not None:
            return frozen(np.searchsorted(self.sequences, firsts, side="right") - 1)
        parts = [decoded(self.table.values(name)[firsts]) for name in self.subject_columns]
        if len(parts) > 1:
            ids = zip(*(part.tolist() for part in parts), strict=True)
            return frozen(np.fromiter(ids, object))
        return frozen(parts[0] if parts else np.zeros_like(firsts))

    def describe(self, rows: ArrayLike) -> str:
        """The first few of these rows, as the user knows them."""
        chosen = np.atleast_1d(np.asarray(rows, np.int64))
        more = len(chosen) - _ROWS_NAMED
        rest = f" and {more:,} more" if more > 0 else ""
        return ", ".join(map(self._describe_one, chosen[:_ROWS_NAMED])) + rest

    def _describe_one(self, row: int) -> str:
        position = row if self.positions is None else self.positions[row]
        subject = self.subjects[np.searchsorted(self.offsets, row, side="right") - 1]
        if self.sequences is not None and len(self.sequences) > 2:
            return f"row {position - self.sequences[subject]} of sequence {subject}"
        whose = f" (subject {subject})" if self.subject_columns else ""
        return self.table.row_name(position) + whose

    def restore(
        self, values: NDArray[Any], columns: Sequence[Label] | str
    ) -> NDArray[Any] | pd.DataFrame | pd.Series[Any]:
        """Results for each row, in the table's order and with its index."""
        index: Any = self.table.index
        if self.positions is not None:
            order = np.full(self.table.length, -1)
            order[self.positions] = np.arange(len(self.positions))
            if len(order) != len(self.positions) or (order < 0).any():  # Rows left out or repeated.
                order = np.argsort(self.positions, kind="stable")
                everything = np.arange(self.table.length) if index is None else index
                index = everything[self.positions[order]]
            values = values[order]
        if self.sequences is not None:
            return values

        import pandas as pd

        if isinstance(columns, str):
            return pd.Series(values, index=index, name=columns, copy=False)
        return pd.DataFrame(values, index=index, columns=list(columns), copy=False)


def offsets_of(lengths: ArrayLike) -> Ints:
    return np.append(0, np.cumsum(lengths)).astype(np.int64, copy=False)


def ranges(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Ranges of integers laid end to end, and their offsets."""
    offsets = offsets_of(lengths)
    joined = np.repeat(starts - offsets[:-1], lengths)
    joined += np.arange(len(joined))
    return joined, offsets


def _run_offsets(keys: Sequence[NDArray[Any]]) -> Ints:
    """The offsets of the runs over which no key changes."""
    edges = np.zeros(len(keys[0]) + 1, bool)
    edges[0] = edges[-1] = True
    for key in keys:
        edges[1:-1] |= key[1:] != key[:-1]
    return np.flatnonzero(edges)
