"""BFGS, preconditioned by the information of complete data.

Its first step is therefore EM's, and the updates learn only what the missing data change. That
takes a fraction of the iterations of a general optimiser, whose own overhead would also exceed
the cost of the likelihood on most panels. Convergence is judged by the gain in log-likelihood
still to come, which has no units.
"""

import math

import numpy as np

from sojourn._typing import Floats
from sojourn.fitting.coordinates import Coordinates, inverse_root
from sojourn.fitting.runs import Run
from sojourn.likelihood.objective import Objective, Score
from sojourn.tasks import progress

_RIDGE = 1e-11
_LONGEST_STEP = 4.0
_RESTART = 100
"""Iterations after which coordinates that suited the start are replaced."""
_STALLED_GAIN = 1e-4
"""A climb that rounding stops with less than this still to gain has arrived."""
_RELEASED_COUNT = 0.05


def climb(likelihood: Objective, run: Run, max_iter: int, tol: float) -> Run:
    """Continue `run` until it converges, or has taken `max_iter` iterations in all."""
    stalls = 0
    while True:
        budget = min(max_iter - run.n_iter, _RESTART + len(run.values))
        before = run
        run, released = _bfgs(likelihood, run, budget, tol)
        if released is not None:
            freed = _bfgs(likelihood, Run(released, n_iter=run.n_iter), budget, tol)[0]
            if freed.height > run.height + 1e-6:
                run = freed._replace(converged=False)
        stalls += not run.height > before.height + tol
        if run.converged or run.n_iter >= max_iter or stalls > 1:
            return run


def _bfgs(likelihood: Objective, run: Run, budget: int, tol: float) -> tuple[Run, Floats | None]:
    """The run continued, and other values to try if it converged against a boundary."""
    space = Coordinates(
        likelihood.structure, run.values, likelihood.moments, None, likelihood.floors
    )
    point = np.zeros(space.size)
    values = space.values(point)
    score = likelihood.score(values)
    if score.loglik == -math.inf or not space.size:
        return Run(values, score.loglik, run.n_iter, not space.size), None

    gradient = space.pull_back(values, score.gradient)
    root = inverse_root(space.information(score.information) + _RIDGE * np.eye(space.size))
    inverse, sizes = root @ root.T, space.information_sizes(score.information) + _RIDGE
    gained, steps, converged = 0.0, 0, False
    for _ in progress(range(budget + 1), "Fitting"):
        direction = inverse @ gradient
        slope = float(gradient @ direction)
        converged = 0 <= slope < 2 * tol and gained < 100 * tol + _noise(score)
        if converged or steps == budget or not slope > 0:
            break
        found = _line_search(likelihood, space, point, direction, slope, score)
        if found is None:
            converged = slope < 2 * _STALLED_GAIN
            break
        step, values, new_score = found
        new_gradient = space.pull_back(values, new_score.gradient)
        new_sizes = space.information_sizes(new_score.information) + _RIDGE
        # Curvature follows the expected counts, which shrink without end towards a boundary.
        rescale = np.sqrt(sizes / new_sizes)
        inverse = _updated(inverse * rescale * rescale[:, None], step, gradient - new_gradient)
        gained, steps = new_score.loglik - score.loglik, steps + 1
        point, score, gradient, sizes = point + step, new_score, new_gradient, new_sizes
    run = Run(values, score.loglik, run.n_iter + steps, converged)
    return run, _released(space, values, score) if converged else None


def _noise(score: Score) -> float:
    return 1e-14 * abs(score.loglik)


def _line_search(
    likelihood: Objective,
    space: Coordinates,
    point: Floats,
    direction: Floats,
    slope: float,
    score: Score,
) -> tuple[Floats, Floats, Score] | None:
    """A step that gains a fair part of what its slope promises, with its values and score."""
    share = min(1.0, _LONGEST_STEP / math.sqrt(direction @ direction))
    for _ in range(25):
        values = space.values(point + share * direction)
        trial = likelihood.score(values)
        gain, promise = trial.loglik - score.loglik, share * slope
        if gain >= 1e-4 * promise - _noise(score) and math.isfinite(trial.gradient.sum()):
            return share * direction, values, trial
        if promise < _noise(score):
            break
        share *= min(max(promise / (2 * (promise - gain)), 0.1), 0.5) if gain < promise else 0.1
    return None


def _updated(inverse: Floats, step: Floats, change: Floats) -> Floats:
    curvature = float(step @ change)
    if not curvature > 0:
        return 2 * inverse
    moved = inverse @ change / curvature
    half = step[:, None] * (step * ((1 + change @ moved) / (2 * curvature)) - moved)
    return inverse + half + half.T


def _released(space: Coordinates, values: Floats, score: Score) -> Floats | None:
    """Lift rates and probabilities that are all but 0, yet want to grow.

    On the log scale their gradient vanishes with them, so they pass for converged.
    """
    counts = score.information
    if counts.min() > 1e-3:
        return None
    pull = space.own_scale_gradient(values, score.gradient)
    on_scale = space.structure.on_scale
    stuck = (
        (on_scale["log"] | on_scale["logit"])
        & ~space.held
        & (values < 0.01 + on_scale["log"] * values)
    )
    stuck &= (counts > 0) & (counts < 1e-3) & (pull > 1e-3 * counts)
    if not stuck.any():
        return None
    lifted = values.copy()
    lifted[stuck] *= np.minimum(_RELEASED_COUNT / counts[stuck], 1e100)
    lifted[stuck & on_scale["logit"]] = lifted[stuck & on_scale["logit"]].clip(max=0.01)
    return space.structure.balanced(lifted, space.held.copy())
