"""Hidden Markov models in discrete time, with data, in the plain form that every peer can take."""

import importlib.util
from functools import cache
from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from timing import SHARED

import sojourn as sj

ROWS = 1_000_000
LAYOUTS = {"many": np.full(ROWS // 100, 100), "one": np.array([ROWS])}
"""The lengths of the sequences."""


class Workload(NamedTuple):
    y: np.ndarray
    """Sequences end to end. Symbols count from 0, and NaN is a missed look."""
    lengths: np.ndarray
    initial: np.ndarray
    matrix: np.ndarray
    mean: np.ndarray | None = None
    """By state, or [state, column], of Normal outcomes whose sd is 1."""
    probs: np.ndarray | None = None
    """[state, symbol], in place of `mean`."""

    @property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @property
    def sequences(self) -> list[np.ndarray]:
        return np.split(self.y, self.offsets[1:-1])

    def head(self, rows: int) -> Self:
        lengths = np.diff(self.offsets.clip(max=rows))
        return self._replace(y=self.y[:rows], lengths=lengths[lengths > 0])

    def model(self) -> sj.HMM:
        chain = sj.DTMC(self.matrix, initial=self.initial)
        if self.mean is None:
            return sj.HMM(chain, sj.Categorical(self.probs))
        if self.mean.ndim == 1:
            return sj.HMM(chain, sj.Normal(self.mean, 1))
        return sj.HMM(chain, [sj.Normal(mean, 1) for mean in self.mean.T])


@cache
def numba_baseline() -> ModuleType | None:
    path = SHARED / "baselines" / "numba_baseline.py"
    if not path.exists():
        return None
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def sampled(
    family: str, matrix: np.ndarray, initial: np.ndarray, lengths: np.ndarray, columns: int = 1
) -> Workload:
    """Data from the chain, through a "Normal" or a "Categorical" signal."""
    rng, states = np.random.default_rng(1), len(matrix)
    times = [np.arange(length) for length in lengths]
    path = sj.DTMC(matrix, initial=initial).sample(times, seed=1).to_frame()["state"].to_numpy()
    if family == "Categorical":
        probs = rng.dirichlet(np.ones(8), states)
        y = (rng.random((len(path), 1)) > probs.cumsum(axis=1)[path, :-1]).sum(axis=1)
        return Workload(y, lengths, initial, matrix, probs=probs)
    mean = np.linspace(0, min(2 * (states - 1), 24), states)
    if columns > 1:
        mean = np.transpose([rng.permutation(mean) / columns for _ in range(columns)])
    return Workload(rng.normal(mean[path]), lengths, initial, matrix, mean)


def sticky(family: str, states: int, lengths: np.ndarray, columns: int = 1) -> Workload:
    """A dense chain that stays put nine times in ten."""
    leaving = np.random.default_rng(states).dirichlet(np.full(states, 5.0), states)
    matrix = 0.9 * np.eye(states) + 0.1 * leaving
    return sampled(family, matrix, np.full(states, 1 / states), lengths, columns)


def standard(family: str, states: int, lengths: np.ndarray) -> Workload:
    """The baseline's own workload where that is at hand, for sequences of one length."""
    if (baseline := numba_baseline()) is None:
        return sticky(family, states, lengths)
    kind = baseline.NORMAL if family == "Normal" else baseline.CATEGORICAL
    y, _, _, initial, matrix, law = baseline.workload(kind, states, len(lengths), lengths[0])
    emission = {"mean": law[0]} if family == "Normal" else {"probs": law.T.copy()}
    return Workload(y, lengths, initial, matrix, **emission)


def irregular_study(rows: int) -> tuple[sj.CTMC, pd.DataFrame]:
    """An illness-death chain of 21 parameters, without values, and a table of so many rows."""
    rng, subjects = np.random.default_rng(2), rows // 4
    rates = {1: {2: 0.13, 4: 0.04}, 2: {1: 0.22, 3: 0.34, 4: 0.04}, 3: {2: 0.13, 4: 0.3}}
    truth = sj.CTMC(rates, covariates="~ x1 + x2").with_values({"x1": 0.3, "x2": -0.2})
    times = rng.uniform(0.5, 1.5, (subjects, 6)).cumsum(axis=1)
    covariates = {"x1": rng.integers(2, size=subjects), "x2": rng.normal(size=subjects)}
    table = truth.sample(times, exact=[4], covariates=covariates, seed=2).to_frame()
    chain = sj.CTMC({state: [*moves] for state, moves in rates.items()}, covariates="~ x1 + x2")
    return chain, table.head(rows)
