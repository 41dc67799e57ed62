"""An outcome column."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from sojourn._typing import Bools, Codes, Floats, Ints, Label
from sojourn.data.rows import Rows
from sojourn.data.values import (
    Factor,
    Values,
    as_label,
    blanks,
    frozen,
    number_or_nan,
    refuse,
    to_codes,
    to_numbers,
)
from sojourn.errors import DataError


class Column:
    """One outcome for each row, as numbers or as labels. Its arrays are cached and read-only."""

    _reserved: tuple[str, ...] = ()
    _numbers: Floats | None = None
    _coded: tuple[Codes, tuple[Label, ...]] | None = None
    _present: tuple[Bools | None] | None = None

    def __init__(self, name: str, values: Values, rows: Rows) -> None:
        self.name = name
        self._values = values
        self._rows = rows
        if isinstance(values, Factor):
            return
        kind = values.dtype.kind
        if kind in "mM":
            raise DataError(f"The outcome ({name!r}) holds dates or durations. Convert them first.")
        if kind != "f" or np.count_nonzero(np.isfinite(values)) == len(values):
            self._present = (None,)
        else:
            self._refuse_infinite(values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.name, self._values, self._rows)

    def __repr__(self) -> str:
        return f"Column({self.name!r}, {len(self._values):,} rows)"

    @property
    def is_numeric(self) -> bool:
        """Whether every outcome that was seen is a number."""
        if isinstance(self._values, Factor):
            return all(isinstance(label, Real) for label in self.coded()[1])
        return True

    def numbers(self) -> Floats:
        """The outcomes as floats, with NaN where missed."""
        if self._numbers is None:
            values = self._values
            values = blanked(values, matching(values, self._reserved)) if self._reserved else values
            numbers = to_numbers(values, self.name, self._rows.describe)
            if isinstance(self._values, Factor):
                self._refuse_infinite(numbers)
            self._numbers = frozen(numbers)
        return self._numbers

    def coded(self) -> tuple[Codes, tuple[Label, ...]]:
        """Each row's place among the labels that occur, with -1 where missed, and those labels."""
        if self._coded is None:
            codes, labels = to_codes(self._values)
            self._coded = frozen(codes), labels
        return self._coded

    def present(self) -> Bools | None:
        """Where an outcome was seen; None if that is everywhere."""
        if self._present is None:
            missed = blanks(self._values)
            self._present = (frozen(~missed) if missed.any() else None,)
        return self._present[0]

    def reserving(self, words: tuple[str, ...]) -> Column:
        """The same, but `numbers` has NaN for these words, which stand for something else."""
        column = Column(self.name, self._values, self._rows)
        column._reserved = words
        return column

    def with_numbers(self, numbers: Floats) -> Column:
        return Column(self.name, numbers, self._rows)

    def subset(self, chosen: Ints, rows: Rows) -> Column:
        return Column(self.name, self._values[chosen], rows)

    def _refuse_infinite(self, numbers: Floats) -> None:
        problem = f"The outcome ({self.name!r}) is infinite"
        refuse(np.isinf(numbers), self._rows.describe, problem, "A missed look is a blank or NaN.")


def matching(values: Values, outcomes: Iterable[object]) -> Bools:
    """Where the values are one of `outcomes`. A number matches the text that spells it."""
    if isinstance(values, Factor):
        texts = {str(as_label(outcome)) for outcome in outcomes}
        return values.spread((str(as_label(x)) in texts for x in values.levels), False, bool)
    found = np.zeros(len(values), bool)
    for outcome in outcomes:
        found |= values == number_or_nan(outcome)
    return found


def blanked(values: Values, where: Bools) -> Values:
    if not where.any():
        return values
    if isinstance(values, Factor):
        return Factor(np.where(where, np.int32(-1), values.codes), values.levels)
    return np.where(where, np.nan, values)


def seen_anywhere(columns: Sequence[Column]) -> Bools | None:
    """The rows that have any of these outcomes; `None` if all do."""
    present = [column.present() for column in columns]
    masks = [mask for mask in present if mask is not None]
    return reduce(np.logical_or, masks) if len(masks) == len(present) else None
