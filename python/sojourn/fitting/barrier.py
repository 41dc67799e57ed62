"""An optimum on the edge of the values at which a function gives a generator, such as a = b for
the rate a - b. A plain climb stops where it first meets that edge; a fading barrier follows it."""

from __future__ import annotations

from functools import partial

import numpy as np

from sojourn._typing import Floats
from sojourn.fitting.penalty import with_term
from sojourn.fitting.quasi_newton import climb
from sojourn.fitting.runs import Run
from sojourn.likelihood.objective import Objective, Score
from sojourn.structure.structure import MOVES

_WEAKEST = 1e-7
"""A barrier costs about its strength in log-likelihood, for each rate that it holds up."""
_VANISHED = 1e-3
"""The share of its starting value below which a rate may have met an edge."""


def climb_function(likelihood: Objective, start: Run, max_iter: int, tol: float) -> Run:
    """As `climb`, for a generator that is given as a function."""
    structure, plain = likelihood.structure, climb(likelihood, start, max_iter, tol)
    inside, own = plain.values.copy(), structure.slices[MOVES]
    inside[own] = structure.values[own]
    rates = _rates(likelihood, inside)
    if plain.converged and (_rates(likelihood, plain.values) >= _VANISHED * rates).all():
        return plain
    # The first barrier matches the data, so that the path leads from the start to the optimum.
    run, strength = Run(inside), max(likelihood.extent.n_gaps / len(rates), 1.0)
    while strength > _WEAKEST:
        strength /= 10
        barred = with_term(likelihood, partial(_barrier, likelihood, rates, strength))
        run = climb(barred, Run(run.values, n_iter=run.n_iter), max_iter, tol)
    run = run._replace(loglik=likelihood.loglik(run.values))
    return run if run.height > plain.height else plain


def _rates(likelihood: Objective, values: Floats) -> Floats:
    moves, own = likelihood.structure.moves, likelihood.structure.slices[MOVES]
    return moves.to_engine(values[own])[: len(moves.pairs)]


def _barrier(likelihood: Objective, usual: Floats, strength: float, values: Floats) -> Score:
    """Highest where each rate has its `usual` value, and -∞ where one is 0."""
    moves, own = likelihood.structure.moves, likelihood.structure.slices[MOVES]
    rates, counts = _rates(likelihood, values), strength * (usual > 0)
    ratios = np.divide(rates, usual, out=np.ones(len(rates)), where=usual > 0)
    slopes = counts * (1 - ratios) / np.where(usual > 0, rates, 1.0)
    slopes, counts = np.pad([slopes, counts], [(0, 0), (0, len(moves.effects))])
    gradient, information = np.zeros((2, len(values)))
    gradient[own], information[own] = moves.pull_back(values[own], slopes, counts)
    return Score(float(strength * (np.log(ratios) + 1 - ratios).sum()), gradient, information)
