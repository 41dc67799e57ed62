"""A chain whose states are up or down: the mathematics of reliability."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Bools, Floats
from sojourn.markov.dynamics import Dynamics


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
