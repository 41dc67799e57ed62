"""Each estimator of p as an estimating equation, and the one routine that solves them all."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sojourn._typing import Floats
from sojourn.censoring import FollowUp
from sojourn.progressive import formulas
from sojourn.progressive.block_table import BlockTable
from sojourn.progressive.formulas import Block, Chances, Numbers
from sojourn.progressive.misses import (
    EDGE,
    MissChances,
    chain_loglik,
    derivative,
    difference,
    logged,
)
from sojourn.results.estimate import Estimate, normal_quantile

_TAIL = np.array([EDGE, 1e-3, 5e-3, 0.015])
_GRID = np.concatenate([_TAIL, np.linspace(0, 1, 33)[1:-1], 1 - _TAIL[::-1]])
_ENDS = _GRID[[0, -1]]


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq

    return float(brentq(function, low, high, xtol=1e-15, maxiter=200))


def _crossings(function: Callable[[float], float], knots: Floats) -> list[tuple[float, bool]]:
    """The roots between knots, and whether the function falls at each."""
    signs = [function(knot) > 0 for knot in knots]
    spans = zip(pairwise(knots), pairwise(signs), strict=True)
    return [(_root(function, *span), before) for span, (before, after) in spans if before != after]


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    influence: Floats | None
    """None where the equation has no root, so that the error is not a mean over subjects."""


@dataclass(frozen=True)
class Equation(ABC):
    """The estimate is a p at which the mean over subjects of `terms` is zero."""

    table: BlockTable
    misses: MissChances

    @abstractmethod
    def terms(self, p: float, q: Floats) -> Floats:
        """One for each entry of the table."""

    @abstractmethod
    def distance(self, p: float) -> float:
        """A test statistic for p, which is χ² with one degree of freedom up to a constant."""

    @abstractmethod
    def candidates(self) -> list[tuple[float, bool]]:
        """Each p that fits better than its neighbours, and whether it is a root."""

    def total(self, p: float) -> float:
        return self.table.mean(self.terms(p, self.misses.values))

    def standard_error(self, influence: Floats, slope: float) -> float:
        return self.table.standard_error(influence)

    def solve(self, level: float, near: float | None = None) -> Solution:
        """The candidate nearest to `near`, or else the best."""
        closeness = self.distance if near is None else lambda p: abs(p - near)
        (p, is_root), *others = sorted(self.candidates(), key=lambda found: closeness(found[0]))
        notes = [f"The equation has another solution, p = {p:.6g}." for p, root in others if root]
        own = self.terms(p, self.misses.values) - self.total(p)
        terms = own + self.misses.carried(lambda q: self.table.mean(self.terms(p, q)))
        slope = difference(self.total, p) if is_root else 0.0
        if slope != 0 and own.any():
            influence = -terms / slope
            se = self.standard_error(influence, slope)
            estimate = Estimate.from_se(p, se, scale="logit", level=level, name="p", notes=notes)
            return Solution(estimate, influence)

        # The test's variance changes by this factor when q is estimated.
        spread = self.table.mean(own**2)
        factor = self.table.mean(terms**2) / spread if spread > 1e-12 else 1.0
        z = normal_quantile(level)
        lower, upper = self._not_rejected(p, z**2 * factor)
        notes.append(
            "The interval is from inverting the test."
            if is_root
            else "The equation has no root. This is the nearest attainable p, and its interval is "
            "from inverting the test."
        )
        value, lower, upper = (round(x) if x in _ENDS else x for x in (p, lower, upper))
        se = max(upper - value, value - lower) / z
        return Solution(Estimate(value, se, lower, upper, level, "p", notes=tuple(notes)), None)

    def _not_rejected(self, best: float, reach: float) -> tuple[float, float]:
        """The span of the p whose distance is within `reach` of that of `best`."""
        limit = self.distance(best) + reach
        knots = np.union1d(_GRID, best)
        ends = [p for p, _ in _crossings(lambda p: self.distance(p) - limit, knots)]
        ends += [best, *(p for p in _ENDS if self.distance(p) <= limit)]
        return min(ends), max(ends)


@dataclass(frozen=True)
class OneBlock(Equation):
    """An equation in the law of one block."""

    block: Block
    follow_up: FollowUp | None

    @property
    def lengths(self) -> Numbers:
        return self.table.l1 if self.block == "l1" else self.table.l0

    def follow_up_for(self, chances: Chances) -> FollowUp | None:
        """The censoring law, without the part of a long tail that no block would reach."""
        if self.follow_up is None:
            return None
        decay = -np.log(chances.persistence)
        return self.follow_up.cut_at(int(self.lengths.max() + 2 + 50 / decay))

    def moments(self, p: Any, q: Floats) -> tuple[Any, Any]:
        chances = Chances(p, *q)
        return formulas.moments(self.block, chances, self.follow_up_for(chances))

    def is_informative(self) -> bool:
        """L₀ is not if there are only two looks, or no misses in state 1."""
        means = [self.moments(p, self.misses.values)[0] for p in (0.1, 0.5, 0.8)]
        return bool(np.ptp(means) > 1e-9)


class Moments(OneBlock):
    """The block's mean equals its expectation."""

    def terms(self, p: float, q: Floats) -> Floats:
        return np.asarray(self.lengths - self.moments(p, q)[0])

    def distance(self, p: float) -> float:
        mean, variance = self.moments(p, self.misses.values)
        return float(self.table.n * (self.table.mean(self.lengths) - mean) ** 2 / variance)

    def candidates(self) -> list[tuple[float, bool]]:
        knots = _ENDS
        if self.block == "l0" and self.follow_up is not None:
            # Censoring makes E L₀ rise and fall, and two roots may lie close around the turn.
            def slope(p: float) -> float:
                return float(derivative(lambda x: self.moments(x, self.misses.values)[0], p))

            knots = np.union1d(knots, [turn for turn, _ in _crossings(slope, _GRID)])
        if roots := _crossings(self.total, knots):
            return [(p, True) for p, _ in roots]
        # With one q, the two ends have the same mean.
        gaps = np.abs([self.total(p) for p in knots])
        return [(p, False) for p in knots[gaps <= gaps.min() + 1e-9]]


