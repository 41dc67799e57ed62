"""Simulation and counting on one thread, each against its fastest peer.

    python benches/simulation.py

Needs numba, quantecon and deeptime. Gillespie's peer is the numba baseline in ../shared; without
that folder its rows are left out. Random draws cannot be equal, so each side's frequencies are
checked against the model.
"""

import sys
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import quantecon
from deeptime.markov.hmm import GaussianOutputModel, HiddenMarkovModel
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj

BASELINES = Path(__file__).resolve().parents[2] / "shared" / "baselines"
ROWS, STATES, REPEATS = 1_000_000, 4, 15
SHAPES = {"one of 1,000,000": 1, "10,000 of 100": 10_000}
MOVES = np.random.default_rng(0).dirichlet(np.full(STATES, 5.0), STATES)
MATRIX = 0.9 * np.eye(STATES) + 0.1 * MOVES
RATES = MOVES * (1 - np.eye(STATES))
MEANS = 2.0 * np.arange(STATES)


class Race(NamedTuple):
    task: str
    peer: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]


def pair_counts(states: np.ndarray) -> np.ndarray:
    """From a row of states for each subject."""
    pairs = states[:, :-1] * STATES + states[:, 1:]
    return np.bincount(pairs.ravel(), minlength=STATES**2).reshape(STATES, STATES)


def check_steps(states: np.ndarray, matrix: np.ndarray) -> None:
    counts = pair_counts(states)
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), matrix, atol=0.005)


def gillespie(subjects: int) -> Iterator[Race]:
    if subjects > 1 or not BASELINES.is_dir():
        return
    sys.path.append(str(BASELINES))
    import numba_baseline

    exits = RATES.sum(axis=1)
    jump_chain, rng = RATES / exits[:, None], np.random.default_rng(1)
    theirs = partial(numba_baseline.gillespie, exits, jump_chain.cumsum(axis=1), ROWS, rng)
    chain = sj.CTMC(RATES)
    duration = ROWS / (chain.stationary() @ exits)
    for limit, stop in {"a number of jumps": {"jumps": ROWS}, "a time": {"until": duration}}.items():
        ours = partial(chain.simulate, 1, seed=1, **stop)
        paths = ours()
        for times, states in [(paths.times, paths.states), theirs()]:
            check_steps(states[None], jump_chain)
            assert_allclose([times[-1], len(times)], [duration, ROWS], rtol=0.005)
        yield Race(f"Gillespie, up to {limit}", "numba baseline", ours, theirs)


def stepping(subjects: int) -> Iterator[Race]:
    peer = quantecon.MarkovChain(MATRIX)
    ours = partial(sj.DTMC(MATRIX).sample, ROWS // subjects, subjects, seed=1)
    rng = np.random.default_rng(1)
    theirs = partial(peer.simulate_indices, ROWS // subjects, 0, subjects, rng)
    check_steps(ours().to_frame()["state"].to_numpy().reshape(subjects, -1), MATRIX)
    check_steps(theirs(), MATRIX)
    yield Race("Stepping a discrete chain", "quantecon", ours, theirs)


def hmm_sampling(subjects: int) -> Iterator[Race]:
    peer = HiddenMarkovModel(MATRIX, GaussianOutputModel(STATES, MEANS, np.ones(STATES)))
    model = sj.HMM(sj.DTMC(MATRIX, initial="stationary"), sj.Normal(MEANS, 1))
    ours = partial(model.sample, ROWS // subjects, subjects, seed=1)

    def theirs() -> list[tuple[np.ndarray, np.ndarray]]:
        return [peer.simulate(ROWS // subjects) for _ in range(subjects)]

    frame = ours().to_frame()
    drawn = [frame[name].to_numpy().reshape(subjects, -1) for name in ("state", "y")]
    for states, y in [drawn, map(np.array, zip(*theirs(), strict=True))]:
        check_steps(states, MATRIX)
        noise = y - MEANS[states]
        assert_allclose([noise.mean(), noise.std()], [0, 1], atol=0.005)
    yield Race("Sampling a Normal HMM", "deeptime", ours, theirs)


def counting(subjects: int) -> Iterator[Race]:
    states = quantecon.MarkovChain(MATRIX).simulate_indices(ROWS // subjects, 0, subjects, 1)
    lengths = np.full(subjects, ROWS // subjects)
    # A panel may remember what it has worked out, so each call gets a new one.
    panels = [sj.Panel.from_arrays(states.ravel(), lengths) for _ in range(REPEATS + 1)]

    def ours() -> Any:
        return panels.pop().transitions()

    assert_array_equal(ours(), pair_counts(states))
    yield Race("Counting transitions", "numpy.bincount", ours, partial(pair_counts, states))


def main() -> None:
    sj.set_threads(1)
    print("| Task | Sequences | sojourn, ns a row | Peer | Peer, ns a row | Ratio |")
    print("|---|---|---:|---|---:|---:|")
    for task in (gillespie, stepping, hmm_sampling, counting):
        for shape, subjects in SHAPES.items():
            for race in task(subjects):
                ours, theirs = (
                    min(timeit.repeat(call, timer=time.process_time, number=1, repeat=REPEATS))
                    * (1e9 / ROWS)
                    for call in (race.ours, race.theirs)
                )
                cells = f"{ours:.2f} | {race.peer} | {theirs:.2f} | {theirs / ours:.1f}x"
                print(f"| {race.task} | {shape} | {cells} |")


if __name__ == "__main__":
    main()
