"""Large models, the limits past them, progress, Ctrl-C and forked processes."""

import io
import subprocess
import sys

import numpy as np
import pytest

import sojourn as sj
from fitting_cases import TWO_NORMALS, signal
from sojourn import tasks

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and interval timers")
LONG_FIT = """
import numpy as np, sojourn as sj
sj.set_threads(2)
y = list(np.random.default_rng(0).normal(size=(200, 500)))
model = sj.HMM(sj.DTMC([[0.9, 0.1], [0.2, 0.8]], initial=[0.5, 0.5]), sj.Normal([0, 1], 1))
def fit(iterations):
    return model.fit(y, "em", max_iter=iterations, tol=0).loglik
"""


def output_of(script):
    command = [sys.executable, "-c", LONG_FIT + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@posix_only
def test_a_forked_process_fits_after_its_parent():
    script = """
import multiprocessing
here = fit(3)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(fit, [3, 3]) == [here, here])
"""
    assert output_of(script) == "True\n"


@posix_only
def test_ctrl_c_stops_an_endless_fit_and_leaves_the_library_working():
    script = """
import signal
before = fit(3)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    fit(10**9)
except KeyboardInterrupt:
    print(fit(3) == before)
"""
    assert output_of(script) == "True\n"


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_for_long_work_on_a_terminal(monkeypatch, is_long, is_terminal):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(tasks, "_PATIENCE", -1.0 if is_long else 1e9)
    assert TWO_NORMALS.fit(signal()).converged
    assert ("Trying starts" in screen.getvalue()) == (is_long and is_terminal)
    assert bool(screen.getvalue()) == (is_long and is_terminal)


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("kind", [sj.CTMC, sj.DTMC])
def test_a_hundred_states_with_sparse_moves(kind, hidden):
    def ladder(size):
        return {i: {j: size for j in (i - 1, i + 1) if 0 <= j < 100} for i in range(100)}

    truth = kind(ladder(0.3), initial=[0.01] * 100)
    model = kind({i: list(row) for i, row in ladder(0).items()}, initial=[0.01] * 100)
    if hidden:
        emission = sj.Normal(3 * np.arange(100), 1)
        truth, model = sj.HMM(truth, emission), sj.HMM(model, emission).fix("emission")
    panel = truth.sample(10, n=400, seed=0)
    fit = model.fit(panel, n_starts=1)
    assert fit.converged
    assert fit.loglik > truth.loglik(panel)
    estimates, true = (np.array([*m.values.values()][:198]) for m in (fit.model, truth))
    assert np.median(estimates / true) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("attempt", "what"),
    [
        (lambda: sj.CTMC(10**9), "states"),
        (lambda: sj.DTMC.progressive(10**9), "states"),
        (lambda: sj.CTMC({k: [k + 1] for k in range(600)}), "states"),
        (lambda: sj.DTMC(400), "moves"),
        (lambda: sj.HMM(sj.DTMC(2), sj.Categorical()).fit(np.arange(20_000)), "categories"),
        (lambda: sj.HMM(sj.DTMC(9), sj.Categorical()).fit(np.arange(9_000)), "parameters"),
        (lambda: sj.HMM(sj.CTMC(60), sj.StudentT()).fit(signal()), "free parameters without EM"),
        (lambda: TWO_NORMALS.fit(signal(), n_starts=10**9), "starts"),
    ],
)
def test_a_size_past_a_limit_is_refused(attempt, what):
    with pytest.raises(sj.ModelError, match=f"{what}; the limit is"):
        attempt()
