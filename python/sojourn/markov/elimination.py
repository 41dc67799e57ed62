"""Long-run behaviour by subtraction-free elimination (Grassmann, Taksar and Heyman).

Only off-diagonal entries are read, so a generator and a stochastic matrix serve alike. Nothing
is ever subtracted, so every entry of a result keeps its precision however stiff the rates are.
Leading axes stack several chains, which must have their zeros in the same places.
"""

import numpy as np

from sojourn._typing import Bools, Floats, Ints
from sojourn.errors import ModelError


def off_diagonal(matrix: Floats) -> Floats:
    """A copy with zeros on the diagonal."""
    return np.where(np.eye(matrix.shape[-1], dtype=bool), 0.0, matrix)


def with_row_sums(matrix: Floats, total: float) -> Floats:
    """A copy whose diagonal makes each row sum to `total`: 0 for rates, 1 for probabilities."""
    completed, diagonal = off_diagonal(matrix), np.arange(matrix.shape[-1])
    completed[..., diagonal, diagonal] = total - completed.sum(axis=-1)
    return completed


def reachable(matrix: Floats) -> Bools:
    """Whether each state leads to each other, in any number of moves, including none."""
    size = matrix.shape[-1]
    reach: Bools = (matrix.reshape(-1, size, size)[0] > 0) | np.eye(size, dtype=bool)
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
    transient = np.ones(matrix.shape[-1], dtype=bool)
    transient[np.concatenate(closed_classes(matrix))] = False
    return transient


def time_before_exit(matrix: Floats, exits: Floats) -> Floats:
    """The expected time in each state (column) from each start (row), until an exit.

    State i exits at the rate `exits[i]`, and every state must lead to an exit. This is the
    inverse of -A, where A has the given off-diagonal entries and its rows sum to `-exits`.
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
    inside, times = np.flatnonzero(transient), np.zeros(matrix.shape)
    rows = matrix[..., inside, :]
    times[..., inside[:, None], inside] = time_before_exit(rows[..., inside], rows @ ~transient)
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
    law = np.zeros(matrix.shape[:-1])
    law[..., classes[0]] = _law_on(classes[0], matrix)
    return law


def limit_matrix(matrix: Floats) -> Floats:
    """The long-run share of time in each state (column) from each start (row)."""
    transient = transient_states(matrix)
    entry = transient_times(matrix, transient) @ off_diagonal(matrix) + np.diag(~transient)
    limit = np.zeros(matrix.shape)
    for members in closed_classes(matrix):
        reached = entry[..., members].sum(axis=-1, keepdims=True)
        limit[..., members] = reached * _law_on(members, matrix)[..., None, :]
    return limit


def _law_on(members: Ints, matrix: Floats) -> Floats:
    """The stationary law among the members of one closed class."""
    work = matrix[..., members[:, None], members].astype(float)
    for k in range(len(members) - 1, 0, -1):
        work[..., :k, k] /= work[..., k, :k].sum(axis=-1, keepdims=True)
        work[..., :k, :k] += work[..., :k, k, None] * work[..., k, None, :k]
    law = np.ones(work.shape[:-1])
    for k in range(1, len(members)):
        law[..., k] = np.vecdot(law[..., :k], work[..., :k, k])
        # Rescaling as we go keeps a long ladder of lopsided rates from overflowing.
        law[..., : k + 1] /= law[..., : k + 1].sum(axis=-1, keepdims=True)
    return law
