import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from check_cases import RATES, cohort, panel_of

STAY = np.array([[0.9, 0.1], [0.2, 0.8]])


def at_given_values(model, data):
    return model.fit(data, max_iter=0, tol=0)


def assert_white(z):
    z = np.asarray(z)[~np.isnan(z)]
    assert stats.kstest(z, "norm").pvalue > 1e-3
    assert abs(np.corrcoef(z[1:], z[:-1])[0, 1]) < 3.5 / len(z) ** 0.5


def states(n, rng):
    path = [0]
    for u in rng.random(n - 1):
        path.append(int(u > STAY[path[-1], 0]))
    return np.array(path)


def test_they_are_the_quantiles_of_a_plain_forward_recursion():
    y, law, expected = [0.3, np.nan, 2.5, -30.0, 1.0], np.array([0.6, 0.4]), []
    for value in y:
        expected.append(stats.norm.ppf(law @ stats.norm.cdf(value, [0, 2], [1, 1.5])))
        law = law * (1 if np.isnan(value) else stats.norm.pdf(value, [0, 2], [1, 1.5]))
        law = law / law.sum() @ STAY
    model = sj.HMM(sj.DTMC(STAY, initial=[0.6, 0.4]), sj.Normal([0, 2], [1, 1.5]))
    np.testing.assert_allclose(at_given_values(model, y).residuals()["y"], expected, rtol=1e-6)


def test_each_family_gives_white_noise():
    rng = np.random.default_rng(1)
    path, x = states(4_000, rng), rng.normal(size=4_000)
    table = {
        "count": rng.poisson(np.exp(0.5 * x) * np.where(path, 4, 0.5)),
        "word": np.where(rng.random(len(path)) < np.where(path, 0.8, 0.3), "hot", "cold"),
        "size": rng.gamma(3, np.where(path, 2, 1)),
        "x": x,
    }
    emissions = [sj.Poisson(covariates="~ x"), sj.Categorical(), sj.Gamma()]
    fit = sj.HMM(sj.DTMC(2), emissions).fit(sj.Panel(table, outcome=["count", "word", "size"]))
    for _, column in fit.residuals().items():
        assert_white(column)
    assert fit.residuals(seed=1).equals(fit.residuals(seed=1))
    assert (fit.residuals(seed=1) != fit.residuals(seed=2)).all().tolist() == [True, True, False]


def test_correlated_outcomes_give_white_noise_and_too_few_states_do_not():
    rng = np.random.default_rng(2)
    y = rng.multivariate_normal([0, 0], [[1, 1], [1, 4]], 3_000) + 3 * states(3_000, rng)[:, None]
    for _, column in sj.HMM(sj.DTMC(2), sj.MultivariateNormal()).fit(y).residuals().items():
        assert_white(column)
    assert sj.HMM(sj.DTMC(1), sj.MultivariateNormal()).fit(y).residuals()["y1"].autocorr() > 0.3


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("hidden", [False, True])
def test_a_shuffled_study_with_deaths_gives_white_noise_in_its_own_order(exact, hidden):
    table = cohort(3_000, seed=3, exact=exact, hidden=hidden).sample(frac=1, random_state=0)
    model = sj.CTMC(RATES, initial={1: 1})
    if hidden:
        model = sj.HMM(model, {1: sj.Normal(0, 1), 2: sj.Normal(2, 1), 3: sj.Constant(99)})
    z = at_given_values(model, panel_of(table, exact)).residuals()["y"]
    assert z.index.equals(table.index)
    blank = (table["y"].isin([3, 99]) & exact) | ((table["time"] == 0) & (not hidden))
    assert z.isna().equals(blank)
    assert_white(z[table.sort_values(["id", "time"]).index])


@pytest.mark.parametrize("discrete", [False, True])
def test_continuous_observation_gives_the_residuals_of_waiting_times(discrete):
    rng = np.random.default_rng(4)
    ends = rng.geometric(0.3, 4_000) if discrete else rng.exponential(3.0, 4_000)
    rows = [(i, 0, 0) for i in range(len(ends))]
    rows += [(i, min(end, 4), int(end <= 4)) for i, end in enumerate(ends)]
    panel = sj.Panel(pd.DataFrame(rows, columns=[*"ity"]), "i", "t", "y", exact=True)
    assert_white((sj.DTMC if discrete else sj.CTMC)({0: [1]}).fit(panel).residuals()["y"])
