"""What a progressive chain that is seen at every look is expected to show."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sojourn._typing import Floats
from sojourn.censoring import Censoring
from sojourn.errors import ModelError
from sojourn.models.model import Model


class ExpectedCounts(NamedTuple):
    """For one subject who starts in the first state.

    Attributes
    ----------
    visits
        The expected number of looks in each state.
    reached
        The chance that each state is seen at all.
    transitions
        The expected number of steps [from, to]. Each row is proportional to the chain's, which is
        why the ratios of the observed counts are consistent under any independent censoring.
    """

    visits: Floats
    reached: Floats
    transitions: Floats


def expected_counts(chain: Any, censoring: Any = None) -> ExpectedCounts:
    """The expected visits and transitions of a progressive chain.

    Parameters
    ----------
    chain : DTMC or matrix
        A chain with values and without covariates, or its upper triangular transition matrix.
    censoring : int, list of int or discrete SciPy distribution, optional
        The number of looks, the first included. Without it they never end, and an absorbing state
        that can be reached has infinitely many.

    Examples
    --------
    >>> sj.progressive.expected_counts([[0.5, 0.5], [0, 1]], censoring=3).visits.tolist()
    [1.75, 1.25]
    """
    matrix = _progressive_matrix(chain)
    moves = np.triu(matrix, 1)
    start = np.eye(len(matrix))[0]
    if censoring is None:
        exits = moves.sum(axis=1)
        reached = start.copy()
        for state in np.flatnonzero(exits):
            reached += reached[state] * moves[state] / exits[state]
        with np.errstate(divide="ignore", invalid="ignore"):
            visits = np.where(reached > 0, reached / exits, 0.0)
            transitions = np.where(matrix > 0, visits[:, None] * matrix, 0.0)
        return ExpectedCounts(visits, reached, transitions)

    follow_up = Censoring(censoring).law
    follow_up.require_settled(1.0)
    law, departures = start, np.zeros(len(matrix))
    for another_look in follow_up.at_least[2:]:
        departures += another_look * law
        law = law @ matrix
    visits, reached = start + departures @ matrix, start + departures @ moves
    return ExpectedCounts(visits, reached, departures[:, None] * matrix)


def _progressive_matrix(chain: Any) -> Floats:
    if isinstance(chain, Model):
        moves = chain.resolved()[0].moves
        if moves.step is None or moves.breaks:
            raise ModelError("Give a DTMC without breaks, or the matrix from one look to the next.")
        chain = chain.transition_matrix(moves.step)
    matrix = np.asarray(chain, dtype=float)
    is_square = matrix.ndim == 2 and len(matrix) == matrix.shape[1] > 0
    if not (is_square and (matrix >= 0).all() and np.allclose(matrix.sum(axis=1), 1)):
        raise ModelError("A transition matrix is square, and each of its rows is a law.")
    if np.tril(matrix, -1).any():
        raise ModelError("A progressive chain never goes back: its matrix is upper triangular.")
    return matrix
