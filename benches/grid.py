"""Four operations, two families, five sizes and two layouts of a million rows."""

from itertools import product
from statistics import geometric_mean

from peers import ITERATIONS, PEERS
from race import LEVELS, OPERATIONS, race
from timing import figure, print_table, ratio
from workloads import LAYOUTS, standard

import sojourn as sj

FAMILIES = ["Normal", "Categorical"]
STATES = [2, 4, 8, 16, 32]


def main() -> None:
    sj.set_threads(1)
    results = {}
    for family, states, layout in product(FAMILIES, STATES, LAYOUTS):
        work = standard(family, states, LAYOUTS[layout])
        for operation in OPERATIONS:
            results[operation, family, layout, states] = race(work, operation)

    print(
        'A million rows, as "many" sequences of 100 or as "one". Each cell has the ratio to the '
        "fastest peer, then sojourn's nanoseconds a row, and the peer if it is not the numba "
        f"baseline. Baum-Welch is a fit of {ITERATIONS} iterations, divided by {ITERATIONS}. Every "
        "peer's answer is checked on a trial, and those that might win then run the whole.\n"
    )
    print_table(
        ["Operation", "Outcomes", "Sequences", *(f"{states} states" for states in STATES)],
        [
            [OPERATIONS[row[0]], *row[1:], *(results[*row, states] for states in STATES)]
            for row in product(OPERATIONS, FAMILIES, LAYOUTS)
        ],
    )
    for level in LEVELS:
        ratios = [result.speedup(level) for result in results.values()]
        print(
            f"With {level.upper()}, the geometric mean is {ratio(geometric_mean(ratios))} and the "
            f"lowest cell {ratio(min(ratios))}; {sum(r >= 2 for r in ratios)} of {len(ratios)} "
            "cells are at 2x or more.\n"
        )

    print(
        "Baum-Welch on many Normal sequences, in nanoseconds a row and iteration. A peer far "
        "behind is timed on its trial alone.\n"
    )
    row = [results["baum_welch", "Normal", "many", states] for states in STATES]
    names = [peer.name for peer in PEERS if peer.name in row[0].peers]
    print_table(
        ["States", *map(str, STATES)],
        [
            ["sojourn", *(figure(result.ours[LEVELS[0]]) for result in row)],
            *([name, *(figure(result.peers[name]) for result in row)] for name in names),
        ],
    )


if __name__ == "__main__":
    main()
