"""Profile limits against closed forms, and against a search written with SciPy alone."""

import numpy as np
import pytest
from scipy import linalg, optimize, stats

import msm_cases
import sojourn as sj
from check_cases import MOVES, cohort, lifetimes, panel_of

CRITICAL = stats.chi2.ppf(0.95, 1)

pytestmark = pytest.mark.filterwarnings("error")


def roots(deviance, low, best, high, critical=CRITICAL):
    return [optimize.brentq(lambda x: deviance(x) - critical, best, end) for end in (low, high)]


def limits(estimate):
    return [estimate.lower, estimate.upper]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("level", [0.8, 0.99])
def test_three_failures(level, unit):
    fit = sj.CTMC({0: [1]}).fit(lifetimes(np.array([1, 2, 4, 5, 8]) * unit, [1, 1, 1, 0, 0]))
    critical = stats.chi2.ppf(level, 1)
    rates = roots(lambda r: 2 * (20 * r - 3 - 3 * np.log(20 * r / 3)), 1e-9, 0.15, 9, critical)
    rates = np.array(rates) / unit
    np.testing.assert_allclose(limits(fit.profile(level=level).iloc[0]), rates, rtol=1e-4)
    mttf = fit.mttf(up=[0], initial=0, method="profile", level=level)
    np.testing.assert_allclose(limits(mttf), 1 / rates[::-1], rtol=1e-4)
    alive = fit.reliability(2 * unit, up=[0], initial=0, method="profile", level=level)
    np.testing.assert_allclose(limits(alive), np.exp(-2 * unit * rates[::-1]), rtol=1e-4)


def test_a_move_that_was_never_seen_has_an_upper_limit():
    fit = sj.CTMC({0: [1, 2]}).fit(lifetimes([1, 2, 4, 5, 8], [1, 1, 1, 0, 0]))
    assert limits(fit.profile("rate[0->2]").iloc[0]) == pytest.approx([0, CRITICAL / 40], abs=1e-5)
    steps = sj.DTMC(2).fit([0] * 20 + [1] * 20)
    stay = np.exp(-CRITICAL / 38)
    assert limits(steps.profile("prob[1->1]").iloc[0]) == pytest.approx([stay, 1], abs=1e-5)
    sojourn = steps.mean_sojourn(method="profile")
    assert [sojourn.lower[1], sojourn.upper[1]] == pytest.approx([1 / (1 - stay), np.inf], 1e-4)


def test_an_effect_that_runs_away_has_one_finite_limit():
    panel = lifetimes([1, 2, 4, 5, 8], [1, 1, 1, 0, 0], x=[0, 0, 0, 1, 1])
    fit = sj.CTMC({0: [1]}, covariates="~ x").fit(panel)
    upper = np.log(7 / 13 * np.expm1(CRITICAL / 6))
    assert limits(fit.profile("x").iloc[0]) == pytest.approx([-np.inf, upper], abs=1e-3)
    ratio = np.ravel(limits(fit.hazard_ratios(method="profile")))
    assert ratio == pytest.approx([0, np.exp(upper)], abs=1e-3)


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (1e6, 1e-2)])
def test_a_normal_mean(centre, unit):
    y = centre + unit * np.random.default_rng(0).normal(size=8)
    found = sj.HMM(sj.DTMC(1), sj.Normal()).fit(y).profile("mean").iloc[0]
    reach = y.std() * np.sqrt(np.expm1(CRITICAL / 8))
    np.testing.assert_allclose(limits(found) - y.mean(), [-reach, reach], rtol=1e-3)


