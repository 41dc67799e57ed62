"""The normal approximation to a fit's sampling law, and the directions in which there is none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn import limits
from sojourn._typing import Bools, Floats
from sojourn.fitting.coordinates import Coordinates, count_roughly_free, inverse_root
from sojourn.fitting.dead_ends import collapsed_parameters, edge_parameters
from sojourn.likelihood.objective import Difference, Objective
from sojourn.results.diagnosis import Flatness, classify
from sojourn.structure.structure import MOVES, Structure
from sojourn.tasks import progress

_FLAT = 1e-2
"""Curvature at which a standard error would be 10 units: a factor of 22,000 on a rate."""
_NOISE = 1e-6
"""The smallest share of the complete data's information that differences can measure."""


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """In the coordinates of `space`, the covariance is `axes @ axes.T`."""

    space: Coordinates
    axes: Floats
    flatness: Flatness

    @cached_property
    def spread(self) -> Floats:
        """[parameter, axis]: how each parameter moves along each axis."""
        return self.space.jacobian(self.space.values(np.zeros(self.space.size))) @ self.axes

    def derivatives(self, f: Callable[[Floats], Floats], directions: Floats) -> list[Floats]:
        """Of a function of the parameter vector, along each column."""
        return _derivatives(self.space, f, directions)

    def delta(self, f: Callable[[Floats], Floats], value: Floats) -> Floats:
        """The standard error of each element of `f`, whose result at the estimates is `value`."""
        variance = sum(
            (slope**2 for slope in self.derivatives(f, self.axes)), np.zeros(value.shape)
        )
        return np.where(np.isinf(value), 0.0, np.sqrt(variance))

    def moved(
        self, f: Callable[[Floats], Floats], value: Floats, se: Floats, directions: Floats
    ) -> Bools:
        """Which elements of `f` change along flat `directions` by more than their error hides."""
        moved = np.zeros(value.shape, dtype=bool)
        for slope in self.derivatives(f, directions):
            moved |= np.abs(slope) > 0.1 * se + 1e-8 * np.abs(value)
        return moved


def _differences(space: Coordinates, directions: Floats) -> list[Difference]:
    lengths = np.linalg.norm(directions, axis=0)
    steps = np.maximum(1e-4 / np.maximum(lengths, 1e-100), space.resolvable(directions))
    shifts = zip((directions * steps).T, steps, strict=True)
    return [Difference(space.values(shift), space.values(-shift), step) for shift, step in shifts]


def _derivatives(
    space: Coordinates, f: Callable[[Floats], Floats], directions: Floats
) -> list[Floats]:
    differences = _differences(space, directions)
    return [difference.slope(f) for difference in progress(differences, "Errors", len(differences))]


def is_measurable(structure: Structure) -> bool:
    return count_roughly_free(structure) <= limits.CURVATURE_PARAMETERS


@np.errstate(all="ignore")
def measure(likelihood: Objective, values: Floats, sandwich: bool, complete: bool) -> Uncertainty:
    """From the observed information, which is that of `complete` data if nothing was hidden."""
    structure = likelihood.structure
    size = count_roughly_free(structure)
    limits.require_within(size, limits.CURVATURE_PARAMETERS, "free parameters for standard errors")
    collapsed = collapsed_parameters(likelihood, values)
    held = collapsed | edge_parameters(likelihood, values)
    space = Coordinates(structure, values, likelihood.moments, held)
    centre = space.values(np.zeros(space.size))
    score = likelihood.score(centre)
    expected = space.information(score.information)

    # Differences are taken in units of the standard errors that complete data would give.
    whitening = inverse_root(expected + _FLAT * np.eye(space.size))
    if complete:
        curvature = whitening.T @ expected @ whitening
    else:
        curvature = _curvature(
            likelihood, space, whitening, space.pull_back(centre, score.gradient)
        )
    shares, directions = np.linalg.eigh(curvature)
    directions = whitening @ directions
    squares = (directions**2).sum(axis=0)
    flat = (shares < _NOISE) | (shares < _FLAT * squares)
    flat_axes = (directions / np.sqrt(np.maximum(shares, _NOISE * squares)))[:, flat]
    axes = directions[:, ~flat] / np.sqrt(shares[~flat])

    if sandwich:
        axes = axes @ _root(_score_products(likelihood, centre, _differences(space, axes)))
    if likelihood.local.panel.poisson_span is not None and structure.moves.step is None:
        axes = axes @ _inspection_root(likelihood, space, axes)
    flatness = classify(likelihood, space, centre, score.information, axes, flat_axes, collapsed)
    # Laid out as a loaded fit has them, so that the two round alike.
    return Uncertainty(space, np.asfortranarray(axes), flatness)


def _curvature(
    likelihood: Objective, space: Coordinates, directions: Floats, gradient: Floats
) -> Floats:
    """Minus the second derivatives along the columns, by differences of the exact gradient."""
    changes = np.zeros(directions.shape)
    steps = np.maximum(1e-5, space.resolvable(directions))
    for k in progress(range(len(steps)), "Standard errors", len(steps)):
        # At the edge of what the model allows, only one side has a likelihood.
        for step in (steps[k], -steps[k]):
            values = space.values(step * directions[:, k])
            score = likelihood.score(values)
            if np.isfinite(score.loglik + score.gradient.sum()):
                changes[k] = (gradient - space.pull_back(values, score.gradient)) / step
                break
    curvature = changes @ directions
    symmetric: Floats = (curvature + curvature.T) / 2
    return symmetric


def _score_products(likelihood: Objective, centre: Floats, differences: list[Difference]) -> Floats:
    """At the edge of what the model allows, differences are taken on the side that it does."""
    products = likelihood.score_products(differences)
    if np.isfinite(products).all():
        return products
    one_sided = []
    for *sides, step in differences:
        above, below = (side if likelihood.loglik(side) > -np.inf else centre for side in sides)
        is_halved = above is centre or below is centre
        one_sided.append(Difference(above, below, step / 2 if is_halved else step))
    return likelihood.score_products(one_sided)


def _root(matrix: Floats) -> Floats:
    variances, directions = np.linalg.eigh(matrix)
    root: Floats = directions * np.sqrt(np.maximum(variances, 0.0))
    return root


def _inspection_root(likelihood: Objective, space: Coordinates, axes: Floats) -> Floats:
    """For looks at unrecorded Poisson times, Cov(vec A) loses vec A vec Aᵀ / N.

    The estimated rate of looks scales all rates, but falls when long gaps show more changes.
    """
    structure = likelihood.structure
    moves, own = structure.moves, structure.slices[MOVES]

    def log_rates(values: Floats) -> Floats:
        return np.log(np.maximum(moves.to_engine(values[own])[: len(moves.pairs)], 1e-300))

    if structure.fixed[: len(moves.baselines)].any() or not axes.size:
        return np.eye(axes.shape[1])
    slopes = np.transpose(_derivatives(space, log_rates, np.eye(space.size)))
    scaling = np.linalg.lstsq(slopes, np.ones(len(slopes)), rcond=1e-6)[0]
    along = np.linalg.lstsq(axes, scaling)[0]
    return _root(np.eye(len(along)) - np.outer(along, along) / likelihood.extent.n_gaps)
