"""Simulated hidden chains, on which a default fit is held against EM started from the truth."""

from typing import NamedTuple

import numpy as np

import sojourn as sj

ROWS = 5_000
FAMILIES = (sj.Normal, sj.Poisson, sj.Categorical)


class Problem(NamedTuple):
    truth: sj.Model
    blank: sj.Model
    panel: sj.Panel

    def target(self):
        """The log-likelihood that a fit has to reach."""
        return self.truth.fit(self.panel, "em", n_starts=1, max_iter=5_000, tol=1e-5).loglik - 0.1


def four_normal_states(seed):
    """Means 1.5 sd apart, and a chance of 0.9 of staying."""
    matrix = np.where(np.eye(4), 0.9, 0.1 / 3)
    truth = sj.HMM(sj.DTMC(matrix, initial=[0.25] * 4), sj.Normal(1.5 * np.arange(4), 1))
    return Problem(truth, sj.HMM(sj.DTMC(4), sj.Normal()), truth.sample(ROWS, seed=seed))


def random_problem(seed):
    """Any 42 seeds in a row cover 2 to 8 states, each family, and regular and irregular times."""
    rng = np.random.default_rng(seed)
    size, family, irregular = 2 + seed % 7, FAMILIES[seed % 3], seed % 2
    moves = rng.dirichlet(np.ones(size - 1), size) * rng.uniform(0.05, 0.3, (size, 1))
    matrix = np.array([np.insert(row, k, 0) for k, row in enumerate(moves)])
    levels = rng.uniform(1.5, 3, size).cumsum()
    if family is sj.Normal:
        emission = sj.Normal(levels, rng.uniform(0.7, 1.3, size))
    elif family is sj.Poisson:
        emission = sj.Poisson(levels**2 / 4)
    else:
        favoured = np.eye(size, size + 2)
        emission = sj.Categorical(0.6 * favoured + 0.4 * rng.dirichlet(np.ones(size + 2), size))
    kind = sj.CTMC if irregular else sj.DTMC
    matrix += np.diag(1 - irregular - matrix.sum(axis=1))
    truth = sj.HMM(kind(matrix, initial=[1 / size] * size), emission)
    subjects = rng.choice([1, 50])
    shape = subjects, ROWS // subjects
    gaps = rng.exponential(size=shape) if irregular else np.ones(shape)
    panel = truth.sample(gaps.cumsum(axis=1).tolist(), seed=seed)
    return Problem(truth, sj.HMM(kind(size), family()), panel)
