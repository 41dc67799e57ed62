"""The two-state chain with missed looks on one thread, against plain Python and vectorised NumPy.

python benches/progressive.py
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal
from scipy import stats
from timing import figure, print_table, ratio, side_by_side

import sojourn as sj
from sojourn import progressive as pg

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from reference import progressive as plain

P, Q, SUBJECTS = 0.7, 0.3, 1_000_000
PLAIN_SHARE = 10
CENSORING = {"none": None, "10 looks": 10, "2 + Poisson(10)": stats.poisson(10, loc=2)}


def numpy_simulate(censoring: Any) -> np.ndarray:
    """A row for each subject, padded with -1."""
    rng = np.random.default_rng(1)
    in_one = rng.geometric(1 - P, SUBJECTS).astype(np.int16)
    if censoring is None:
        lengths = in_one + rng.geometric(1 - Q, SUBJECTS).astype(np.int16)
    else:
        lengths = np.int16(numbers_of_looks(censoring, SUBJECTS, rng))
    places = np.arange(lengths.max(), dtype=np.int16)
    looks = (places >= in_one[:, None]).view(np.int8) + 1
    seen = rng.random(looks.shape, np.float32) >= Q
    seen[:, 0] = True
    if censoring is None:
        looks *= seen & (looks == 1)
        looks[np.arange(SUBJECTS), lengths - 1] = 2
    else:
        looks *= seen
    if lengths.ndim:
        looks[places >= lengths[:, None]] = -1
    return looks


def numpy_blocks(looks: np.ndarray) -> tuple[np.ndarray, ...]:
    width, twos = looks.shape[1], looks == 2
    lengths = width if looks.min() >= 0 else (looks >= 0).sum(axis=1)
    l1, first_two = width - (looks[:, ::-1] == 1).argmax(axis=1), twos.argmax(axis=1)
    absorbed = first_two > 0
    l0 = np.where(absorbed, first_two, lengths) - l1
    return l1, l0, (looks == 0).sum(axis=1), np.broadcast_to(lengths, len(l1)), absorbed


def numbers_of_looks(censoring: Any, n: int, rng: np.random.Generator) -> Any:
    return censoring.rvs(n, random_state=rng) if hasattr(censoring, "rvs") else censoring


def plain_simulate(censoring: Any) -> list[list[int]]:
    n = SUBJECTS // PLAIN_SHARE
    looks = numbers_of_looks(censoring, n, np.random.default_rng(1))
    return plain.simulate(P, Q, np.broadcast_to(looks, n).tolist())


def race(task: str, kind: str, *jobs: Callable[[], Any]) -> list[str]:
    ours, python, numpy = side_by_side(dict(enumerate(jobs)), rounds=10).values()
    python *= PLAIN_SHARE
    times = [figure(1e3 * taken) for taken in (ours, python, numpy)]
    return [task, kind, *times, ratio(python / ours), ratio(numpy / ours)]


def compare(kind: str, censoring: Any) -> Iterator[list[str]]:
    model = pg.TwoState(P, Q, censoring)
    simulations = [
        partial(model.simulate, SUBJECTS, seed=1),
        partial(plain_simulate, censoring),
        partial(numpy_simulate, censoring),
    ]
    ragged, lists, padded = samples = [simulate() for simulate in simulations]
    for found in map(pg.blocks, samples):
        for lengths, law in [(found.l1, model.l1), (found.l0, model.l0)]:
            assert abs(lengths.mean() - law.mean()) < 4 * law.std() / len(found) ** 0.5
    assert_array_equal(pg.blocks(lists).to_frame().to_numpy(int), plain.blocks(lists)[0])
    assert_array_equal(pg.blocks(padded).to_frame().to_numpy(int).T, numpy_blocks(padded))

    yield race("Simulation", kind, *simulations)
    peers = partial(plain.blocks, lists), partial(numpy_blocks, padded)
    yield race("Blocks, ragged", kind, partial(pg.blocks, ragged), *peers)
    yield race("Blocks, padded array", kind, partial(pg.blocks, padded), *peers)


def main() -> None:
    sj.set_threads(1)
    print(
        f"{SUBJECTS:,} subjects with p = {P} and q = {Q}, on one thread, in ms. Block lengths are "
        "equal on every side, and each side's simulation has the exact mean lengths. Plain Python "
        f"runs on 1/{PLAIN_SHARE} of the subjects, and its time is scaled up.\n"
    )
    print_table(
        ["Task", "Censoring", "sojourn", "Python", "NumPy", "Against Python", "Against NumPy"],
        [row for kind, censoring in CENSORING.items() for row in compare(kind, censoring)],
    )
    found = {n: pg.blocks(pg.TwoState(P, Q, 10).simulate(n, 1)) for n in (10**3, 10**5, 10**7)}
    taken = side_by_side({n: partial(pg.estimate, blocks) for n, blocks in found.items()}, 20)
    print_table(
        ["Subjects", "Distinct blocks", "MLE with its interval, ms"],
        [[f"{n:,}", len(found[n].table.count), figure(1e3 * taken[n])] for n in found],
    )


if __name__ == "__main__":
    main()
