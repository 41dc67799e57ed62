"""Simulation and counting on one thread, each against its fastest peer.

    python benches/simulation.py

Needs numba, quantecon and deeptime. Gillespie's peer is the numba baseline in ../shared; without
that folder its rows are left out.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import quantecon
from deeptime.markov.hmm import GaussianOutputModel, HiddenMarkovModel
from numpy.testing import assert_allclose, assert_array_equal
from timing import SHARED, figure, print_table, ratio, side_by_side

import sojourn as sj

ROWS, STATES, ROUNDS = 1_000_000, 4, 15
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
    if subjects > 1 or not SHARED.is_dir():
        return
    sys.path.append(str(SHARED / "baselines"))
    import numba_baseline

    exits = RATES.sum(axis=1)
    jump_chain, rng = RATES / exits[:, None], np.random.default_rng(1)
    theirs = partial(numba_baseline.gillespie, exits, jump_chain.cumsum(axis=1), ROWS, rng)
    chain = sj.CTMC(RATES)
    duration = ROWS / (chain.stationary() @ exits)
    for limit, stop in {
        "a number of jumps": {"jumps": ROWS},
        "a time": {"until": duration},
    }.items():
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


def sampling(subjects: int) -> Iterator[Race]:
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
    new_panel = partial(sj.Panel.from_arrays, states.ravel(), np.full(subjects, ROWS // subjects))
    panel, theirs = new_panel(), partial(pair_counts, states)
    assert_array_equal(panel.transitions(), theirs())
    yield Race("Counting transitions", "numpy.bincount", panel.transitions, theirs)
    task = "Building a panel, then counting"
    yield Race(task, "numpy.bincount", lambda: new_panel().transitions(), theirs)


def main() -> None:
    sj.set_threads(1)
    rows = []
    for task, (shape, subjects) in product(
        (gillespie, stepping, sampling, counting), SHAPES.items()
    ):
        for race in task(subjects):
            ours, theirs = side_by_side({0: race.ours, 1: race.theirs}, ROUNDS).values()
            each = [figure(1e9 * taken / ROWS) for taken in (ours, theirs)]
            rows.append([race.task, shape, race.peer, *each, ratio(theirs / ours)])
    print(
        f"{STATES} states, one thread, in ns for each row. Random draws cannot be equal, so each "
        "side's frequencies are checked against the model. A panel finds its labels once, on first "
        "use; `bincount` is handed states that are numbered already.\n"
    )
    print_table(["Task", "Sequences", "Fastest peer", "sojourn", "Peer", "Ratio"], rows)


if __name__ == "__main__":
    main()
