"""State labels, values given by state, and the states that each row allows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn._typing import Bools, Codes, Label
from sojourn.data import values
from sojourn.errors import ModelError, listed, unknown


def as_label(value: object) -> Label:
    """As the data's labels are read, but refusing what cannot name a state."""
    label = values.as_label(value)
    if not isinstance(label, str | int):
        raise ModelError(f"A label must be a string or an integer, not {value!r}.")
    return label


def as_labels(given: Iterable[object], what: str) -> tuple[Label, ...]:
    if not np.iterable(given):
        raise ModelError(f"{what} must be a list of labels, not {given!r}.")
    labels = tuple(map(as_label, given))
    if len({str(label) for label in labels}) < len(labels):
        raise ModelError(f"{what} must all differ, but they are {listed(map(repr, labels))}.")
    return labels


def find(label: object, labels: Sequence[Label]) -> int | None:
    """The position of a label. 2 and "2" are one label, since files do not tell them apart."""
    text = str(label)
    return next((k for k, known in enumerate(labels) if known == label or str(known) == text), None)


def position(label: object, states: Sequence[Label]) -> int:
    found = find(label, states)
    if found is None:
        raise ModelError(unknown("state", label, states))
    return found


def by_state(given: Any, states: Sequence[Label], name: str) -> list[Any]:
    """One entry for each state, from a list, a dict or one value for all; `None` if left out."""
    if hasattr(given, "to_dict") and all(find(key, states) is not None for key in given.index):
        given = given.to_dict() if given.ndim == 1 else given.to_dict("index")
    if isinstance(given, Mapping):
        entries: list[Any] = [None] * len(states)
        for label, entry in given.items():
            entries[position(label, states)] = entry
        return entries
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given] * len(states)
    entries = list(given.to_numpy() if hasattr(given, "to_numpy") else given)
    if len(entries) != len(states):
        raise ModelError(
            f"{name} needs one entry for each of the {len(states)} states "
            f"({listed(map(repr, states))}), but has {len(entries)}."
        )
    return entries


class StateSets(NamedTuple):
    """Row r allows the states `sets[codes[r]]`. The last set, that of code -1, allows all."""

    codes: Codes
    sets: Bools

    @classmethod
    def of(cls, codes: Codes, sets: Bools) -> StateSets:
        return cls(codes, np.vstack([sets, np.ones(sets.shape[1], dtype=bool)]))

    @property
    def blank(self) -> Bools:
        """The sets that rule out nothing."""
        return np.asarray(self.sets.all(axis=1))

    def forced(self) -> Codes:
        """The only state that each row allows, or -1."""
        alone = np.where(self.sets.sum(axis=1) == 1, self.sets.argmax(axis=1), -1)
        return alone.astype(np.int32)[self.codes]


def intersection(*restrictions: StateSets | None) -> StateSets | None:
    """What all of the restrictions allow."""
    result = None
    for other in restrictions:
        if result is None or other is None:
            result = result or other
            continue
        size = len(other.sets)
        pairs = (result.codes % len(result.sets)).astype(np.int64) * size + other.codes % size
        seen = np.bincount(pairs) > 0
        first, second = np.divmod(np.flatnonzero(seen), size)
        codes = (np.cumsum(seen, dtype=np.int32) - 1)[pairs]
        result = StateSets.of(codes, result.sets[first] & other.sets[second])
    return result
