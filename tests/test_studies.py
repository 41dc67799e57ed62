from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn import progressive as pg

TWO_STATE = pg.TwoState(0.7, 0.3, 10)
CHAIN = sj.CTMC({"up": {"down": 0.5}, "down": {"up": 1.0}})


def test_the_figures_of_an_estimator_whose_law_is_known():
    def shifted_mean(y):
        return sj.Estimate.from_se(y.mean() + 0.1, len(y) ** -0.5)

    def draw(n, rng):
        return rng.normal(size=n)

    found = sj.study(TWO_STATE, 100, shifted_mean, draw=draw, truth=0, replications=2000).iloc[0]
    figures = found[["bias", "sd", "rmse", "se", "coverage"]].to_numpy(float)
    assert_allclose(figures, [0.1, 0.1, 0.02**0.5, 0.1, 0.83], rtol=0.07)


@pytest.mark.parametrize(
    "design", [{"times": 5}, {"until": 4, "rate": 2}, {"until": 4, "exact": True}]
)
def test_maximum_likelihood_converges_at_the_usual_rate(design):
    found = sj.study(CHAIN, [200, 1800], replications=50, **design).set_index(["n", "parameter"])
    assert found["truth"].tolist() == [0.5, 0.5, 1, 1]
    assert_allclose(found.loc[200, "se"] / found.loc[1800, "se"], 3, rtol=0.1)
    # From 50 replications an RMSE has a relative standard error of 0.1.
    assert_allclose(found["rmse"], found["se"], rtol=0.35)
    assert found["coverage"].min() > 0.85


def test_a_derived_quantity_and_another_model():
    estimators = {
        "law": lambda data: CHAIN.fit(data).stationary(),
        "held": CHAIN.fix("rate[up->down]"),
    }
    found = sj.study(
        CHAIN, 300, estimators, truth={"law": [2 / 3, 1 / 3]}, times=5, replications=20
    )
    assert found["estimator"].tolist() == ["law", "law", "held"]
    assert found["parameter"].iloc[-1] == "rate[down->up]"
    assert found["bias"].abs().max() < 0.05


def test_covariates_are_drawn_for_each_data_set():
    chain = sj.CTMC({0: {1: 0.5}}, covariates="~ x").with_values({"rate[0->1]:x": 1.0})
    covariates = lambda n, rng: {"x": rng.normal(size=n)}  # noqa: E731
    found = sj.study(chain, 500, exact=True, covariates=covariates, replications=20)
    assert_allclose(found["mean"], [0.5, 1], atol=0.05)


def test_failures_are_counted():
    found = sj.study(pg.TwoState(0.5, 0.5, 2), 1, replications=200).iloc[0]
    assert found["used"] + found["failed"] == 200
    assert 70 < found["failed"] < 130


@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=get_context("spawn"))]
)
def test_an_executor_does_not_change_the_result(pool):
    studies = [
        partial(sj.study, TWO_STATE, [50, 100], ["mle", "moments_l1"], replications=25),
        partial(sj.study, sj.HMM(CHAIN, sj.Normal([0, 4], 1)), 50, times=10, replications=12),
    ]
    with pool(2) as executor:
        for study in studies:
            assert study(executor=executor).equals(study())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.study(TWO_STATE, 10, "mlee"), "Did you mean 'mle'"),
        (lambda: sj.study(TWO_STATE, 10, times=3), "would not be used"),
        (lambda: sj.study(TWO_STATE, 10, pg.miss_probability), "Give truth="),
        (lambda: sj.study(TWO_STATE, 10, np.size), "must return"),
        (lambda: sj.study(CHAIN, 10, tims=3), "Did you mean 'times'"),
        (lambda: sj.study(TWO_STATE, []), "at least one size"),
    ],
)
def test_bad_studies_are_refused(call, message):
    with pytest.raises(sj.ModelError, match=message):
        call()
