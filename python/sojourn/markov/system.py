"""A chain whose states are up or down: the mathematics of reliability."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Bools, Floats
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.propagation import product

_HALVINGS = 60
"""How far below the shortest mean sojourn a quantile is resolved, in powers of 2."""


@dataclass(frozen=True, eq=False)
class System:
    """A chain, the states in which it works, and its law now (or one law in each row)."""

    dynamics: Dynamics
    up: Bools
    start: Floats

    def until_failure(self) -> "System":
        """The system without repair, with its down states merged into one last state."""
        start = np.concatenate([self.start[..., self.up], self.start @ ~self.up[:, None]], axis=-1)
        up = np.append(self.up[self.up], False)
        return System(self.dynamics.stopped(self.up), up, start)

    def availability(self, t: ArrayLike) -> Floats:
        return np.minimum(self.dynamics.propagate(self.start, t) @ self.up, 1.0)

    def unavailability(self, t: ArrayLike) -> Floats:
        """Summed over the down states, since 1 - availability loses a small chance."""
        return np.minimum(self.dynamics.propagate(self.start, t) @ ~self.up, 1.0)

    def time_up(self, t: ArrayLike) -> Floats:
        rewards = [self.up[:, None].astype(float)] * len(self.dynamics.matrices)
        return self.dynamics.accumulate(self.start, t, rewards).squeeze(axis=-1)[()]

    def mean_time_to_failure(self) -> Floats:
        return self.until_failure().time_up(np.inf)

    def failure_frequency(self, t: ArrayLike) -> Floats:
        """The expected moves from up to down in a unit of time, from a single law."""
        exits = np.array([(rates @ ~self.up) * self.up for rates in self.dynamics.rates])
        laws = self.dynamics.propagate(self.start, t)
        return np.asarray(np.vecdot(laws, exits[self.dynamics.piece_at(t)]))

    def failure_rate(self, t: ArrayLike) -> Floats:
        """The hazard of the first failure, from a single law; NaN once it has surely failed."""
        unrepaired = self.until_failure()
        return ratio(unrepaired.failure_frequency(t), unrepaired.availability(t))

    def mean_time_to_repair(self) -> Floats:
        return ratio(self.unavailability(np.inf), self.failure_frequency(np.inf))

    def mean_time_between_failures(self) -> Floats:
        return ratio(1.0, self.failure_frequency(np.inf))

    def time_to_failure_quantiles(self, chances: Floats) -> Floats:
        """For each row of laws and each chance, the first time by which it has so likely failed.

        Stacked dynamics have one chain for each row, or one for all.
        """
        unrepaired, q = self.until_failure(), chances.ravel()
        dynamics, laws = unrepaired.dynamics, unrepaired.start[:, None].repeat(len(q), axis=1)
        quantiles = np.where(laws[..., -1] >= q, 0.0, np.inf)
        begins = dynamics.starts
        for matrix, begin, end in zip(
            dynamics.matrices, begins, [*begins[1:], np.inf], strict=True
        ):
            piece = Dynamics(dynamics.states, (matrix,), step=dynamics.step)
            later = product(laws, piece.transition_matrix(end - begin))
            found = np.isinf(quantiles) & (later[..., -1] > q)
            if found.any():
                quantiles[found] = begin + _time_to_reach(piece, laws, q * found)[found]
            laws = later
        return quantiles.reshape(len(laws), *chances.shape)


def ratio(numerator: Floats | float, denominator: Floats) -> Floats:
    """Infinite or NaN, without a warning, where the denominator is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(numerator, denominator)


def _time_to_reach(piece: Dynamics, laws: Floats, q: Floats) -> Floats:
    """When the last state's chance reaches `q`, found for all rows one binary digit at a time."""
    unit = piece.step or 1 / float(piece.rates[0].sum(axis=-1).max())
    for top in range(8, 800, 16):
        if (product(laws, piece.transition_matrix(math.ldexp(unit, top)))[..., -1] >= q).all():
            break
    spans = np.ldexp(unit, np.arange(top, -1 if piece.step else -_HALVINGS, -1))
    elapsed = np.zeros(q.shape)
    for span, matrix in zip(spans, piece.transition_matrix(spans), strict=True):
        later = product(laws, matrix)
        short = later[..., -1] < q
        laws, elapsed = np.where(short[..., None], later, laws), elapsed + span * short
    return np.asarray(elapsed + spans[-1])