class ScoreEquation(Equation):
    """The score is zero."""

    @abstractmethod
    def logliks(self, p: Any, q: Floats) -> Numbers: ...

    @property
    def has_one_mode(self) -> bool:
        return False

    def terms(self, p: float, q: Floats) -> Floats:
        return np.asarray(derivative(lambda x: self.logliks(x, q), p))

    def distance(self, p: float) -> float:
        return -2 * float(self.table.count @ self.logliks(p, self.misses.values))

    def candidates(self) -> list[tuple[float, bool]]:
        crossings = _crossings(self.total, _ENDS if self.has_one_mode else _GRID)
        low, high = _ENDS
        outward = [low] * (self.total(low) <= 0) + [high] * (self.total(high) > 0)
        return [(p, True) for p, falls in crossings if falls] + [(p, False) for p in outward]

    def standard_error(self, influence: Floats, slope: float) -> float:
        if self.misses.errors:
            return super().standard_error(influence, slope)
        return float(abs(self.table.n * slope) ** -0.5)


class OneBlockLikelihood(ScoreEquation, OneBlock):
    def logliks(self, p: Any, q: Floats) -> Numbers:
        chances, lengths = Chances(p, *q), np.arange(self.lengths.max() + 1)
        masses = formulas.pmf(self.block, chances, self.follow_up_for(chances), lengths)
        return logged(masses)[self.lengths]


class BothBlocks(ScoreEquation):
    """The whole likelihood. It holds neither the censoring law nor, if there is only one, q."""

    @property
    def has_one_mode(self) -> bool:
        return self.misses.are_equal

    def logliks(self, p: Any, q: Floats) -> Numbers:
        table = self.table
        if q[0] != q[1]:
            return chain_loglik(table, Chances(p, *q))
        left_in_gap = np.log(-np.expm1(np.arange(1, table.l0.max() + 2) * np.log(p)))
        return np.asarray((table.l1 - 1) * np.log(p) + table.absorbed * left_in_gap[table.l0])
