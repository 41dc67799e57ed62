"""What is paid before any arithmetic: imports, small jobs, and taking in data."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from peers import Hmmlearn, Numba, Sojourn
from race import require_agreement
from timing import figure, print_table, ratio, side_by_side
from workloads import LAYOUTS, standard

import sojourn as sj


def row(name: str, ours: float, peer: str, theirs: float) -> list[str]:
    return [name, figure(1e3 * ours), peer, figure(1e3 * theirs), ratio(theirs / ours)]


def imports() -> list[str]:
    def import_time(module: str) -> float:
        code = f"from time import perf_counter as c; t = c(); import {module}; print(c() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    times = [[import_time("sojourn"), import_time("hmmlearn.hmm")] for _ in range(7)]
    ours, theirs = np.min(times, axis=0)
    return row("Import", ours, "`hmmlearn.hmm`", theirs)


def small_job() -> list[str]:
    work = standard("Normal", 2, np.array([31]))
    work = work._replace(y=np.random.default_rng(0).normal(work.mean[np.arange(31) // 8 % 2]))
    model = work.model()
    jobs = {mode: partial(Hmmlearn(work, mode).baum_welch, 20) for mode in ("scaling", "log")}

    def ours() -> sj.Fit:
        return model.fit(work.y, method="em", max_iter=20, tol=0)

    require_agreement("baum_welch", ours().model.transition_matrix(1), jobs["log"](), Hmmlearn)
    times = side_by_side(jobs | {"ours": ours}, rounds=500)
    name = "20 iterations on 31 points, from a bare array"
    return row(name, times.pop("ours"), "hmmlearn's faster mode", min(times.values()))


def interfaces() -> list[list[str]]:
    work = standard("Normal", 4, LAYOUTS["many"])
    subjects, times = np.divmod(np.arange(len(work.y)), 100)
    columns = {"id": subjects, "time": times.astype(float), "y": work.y}
    panels = {"arrays": partial(sj.Panel.from_arrays, work.y, work.lengths)}
    for name, frame in {"pandas": pd.DataFrame(columns), "polars": pl.DataFrame(columns)}.items():
        panels[name] = partial(sj.Panel, frame, "id", "time", "y")
    peer = Numba(work) if Numba.can_run(work) else Hmmlearn(work)
    model, expected = Sojourn(work).model, peer.baum_welch(10)

    def fit(source: str) -> np.ndarray:
        fitted = model.fit(panels[source](), method="em", max_iter=10, tol=0)
        return fitted.model.transition_matrix(1)

    for source in panels:
        require_agreement("baum_welch", fit(source), expected, type(peer))
    built = side_by_side(panels | {"peer": partial(peer.baum_welch, 1)})
    fits = {source: partial(fit, source) for source in panels}
    fitted = side_by_side(fits | {"peer": partial(peer.baum_welch, 10)})
    return [
        row(f"{task} from {source}", times[source], f"{peer.name}, {work}", times["peer"])
        for task, times, work in [
            ("A `Panel` of 10⁶ rows", built, "1 iteration"),
            ("That and 10 iterations", fitted, "10 iterations"),
        ]
        for source in panels
    ]


def main() -> None:
    sj.set_threads(1)
    print("The large jobs have 4 Normal states and 10,000 sequences of 100.\n")
    print_table(["Job", "ms", "Against", "ms", "Ratio"], [imports(), small_job(), *interfaces()])


if __name__ == "__main__":
    main()
