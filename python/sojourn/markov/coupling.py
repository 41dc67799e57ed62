"""The chain of pairs (state, outcome), for a signal with finitely many outcomes."""

import numpy as np

from sojourn._typing import Floats
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.elimination import off_diagonal


def redrawn(matrix: Floats, emission: Floats) -> Floats:
    """The matrix on pairs, state by state, if every entry of `matrix` draws a new outcome."""
    n_outcomes = emission.shape[1]
    return matrix.repeat(n_outcomes, axis=-1).repeat(n_outcomes, axis=-2) * emission.ravel()


def with_held_signal(dynamics: Dynamics, emission: Floats) -> Dynamics:
    """The outcome is drawn on entering a state, and kept until the next jump."""

    def moves(matrix: Floats) -> Floats:
        staying = np.diag(np.diag(matrix).repeat(emission.shape[1]))
        return staying + redrawn(off_diagonal(matrix), emission)

    return dynamics.rewired(emission.size, moves)


def with_fresh_signal(looks: Dynamics, emission: Floats) -> Dynamics:
    """The outcome is drawn anew at every step of a discrete chain."""
    return looks.rewired(emission.size, lambda matrix: redrawn(matrix, emission))
