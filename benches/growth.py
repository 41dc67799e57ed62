"""Peak memory, and how it and time grow with the rows. Each fit has a process of its own."""

import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from peers import Hmmlearn, Sojourn
from timing import figure, print_table, side_by_side
from workloads import ROWS, Workload, irregular_study, standard

import sojourn as sj


class Cost(NamedTuple):
    seconds: float
    added: float
    """MiB at the peak, beyond the imports and the data."""
    peak: float


def our_iterations(work: Workload) -> None:
    Sojourn(work).baum_welch(3)


def their_iterations(work: Workload) -> None:
    Hmmlearn(work).baum_welch(3)


def default_fit(study: tuple[sj.CTMC, pd.DataFrame]) -> None:
    chain, table = study
    fit = chain.fit(sj.Panel(table, "subject", "time", "state", exact=[4]))
    assert fit.converged
    assert fit.params["se"].notna().all()


def resident(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_here(path: str) -> None:
    sj.set_threads(1)
    with open(path, "rb") as file:
        fit, warm_up, data = pickle.load(file)
    fit(warm_up)
    Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak so far.
    before = resident("VmRSS")
    took = side_by_side({fit: partial(fit, data)}, rounds=3)[fit]
    print(took, resident("VmHWM") - before, resident("VmHWM"))


def cost(fit: Callable[..., None], make: Callable[[int], object], rows: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job")
        path.write_bytes(pickle.dumps((fit, make(5_000), make(rows))))
        return Cost(*map(float, subprocess.check_output([sys.executable, __file__, path]).split()))


def main() -> None:
    def many(rows: int) -> Workload:
        return standard("Normal", 8, np.full(rows // 100, 100))

    def one(rows: int) -> Workload:
        return standard("Normal", 8, np.array([rows]))

    jobs = [
        ("8 Normal states, many", our_iterations, many, [ROWS, 10 * ROWS]),
        ("The same in hmmlearn, `scaling`", their_iterations, many, [ROWS]),
        ("8 Normal states, one", our_iterations, one, [ROWS, 10 * ROWS]),
        ("The same in hmmlearn, `scaling`", their_iterations, one, [ROWS]),
        ("21 parameters, irregular times", default_fit, irregular_study, [ROWS // 10, ROWS]),
    ]
    print(
        "The hidden models run 3 Baum-Welch iterations from arrays. The other is a default fit, "
        'from data frame to standard errors. "Added" is the peak beyond the imports and the data. '
        "hmmlearn takes one sequence at a time, while a `Panel` keeps its own copies of all.\n"
    )
    print_table(
        ["Fit", "Rows", "Seconds", "Added MiB", "Peak MiB"],
        [
            [name, f"{rows:,}", *map(figure, cost(fit, make, rows))]
            for name, fit, make, sizes in jobs
            for rows in sizes
        ],
    )


if __name__ == "__main__":
    measure_here(sys.argv[1]) if sys.argv[1:] else main()
