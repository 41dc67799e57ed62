"""Outcomes with finitely many values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn import _core, limits, logit
from sojourn._typing import Bools, Codes, Floats, Ints, Label
from sojourn.arguments import as_list, as_number
from sojourn.data.column import Column
from sojourn.data.design import column_names
from sojourn.data.grid import Grid
from sojourn.data.panel import Panel
from sojourn.emissions.base import Densities, Emission, Outcome, Placement
from sojourn.emissions.law import FiniteLaw
from sojourn.errors import ModelError, listed, unknown
from sojourn.parameters import SUM_TOLERANCE, Parameter, require_laws
from sojourn.randomness import core_seed
from sojourn.states import StateSets, as_labels, position

_MOST_FEATURES = 32
_STARTING_ERROR_RATE = 0.1


class Categorical(Emission):
    """One of a fixed set of outcomes.

    Parameters
    ----------
    probs
        A law for each state: a matrix [state, category], or a dict of lists or of dicts.
    categories
        The outcomes, in the order of the columns of `probs`. Left out, they are counted from 0 if
        `probs` is given, and otherwise are those in the data.
    covariates
        A formula, for a multinomial logit against each state's first category.

    Examples
    --------
    >>> signal = sj.Categorical([[0.9, 0.1], [0.2, 0.8]], categories=["quiet", "alarm"])
    >>> sj.HMM(sj.CTMC(2), signal).values["emit[1->alarm]"]
    0.8
    """

    def __init__(
        self,
        probs: Any = None,
        categories: Sequence[Label] | None = None,
        *,
        covariates: str | None = None,
    ) -> None:
        labels = None if categories is None else as_labels(categories, "The categories")
        super().__init__(covariates, probs=probs, categories=labels)

    @property
    def needs_categories(self) -> bool:
        return not self.arguments

    def place(self, placement: Placement, seen: Sequence[Label] | None) -> CategoricalOutcome:
        categories = self.arguments.get("categories", seen)
        if "probs" not in self.arguments:
            if not categories:
                raise ModelError("Categorical() has no categories yet: give them, or fit it first.")
            limits.require_within(len(categories), limits.SYMBOLS, "categories")
            table = np.full((len(placement.states), len(categories)), np.nan)
            return CategoricalOutcome(self, placement, tuple(categories), table)

        laws = placement.by_state(self.arguments["probs"], "probs")
        if all(isinstance(law, Mapping) for law in laws):
            named = as_labels(dict.fromkeys(y for law in laws for y in law), "The categories")
            categories = categories or named
            for label in set(named) - set(categories):
                raise ModelError(unknown("category", label, categories))
            laws = [[law.get(y, 0.0) for y in categories] for law in laws]
        if any(np.ndim(law) != 1 for law in laws):
            raise ModelError("probs needs a list of probabilities for every state.")
        categories = categories or range(len(laws[0]))
        limits.require_within(len(categories), limits.SYMBOLS, "categories")
        if any(len(law) != len(categories) for law in laws):
            raise ModelError(f"Each row of probs needs {len(categories)} entries, one a category.")
        table = np.array([[as_number(p, "Each entry of probs") for p in law] for law in laws])
        require_laws(table, [f"probs for state {placement.labels[s]!r}" for s in placement.states])
        table /= table.sum(axis=1, keepdims=True)
        return CategoricalOutcome(self, placement, tuple(categories), table)


class Misclassified(Emission):
    """The outcome is the state, sometimes recorded wrongly.

    Parameters
    ----------
    errors
        What each state can be mistaken for: a dict of lists, a dict of dicts of probabilities, or
        a matrix [true state, recorded state], whose diagonal may be 0.
    covariates
        A formula, for a multinomial logit against the right answer.

    Examples
    --------
    >>> stages = sj.CTMC({1: [2], 2: [3]})
    >>> sj.HMM(stages, sj.Misclassified({1: {2: 0.25}})).values["emit[1->1]"]
    0.75
    """

    def __init__(self, errors: Any, *, covariates: str | None = None) -> None:
        super().__init__(covariates, errors=errors)

    def place(self, placement: Placement, seen: Sequence[Label] | None) -> CategoricalOutcome:
        labels = placement.labels
        table = np.zeros((len(placement.states), len(labels)))
        entries = placement.by_state(self.arguments.get("errors"), "The misclassification matrix")
        is_matrix = not isinstance(self.arguments.get("errors"), Mapping)
        for row, state, entry in zip(table, placement.states, entries, strict=True):
            if not isinstance(entry, Mapping):
                if is_matrix and not placement.single_state:
                    if np.shape(entry) != (len(labels),):
                        raise ModelError("The misclassification matrix must be square.")
                    entry = dict(zip(labels, entry, strict=True))
                else:
                    entry = dict.fromkeys(as_list(entry))
            for label, chance in entry.items():
                row[position(label, labels)] = as_number(chance, f"emit[{labels[state]}->{label}]")
            if row[state] == 0:
                rest = 1 - row.sum()
                row[state] = 0.0 if rest < SUM_TOLERANCE else rest
        known = ~np.isnan(table).any(axis=1)
        names = np.array([f"emit[{labels[state]}->...]" for state in placement.states])
        require_laws(table[known], names[known].tolist())
        return _MisclassifiedOutcome(self, placement, labels, table)


class CategoricalOutcome(Outcome):
    """Values: the probability of each entry, then the effects on each entry but the references.

    `table` is [state, category], with 0 for a structural zero and NaN for a value not given.
    """

    discrete = True
    _advice = "name other outcomes with categories="

    def __init__(
        self, emission: Emission, placement: Placement, categories: tuple[Label, ...], table: Floats
    ) -> None:
        super().__init__(emission, placement)
        self.categories, self.possible = categories, table != 0
        self.support = f"{listed(map(repr, categories))}; {self._advice}"
        limits.require_within(int(self.possible.sum()), limits.PARAMETERS, "parameters")
        self.entries = [(self.states[k], int(y)) for k, y in np.argwhere(self.possible)]
        prefix, own = placement.prefix(placement.columns[0]), []
        for (state, symbol), value in zip(self.entries, table[self.possible], strict=True):
            label, role = placement.labels[state], f"{prefix}emit->{symbol}"
            name, law = f"{prefix}emit[{label}->{categories[symbol]}]", f"{prefix}emit[{label}]"
            groups = ("emission", "emit", f"{prefix}emit")
            own.append(Parameter(name, "logit", float(value), groups, (state,), role, law))
        references = {(state, self._reference(k)) for k, state in enumerate(self.states)}
        others = [p for p, entry in zip(own, self.entries, strict=True) if entry not in references]
        self.parameters = own + self._effects(others)

    def _reference(self, state: int) -> int:
        return int(self.possible[state].argmax())

    def symbols(self, column: Column, sample: Ints | slice = slice(None)) -> Codes:
        """The category of each row; -1 if it is missed or is not a category."""
        codes, labels = column.coded()
        return self._lookup(labels)[codes[sample]]

    def _lookup(self, labels: Sequence[Label]) -> Codes:
        known = {str(category): k for k, category in enumerate(self.categories)}
        return np.array([known.get(str(label), -1) for label in labels] + [-1], dtype=np.int32)

    def table(self, values: Floats) -> Floats:
        """[state, category], at covariates equal to 0."""
        table = np.zeros(self.possible.shape)
        table[self.possible] = values[: len(self.entries)]
        return table

    def logits(self, values: Floats) -> Iterator[tuple[Floats, Floats, int]]:
        """For each state, the baseline, effects and reference of its possible categories."""
        width = len(column_names(self.design))
        first, first_effect = 0, len(self.entries)
        for state, possible in enumerate(self.possible):
            size = int(possible.sum())
            effects = values[first_effect:][: (size - 1) * width].reshape(size - 1, width)
            reference = int(possible[: self._reference(state)].sum())
            yield values[first : first + size], effects, reference
            first, first_effect = first + size, first_effect + effects.size

    def probabilities(self, values: Floats, states: Ints | Codes, x: Floats | None) -> Floats:
        """[row, category]."""
        table: Floats = self.table(values)[states]
        if x is not None:
            for state, parts in enumerate(self.logits(values)):
                here = states == state
                cells = np.ix_(here, self.possible[state])
                table[cells] = np.exp(logit.log_probabilities(*parts, x[here]))
        return table

    def can_show(self, panel: Panel, column: Column) -> Bools | None:
        known = (self._lookup(column.coded()[1])[:-1] >= 0).all()
        return None if known else self.symbols(column) >= 0

    def state_sets(self, columns: Sequence[Column]) -> StateSets | None:
        if self.possible.all():
            return None
        sets = np.ones((len(self.categories), len(self.placement.labels)), dtype=bool)
        sets[:, self.states] = self.possible.T
        return StateSets.of(self.symbols(columns[0]), sets)

    def bind(
        self, grid: Grid, columns: Sequence[Column], usable: Bools | None, x: Floats | None
    ) -> _core.Term | Densities:
        (column,) = columns
        if x is not None:
            symbols = self.symbols(column)
            seen = np.flatnonzero(symbols >= 0)
            return _LogitDensities(self, seen, symbols[seen], x[seen])
        key = ("symbols", column.name, self.categories, grid.key)
        packed = grid.panel.memo(key, lambda: grid.codes(self.symbols(column)))
        return _core.Term.categorical(packed, len(self.categories), self.entries)

    def features(self, columns: Sequence[Column], sample: Ints) -> Floats:
        symbols = self.symbols(columns[0], sample)
        common = np.argsort(-np.bincount(symbols + 1, minlength=2)[1:], kind="stable")
        return np.where(symbols[:, None] < 0, np.nan, symbols[:, None] == common[:_MOST_FEATURES])

    def start(self, columns: Sequence[Column], sample: Ints, weights: Floats) -> Floats:
        symbols, size = self.symbols(columns[0], sample) + 1, len(self.categories) + 1
        counts = np.array([np.bincount(symbols, share, size)[1:] for share in weights.T])
        # Shrink towards the overall law: a probability near 0 would take long to grow.
        overall = (counts.sum(axis=0) + 1) / (counts.sum() + size - 1)
        return self._values_from(counts + (counts.sum(axis=1, keepdims=True) / 4 + 1) * overall)

    def _values_from(self, table: Floats) -> Floats:
        table = table * self.possible
        entries = (table / table.sum(axis=1, keepdims=True))[self.possible]
        return np.pad(entries, (0, len(self.parameters) - len(entries)))

    def locations(self, values: Floats) -> Floats:
        return self.table(values) @ np.arange(len(self.categories), dtype=float)

    def draw(
        self, values: Floats, states: Codes, x: Floats | None, rng: np.random.Generator
    ) -> NDArray[Any]:
        laws, probs = states, self.table(values)
        if x is not None and len(x):
            laws, probs = np.arange(len(x), dtype=np.int32), self.probabilities(values, states, x)
        symbols = _core.draw_categorical(laws, probs, core_seed(rng))
        has_text = any(isinstance(category, str) for category in self.categories)
        drawn: NDArray[Any] = np.array(self.categories, object if has_text else int)[symbols]
        return drawn

    def law(self, values: Floats, state: int, x: Floats | None) -> FiniteLaw:
        row = self.probabilities(values, np.array([state]), None if x is None else x[None])[0]
        return FiniteLaw(dict(zip(self.categories, row.tolist(), strict=True)))


class _MisclassifiedOutcome(CategoricalOutcome):
    _advice = "give the chain other labels with states="

    def _reference(self, state: int) -> int:
        truth = self.states[state]
        return truth if self.possible[state, truth] else super()._reference(state)

    def apparent_states(self, columns: Sequence[Column], sample: Ints) -> Codes:
        return self.symbols(columns[0], sample)

    def start(self, columns: Sequence[Column], sample: Ints, weights: Floats) -> Floats:
        table = np.ones(self.possible.shape)
        errors = np.maximum(self.possible.sum(axis=1) - 1, 1)
        table[np.arange(len(table)), self.states] = errors * (1 / _STARTING_ERROR_RATE - 1)
        return self._values_from(table)


@dataclass(frozen=True)
class _LogitDensities:
    outcome: CategoricalOutcome
    rows: Ints
    symbols: Codes
    x: Floats

    def _by_state(self, values: Floats) -> Iterator[tuple[Floats, int, Floats, Bools]]:
        """The baseline, reference, log-probabilities [row, category] and the category shown."""
        logits = self.outcome.logits(values)
        for possible, (baseline, effects, reference) in zip(
            self.outcome.possible, logits, strict=True
        ):
            logs = logit.log_probabilities(baseline, effects, reference, self.x)
            yield baseline, reference, logs, self.symbols[:, None] == np.flatnonzero(possible)

    def log_densities(self, values: Floats) -> Floats:
        by_state = self._by_state(values)
        return np.column_stack(
            [logs.max(axis=1, where=shown, initial=-np.inf) for _, _, logs, shown in by_state]
        )

    def score(self, values: Floats, posterior: Floats) -> tuple[Floats, Floats]:
        scores = [
            logit.score(baseline, reference, self.x, np.exp(logs), shown * share[:, None])
            for (baseline, reference, logs, shown), share in zip(
                self._by_state(values), posterior.T, strict=True
            )
        ]
        in_baseline, in_effects, counts = (
            np.concatenate(part) for part in zip(*scores, strict=True)
        )
        return np.append(in_baseline, in_effects), np.pad(counts, (0, in_effects.size))
