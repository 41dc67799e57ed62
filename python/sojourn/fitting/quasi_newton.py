"""A quasi-Newton climb, preconditioned by the information of complete data.

Its first step is therefore EM's, and the updates learn only what the missing data change. That
takes a fraction of the iterations of a general optimiser, whose own overhead would also exceed
the cost of the likelihood on most panels. Convergence is judged by the gain in log-likelihood
still to come, which has no units.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sojourn._typing import Bools, Floats
from sojourn.fitting.coordinates import Coordinates, inverse_root
from sojourn.fitting.dead_ends import collapsed_parameters, edge_parameters
from sojourn.fitting.runs import Run
from sojourn.likelihood.objective import Objective, Score
from sojourn.tasks import progress

_RIDGE = 1e-12
_LONGEST_STEP = 2.0
_RESTART = 100
"""Iterations, beyond one for each parameter, after which the coordinates are chosen afresh."""
_WATCH = 20
"""Iterations between looks for a collapsing law, which would otherwise climb for ever."""
_IDLE = 5
"""Steps in a row without a gain, after which only rounding is left."""
_STALLED_GAIN = 1e-4
"""A climb that rounding stops with less than this still to gain has arrived."""
_RELEASED_COUNT = 0.05
_RARE = 10.0
"""An expected count below which a rate or probability may be heading for 0."""


class _Point(NamedTuple):
    position: Floats
    values: Floats
    score: Score
    gradient: Floats


class _Surface:
    """The likelihood over coordinates in which rare rates and probabilities have square roots.

    On the log scale an optimum at 0 is infinitely far away, and flatter with each step. On the
    square-root scale it is an ordinary optimum.
    """

    def __init__(self, likelihood: Objective, values: Floats, held: Bools) -> None:
        self.likelihood = likelihood
        structure = likelihood.structure
        self.space = space = Coordinates(
            structure, values, likelihood.moments, held, likelihood.floors
        )
        self.rooted = np.empty(0, dtype=np.int64)
        self.start = self.at(np.zeros(space.size))
        self.counts = space.information_sizes(self.start.score.information) + _RIDGE
        self.rooted = np.flatnonzero(self._can_vanish() & (self.counts < _RARE))

    def _can_vanish(self) -> Bools:
        """The coordinates that are each the logarithm of one rate or probability."""
        structure, space = self.likelihood.structure, self.space
        plain = structure.on_scale["log"] & (self.likelihood.floors == 0)
        plain[space.laws.soft] = True
        plain[[r.baseline for r in structure.regressions if r.baseline >= 0]] = False
        members = np.bincount(space.place, minlength=space.size + 1)[:-1]
        others = np.bincount(space.place, ~plain, space.size + 1)[:-1]
        alone: Bools = (members == 1) & (others == 0)
        return alone

    def at(self, position: Floats) -> _Point:
        point, roots = position, position
        if len(self.rooted):
            point, roots = position.copy(), 1 + position[self.rooted] / 2
            point[self.rooted] = np.log(np.maximum(roots * roots, 1e-200))
        values = self.space.values(point)
        score = self.likelihood.score(values)
        gradient = self.space.pull_back(values, score.gradient)
        if len(self.rooted):
            gradient[self.rooted] /= np.where(roots == 0, 1.0, roots)
        return _Point(position, values, score, gradient)

    def sizes(self, point: _Point) -> Floats:
        """Roughly the curvature along each coordinate."""
        sizes = self.space.information_sizes(point.score.information) + _RIDGE
        sizes[self.rooted] = 1.0
        return sizes

    def length(self, direction: Floats) -> float:
        """For a rooted coordinate, a step counts by the events that it could add."""
        if len(self.rooted):
            direction = direction.copy()
            direction[self.rooted] *= np.sqrt(np.minimum(self.counts[self.rooted], 1.0))
        return math.sqrt(direction @ direction)


@np.errstate(all="ignore")  # A step may overflow anywhere; the line search then rejects it.
def climb(likelihood: Objective, run: Run, max_iter: int, tol: float) -> Run:
    """Continue `run` until it converges, or has taken `max_iter` iterations in all.

    Parameters that reach a dead end are held there, so that the others can still converge.
    """
    stalls, held = 0, np.zeros(len(run.values), dtype=bool)
    while True:
        budget = min(max_iter - run.n_iter, _RESTART + len(run.values))
        before = run
        run, released = _bfgs(likelihood, run, held, budget, tol)
        if released is not None:
            budget = min(max_iter - run.n_iter, budget)
            freed = _bfgs(likelihood, Run(released, n_iter=run.n_iter), held, budget, tol)[0]
            if freed.height > run.height + 1e-6:
                run = freed._replace(converged=False)
        if run.height < before.height - 1:  # Rounding at the end of a range spoilt the restart.
            return before
        stalls += not run.height > before.height + tol
        if not run.converged or held.any():
            stuck = collapsed_parameters(likelihood, run.values)
            stuck |= edge_parameters(likelihood, run.values)
            run, held = run._replace(converged=run.converged and all(stuck[held])), stuck
        if run.converged or run.n_iter >= max_iter or stalls > 1:
            return run


def _bfgs(
    likelihood: Objective, run: Run, held: Bools, budget: int, tol: float
) -> tuple[Run, Floats | None]:
    """The run continued, and other values to try if it converged against a boundary."""
    surface = _Surface(likelihood, run.values, held)
    space, here = surface.space, surface.start
    if here.score.loglik == -math.inf or not space.size:
        return Run(here.values, here.score.loglik, run.n_iter, not space.size), None

    root = inverse_root(space.information(here.score.information) + _RIDGE * np.eye(space.size))
    inverse, sizes = root @ root.T, surface.sizes(here)
    gained, steps, idle, converged = 0.0, 0, 0, False
    for _ in progress(range(budget + 1), "Fitting"):
        direction = inverse @ here.gradient
        slope = float(here.gradient @ direction)
        converged = 0 <= slope < 2 * tol and gained < 100 * tol + _noise(here.score)
        if converged or steps == budget or not slope > 0:
            break
        there = _line_search(surface, here, direction, slope)
        idle = 0 if there and there.score.loglik > here.score.loglik else idle + 1
        if there is None or idle > _IDLE:
            converged = slope < 2 * _STALLED_GAIN
            break
        # Curvature follows the expected counts, which change most far from the optimum.
        new_sizes = surface.sizes(there)
        rescale = np.sqrt(sizes / new_sizes)
        inverse *= rescale * rescale[:, None]
        inverse = _updated(inverse, there.position - here.position, here.gradient - there.gradient)
        gained, steps = there.score.loglik - here.score.loglik, steps + 1
        here, sizes = there, new_sizes
        if steps % _WATCH == 0 and (collapsed_parameters(likelihood, here.values) & ~held).any():
            break
    run = Run(here.values, here.score.loglik, run.n_iter + steps, converged)
    return run, _released(space, here.values, here.score) if converged else None


def _noise(score: Score) -> float:
    return 1e-14 * abs(score.loglik)


def _line_search(surface: _Surface, here: _Point, direction: Floats, slope: float) -> _Point | None:
    """A point that gains a fair part of what the slope promises."""
    share, noise = min(1.0, _LONGEST_STEP / surface.length(direction)), _noise(here.score)
    for _ in range(25):
        there = surface.at(here.position + share * direction)
        gain, promise = there.score.loglik - here.score.loglik, share * slope
        if gain >= 1e-4 * promise - noise and math.isfinite(there.gradient.sum()):
            return there
        if promise < noise:
            break
        share *= min(max(promise / (2 * (promise - gain)), 0.1), 0.5) if gain < promise else 0.1
    return None


def _updated(inverse: Floats, step: Floats, change: Floats) -> Floats:
    curvature = float(step @ change)
    if not curvature > 0:
        return 2 * inverse
    predicted = inverse @ change
    shortfall = step - predicted
    # Missing data make the surface flatter than was assumed, which BFGS is slow to learn. There
    # the symmetric rank-one update is quicker, and only adds, so it stays positive definite.
    if (surprise := float(shortfall @ change)) > 0.1 * curvature:
        return inverse + shortfall[:, None] * (shortfall / surprise)
    moved = predicted / curvature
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
