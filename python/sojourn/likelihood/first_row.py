"""The engine's first-row law, for each way in which a model can set it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sojourn import logit
from sojourn._typing import Floats
from sojourn.data.grid import first_rows
from sojourn.likelihood.rows import RowFacts
from sojourn.markov.elimination import stationary_law, time_before_exit
from sojourn.structure.initial import InitialLaw
from sojourn.structure.moves import Moves


class FirstRow:
    """Conditions on the first state. Subclasses give it a law that has parameters.

    `chain` is the moves' values as the engine takes them, and `own` the initial law's.
    """

    x: Floats | None = None
    """Each subject's covariates, if the law has effects of its own."""

    def __init__(self, size: int) -> None:
        self._ones = np.ones(size)

    def laws(self, chain: Floats, own: Floats) -> tuple[Floats, Floats | None]:
        """One law for all subjects, and a law for each if they differ."""
        return self._ones, None

    def pull_back(
        self, chain: Floats, own: Floats, gradient: Floats, counts: Floats, in_chain: Floats
    ) -> tuple[Floats, Floats]:
        """The gradient and information of `own`. What falls on the moves is added to `in_chain`.

        `gradient` is in the law that was used: [state], or [subject, state].
        """
        return own, own


class GivenFirstRow(FirstRow):
    """A chain seen directly, whose given law stands in where a first state was not seen."""

    def __init__(self, law: Floats, allowed: Floats) -> None:
        super().__init__(len(law))
        laws = np.where((allowed @ law > 0)[:, None], law, 1.0) * allowed
        self._laws = laws / np.maximum(laws.sum(axis=1, keepdims=True), 1e-300)

    def laws(self, chain: Floats, own: Floats) -> tuple[Floats, Floats | None]:
        return self._ones, self._laws


class EstimatedFirstRow(FirstRow):
    def __init__(self, initial: InitialLaw, x: Floats | None) -> None:
        self.initial, self.x = initial, x

    def laws(self, chain: Floats, own: Floats) -> tuple[Floats, Floats | None]:
        return self.initial.law(own), None if self.x is None else self.initial.law(own, self.x)

    def pull_back(
        self, chain: Floats, own: Floats, gradient: Floats, counts: Floats, in_chain: Floats
    ) -> tuple[Floats, Floats]:
        possible = self.initial.possible
        if self.x is None:
            return gradient[possible], counts[possible]
        laws, baseline = self.initial.law(own, self.x)[:, possible], self.initial.split(own)[0]
        posterior = laws * gradient[:, possible]
        in_baseline, in_effects, counts = logit.score(baseline, 0, self.x, laws, posterior)
        return np.append(in_baseline, in_effects), np.pad(counts, (0, in_effects.size))


class _Balance(NamedTuple):
    """For each pattern of covariates, a chain in its steady state."""

    matrices: Floats
    """[pattern, from, to]: each allowed move's rate or probability."""
    laws: Floats
    times: Floats
    """[pattern, from, in]: the time spent before reaching the first pattern's commonest state."""


class StationaryFirstRow(FirstRow):
    """The stationary law of the chain as it is at each subject's first row."""

    def __init__(self, moves: Moves, x: Floats) -> None:
        self.moves = moves
        self.patterns, self.pattern_of = np.unique(x, axis=0, return_inverse=True)
        self._latest: tuple[bytes, _Balance] | None = None

    def _balance(self, chain: Floats) -> _Balance:
        """Each gradient asks twice for the same values."""
        latest, key = self._latest, chain.tobytes()
        if latest is None or latest[0] != key:
            with np.errstate(all="ignore"):
                latest = self._latest = key, self._solve(chain)
        return latest[1]

    def _solve(self, chain: Floats) -> _Balance:
        size = len(self.moves.states)
        matrices = self.moves.matrix(self.moves.sizes_at(chain, self.patterns))
        times = np.zeros(matrices.shape)
        home = stationary_law(matrices[0]).argmax()
        away = np.flatnonzero(np.arange(size) != home)
        inside = slice(None), away[:, None], away
        times[inside] = time_before_exit(matrices[inside], matrices[:, away, home])
        # The law is in proportion to the time in each state between two departures from home.
        shares = np.einsum("pi,pij->pj", matrices[:, home], times)
        shares[:, home] = 1.0
        return _Balance(matrices, shares / shares.sum(axis=1, keepdims=True), times)

    def laws(self, chain: Floats, own: Floats) -> tuple[Floats, Floats | None]:
        laws = self._balance(chain).laws
        return laws[0], laws[self.pattern_of] if len(laws) > 1 else None

    def pull_back(
        self, chain: Floats, own: Floats, gradient: Floats, counts: Floats, in_chain: Floats
    ) -> tuple[Floats, Floats]:
        moves, size = self.moves, len(self.moves.pairs)
        (sources, targets), (pairs, columns) = moves.ends, moves.effect_ends
        matrices, laws, times = self._balance(chain)
        totals = gradient[None]
        if gradient.ndim == 2:
            totals = np.zeros(laws.shape)
            np.add.at(totals, self.pattern_of, gradient)
        # From π A = 0, g · dπ = π dA z, where A z = (π · g) - g.
        z = np.einsum("pij,pj->pi", times, totals - (laws * totals).sum(axis=1, keepdims=True))
        staying = z if moves.step is None else np.einsum("pij,pj->pi", matrices, z)
        flows = laws[:, sources] * matrices[:, sources, targets]
        in_logs = flows * (z[:, targets] - staying[:, sources])
        in_chain[:size] += in_logs.sum(axis=0) / np.maximum(chain[:size], 1e-300)
        in_chain[size:] += (in_logs[:, pairs] * self.patterns[:, columns]).sum(axis=0)
        return own, own


def first_row(facts: RowFacts, rate_covariates: Floats | None) -> FirstRow:
    """`rate_covariates` are those of the panel's rows, without the indicators of breaks."""
    panel, moves, initial = facts.panel, facts.structure.moves, facts.structure.initial
    firsts = panel.offsets[:-1]
    if not initial.estimated:
        if initial.given and facts.allowed and (facts.forced[firsts] < 0).any():
            allowed = facts.allowed.sets[facts.allowed.codes[firsts]]
            return GivenFirstRow(np.array(initial.given), allowed.astype(float))
        return FirstRow(len(moves.states))
    if not initial.stationary:
        x = initial.design.matrix(panel, first_rows(panel))[firsts] if initial.design else None
        return EstimatedFirstRow(initial, x)
    if not moves.effects:
        return StationaryFirstRow(moves, np.zeros((1, 1)))
    columns = [] if rate_covariates is None else [rate_covariates[firsts]]
    after = np.greater_equal(panel.times[firsts, None], moves.breaks)
    return StationaryFirstRow(moves, np.hstack([*columns, after], dtype=float))
