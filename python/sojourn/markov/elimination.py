"""Long-run behaviour by subtraction-free elimination (Grassmann, Taksar and Heyman).

Only off-diagonal entries are read, so a generator and a stochastic matrix serve alike. Nothing
is ever subtracted, so every entry of a result keeps its precision however stiff the rates are.
"""

import numpy as np

from sojourn._typing import Bools, Floats, Ints
from sojourn.errors import ModelError


def off_diagonal(matrix: Floats) -> Floats:
    """A copy with zeros on the diagonal."""
    rates = np.array(matrix, dtype=float)
    np.fill_diagonal(rates, 0.0)
    return rates


def with_row_sums(matrix: Floats, total: float) -> Floats:
    """A copy whose diagonal makes each row sum to `total`: 0 for rates, 1 for probabilities."""
    completed = off_diagonal(matrix)
    np.fill_diagonal(completed, total - completed.sum(axis=1))
    return completed


def reachable(matrix: Floats) -> Bools:
    """Whether each state leads to each other, in any number of moves, including none."""
    reach: Bools = (matrix > 0) | np.eye(len(matrix), dtype=bool)
    while True:
        paths = reach.astype(float)
        further: Bools = paths @ paths > 0
        if np.array_equal(further, reach):
            return reach
        reach = further


def closed_classes(matrix: Floats) -> list[Ints]:
    """The sets of states that are never left and within which every state leads to every other."""
    reach = reachable(matrix)
    recurrent = ~(reach & ~reach.T).any(axis=1)
    return [np.flatnonzero(reach[first]) for first in np.unique(reach[recurrent].argmax(axis=1))]


def transient_states(matrix: Floats) -> Bools:
    """Which states are sooner or later left for good."""
    transient = np.ones(len(matrix), dtype=bool)
    transient[np.concatenate(closed_classes(matrix))] = False
    return transient


def time_before_exit(matrix: Floats, exits: Floats) -> Floats:
    """The expected time in each state (column) from each start (row), until an exit.

    State i exits at the rate `exits[i]`, and every state must lead to an exit. This is the
    inverse of -A, where A has the given off-diagonal entries and its rows sum to `-exits`.
    Leading axes stack several chains.
    """
    size = matrix.shape[-1]
    units = np.broadcast_to(np.eye(size), matrix.shape)
    work = np.concatenate([matrix, exits[..., None], units], axis=-1)
    for k in range(size):
        # The pivot is the total rate out of k, summed afresh rather than updated by subtraction.
        work[..., k, k + 1 :] /= work[..., k, k + 1 : size + 1].sum(axis=-1, keepdims=True)
        work[..., k + 1 :, k + 1 :] += work[..., k + 1 :, k, None] * work[..., k, None, k + 1 :]
    times = work[..., size + 1 :]
    for k in reversed(range(size)):
        times[..., k, None, :] += work[..., k, None, k + 1 : size] @ times[..., k + 1 :, :]
    return times


def transient_times(matrix: Floats, transient: Bools) -> Floats:
    """The expected time in each transient state from each start; other columns are zero."""
    inside = np.ix_(transient, transient)
    times = np.zeros(matrix.shape)
    times[inside] = time_before_exit(matrix[inside], matrix[transient][:, ~transient].sum(axis=1))
    return times


def stationary_law(matrix: Floats) -> Floats:
    """The one law that the chain leaves unchanged. Transient states get 0.

    Examples
    --------
    >>> stationary_law(np.array([[-1.0, 1.0], [3.0, -3.0]]))
    array([0.75, 0.25])
    """
    classes = closed_classes(matrix)
    if len(classes) > 1:
        raise ModelError(
            f"The chain has {len(classes)} closed sets of states, so it has no single stationary "
            "law: where it ends depends on where it starts. Give a state or a law as initial=."
        )
    return _law_on(classes[0], matrix)


def limit_matrix(matrix: Floats) -> Floats:
    """The long-run share of time in each state (column) from each start (row)."""
    transient = transient_states(matrix)
    entry = transient_times(matrix, transient) @ off_diagonal(matrix) + np.diag(~transient)
    limit = np.zeros(matrix.shape)
    for members in closed_classes(matrix):
        limit[:, members] = np.outer(
            entry[:, members].sum(axis=1), _law_on(members, matrix)[members]
        )
    return limit


def _law_on(members: Ints, matrix: Floats) -> Floats:
    """The stationary law of one closed class."""
    work = matrix[np.ix_(members, members)].astype(float)
    for k in range(len(members) - 1, 0, -1):
        work[:k, k] /= work[k, :k].sum()
        work[:k, :k] += work[:k, k, None] * work[k, :k]
    weights = np.ones(len(members))
    for k in range(1, len(members)):
        weights[k] = weights[:k] @ work[:k, k]
        # Rescaling as we go keeps a long ladder of lopsided rates from overflowing.
        weights[: k + 1] /= weights[: k + 1].sum()
    law = np.zeros(len(matrix))
    law[members] = weights
    return law
