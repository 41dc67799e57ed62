"""The one routine that moves laws forward in time, while the rates stay the same.

A row holds a law on d states, followed by any number of running totals. A *flow* is the matrix
[[w P, G], [0, I]] that advances such rows by some span: P is the transition matrix, w the
discount factor, and G what each start earns meanwhile. Times are written in binary, so one ladder
of squared flows serves them all. Probabilities are only added and multiplied, and each rung is
rescaled to its known row sum, so that the smallest entry is as precise as the largest.
"""

import math

import numpy as np

from sojourn._typing import Floats
from sojourn.errors import ModelError
from sojourn.markov.elimination import (
    limit_matrix,
    off_diagonal,
    time_before_exit,
    transient_states,
    transient_times,
)

# In the base span at most half a jump is expected, so 16 terms beyond an entry's first give it in
# full. An entry that needs more than 32 jumps within that span is below 1e-45.
_EXTRA_TERMS = 16
_LONGEST_PATH = 32
_SLOWEST_RATE = 1e-100


def advance(
    rows: Floats,
    times: Floats,
    matrix: Floats,
    step: float | None,
    rewards: Floats,
    discount: float,
) -> Floats:
    """`rows` after each of `times`, which may be infinite: an array of times by rows by columns.

    Leading axes of `rows` and `matrix` stack several chains, and follow that of the times.
    `matrix` is a generator if `step` is None. Otherwise it is a one-step matrix, the times are
    multiples of `step`, and a step earns at the rate of the state in which it starts. `rewards`
    has the rate of earning in each state (row) for each running total (column).
    """
    endless = np.isinf(times)
    if endless.any():
        moved = np.empty((len(times), *rows.shape))
        moved[endless] = _advance_for_ever(rows, matrix, step, rewards, discount)
        if not endless.all():
            moved[~endless] = advance(rows, times[~endless], matrix, step, rewards, discount)
        return moved

    size, width = matrix.shape[-1], rows.shape[-1]
    flow = np.zeros((*matrix.shape[:-2], width, width))
    flow[..., :size, :size], flow[..., :size, size:] = matrix, rewards
    if step is None:
        moved, flow, span = _within_base_span(rows, times, flow, size, discount)
        counts = np.floor(times / span)
    else:
        flow[..., :size, size:] *= step
        moved, span = np.repeat(rows[None], len(times), axis=0), step
        counts = np.rint(times / step)
    flow[..., size:, size:] = np.eye(width - size)

    for rung in range(math.frexp(counts.max(initial=0.0))[1]):
        if rung:
            flow, span = flow @ flow, 2 * span
        chances = flow[..., :size, :size]
        totals = np.maximum(chances.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
        chances *= math.exp(-discount * span) / totals
        halves = np.floor(counts / 2)
        odd = np.flatnonzero(counts != 2 * halves)
        moved[odd] = product(moved.take(odd, axis=0), flow)
        counts = halves
    return moved


def product(rows: Floats, matrices: Floats) -> Floats:
    """`rows @ matrices`, as one large product where all rows share one square matrix."""
    size = rows.shape[-1]
    if matrices.size > size * size:
        return rows @ matrices
    return (rows.reshape(-1, size) @ matrices.reshape(size, size)).reshape(rows.shape)


def _within_base_span(
    rows: Floats, times: Floats, rates: Floats, size: int, discount: float
) -> tuple[Floats, Floats, float]:
    """Uniformisation: the rows after each time's remainder, the base flow, and its span."""
    shifted, identity = off_diagonal(rates), np.eye(rates.shape[-1])
    leaving = np.zeros(rates.shape[:-1])
    leaving[..., :size] = shifted[..., :size, :size].sum(axis=-1) + discount
    fastest = max(leaving.max(), _SLOWEST_RATE)
    if not math.isfinite(4 * float(fastest) * float(times.max(initial=1.0))):
        raise ModelError("The rates and times are too large to compute with; change the time unit.")
    # A power of two, so that splitting a time into whole spans and a remainder is exact.
    span = math.ldexp(1.0, -math.frexp(fastest)[1] - 1)
    shifted = span * (shifted + identity * (fastest - leaving)[..., None])

    n_terms = min(size, _LONGEST_PATH) + _EXTRA_TERMS
    fractions = np.modf(times / span)[0]
    weights = np.empty((n_terms, len(times)))
    weights[0] = np.exp(-fastest * span * fractions)
    terms = np.empty((n_terms, *rows.shape))
    terms[0] = rows
    flow = term = identity
    for k in range(1, n_terms):
        term = term @ shifted / k
        flow = flow + term
        np.matmul(rows, term, out=terms[k])
        np.multiply(weights[k - 1], fractions, out=weights[k])
    moved = weights.T @ terms.reshape(n_terms, -1)
    return moved.reshape(len(times), *rows.shape), flow * math.exp(-fastest * span), span


def _advance_for_ever(
    rows: Floats, matrix: Floats, step: float | None, rewards: Floats, discount: float
) -> Floats:
    size = matrix.shape[-1]
    laws, totals = rows[..., :size], rows[..., size:]
    rates = matrix if step is None else matrix / step
    if discount > 0:
        kept = 1.0 if step is None else math.exp(-discount * step)
        lost = discount if step is None else -math.expm1(-discount * step) / step
        spent = laws @ time_before_exit(kept * rates, np.full(rates.shape[:-1], lost))
        return np.concatenate([np.zeros_like(laws), totals + spent @ rewards], axis=-1)

    limit = laws @ limit_matrix(rates)
    if not totals.size:
        return limit
    earned = laws @ transient_times(rates, transient_states(rates)) @ rewards
    never_stops = (limit > 0) @ (rewards != 0)
    drift = limit @ rewards
    # Gains and losses that go on for ever and cancel on average have no total.
    unbounded = np.select([drift > 0, drift < 0], [np.inf, -np.inf], np.nan)
    return np.concatenate([limit, np.where(never_stops, unbounded, totals + earned)], axis=-1)
