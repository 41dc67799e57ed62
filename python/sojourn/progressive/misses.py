"""The chances of a missed look, and how their errors carry into an estimate of p."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn._typing import Floats
from sojourn.errors import DataError
from sojourn.progressive import formulas
from sojourn.progressive.block_table import BlockTable, blocks
from sojourn.progressive.formulas import Chances, Numbers
from sojourn.progressive.two_state import read_misses
from sojourn.results.estimate import Estimate

EDGE = 1e-12
"""Searches stay this far inside the range of a probability."""


def derivative(function: Callable[[Any], Any], x: float) -> Any:
    """By a step along the imaginary axis, which subtracts nothing and so is exact."""
    return np.imag(function(complex(x, 1e-40))) * 1e40


def difference(function: Callable[[float], Any], x: float) -> Any:
    """The derivative, at a probability, of a function that takes only real numbers."""
    step = 1e-4 * min(x, 1 - x)
    return (function(x + step) - function(x - step)) / (2 * step)


def logged(chances: Numbers) -> Numbers:
    """The logarithm, kept finite where a probability has underflowed."""
    return np.log(np.where(np.real(chances) > 1e-250, chances, 1e-250))


@dataclass(frozen=True)
class MissChances:
    """Known or estimated values of q₁ and q₂."""

    values: Floats
    errors: tuple[tuple[Floats, Floats], ...] = ()
    """For each estimated parameter, how it moves the values, and its influence function."""

    @property
    def are_equal(self) -> bool:
        return bool(self.values[0] == self.values[1])

    def carried(self, function: Callable[[Floats], float]) -> Floats | float:
        """The influence function of `function` of the values."""
        total: Floats | float = 0.0
        for direction, influence in self.errors:
            moved = self.values[direction > 0]
            step = 1e-4 * min(moved.min(), 1 - moved.max()) * direction
            rise = function(self.values + step) - function(self.values - step)
            total = total + rise / (2 * step.max()) * influence
        return total


def miss_chances(table: BlockTable, q: Any) -> MissChances:
    """What the argument `q` asks for: None, "by_state", a number or a pair."""
    if table.looks.max() == 1 or (table.missed == table.looks - 1).all():
        raise DataError("No state was seen after the first look, so there is nothing to estimate.")
    if q is None:
        return _pooled(table)
    if isinstance(q, str) and q == "by_state":
        return _by_state(table)
    q1, q2 = read_misses(q)
    ruled_out = (q1 == 0) * table.missed_ones + (q2 == 0) * table.missed_twos
    if ruled_out.any() or (q1 == q2 == 0 and table.l0.any()):
        raise DataError(f"The data have missed looks that q={q!r} rules out.")
    return MissChances(np.array([q1, q2]))


def _pooled(table: BlockTable) -> MissChances:
    """All misses over all looks but the first. A mean of each subject's share would be biased."""
    later = table.looks - 1
    q = table.mean(table.missed) / table.mean(later)
    influence = (table.missed - q * later) / table.mean(later)
    return MissChances(np.array([q, q]), ((np.ones(2), influence),) if q > 0 else ())


def chain_loglik(table: BlockTable, chances: Chances) -> Numbers:
    """The terms of each entry's log-likelihood that hold p."""
    closed, still_open = formulas.gap_endings(chances, np.arange(table.l0.max() + 1))
    gaps = np.where(table.absorbed, logged(closed)[table.l0], logged(still_open)[table.l0])
    return np.asarray((table.l1 - 1) * np.log(chances.p) + gaps)


def _by_state(table: BlockTable) -> MissChances:
    """The maximum of the whole likelihood in p, q₁ and q₂."""
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    if not table.absorbed.any():
        raise DataError("State 2 was never seen, so its chance of a miss cannot be estimated.")
    seen_ones = table.l1 - 1 - table.missed_ones
    later_twos = (table.looks - table.l1 - table.l0 - 1 - table.missed_twos) * table.absorbed

    def loglik(values: Numbers) -> Numbers:
        _, q1, q2 = chances = Chances(*values)
        ones = table.missed_ones * np.log(q1) + seen_ones * np.log(1 - q1)
        twos = table.missed_twos * np.log(q2) + later_twos * np.log(1 - q2)
        return np.asarray(chain_loglik(table, chances) + ones + twos)

    def scores(values: Floats) -> Floats:
        """[parameter, entry]"""
        return np.array([loglik(values + 1e-40j * unit).imag * 1e40 for unit in np.eye(3)])

    def objective(logits: Floats) -> tuple[float, Floats]:
        values = expit(logits)
        slopes = scores(values) @ table.count / table.n
        return -table.mean(loglik(values)), -slopes * values * (1 - values)

    pooled = logit(np.clip(_pooled(table).values, 0.01, 0.99))
    options: Any = {"ftol": 0.0, "gtol": 1e-11}
    found = minimize(objective, [0.0, *pooled], jac=True, bounds=[(-25, 25)] * 3, options=options)
    values = expit(found.x)
    free = np.flatnonzero(np.abs(found.x) < 15)

    def curvature(index: int) -> Floats:
        def total(x: float) -> Floats:
            return scores(np.where(np.arange(3) == index, x, values))[free] @ table.count

        return np.asarray(difference(total, values[index]))

    information = -np.array([curvature(k) for k in free.tolist()]).reshape(len(free), len(free))
    if len(free) and np.linalg.eigvalsh(information)[0] < 1e-7 * np.trace(information):
        raise DataError("These data do not determine a chance of a miss for each state.")
    influences = np.linalg.solve(information / table.n, scores(values)[free])
    moved = zip(np.eye(3)[free, 1:], influences, strict=True)
    return MissChances(values[1:], tuple(pair for pair in moved if pair[0].any()))


def miss_probability(data: Any, *, by_state: bool = False, level: float = 0.95) -> Estimate:
    """Estimate the chance q that a look is missed, or that chance in each state.

    Parameters
    ----------
    data : Blocks, or whatever `blocks` takes
    by_state : bool
        Whether to estimate q₁ and q₂, by maximising the whole likelihood.
    level : float
        The confidence level of the interval.

    Examples
    --------
    >>> sj.progressive.miss_probability([[1, 0, 1, 2], [1, 2]]).value
    0.25
    """
    table = blocks(data).table
    misses = miss_chances(table, "by_state" if by_state else None)
    se = np.zeros(2)
    for direction, influence in misses.errors:
        se += direction * table.standard_error(influence)
    notes = [] if se.all() else ["A chance on the boundary is held there, with no error."]
    value = np.where(se > 0, misses.values, misses.values.round())
    part, axes = (slice(2), {"state": [1, 2]}) if by_state else (0, None)
    return Estimate.from_se(
        value[part], se[part], scale="logit", level=level, name="q", axes=axes, notes=notes
    )
