"""A held signal: the outcome is drawn on entering a state, and kept until the next jump."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sojourn import _core, limits
from sojourn._typing import Bools, Codes, Floats, Ints
from sojourn.data.grid import Grid
from sojourn.emissions.categorical import CategoricalOutcome
from sojourn.emissions.constant import ConstantOutcome
from sojourn.emissions.table import EmissionTable
from sojourn.errors import ModelError
from sojourn.states import StateSets
from sojourn.structure.structure import Structure

Build = Callable[
    [int, Sequence[tuple[int, int]], Sequence[tuple[int, int]], list[_core.Term]], _core.Engine
]
"""Makes an engine from a number of states, moves, effects and terms."""


class HeldEngine:
    """The engine of the chain on (state, outcome) pairs, in the terms of the hidden chain.

    A look is censored to the pairs that show its outcome. A move to the pair (j, y) has the base
    a_ij G(j, y), and the pair starts with probability α_j G(j, y).
    """

    def __init__(
        self, structure: Structure, grid: Grid, allowed: StateSets | None, build: Build
    ) -> None:
        moves, emissions = structure.moves, structure.emissions
        assert emissions
        entries = _entries(emissions)
        limits.require_within(len(entries), limits.STATES, "(state, outcome) pairs")
        self._state_of = np.array([entry.state for entry in entries])
        self.membership: Floats = np.eye(len(moves.states))[self._state_of]

        coupled = [
            (pair, a, b)
            for pair, (i, j) in enumerate(moves.pairs)
            for a in np.flatnonzero(self._state_of == i).tolist()
            for b in ([a] if i == j else np.flatnonzero(self._state_of == j).tolist())
        ]
        effects = [
            (k, column, effect)
            for effect, (regressed, column) in enumerate(moves.effects)
            for k, (pair, _, _) in enumerate(coupled)
            if pair == regressed
        ]
        # Each value of the coupled chain is a product of two of ours; -1 stands for the number 1.
        law = len(moves.pairs) + len(moves.effects)
        first = law + len(moves.states)
        self._chances = np.array([-1 if e.place is None else first + e.place for e in entries])
        factors = [(pair, -1 if a == b else self._chances[b]) for pair, a, b in coupled]
        factors += [(len(moves.pairs) + effect, -1) for _, _, effect in effects]
        factors += zip(law + self._state_of, self._chances, strict=True)
        self._left, self._right = np.array(factors).T

        codes, labels = emissions.columns(grid.panel)[0].coded()
        shows = [[str(entry.outcome) == str(label) for entry in entries] for label in labels]
        terms = [_allowed(grid, codes, np.reshape(shows, (len(labels), len(entries))))]
        if allowed is not None:
            terms.append(_allowed(grid, allowed.codes, allowed.sets[:, self._state_of]))
        pairs = [(a, b) for _, a, b in coupled]
        self.engine = build(len(entries), pairs, [effect[:2] for effect in effects], terms)

    def coupled(self, values: Floats, initial: Floats | None) -> tuple[Floats, None, Floats | None]:
        padded = np.append(values, 1.0)
        if initial is not None:
            initial = np.ascontiguousarray(initial[:, self._state_of] * padded[self._chances])
        return padded[self._left] * padded[self._right], None, initial

    def loglik(self, values: Floats, block: Floats | None, initial: Floats | None) -> float:
        return self.engine.loglik(*self.coupled(values, initial))

    def subject_logliks(
        self, values: Floats, block: Floats | None, initial: Floats | None
    ) -> Floats:
        return self.engine.subject_logliks(*self.coupled(values, initial))

    def filter(self, values: Floats, block: Floats | None, initial: Floats | None) -> Floats:
        return self.engine.filter(*self.coupled(values, initial)) @ self.membership

    def smooth(self, values: Floats, block: Floats | None, initial: Floats | None) -> Floats:
        return self.engine.smooth(*self.coupled(values, initial)) @ self.membership

    def viterbi(self, values: Floats, block: Floats | None, initial: Floats | None) -> Ints:
        return np.append(self._state_of, -1)[self.engine.viterbi(*self.coupled(values, initial))]

    def score(
        self, values: Floats, block: Floats | None, initial: Floats | None
    ) -> tuple[float, Floats, Floats, None, Floats | None]:
        loglik, slopes, counts, _, in_initial = self.engine.score(*self.coupled(values, initial))
        padded = np.append(values, 1.0)
        gradient, information = np.zeros((2, len(padded)))
        for own, other in ((self._left, self._right), (self._right, self._left)):
            np.add.at(gradient, own, slopes * padded[other])
            np.add.at(information, own, counts)
        if initial is not None and in_initial is not None:
            gradient[self._chances] += (in_initial * initial[:, self._state_of]).sum(axis=0)
            in_initial = (in_initial * padded[self._chances]) @ self.membership
        return loglik, gradient[:-1], information[:-1], None, in_initial


class _Entry(NamedTuple):
    state: int
    outcome: object
    """`None` in a state that emits nothing."""
    place: int | None
    """That of its probability among the emissions' values; `None` if it is certain."""


def _entries(emissions: EmissionTable) -> list[_Entry]:
    entries = []
    for outcome, own in zip(emissions.outcomes, emissions.slices, strict=True):
        finite = isinstance(outcome, CategoricalOutcome | ConstantOutcome)
        if not finite or outcome.design or len(emissions.names) > 1:
            raise ModelError(
                "A held signal has a likelihood only for one outcome column that is Categorical, "
                "Misclassified, Constant or None in every state, without covariates."
            )
        if isinstance(outcome, ConstantOutcome):
            entries += [_Entry(state, outcome.value, None) for state in outcome.states]
        elif isinstance(outcome, CategoricalOutcome):
            placed = enumerate(outcome.entries, own.start)
            entries += [_Entry(state, outcome.categories[y], k) for k, (state, y) in placed]
    silent = {*range(len(emissions.labels))} - {entry.state for entry in entries}
    return entries + [_Entry(state, None, None) for state in sorted(silent)]


def _allowed(grid: Grid, codes: Codes, sets: Bools) -> _core.Term:
    return _core.Term.allowed(grid.codes(codes), np.ascontiguousarray(sets, dtype=bool))
