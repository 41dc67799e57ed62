"""The renewal solver, against matrix exponentials and closed forms."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.linalg import expm
from scipy.special import gammainc

import sojourn as sj

GENERATOR = np.array([[-6.0, 4, 1, 1], [3, -5, 1, 1], [1, 2, -5, 2], [0, 2, 2, -4]])


def exponential_twin(generator):
    return sj.SemiMarkov(
        {
            i: {
                j: (rate / -row[i], stats.expon(scale=-1 / row[i]))
                for j, rate in enumerate(row)
                if rate > 0
            }
            for i, row in enumerate(generator)
        },
        initial=0,
    )


@pytest.mark.parametrize(
    "generator",
    [GENERATOR, np.array([[-0.2, 0.2, 0], [1e4, -1e4 - 50, 50], [0, 0, 0]])],
    ids=["paper", "stiff"],
)
def test_exponential_sojourns_agree_with_expm(generator):
    process, times = exponential_twin(generator), np.array([0, 1e-4, 0.1, 0.5, 1, 2, 300])
    exact = expm(times[:, None, None] * generator)
    np.testing.assert_allclose(process.transition_matrix(times), exact, rtol=0, atol=1e-6)
    survival = expm(times[:, None, None] * generator[:2, :2])[:, 0].sum(axis=1)
    np.testing.assert_allclose(process.reliability(times, up=[0, 1]), survival, rtol=0, atol=1e-6)
    assert process.availability(0.5, up=[0, 1]) == pytest.approx(exact[3, 0, :2].sum(), abs=1e-6)
    assert process.mttf(up=[0, 1]) == pytest.approx(-np.linalg.inv(generator[:2, :2])[0].sum())
    np.testing.assert_allclose(process.stationary(), expm(1e6 * generator)[0], atol=1e-5)


@pytest.mark.parametrize("shape", [0.3, 1, 2.5, 40])
@pytest.mark.parametrize("tol", [1e-4, 1e-7])
def test_the_stated_error_covers_the_true_one(shape, tol):
    law, times = stats.gamma(shape, scale=1 / shape), np.array([0.05, 1, 3.3, 20])
    part = sj.SemiMarkov({"new": {"new": law}})
    exact = gammainc(shape * np.arange(1, 2000)[:, None], shape * times).sum(axis=0)
    value, error = part.solve(lambda t: law.cdf(t)[:, None], times, tol=tol)
    assert np.max(abs(value[:, 0] - exact) / np.maximum(exact, 1)) <= error <= tol
    np.testing.assert_allclose(part.renewal_function(times, tol=tol)[:, 0, 0], 1 + exact, rtol=tol)


def test_wear_out_in_two_stages_matches_quadrature():
    first, second = stats.weibull_min(0.7, scale=3), stats.uniform(1, 2)
    wear = sj.SemiMarkov({"new": {"worn": first}, "worn": {"failed": second}}, initial="new")
    exact = quad(lambda s: second.pdf(s) * first.sf(4.2 - s), 1, 3)[0]
    assert wear.reliability(4.2, up=["new", "worn"]) == pytest.approx(exact, abs=1e-6)
    assert wear.mttf(up=["new", "worn"]) == pytest.approx(first.mean() + 2)
    assert wear.mean_sojourn()[2] == np.inf


def test_an_alternating_process_has_its_textbook_means():
    life, repair = stats.weibull_min(2, scale=100), stats.lognorm(0.5, scale=4)
    pump = sj.SemiMarkov({"up": {"down": life}, "down": {"up": repair}})
    assert pump.mttr(up="up") == pytest.approx(repair.mean())
    assert pump.mtbf(up="up") == pytest.approx(life.mean() + repair.mean())
    assert pump.steady_availability(up="up") == pytest.approx(life.mean() / pump.mtbf(up="up"))


def test_weibull_wear_out_matches_its_simulation():
    pump = sj.SemiMarkov(
        {
            "up": {"down": (0.7, stats.weibull_min(2, scale=10)), "up": (0.3, stats.uniform(2, 3))},
            "down": {"up": (0.98, stats.lognorm(0.5)), "scrapped": (0.02, stats.gamma(0.5))},
        },
        initial="up",
    )
    paths = pump.simulate(20_000, until=100, seed=1)
    first_failure = paths[paths.state != "up"].groupby("subject").time.first()
    for value, draws in [
        (pump.availability(100, up="up"), paths.groupby("subject").state.last() == "up"),
        (pump.occupancy(12)[1], paths[paths.time <= 12].groupby("subject").state.last() == "down"),
        (pump.reliability(9, up="up"), first_failure > 9),
        (pump.mttf(up="up"), first_failure),
        (pump.renewal_function(100)[0].sum(), paths.groupby("subject").size()),
    ]:
        assert abs(value - draws.mean()) < 4 * draws.sem()


def test_simulation_stops_where_it_is_told():
    process = exponential_twin(GENERATOR)
    paths = process.simulate(3, jumps=50, seed=2)
    assert paths.groupby("subject").size().tolist() == [51] * 3
    assert paths.equals(process.simulate(3, jumps=50, seed=2))
    with pytest.raises(sj.ModelError, match="never end"):
        process.simulate(3)
    with pytest.raises(sj.ModelError, match="limit"):
        process.simulate(3, until=1e12)


def test_an_unreachable_tolerance_is_reported(monkeypatch):
    monkeypatch.setattr("sojourn.markov.renewal._MOST_ENTRIES", 1)
    part = sj.SemiMarkov({0: {0: stats.uniform(1, 1e-3)}})
    with pytest.warns(RuntimeWarning, match="solved to about"):
        part.renewal_function(5.002)


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ({0: {1: stats.norm(5)}}, "positive times"),
        ({0: {1: stats.gamma(-1)}}, "valid parameters"),
        ({0: {1: stats.poisson(3)}}, "continuous law"),
        ({0: {1: stats.expon(), 2: stats.expon()}}, "one of several"),
        ({0: {1: (0.5, stats.expon()), 2: (0.4, stats.expon())}}, "sum to 0.9"),
        ({0: [1]}, "dict of dicts"),
        ({k: {k + 1: None} for k in range(100)}, "limit"),
    ],
)
def test_bad_moves_are_refused(moves, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.SemiMarkov(moves)
