"""A weak penalty that keeps rates, probabilities and effects off the boundary.

With strength s, it is the log-likelihood of imagined data at the mean covariates: for each rate,
s events in s typical gaps; for each mean count, s events in s looks; and for each probability, s
occurrences. Each linear predictor of these also costs s/2 times its variance over the data. None
of that depends on the units or the origin of time or of a covariate.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sojourn import limits
from sojourn._typing import Floats
from sojourn.errors import ModelError
from sojourn.fitting.coordinates import count_free
from sojourn.fitting.quasi_newton import climb
from sojourn.fitting.runs import Run
from sojourn.likelihood.objective import Objective, Score
from sojourn.parameters import totals_by
from sojourn.structure.structure import FIRST_OUTCOME

USUAL_STRENGTH = 0.5
_WILD_VARIANCE = 16.0
"""Of a linear predictor, past which its effects are taken to have run away."""
_WILD_SIZE = 1e3


def read_strength(penalty: bool | float) -> float:
    if isinstance(penalty, bool | np.bool_):
        return USUAL_STRENGTH * bool(penalty)
    if not (isinstance(penalty, int | float | np.number) and 0 <= penalty < math.inf):
        raise ModelError(f"penalty must be True, or a strength of 0 or more; not {penalty!r}.")
    return float(penalty)


class _Sum:
    def __init__(self, likelihood: Objective, term: Callable[[Floats], Score]) -> None:
        self._likelihood, self._term = likelihood, term

    def __getattr__(self, name: str) -> Any:
        return getattr(self._likelihood, name)

    def loglik(self, values: Floats) -> float:
        return self.score(values).loglik

    def score(self, values: Floats) -> Score:
        own = self._likelihood.score(values)
        if own.loglik == -math.inf:
            return own
        term = self._term(values)
        if not math.isfinite(term.loglik):
            return own._replace(loglik=-math.inf)
        return Score(*(a + b for a, b in zip(own, term, strict=True)))  # type: ignore[operator]


def with_term(likelihood: Objective, term: Callable[[Floats], Score]) -> Objective:
    """The same objective, but for a term that is added to its `loglik` and `score`."""
    return cast(Objective, _Sum(likelihood, term))


def penalised(likelihood: Objective, strength: float) -> Objective:
    return with_term(likelihood, Penalty(likelihood, strength)) if strength else likelihood


def climb_penalised(
    likelihood: Objective, strength: float, values: Floats, max_iter: int, tol: float
) -> Run:
    """The penalised optimum near `values`, which may be on the boundary."""
    size = count_free(likelihood.structure, values)
    limits.require_within(size, limits.CURVATURE_PARAMETERS, "free parameters to refit or penalise")
    penalty = Penalty(likelihood, strength)
    return climb(with_term(likelihood, penalty), Run(penalty.tamed(values)), max_iter, tol)


class Penalty:
    """A parameter's size is its value at the mean covariates; for a rate, in a typical gap."""

    def __init__(self, likelihood: Objective, strength: float) -> None:
        structure = self.structure = likelihood.structure
        moves, count = structure.moves, len(structure.parameters)
        self.strength, self._least = strength, strength / (likelihood.extent.n_gaps + 2 * strength)

        self._exposure = np.zeros(count)
        if moves.step is None and not moves.function:
            self._exposure[: len(moves.baselines)] = likelihood.typical_gap
        for outcome, own in zip(structure.outcomes, structure.slices[FIRST_OUTCOME:], strict=True):
            means = [p.scale == "log" and p.role.endswith("mean") for p in outcome.parameters]
            self._exposure[own] = np.multiply(means, outcome.discrete)
        self._rates, self._shares = self._exposure > 0, structure.on_scale["logit"]
        self._counts = strength * ((self._rates | self._shares) & ~structure.fixed)
        # A probability outside any law makes one with its complement.
        self._law_of = np.arange(count)
        for law in structure.laws:
            self._law_of[law] = law[0]
        self._alone = self._shares & [not p.law for p in structure.parameters]

        self._regressions = []
        users = np.bincount([r.baseline + 1 for r in structure.regressions], minlength=1)
        for part, baseline, effects, columns in structure.regressions:
            if baseline < 0 or not structure.on_scale["linear"][baseline]:
                spread, chosen = likelihood.spreads[part], list(columns)
                places, ranges = np.array(effects), (spread.high - spread.low)[chosen]
                ranges = ranges * ~structure.fixed[places]
                cov = spread.scatter[np.ix_(chosen, chosen)] * np.outer(ranges, ranges)
                means = spread.mean[chosen] * (baseline >= 0) / users[baseline + 1]
                self._regressions.append((baseline, places, means, cov / max(spread.n_rows, 1)))

    def _log_sizes(self, values: Floats) -> Floats:
        """0 for the parameters that have no size."""
        sized, logs = self._rates | self._shares, np.zeros(len(values))
        logs[sized] = np.log((values * np.where(self._rates, self._exposure, 1.0))[sized])
        for baseline, effects, means, _ in self._regressions:
            logs[baseline] += means @ values[effects]
        totals = np.where(self._alone, np.log1p(-values * self._alone), -np.inf)
        np.logaddexp.at(totals, self._law_of, logs)
        return np.where(self._shares, logs - totals[self._law_of], logs)

    def __call__(self, values: Floats) -> Score:
        counts, counted = self._counts, self._counts > 0
        with np.errstate(all="ignore"):
            logs = self._log_sizes(values)
            sizes, others = np.exp(logs), counts * self._alone
            total = counts[counted] @ (logs - sizes * self._rates)[counted]
            total += others[others > 0] @ np.log1p(-sizes[others > 0])
            in_all = totals_by(self._law_of, counts + others, len(values))[self._law_of]
            in_logs = np.where(in_all > 0, counts - in_all * sizes, 0.0)
            gradient = np.where(counted, in_logs / values / (1 - values * self._alone), 0.0)
        information = counts * np.where(self._rates, np.maximum(sizes, 1.0), 1.0)
        for baseline, effects, means, cov in self._regressions:
            pull = self.strength * cov @ values[effects]
            total -= pull @ values[effects] / 2
            gradient[effects] += in_logs[baseline] * means - pull
            information[effects] += max(self.strength, information[baseline])
        return Score(float(total), gradient, information)

    def tamed(self, values: Floats) -> Floats:
        """Values from which the penalised optimum is a short climb: what ran away is put back."""
        values, fixed = values.copy(), self.structure.fixed
        with np.errstate(all="ignore"):
            sizes = np.exp(self._log_sizes(values))
        wild = (self._counts > 0) & ((sizes < self._least) | (sizes > _WILD_SIZE))
        wild |= self._alone & (sizes > 1 - self._least)
        for baseline, effects, _, cov in self._regressions:
            wild[baseline] |= (
                baseline >= 0 and values[effects] @ cov @ values[effects] > _WILD_VARIANCE
            )
        wild = np.isin(self._law_of, self._law_of[wild])
        for baseline, effects, _, _ in self._regressions:
            if baseline >= 0 and wild[baseline]:
                values[effects[~fixed[effects]]] = 0.0
        rates, shares = wild & self._rates & ~fixed, wild & self._shares & ~fixed
        values[rates] = sizes[rates].clip(self._least, _WILD_SIZE) / self._exposure[rates]
        values[shares] = sizes[shares].clip(self._least, 1 - self._least)
        return self.structure.balanced(values, fixed)
