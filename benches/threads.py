"""Two threads against one."""

from collections.abc import Callable
from functools import partial

import numpy as np
from peers import Sojourn
from race import OPERATIONS, job
from timing import print_table, side_by_side
from workloads import LAYOUTS, ROWS, irregular_study, standard

import sojourn as sj

SIZES = {
    "40,000 of 100": np.full(4 * ROWS // 100, 100),
    "One of 4,000,000": 4 * LAYOUTS["one"],
    "20 of 100": np.full(20, 100),
    "One of 31": np.array([31]),
}


def gain(run: Callable[[], object]) -> str:
    def on(threads: int) -> None:
        sj.set_threads(threads)
        run()

    times = side_by_side({threads: partial(on, threads) for threads in (1, 2)}, 200, budget=1.5)
    return f"{times[1] / times[2]:.2f}x"


def main() -> None:
    rows = []
    for name, lengths in SIZES.items():
        for states in (4, 16) if lengths.sum() > ROWS else (4,):
            ours = Sojourn(standard("Normal", states, lengths))
            rows.append([name, states, *(gain(job(ours, each)) for each in OPERATIONS)])
    print("How many times faster two threads are than one, with Normal outcomes.\n")
    print_table(["Sequences", "States", *OPERATIONS.values()], rows)
    chain, table = irregular_study(ROWS)
    panel = sj.Panel(table, "subject", "time", "state", exact=[4])
    fitting = gain(lambda: chain.fit(panel).params)
    print(f"A whole fit at irregular times, on {ROWS:,} rows with covariates: {fitting}.")


if __name__ == "__main__":
    main()
