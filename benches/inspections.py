"""The accuracy of the generator estimators, and the coverage of their intervals.

Usage: python benches/inspections.py [--looks N] [--replicates N]
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np
from timing import print_table

import sojourn as sj

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import inspection_cases as cases


def consistency(looks: int) -> None:
    print(
        f"The four-state chain of the paper's section 5.2 at {looks:,} Poisson looks, seen "
        "directly or through a signal that is right 85% of the time. The uniformized estimator is "
        "compared with its own limit, and the others with the true generator.\n"
    )
    rows, worst = [], 0.0
    for hidden, timed in product([False, True], [True, False]):
        for name, (estimate, truth) in cases.long_run(looks, hidden, timed).items():
            off = cases.standard_errors_off(estimate, truth)
            seen = "through a signal" if hidden else "directly"
            rows.append([seen, name, f"{estimate.se.max():.3f}", f"{off:.2f}"])
            worst = np.maximum(worst, off)
    print_table(["Seen", "Estimator", "Largest standard error", "Largest error over it"], rows)
    assert worst < 4


def coverage(replicates: int) -> None:
    print(
        f"How often 95% intervals held the truth in {replicates:,} simulated studies of two "
        "states, each estimator under its own assumption.\n"
    )
    shares = cases.coverage(replicates)
    rows = [[name, f"{np.min(x):.1%}", f"{np.max(x):.1%}"] for name, x in shares.items()]
    print_table(["Estimator", "Lowest coverage", "Highest coverage"], rows)
    assert all(np.min(x) >= 0.92 and np.max(x) <= 0.98 for x in shares.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--looks", type=int, default=1_000_000)
    parser.add_argument("--replicates", type=int, default=1_000)
    arguments = parser.parse_args()
    sj.set_threads(1)
    coverage(arguments.replicates)
    consistency(arguments.looks)
