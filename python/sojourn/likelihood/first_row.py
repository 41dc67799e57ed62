"""The engine's first-row law, for each way in which a model can set it."""

from __future__ import annotations

import numpy as np

from sojourn import logit
from sojourn._typing import Floats
from sojourn.data.grid import first_rows
from sojourn.likelihood.rows import RowFacts
from sojourn.markov.elimination import stationary_law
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


class StationaryFirstRow(FirstRow):
    """The stationary law of the chain as it is at each subject's first row."""

    def __init__(self, moves: Moves, x: Floats) -> None:
        self.moves = moves
        self.patterns, self.pattern_of = np.unique(x, axis=0, return_inverse=True)

    def _matrices(self, chain: Floats) -> list[Floats]:
        return [self.moves.matrix(sizes) for sizes in self.moves.sizes_at(chain, self.patterns)]

    def laws(self, chain: Floats, own: Floats) -> tuple[Floats, Floats | None]:
        laws = np.array([stationary_law(matrix) for matrix in self._matrices(chain)])
        return laws[0], laws[self.pattern_of] if len(laws) > 1 else None

    def pull_back(
        self, chain: Floats, own: Floats, gradient: Floats, counts: Floats, in_chain: Floats
    ) -> tuple[Floats, Floats]:
        moves, size = self.moves, len(self.moves.pairs)
        (sources, targets), (pairs, columns) = moves.ends, moves.effect_ends
        totals = gradient[None]
        if gradient.ndim == 2:
            totals = np.zeros((len(self.patterns), gradient.shape[1]))
            np.add.at(totals, self.pattern_of, gradient)
        for matrix, x, total in zip(self._matrices(chain), self.patterns, totals, strict=True):
            law = stationary_law(matrix)
            # From π A = 0, g · dπ = π dA z, where A z = (π · g) - g.
            generator = matrix - np.diag(matrix.sum(axis=1))
            z = np.linalg.lstsq(generator, law @ total - total)[0]
            staying = z if moves.step is None else matrix @ z
            in_logs = law[sources] * matrix[moves.ends] * (z[targets] - staying[sources])
            in_chain[:size] += in_logs / np.maximum(chain[:size], 1e-300)
            in_chain[size:] += in_logs[pairs] * x[columns]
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
