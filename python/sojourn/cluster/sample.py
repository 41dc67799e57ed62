"""The few subjects that come to the client.

A model learns its labels and codings from them, by the code that it uses on any panel. So besides
random subjects they include a *witness* to every label and level in the data, and to the extremes
of every covariate, on each kind of row from which a coding may be learnt.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Bools, Codes, Floats, Ints
from sojourn.cluster.partitions import Partitions
from sojourn.data.design import categorised, variables_of
from sojourn.data.grid import first_rows, last_rows
from sojourn.data.part import Part
from sojourn.data.terms import factor_codes
from sojourn.data.values import Factor, to_numbers
from sojourn.emissions.categorical import Categorical, Misclassified
from sojourn.structure.structure import Structure

if TYPE_CHECKING:
    import pandas as pd

ROWS = 100_000
"""About the size of the sample. Smaller data come whole."""
_FEWEST_SUBJECTS = 100
_LONGEST = 4
"""A subject is cut short at this many times its share of the rows."""


class Needs(NamedTuple):
    """What a model learns from data."""

    formulas: tuple[str, ...]
    labelled: tuple[int | None, ...]
    """The outcome columns that hold labels; `None` stands for all."""

    @classmethod
    def of(cls, structure: Structure) -> Needs:
        if structure.emissions is None:
            return cls(tuple(structure.formulas), (None,))
        cells = structure.emissions.cells
        labelled = [c.column for c in cells if isinstance(c.emission, Categorical | Misclassified)]
        return cls(tuple(structure.formulas), tuple(labelled))


class _Witness(NamedTuple):
    fact: tuple[Any, ...]
    rank: float
    """Of the witnesses to a fact, the first of those with the lowest rank is called."""
    row: int


def draw(
    panels: Partitions[Part], n_subjects: Sequence[int], n_rows: int, needs: Needs
) -> pd.DataFrame:
    """The rows of the sample, from panels that have `n_subjects` each and `n_rows` in all."""
    import pandas as pd

    best: dict[tuple[Any, ...], tuple[float, int, int]] = {}
    for number, witnesses in enumerate(panels.ask(partial(_witnesses, needs))):
        for fact, rank, row in witnesses:
            best[fact] = min((rank, number, row), best.get(fact, (np.inf, number, row)))
    called: list[list[int]] = [[] for _ in n_subjects]
    for _, number, row in best.values():
        called[number].append(row)

    total = sum(n_subjects)
    wanted = min(total, max(_FEWEST_SUBJECTS, total * ROWS // n_rows))
    counts = np.diff(np.cumsum([0, *n_subjects]) * wanted // total).tolist()
    longest = n_rows if n_rows <= ROWS else max(2, _LONGEST * ROWS // wanted)
    tasks = [partial(_excerpt, *own, longest) for own in zip(counts, called, strict=True)]
    return pd.concat([frame for frame in panels.ask_each(tasks) if frame is not None])


def _excerpt(count: int, witnesses: list[int], longest: int, panel: Part) -> pd.DataFrame | None:
    """The first rows of `count` random subjects, and of others up to the row after a witness."""
    kept = np.zeros(panel.n_subjects, np.int64)
    kept[np.random.default_rng(0).choice(panel.n_subjects, count, replace=False)] = longest
    subjects = np.searchsorted(panel.offsets, witnesses, side="right") - 1
    np.maximum.at(kept, subjects, np.array(witnesses, np.int64) - panel.offsets[subjects] + 2)
    return panel.excerpt(kept) if kept.any() else None


def _witnesses(needs: Needs, panel: Part) -> list[_Witness]:
    firsts, everywhere = first_rows(panel), np.ones(panel.n_rows, dtype=bool)
    found: list[_Witness] = []
    for number, codes, labels in _labels(needs, panel):
        for kind, used in enumerate([firsts, everywhere]):
            found += _of_labels((number, kind), codes, labels, np.flatnonzero(used))

    present = [column.present() for column in panel.outcomes.values()]
    kinds: list[Bools] = [firsts, ~last_rows(panel)]
    kinds += [everywhere if seen is None else seen for seen in present]
    for formula in needs.formulas:
        for name in variables_of(formula, panel.columns):
            values = panel.column_values(name)
            if isinstance(values, Factor) or name in categorised(formula).values():
                codes, labels = factor_codes(values)
                witness = partial(_of_labels, codes=codes, labels=labels)
            else:
                numbers = to_numbers(values, name, panel.describe_rows)
                witness = partial(_of_extremes, numbers=numbers)
            for kind, used in enumerate(kinds):
                found += witness(("covariate", name, kind), rows=np.flatnonzero(used))
    return found


def _labels(needs: Needs, panel: Part) -> Iterator[tuple[int, Codes, Sequence[Any]]]:
    """The codes and labels of the outcome columns by number, and of the evidence as -1."""
    for number, column in enumerate(panel.outcomes.values()):
        if None in needs.labelled or number in needs.labelled:
            yield number, *column.coded()
    if panel.evidence:
        yield -1, panel.evidence.codes, panel.evidence.sets


def _of_labels(
    topic: tuple[Any, ...], codes: Codes, labels: Sequence[Any], rows: Ints
) -> list[_Witness]:
    """A blank is a label too. Past the limit, there are enough for the model to refuse them."""
    earliest = np.full(len(labels) + 1, len(codes))
    np.minimum.at(earliest, codes[rows], rows)
    seen = np.flatnonzero(earliest < len(codes))[: limits.SYMBOLS + 1]
    named = [*labels, None]
    return [_Witness((*topic, named[code]), 0.0, int(earliest[code])) for code in seen]


def _of_extremes(topic: tuple[Any, ...], numbers: Floats, rows: Ints) -> list[_Witness]:
    rows = rows[np.isfinite(numbers[rows])]
    if not len(rows):
        return []
    low, high = int(rows[numbers[rows].argmin()]), int(rows[numbers[rows].argmax()])
    return [
        _Witness((*topic, "least"), float(numbers[low]), low),
        _Witness((*topic, "most"), -float(numbers[high]), high),
    ]
