"""Executors change nothing, bars appear, and Ctrl-C stops the work."""

import multiprocessing
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import sojourn as sj
from check_cases import MOVES, cohort, panel_of
from sojourn import tasks

CHAIN = sj.CTMC(MOVES, initial={1: 1})
SIGNAL = {1: sj.Normal(0, 1), 2: sj.Normal(2, 1), 3: sj.Constant(99)}
WORK = {
    "Bootstrap": lambda fit, **on: fit.bootstrap(6, **on).replicates,
    "Simulating": lambda fit, **on: fit.transition_test(4, **on).simulated,
    "Profiling": lambda fit, **on: fit.estimate(
        lambda model: model.mean_sojourn()[0], scale="log", method="profile", **on
    ).to_frame(),
    "Cross-validating": lambda fit, **on: sj.compare([fit, fit.model.tie("sd")], folds=2, **on),
}


@pytest.fixture(scope="module")
def fit():
    return sj.HMM(CHAIN, SIGNAL).fit(panel_of(cohort(60, seed=1, hidden=True)))


@pytest.fixture(scope="module", params=["threads", "processes"])
def executor(request):
    spawn = multiprocessing.get_context("spawn")
    threads = request.param == "threads"
    with ThreadPoolExecutor(3) if threads else ProcessPoolExecutor(1, spawn) as pool:
        yield pool


@pytest.mark.parametrize("work", WORK)
def test_an_executor_gives_the_same_bits(fit, executor, work):
    np.testing.assert_array_equal(WORK[work](fit, executor=executor), WORK[work](fit))


def test_the_seed_decides_the_replicates(fit):
    first, longer, other = (
        fit.bootstrap(n, seed=s).replicates for n, s in ((2, 1), (3, 1), (2, 2))
    )
    assert first.equals(longer[:2])
    assert not first.equals(other)


@pytest.mark.parametrize("work", WORK)
def test_a_bar_appears_on_a_terminal(fit, work, monkeypatch, capsys):
    monkeypatch.setattr(tasks, "_PATIENCE", -1.0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    WORK[work](fit)
    assert work in capsys.readouterr().err


def test_ctrl_c_drops_the_work_that_is_queued(fit):
    futures = []

    class Interrupted(ThreadPoolExecutor):
        def submit(self, *args):
            futures.append(super().submit(*args))
            futures[0].result = lambda *_, **__: signal.raise_signal(signal.SIGINT)
            return futures[-1]

    with Interrupted(1) as pool, pytest.raises(KeyboardInterrupt):
        fit.bootstrap(1_000, executor=pool)
    assert sum(future.cancelled() for future in futures) > len(futures) / 2
