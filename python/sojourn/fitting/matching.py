"""Which cluster of outcomes is which state, judged by the moves that the chain allows."""

import numpy as np

from sojourn._typing import Floats, Ints
from sojourn.structure.structure import Structure

MOST_STATES = 30
_BEAM = 720
"""Partial assignments that are kept, which is all of them for up to six states."""
_NEVER = 4
"""An impossible change counts as this many jumps, since clusters are rough."""


def best_assignment(structure: Structure, states: Ints, changes: Floats, firsts: Floats) -> Ints:
    """The state for each cluster under which the data need the fewest jumps.

    `changes` [from, to] counts the moves between clusters, and `firsts` the subjects that begin
    in each.
    """
    jumps = _fewest_jumps(structure)
    given = structure.initial.given
    origins = np.flatnonzero(given) if given else np.arange(len(jumps))
    from_start, jumps = jumps[origins].min(axis=0)[states], jumps[np.ix_(states, states)]
    chosen, costs = np.empty((1, 0), dtype=np.int64), np.zeros(1)
    for k in range(len(states)):
        totals = costs[:, None] + firsts[k] * from_start
        totals += changes[:k, k] @ jumps[chosen] + changes[k, :k] @ jumps.T[chosen]
        np.put_along_axis(totals, chosen, np.inf, axis=1)
        kept = np.argsort(totals, axis=None, kind="stable")[: min(_BEAM, np.isfinite(totals).sum())]
        earlier, state = np.divmod(kept, len(states))
        chosen, costs = np.column_stack([chosen[earlier], state]), totals[earlier, state]
    assignment: Ints = states[chosen[0]]
    return assignment


def _fewest_jumps(structure: Structure) -> Floats:
    step = np.eye(len(structure.moves.states))
    step[structure.moves.ends] = 1.0
    reached = (np.linalg.matrix_power(step, count) for count in range(_NEVER))
    jumps: Floats = np.sum([within == 0 for within in reached], axis=0, dtype=float)
    return jumps
