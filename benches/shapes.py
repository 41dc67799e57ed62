"""Shapes outside the grid."""

from collections.abc import Iterator

import numpy as np
from race import OPERATIONS, race
from timing import print_table, ratio
from workloads import LAYOUTS, ROWS, Workload, sampled, sticky

import sojourn as sj


def shapes() -> Iterator[tuple[str, Workload]]:
    rng = np.random.default_rng(0)
    for states in (3, 5, 7, 12, 50):
        rows = ROWS if states < 50 else ROWS // 5
        yield f"{states} states, many", sticky("Normal", states, np.full(rows // 100, 100))
        yield f"{states} states, one, Categorical", sticky("Categorical", states, np.array([rows]))
    unequal = np.ceil(rng.lognormal(3, 2, 6_000)).astype(int) + 1
    yield f"Lengths from {unequal.min()} to {unequal.max():,}", sticky("Normal", 4, unequal)
    for layout, lengths in LAYOUTS.items():
        work = sticky("Normal", 4, lengths)
        gaps = np.where(rng.random(ROWS) < 0.3, np.nan, work.y)
        yield f"30% missing, {layout}", work._replace(y=gaps)
        yield f"3 outcome columns, {layout}", sticky("Normal", 4, lengths, columns=3)
    for length in (100, 10_000):
        matrix = np.eye(6) + 8 / length * (np.eye(6, k=1) - np.diag([1, 1, 1, 1, 1, 0]))
        work = sampled("Normal", matrix, np.eye(6)[0], np.full(ROWS // length, length))
        yield f"6 states left to right, {length:,} long", work


def main() -> None:
    sj.set_threads(1)
    results = {name: [race(work, each) for each in OPERATIONS] for name, work in shapes()}
    print("As above, with 4 Normal states unless stated, against the peers that can run each.\n")
    print_table(["Shape", *OPERATIONS.values()], [[name, *row] for name, row in results.items()])
    lowest = min(result.speedup() for row in results.values() for result in row)
    print(f"The lowest is {ratio(lowest)}.")


if __name__ == "__main__":
    main()
