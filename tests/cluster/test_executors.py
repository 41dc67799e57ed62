"""Any executor gives the serial result, to the last digit, and what it carries pickles."""

import multiprocessing
import pickle
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import sojourn as sj

CHAIN = sj.CTMC({"well": {"ill": 0.5}, "ill": {"well": 1.0}}, initial={"well": 1})
HIDDEN = sj.HMM(CHAIN, sj.Normal([0, 3], 1))
TABLE = HIDDEN.sample(np.arange(12.0), n=40, seed=1).to_frame()
TABLE["arm"] = np.where(TABLE.subject % 2, "drug", "placebo")
PANEL = sj.Panel(TABLE, "subject", "time", "y")
REGRESSION = sj.HMM(sj.CTMC(2, covariates="~ arm"), sj.Normal([0, 3], 1))


def restarts(executor):
    fit = sj.HMM(sj.CTMC(2), sj.Normal()).fit(PANEL, n_starts=4, executor=executor)
    return fit.params.assign(loglik=fit.loglik, reached=fit.n_reached)


def bootstrap(executor):
    return REGRESSION.fit(PANEL, n_starts=1).bootstrap(4, executor=executor).params


def parametric_bootstrap(executor):
    return HIDDEN.fit(PANEL).bootstrap(4, method="parametric", executor=executor).params


def cross_validation(executor):
    fits = [model.fit(PANEL, n_starts=1) for model in (HIDDEN, REGRESSION)]
    return sj.compare(fits, folds=2, executor=executor)


def simulation_study(executor):
    return sj.study(CHAIN, [30, 60], replications=3, times=np.arange(6.0), executor=executor)


@cache
def serial(job):
    return job(None)


class Counting(Executor):
    def __init__(self, executor):
        self.executor, self.n_tasks = executor, 0

    def submit(self, *task):
        self.n_tasks += 1
        return self.executor.submit(*task)


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    make = {
        "threads": lambda: ThreadPoolExecutor(2),
        "processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
        "dask": lambda: request.getfixturevalue("client").get_executor(),
    }
    with make[request.param]() as executor:
        yield executor


@pytest.mark.parametrize(
    "job", [restarts, bootstrap, parametric_bootstrap, cross_validation, simulation_study]
)
def test_the_result_is_the_serial_one(job, executor):
    counting = Counting(executor)
    assert_frame_equal(job(counting), serial(job), check_exact=True)
    assert counting.n_tasks > 1


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


def generator(rate):
    return [[-rate, rate], [2 * rate, -2 * rate]]


@pytest.mark.parametrize(
    "model",
    [
        REGRESSION,
        sj.HMM(sj.DTMC(2, breaks=[5]), sj.StudentT([0, 3], 1, 8)).fix("df"),
        sj.HMM(sj.CTMC({0: {1: sj.Rate("r")}, 1: {0: 2 * sj.Rate("r")}}), sj.Normal([0, 3], 1)),
        sj.HMM(sj.CTMC.from_function(generator, {"rate": 0.5}), sj.Normal([0, 3], 1)),
    ],
    ids=repr,
)
def test_models_panels_and_fits_pickle(model):
    fit = model.fit(PANEL, n_starts=1)
    before_the_errors = copied(fit)
    for other in (before_the_errors, copied(model).fit(copied(PANEL), n_starts=1), copied(fit)):
        assert_frame_equal(other.params, fit.params, check_exact=True)
    assert_frame_equal(copied(fit.model).smooth(copied(PANEL)), fit.model.smooth(PANEL))


def test_a_fit_that_used_an_executor_pickles():
    with ThreadPoolExecutor(2) as pool:
        fit = sj.HMM(sj.DTMC(2), sj.Normal()).fit(PANEL, n_starts=2, executor=pool)
    assert copied(fit).loglik == fit.loglik