def test_a_function_of_several_rates_at_irregular_visits():
    table = cohort(40, seed=1, exact=False).sort_values(["id", "time"])
    steps = table.assign(gap=table.groupby("id").time.diff(), was=table.y.shift()).dropna()
    origin, target = steps.was.to_numpy(int) - 1, steps.y.to_numpy() - 1

    def loglik(a, b, c, d):
        roots, vectors = linalg.eig([[-a - b, a, b], [c, -c - d, d], [0, 0, 0]])
        terms = vectors[origin] * np.exp(np.outer(steps.gap, roots)) * linalg.inv(vectors).T[target]
        return np.log(terms.sum(axis=1).real).sum()

    fit = sj.CTMC(MOVES).fit(panel_of(table, exact=False))
    found = fit.mean_sojourn(method="profile")
    for stay in (found.lower[1], found.upper[1]):
        best = optimize.minimize(
            lambda x, stay=stay: -loglik(x[0], x[1], x[2] / stay, (1 - x[2]) / stay),
            [0.3, 0.05, 0.3],
            bounds=[(1e-6, 0.999)] * 3,
        )
        assert 2 * (fit.loglik + best.fun) == pytest.approx(CRITICAL, abs=2e-3)
    assert found.lower[2] == found.upper[2] == np.inf


def test_each_limit_of_a_hidden_model_is_where_a_fit_with_it_fixed_is_just_rejected():
    truth = sj.HMM(sj.DTMC([[0.9, 0.1], [0.2, 0.8]], initial=[0.5, 0.5]), sj.Normal([0, 3], 1))
    panel = truth.sample(np.arange(10), n=15, seed=2)
    fit = truth.tie("sd").fit(panel)
    for name, row in fit.profile().iterrows():
        for limit in limits(row):
            held = fit.model.fix({name: limit}).fit(panel)
            assert 2 * (fit.loglik - held.loglik) == pytest.approx(CRITICAL, abs=2e-3)


def test_what_is_fixed_stays_and_what_is_unknown_may_be_anything():
    chain = sj.CTMC({0: [1], 1: [0], 2: [0]}).fix({"rate[1->0]": 0.5})
    found = chain.fit([0, 0, 1, 1, 1, 0, 0, 0, 1]).profile()
    assert limits(found.loc["rate[1->0]"]) == [0.5, 0.5]
    assert limits(found.loc["rate[2->0]"]) == [0, np.inf]


def test_a_quantity_in_whole_steps_is_not_given_an_interval_of_no_width():
    fit = sj.DTMC(2).fit(([0] * 7 + [1]) * 3)
    found = fit.remaining_life([1, 0], up=[0]).quantile(0.5, method="profile")
    assert np.isnan(limits(found)).all()
    assert "moves in steps" in found.notes[0]


def test_a_fit_that_is_not_the_optimum_is_exposed():
    fit = sj.CTMC({0: {1: 0.05}}).fit(lifetimes([1, 2, 4], [1, 1, 1]), max_iter=0, tol=0)
    with pytest.warns(sj.FitWarning, match="not the best optimum"):
        fit.profile()


def test_refusals():
    panel = panel_of(cohort(30, seed=1))
    with pytest.raises(sj.ModelError, match="bootstrap"):
        sj.CTMC(MOVES).fit(panel, covariance="sandwich").profile()
    fit = sj.CTMC(MOVES).fit(panel)
    with pytest.raises(sj.ModelError, match="takes n="):
        fit.mean_sojourn(method="profile", n=10)
    with pytest.raises(sj.ModelError, match="Did you mean"):
        fit.profile("rate[1>2]")


def test_a_profile_that_levels_off_just_past_the_limit(shared):
    known = msm_cases.reference(shared, "c")
    model, name = msm_cases.model(known, "c"), "rate[2->4]:sex"
    fit = model.fit(msm_cases.panel(msm_cases.frame(shared, "c"), known, "c"))
    lower, upper = limits(fit.profile(name).iloc[0])
    assert lower == -np.inf
    held = model.fix({name: upper}).fit(fit.data)
    assert 2 * (fit.loglik - held.loglik) == pytest.approx(CRITICAL, abs=0.01)


def test_it_covers_at_its_level_when_failures_are_few():
    lives = np.random.default_rng(5).exponential(size=(150, 5))
    fits = (sj.CTMC({0: [1]}).fit(lifetimes(own, np.ones(5))) for own in lives)
    lower, upper = np.transpose([limits(fit.profile(level=0.8).iloc[0]) for fit in fits])
    assert stats.binomtest(int(((lower < 1) & (upper > 1)).sum()), 150, 0.8).pvalue > 0.01
