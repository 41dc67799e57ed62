"""What the benchmarks share: timing side by side, and Markdown tables."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

SHARED = Path(__file__).resolve().parents[2] / "shared"
"""Reference data and the numba baseline. Benchmarks leave out what needs it if it is absent."""

Name = TypeVar("Name")


def seconds(job: Callable[[], object]) -> float:
    """The time of a call; the best of as many as fit in 10 ms, if it is quicker than that."""
    best, deadline = math.inf, time.perf_counter() + 0.01
    while (start := time.perf_counter()) < deadline:
        job()
        best = min(best, time.perf_counter() - start)
    return best


def side_by_side(
    jobs: Mapping[Name, Callable[[], object]], rounds: int = 5, budget: float = 2.0
) -> dict[Name, float]:
    """Each job's best time. The jobs take turns, so that a slow spell falls on them all.

    After two rounds, no more are begun once `budget` seconds are spent.
    """
    best, deadline = dict.fromkeys(jobs, math.inf), time.perf_counter() + budget
    for done in range(rounds):
        if done >= 2 and time.perf_counter() > deadline:
            break
        for name, job in jobs.items():
            took = seconds(job)
            best[name] = min(best[name], took)
            # JAX frees its buffers on another thread, which would be charged to the next job.
            time.sleep(min(took / 6, 0.3))
    return best


def figure(value: float) -> str:
    """Whole from 100 up, and three significant digits below."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def ratio(value: float) -> str:
    return f"{value:,.0f}x" if value >= 20 else f"{value:.1f}x"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)
