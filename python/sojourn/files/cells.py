"""Columns of text as the numbers, dates, flags or labels that they spell."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sojourn._typing import Ints
from sojourn.data.dates import is_date, parse_dates
from sojourn.data.values import Factor, without_levels
from sojourn.errors import DataError, listed
from sojourn.files.grid import name_key

if TYPE_CHECKING:
    import pandas as pd

_NOT_AVAILABLE = "(?i)na|n/a|#n/a|<na>|nan|nat|null|[.]"
_TO_ASCII = str.maketrans("０１２３４５６７８９．，－−\u00a0\u202f\u2009’", "0123456789.,--   '")
_THOUSANDS = {".": "[, ']", ",": "[. ']"}
"""For each decimal mark, the marks that may group thousands."""
_DEBRIS = r"^#(?:DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|ERROR!)$|[\x00-\x08\x0e-\x1f\x7f]"
"""A spreadsheet's errors, and control characters."""
_FEW_LABELS = 100


def _number(decimal: str) -> str:
    """A pattern for numbers with this decimal mark. 007 is a label, not a number."""
    whole = f"0|[1-9][0-9]*|[1-9][0-9]?[0-9]?(?:{_THOUSANDS[decimal]}[0-9]{{3}})+"
    digits = f"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"(?i)[+-]?(?:(?:{digits})(?:e[+-]?[0-9]+)?|inf|infinity)"


class Cells:
    """One column of a file. Each distinct spelling is looked at once."""

    def __init__(self, column: pd.Series[str], missing: Collection[str]) -> None:
        self.name = column.name
        self._rows = column.index
        self._codes, spellings = column.factorize()
        self._spellings = cast("pd.Index[str]", spellings.astype(str))
        self._blank = self._spellings.isin(["", *missing])
        # NA is a blank among numbers, dates and flags, but among labels it is a label.
        self._stated = ~(self._blank | self._spellings.str.fullmatch(_NOT_AVAILABLE))

    @cached_property
    def _values(self) -> pd.Index[str]:
        values = self._spellings[self._stated]
        return values.str.translate(_TO_ASCII) if values.str.contains("[^ -~]").any() else values

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks with which every cell is a number."""
        return {
            mark
            for mark in ".,"
            if all(x.str.fullmatch(_number(mark)).all() for x in (self._values[:50], self._values))
        }

    def two_readings(self) -> str | None:
        """A cell such as 1.234, if the column is numbers with either decimal mark."""
        if len(self.decimal_marks) < 2:
            return None
        return next(iter(self._values[self._values.str.contains("[.,]")]), None)

    def convert(self, decimal: str, is_needed: bool) -> Any:
        """Numbers, flags or dates if all the cells are such, and else labels.

        Labels that look like slips are an error in a column that is needed, and else a warning.
        """
        if not self._stated.any():
            return self.labels() if not self._blank.all() else self._spread([], np.nan, float)
        if decimal in self.decimal_marks:
            return self._numbers(decimal)
        if len(self._values) <= 6 and self._values.str.fullmatch("(?i)true|false").all():
            flags = self._values.str.lower() == "true"
            return self._spread(flags, np.nan, bool if self._stated.all() else float)
        if all(map(is_date, self._values)):
            try:
                return self.dates()
            except DataError:
                pass  # They stay text. If they are used as times, the panel says what is wrong.
        if slip := self._debris() or self._lookalike():
            message = f"Column {self.name!r} has {slip}."
            if is_needed:
                raise DataError(message)
            warnings.warn(message, stacklevel=4)
        return self.labels()

    def dates(self, date_format: str | None = None) -> Any:
        text = Factor(self._codes.astype(np.int32), self._spellings.tolist())
        text = without_levels(text, np.flatnonzero(~self._stated).tolist())
        return parse_dates(text, self.name, self._describe, date_format)

    @cached_property
    def _labels(self) -> Any:
        labels = [unicodedata.normalize("NFC", text) for text in self._spellings]
        return np.where(self._blank, np.array(None), np.array(labels, object))

    def labels(self) -> Any:
        return self._labels[self._codes]

    def _numbers(self, decimal: str) -> Any:
        plain = self._values
        if plain.str.contains(_THOUSANDS[decimal]).any():
            plain = plain.str.replace(_THOUSANDS[decimal], "", regex=True)
        if decimal != ".":
            plain = plain.str.replace(decimal, ".")
        numbers = plain.to_numpy(object).astype(float)
        if not plain.str.fullmatch("[+-]?[0-9]+").all():
            return self._spread(numbers, np.nan, float)
        largest = abs(numbers).max()
        if self._stated.all() and largest < 2**63:
            return self._spread([*map(int, plain)], 0, np.int64)
        # Long ids that floats would round into one another stay text.
        return self._spread(numbers, np.nan, float) if largest < 2**53 else self.labels()

    def _spread(self, values: Any, blank: float, dtype: type) -> Any:
        by_spelling: Any = np.full(len(self._spellings), blank, dtype)
        by_spelling[self._stated] = values
        return by_spelling[self._codes]

    def _describe(self, rows: Ints) -> str:
        return listed((f"row {row}" for row in self._rows[rows]), 5)

    def _debris(self) -> str | None:
        codes = np.flatnonzero(self._spellings.str.contains(_DEBRIS) & ~self._blank).tolist()
        return f"{self._quote(codes[0])}. Correct it, or leave it blank" if codes else None

    def _lookalike(self) -> str | None:
        """A label that differs from a more common one only in case, spacing or a full stop."""
        if len(self._spellings) > _FEW_LABELS:
            return None
        seen: dict[str, str] = {}
        for code in np.argsort(-np.bincount(self._codes), kind="stable").tolist():
            label = self._labels[code]
            if label and (other := seen.setdefault(name_key(label).rstrip("."), label)) != label:
                return (
                    f"both {other!r} and {self._quote(code)}. Correct it or, if they are two "
                    f"labels, pass text=[{self.name!r}]"
                )
        return None

    def _quote(self, code: int) -> str:
        return f"{self._labels[code]!r} ({self._describe(np.flatnonzero(self._codes == code))})"


class Numbers:
    """A column that was parsed already, with decimal points."""

    decimal_marks = frozenset(".")

    def __init__(self, column: pd.Series[float]) -> None:
        self.name, self.values = column.name, column.to_numpy()

    def two_readings(self) -> None:
        """There is only one."""


def decimal_mark(columns: Sequence[Cells | Numbers], sep: str) -> str:
    """The file's decimal mark, if its numbers show it or it makes no difference."""
    shown = {mark: x for x in columns if len(x.decimal_marks) == 1 for mark in x.decimal_marks}
    if len(shown) == 1:
        return next(iter(shown))
    advice = "Give decimal='.' or decimal=','."
    if shown and sep != ",":
        raise DataError(
            f"Column {shown['.'].name!r} has decimal points, "
            f"but {shown[','].name!r} has decimal commas. {advice}"
        )
    for column in columns:
        cell = column.two_readings()
        if cell is not None and ("," in cell or sep == ";"):
            raise DataError(
                f"In column {column.name!r}, the mark in {cell!r} may start decimals or "
                f"group thousands. {advice}"
            )
    return "."
