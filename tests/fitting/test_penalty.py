import numpy as np
import pytest

import sojourn as sj
from check_cases import MOVES, cohort, lifetimes, panel_of
from sojourn.fitting.penalty import Penalty


@pytest.mark.parametrize(("penalty", "s"), [(True, 0.5), (2, 2)])
def test_it_adds_imagined_events(penalty, s):
    fit = sj.CTMC({0: [1, 2]}).fit(lifetimes([1, 2, 4, 5, 8], [1, 1, 1, 0, 0]), penalty=penalty)
    events, time = np.array([3, 0]) + s, 20 + 4 * s
    rates = events / time
    np.testing.assert_allclose(fit.params.estimate, rates, rtol=1e-4)
    np.testing.assert_allclose(fit.params.se, events**0.5 / time, rtol=1e-3)
    assert fit.loglik == pytest.approx(3 * np.log(rates[0]) - 20 * rates.sum(), abs=1e-3)
    steps = sj.DTMC(2).fit([0] * 5 + [1] * 4, penalty=penalty).model.transition_matrix(1)
    counts = np.array([[4, 1], [0, 3]]) + s
    np.testing.assert_allclose(steps, counts / counts.sum(axis=1, keepdims=True), rtol=1e-4)


def test_a_runaway_effect_is_held_whatever_the_units_and_the_origin():
    def effect(time, size, origin):
        x = origin + size * np.array([0, 0, 0, 1, 1])
        panel = lifetimes(time * np.array([1, 2, 4, 5, 8]), [1, 1, 1, 0, 0], x=x)
        fit = sj.CTMC({0: [1]}, covariates="~ x").fit(panel, penalty=True)
        assert not fit.status
        return fit.params.iloc[1, :2].to_numpy() * size

    assert -4 < effect(1, 1, 0)[0] < -1
    for units in ((1e6, 1e-6, 0), (1e-6, 1e6, 3e6)):
        np.testing.assert_allclose(effect(*units), effect(1, 1, 0), rtol=1e-3)


def test_it_hardly_moves_what_the_data_determine():
    panel = panel_of(cohort(1_000, seed=1))
    plain, held = (sj.CTMC(MOVES).fit(panel, penalty=penalty) for penalty in (False, True))
    assert ((held.params.estimate - plain.params.estimate).abs() < 0.15 * plain.params.se).all()
    with pytest.raises(sj.ModelError, match="without penalty="):
        sj.likelihood_ratio_test(plain, held)


@pytest.mark.parametrize("chain", [sj.CTMC, sj.DTMC])
def test_its_gradient_matches_differences(chain):
    rng = np.random.default_rng(3)
    table = {"n": rng.poisson(2, 60), "c": rng.integers(3, size=60), "x": rng.normal(2, 3, 60)}
    panel = sj.Panel(table, outcome=["n", "c"])
    emissions = [sj.Poisson(covariates="~ x"), sj.Categorical(covariates="~ x")]
    fit = sj.HMM(chain(2, covariates="~ x"), emissions).fit(panel, n_starts=1, penalty=True)
    assert fit.converged
    likelihood, values = fit.model.bound(panel)
    penalty, steps = Penalty(likelihood, 0.7), 1e-6 * np.diag(np.abs(values))
    slopes = [(penalty(values + h).loglik - penalty(values - h).loglik) / h.sum() for h in steps]
    np.testing.assert_allclose(2 * penalty(values).gradient, slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("penalty", [-1, np.nan, "weak"])
def test_a_bad_strength_is_refused(penalty):
    with pytest.raises(sj.ModelError, match="penalty must be"):
        sj.DTMC(2).fit([0, 1, 1, 0], penalty=penalty)


def test_too_many_parameters_are_refused_at_once():
    y = np.random.default_rng(0).integers(60, size=2_000)
    for ask in (lambda: sj.DTMC(60).fit(y, penalty=True), sj.DTMC(60).fit(y).profile):
        with pytest.raises(sj.ModelError, match="3,000"):
            ask()
