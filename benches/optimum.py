"""How often a default fit finds the best optimum, and how long it takes beside deeptime.

Usage: python benches/optimum.py [seeds of the four-state problem] [random problems]
"""

import statistics
import sys
import warnings
from pathlib import Path
from time import perf_counter

from deeptime.markov import hmm
from timing import figure, print_table, ratio, side_by_side

import sojourn as sj

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from optimum_cases import FAMILIES, ROWS, Problem, four_normal_states, random_problem


def race(problem: Problem) -> dict[str, tuple[bool, float]]:
    """For each library, whether it reached the target, and its seconds from array to estimates."""
    y, logliks = problem.panel.to_frame()["y"].to_numpy(copy=True), {}

    def ours() -> None:
        logliks["sojourn"] = problem.blank.fit(y).loglik

    def theirs() -> None:
        start = hmm.init.gaussian.from_data(y, 4, reversible=False)
        estimator = hmm.MaximumLikelihoodHMM(start, lagtime=1, reversible=False)
        logliks["deeptime"] = estimator.fit(y).fetch_model().likelihood

    times, target = side_by_side({"sojourn": ours, "deeptime": theirs}, rounds=2), problem.target()
    return {name: (logliks[name] >= target, times[name]) for name in times}


def four_states(seeds: int) -> None:
    races = [race(four_normal_states(seed)) for seed in range(seeds)]
    reached = {name: sum(one[name][0] for one in races) for name in races[0]}
    times = {name: statistics.median(one[name][1] for one in races) for name in races[0]}
    print(
        "Four Normal states, 1.5 sd apart, with a chance of 0.9 of staying. deeptime runs its "
        "non-reversible fit from its mixture start.\n"
    )
    print_table(
        ["Library", "Reached", "Median ms", "Time against sojourn"],
        [
            [
                name,
                f"{reached[name]} of {seeds}",
                figure(1e3 * time),
                ratio(time / times["sojourn"]),
            ]
            for name, time in times.items()
        ],
    )


def random_family(count: int) -> None:
    groups: dict[tuple[str, str], list[tuple[bool, float]]] = {}
    for seed in range(count):
        problem, start = random_problem(seed), perf_counter()
        loglik = problem.blank.fit(problem.panel).loglik
        seconds = perf_counter() - start
        key = FAMILIES[seed % 3].__name__, ("regular", "irregular")[seed % 2]
        groups.setdefault(key, []).append((loglik >= problem.target(), seconds))
    groups = dict(sorted(groups.items())) | {("All", ""): [r for g in groups.values() for r in g]}
    rows = []
    for key, results in groups.items():
        reached, times = zip(*results, strict=True)
        milliseconds = (figure(1e3 * summary(times)) for summary in (statistics.median, max))
        rows.append([*key, f"{sum(reached)} of {len(reached)}", *milliseconds])
    print("Random models with 2 to 8 states.\n")
    print_table(["Emission", "Times", "Reached", "Median ms", "Slowest ms"], rows)


if __name__ == "__main__":
    sj.set_threads(1)
    warnings.simplefilter("ignore")
    sizes = [*map(int, sys.argv[1:])]
    seeds, count = sizes + [100, 168][len(sizes) :]
    print(
        f"Default fits of {ROWS:,} simulated observations, on one thread. A fit has reached the "
        "best optimum if its log-likelihood is within 0.1 of EM's from the truth, or better.\n"
    )
    if seeds:
        four_states(seeds)
    if count:
        random_family(count)
