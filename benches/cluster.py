"""A fit from Parquet on one and on two Dask workers: `python benches/cluster.py [ROWS]`."""

import logging
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster
from timing import figure, print_table, ratio, seconds

import sojourn as sj
from sojourn.models.partitioned import objective

ROWS = 50_000_000
FILES = 20
LOOKS = 50
FAR_ROWS, FAR_WORKERS = 10**9, 100
FAR_PARTITIONS = 400

TRUTH = sj.HMM(sj.CTMC([[0, 0.3], [0.5, 0]], initial=[0.6, 0.4]), sj.Normal([0, 3], [1, 1.5]))
MODEL = sj.HMM(sj.CTMC(2), sj.Normal())
COLUMNS = {"subject": "subject", "time": "time", "outcome": "y"}


class Run(NamedTuple):
    read: float
    fit: float
    iteration: float
    loglik: float


@contextmanager
def workers(count: int) -> Iterator[Client]:
    cluster = LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        client.run(exec, "import dask.dataframe, sojourn")
        yield client


def write_file(folder: Path, n_subjects: int, number: int) -> None:
    times = np.random.default_rng(number).exponential(size=(n_subjects, LOOKS)).cumsum(axis=1)
    frame = TRUTH.sample(times, seed=number).to_frame()[list(COLUMNS.values())]
    frame["subject"] += number * n_subjects
    frame.to_parquet(folder / f"{number}.parquet", index=False, use_dictionary=False)


def write(client: Client, folder: Path, rows: int) -> Path:
    folder.mkdir()
    task = partial(write_file, folder, max(1, rows // (FILES * LOOKS)))
    client.gather(client.map(task, range(FILES)))
    return folder


def read(folder: Path) -> sj.Panel:
    return sj.Panel(dd.read_parquet(folder), **COLUMNS)


def iteration_time(panel: sj.Panel, repeats: int) -> float:
    """The median time of one log-likelihood with its gradient."""
    likelihood, values = objective(TRUTH, panel)
    return statistics.median(seconds(partial(likelihood.score, values)) for _ in range(repeats))


def run(folder: Path) -> Run:
    start = time.perf_counter()
    panel = read(folder)
    packed = time.perf_counter()
    fit = MODEL.fit(panel)
    done = time.perf_counter()
    assert fit.converged
    truth = list(TRUTH.values.values())
    np.testing.assert_allclose(list(fit.model.values.values()), truth, atol=50 / len(panel) ** 0.5)
    return Run(packed - start, done - packed, iteration_time(panel, 3), fit.loglik)


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main(rows: int) -> None:
    sj.set_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        with workers(2) as client:
            data = write(client, Path(folder, "data"), rows)
            two = run(data)
            talk = iteration_time(read(write(client, Path(folder, "tiny"), 0)), 21)
        with workers(1):
            one = run(data)
    assert abs(one.loglik - two.loglik) <= 1e-8

    print(
        f"A two-state hidden Markov model with Normal outcomes at irregular times, fitted with no "
        f"starting values to {rows:,} rows in {FILES} Parquet files, on local worker processes of "
        "one thread each. Both fits recover the true values and agree in log-likelihood to 1e-8.\n"
    )
    stages = {
        "Read, shuffle and check": (one.read, two.read),
        "Fit": (one.fit, two.fit),
        "Both": (one.read + one.fit, two.read + two.fit),
        "One iteration": (one.iteration, two.iteration),
    }
    print_table(
        ["Stage", "1 worker (s)", "2 workers (s)", "Speed-up"],
        [[stage, figure(a), figure(b), f"{a / b:.2f}x"] for stage, (a, b) in stages.items()],
    )
    print(
        f"The client's peak memory, with the scheduler in the same process, was "
        f"{peak_megabytes():.0f} MB. One iteration's communication, measured as an iteration over "
        f"{FILES} partitions of one subject each, took {figure(1e3 * talk)} ms, or "
        f"{figure(1e3 * talk / FILES)} ms a partition.\n"
    )
    project(max(one.iteration - talk, 0) / rows, talk / FILES)


def project(per_row: float, per_partition: float) -> None:
    alone, talk = per_row * FAR_ROWS, per_partition * FAR_PARTITIONS
    together = alone / FAR_WORKERS + talk
    print(
        f"**A projection, not a measurement:** one iteration on {FAR_ROWS:,} rows in "
        f"{FAR_PARTITIONS} partitions on {FAR_WORKERS} such workers. It shares the arithmetic "
        "evenly, charges each partition's communication in turn, and leaves out the network.\n"
    )
    print_table(
        ["Arithmetic (s)", "Communication (s)", "Iteration (s)", "Speed-up on 1 worker"],
        [[*map(figure, (alone / FAR_WORKERS, talk, together)), ratio(alone / together)]],
    )


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else ROWS)
