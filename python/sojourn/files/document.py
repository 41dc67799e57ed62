"""Strict reading of a JSON document, with errors that say where it is wrong."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sojourn._typing import Floats, Label
from sojourn.errors import DataError, listed

Read = TypeVar("Read")
_LARGEST_COUNT = 2**63


@dataclass(frozen=True)
class Entry:
    """A value in a document, and the way to it."""

    value: Any
    where: str = ""

    @classmethod
    def parse(cls, content: bytes) -> Entry:
        def refuse(constant: str) -> None:
            raise ValueError(f"it holds {constant}")

        try:
            return cls(json.loads(content, parse_constant=refuse))
        except (ValueError, RecursionError) as error:
            raise DataError(f"It is not valid JSON: {error}.") from error

    def wrong(self, expected: str) -> DataError:
        return DataError(f"{self.where or 'The document'} must be {expected}.")

    def _of(self, types: tuple[type, ...], expected: str) -> Any:
        if type(self.value) not in types:
            raise self.wrong(expected)
        return self.value

    def mapping(self) -> dict[str, Entry]:
        prefix = self.where and f"{self.where}."
        members = self._of((dict,), "an object").items()
        return {key: Entry(value, prefix + key) for key, value in members}

    def fields(self, required: str, optional: str = "") -> dict[str, Entry]:
        """An object's members, whose keys are listed between spaces. Absent ones are null."""
        members, keys = self.mapping(), [*required.split(), *optional.split()]
        if absent := [key for key in required.split() if key not in members]:
            raise self.wrong(f"an object with {listed(map(repr, absent))}")
        if strays := [key for key in members if key not in keys]:
            raise self.wrong(f"an object without {listed(map(repr, strays))}")
        return {key: members.get(key, Entry(None, f"{self.where}.{key}")) for key in keys}

    def items(self) -> list[Entry]:
        values = self._of((list,), "a list")
        return [Entry(value, f"{self.where}[{k}]") for k, value in enumerate(values)]

    def each(self, read: Callable[[Entry], Read]) -> tuple[Read, ...]:
        return tuple(map(read, self.items()))

    def maybe(self, read: Callable[[Entry], Read]) -> Read | None:
        return None if self.value is None else read(self)

    def text(self) -> str:
        return str(self._of((str,), "text"))

    def texts(self) -> tuple[str, ...]:
        return self.each(Entry.text)

    def flag(self) -> bool:
        return bool(self._of((bool,), "true or false"))

    def label(self) -> Label:
        label: Label = self._of((str, int), "text or a whole number")
        return label

    def count(self) -> int:
        if not 0 <= self._of((int,), "a whole number") < _LARGEST_COUNT:
            raise self.wrong("a whole number from 0")
        return int(self.value)

    def number(self) -> float:
        if not abs(self._of((int, float), "a number")) <= sys.float_info.max:
            raise self.wrong("a finite number")
        return float(self.value)

    def choice(self, choices: Collection[Any]) -> Any:
        if self.label() not in choices:
            raise self.wrong(f"one of {listed(map(repr, choices), 20)}, not {self.value!r}")
        return self.value

    def vector(self, length: int) -> Floats:
        values = self._of((list,), f"a list of {length} numbers")
        if len(values) != length:
            raise self.wrong(f"a list of {length} numbers")
        # A covariance may hold millions of numbers, too many for an Entry each.
        if {*map(type, values)} == {float} and np.isfinite(vector := np.array(values)).all():
            return vector
        return np.array(self.each(Entry.number), dtype=float)

    def columns(self, length: int) -> Floats:
        """A matrix from the list of its columns."""
        columns = self.each(lambda column: column.vector(length))
        return np.reshape(columns, (len(columns), length)).T
