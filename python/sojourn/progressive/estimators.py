"""The estimators of the two-state chain's p."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from sojourn.censoring import Censoring, FollowUp
from sojourn.errors import DataError, ModelError, unknown
from sojourn.progressive.block_table import BlockTable, blocks
from sojourn.progressive.equations import BothBlocks, Moments, OneBlockLikelihood, Solution
from sojourn.progressive.formulas import Block
from sojourn.progressive.misses import MissChances, miss_chances
from sojourn.progressive.two_state import Misses
from sojourn.results.estimate import Estimate

Method: TypeAlias = Literal["mle", "mle_l1", "mle_l0", "moments_l1", "moments_l0", "combined"]
Weights: TypeAlias = Literal["variance", "length"]

_SILENT = "L0 says nothing about p with only two looks, or with no missed looks in state 1."


def estimate(
    data: Any,
    method: Method = "mle",
    q: Misses | Literal["by_state"] | None = None,
    censoring: Any = None,
    *,
    weights: Weights | None = None,
    level: float = 0.95,
) -> Estimate:
    """Estimate the chance p of staying in state 1.

    Parameters
    ----------
    data : Blocks, or whatever `blocks` takes
    method : str
        "mle" maximises the likelihood of both blocks, and is the most precise. "mle_l1" and
        "mle_l0" maximise that of one block; "moments_l1" and "moments_l0" match its mean.
        "combined" is a weighted mean of the last two.
    q : float, (float, float) or "by_state", optional
        The chance of a missed look if it is known, for both states or for each. Otherwise it is
        estimated, as one chance or with "by_state" as two, and the standard error allows for that.
    censoring : int, list of int or discrete SciPy distribution, optional
        The number of looks at a subject, the first included. Every method but "mle" needs it if
        some subject was never seen in state 2.
    weights : {"variance", "length"}
        For "combined": inverse variances (the default), or the total lengths of the blocks.
    level : float
        The confidence level of the interval.

    Returns
    -------
    Estimate
        Its `notes` give any second solution, and say if there is no exact one.

    Examples
    --------
    >>> pg = sj.progressive
    >>> blocks = pg.blocks(pg.TwoState(p=0.3, q=0.7, censoring=10).simulate(10**6, seed=1))
    >>> round(pg.estimate(blocks, "moments_l0", q=0.7, censoring=10).value, 1)
    0.3
    """
    if method not in get_args(Method):
        raise ModelError(unknown("method", method, get_args(Method)))
    if weights is not None and method != "combined":
        raise ModelError("weights= applies only to method='combined'.")
    if weights not in (None, *get_args(Weights)):
        raise ModelError(unknown("weighting", weights, get_args(Weights)))
    table = blocks(data).table
    misses = miss_chances(table, q)
    follow_up = _follow_up(table, censoring, method)
    if method == "mle":
        # One chance of a miss drops out of this likelihood, and its error with it.
        misses = MissChances(misses.values) if misses.are_equal else misses
        return BothBlocks(table, misses).solve(level).estimate

    kind = OneBlockLikelihood if method.startswith("mle") else Moments
    block: Block = "l1" if method.endswith("l1") else "l0"
    equation = kind(table, misses, block, follow_up)
    if block == "l1":
        return equation.solve(level).estimate
    ones = Moments(table, misses, "l1", follow_up).solve(level)
    if not equation.is_informative():
        if method != "combined":
            raise DataError(f"{_SILENT} Use method='mle'.")
        return replace(ones.estimate, notes=(*ones.estimate.notes, f"{_SILENT} It has no weight."))
    zeros = equation.solve(level, near=ones.estimate.value)
    if method != "combined":
        return zeros.estimate
    return _combined(table, ones, zeros, weights or "variance")


def _follow_up(table: BlockTable, censoring: Any, method: Method) -> FollowUp | None:
    """The censoring law, checked against the data."""
    if censoring is None:
        if method != "mle" and not table.absorbed.all():
            raise DataError(
                f"The data are censored: {table.count[~table.absorbed].sum():,.0f} subjects were "
                f"never seen in state 2. method={method!r} needs censoring=, the number of looks "
                "or its distribution; method='mle' does not."
            )
        return None
    law = Censoring(censoring).law
    # Records may stop once state 2 is seen, so only the other subjects show the end of follow-up.
    looks = np.minimum(table.looks, len(law.exactly) - 1)
    possible = (looks == table.looks) & (table.absorbed | (law.exactly[looks] > 0))
    if not possible.all():
        raise DataError(
            f"A subject has {table.looks[possible.argmin()]} looks, which censoring= rules out. "
            "It counts all looks, the first and the missed ones included."
        )
    return law


def _combined(table: BlockTable, ones: Solution, zeros: Solution, weights: Weights) -> Estimate:
    first, second = ones.estimate, zeros.estimate
    if weights == "length":
        share = table.mean(table.l0) / table.mean(table.l0 + table.l1)
    elif zeros.influence is None:
        note = "The equation in L0 has no root, so it has no weight."
        return replace(first, notes=(*first.notes, note))
    else:
        share = first.se**2 / (first.se**2 + second.se**2)

    def mixed(from_ones: Any, from_zeros: Any) -> Any:
        return (1 - share) * from_ones + share * from_zeros

    value = mixed(first.value, second.value)
    notes = (*(f"L1: {n}" for n in first.notes), *(f"L0: {n}" for n in second.notes))
    if ones.influence is None or zeros.influence is None:
        # With no covariance to go by, take the errors to move together, which is the worst case.
        limits = mixed(first.lower, second.lower), mixed(first.upper, second.upper)
        return Estimate(value, mixed(first.se, second.se), *limits, first.level, "p", notes=notes)
    se = table.standard_error(mixed(ones.influence, zeros.influence))
    return Estimate.from_se(value, se, scale="logit", level=first.level, name="p", notes=notes)
