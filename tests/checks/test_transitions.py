import numpy as np
import pytest
from scipy import stats

import sojourn as sj
from check_cases import MOVES, RATES, cohort, lifetimes, panel_of


def totals(test):
    return test.table.groupby(["from", "to"])[["observed", "expected"]].sum()


def test_the_table_holds_the_counts_and_the_sums_of_their_chances():
    table = cohort(100, seed=1, exact=False).sort_values(["id", "time"])
    fit = sj.CTMC(MOVES).fit(panel_of(table, exact=False))
    steps = table.assign(gap=table.groupby("id").time.diff(), was=table.y.shift()).dropna()
    origins, targets = (np.eye(3)[steps[name].to_numpy(int) - 1] for name in ("was", "y"))
    chances = np.einsum("ri,rij->ij", origins, fit.model.transition_matrix(steps.gap.to_numpy()))
    found = totals(fit.transition_test(2))
    np.testing.assert_allclose(found.observed, (origins.T @ targets)[:2].ravel())
    np.testing.assert_allclose(found.expected, chances[:2].ravel())


def test_timed_deaths_are_expected_as_often_as_they_happen():
    fit = sj.CTMC(RATES).fit(panel_of(cohort(5_000, seed=2)), max_iter=0, tol=0)
    found = totals(fit.transition_test(2))
    assert ((found.observed - found.expected).abs() < 3.5 * found.expected**0.5).all()


def test_the_p_value_is_uniform_under_the_model():
    truth = sj.DTMC([[0.8, 0.2], [0.3, 0.7]], initial=[0.5, 0.5])
    fits = [sj.DTMC(2).fit(truth.sample(np.arange(7), n=40, seed=seed)) for seed in range(80)]
    ranks = [round(4 * fit.transition_test(3, seed=100 + k).p_value) for k, fit in enumerate(fits)]
    assert stats.chisquare(np.bincount(ranks, minlength=5)[1:]).pvalue > 1e-3


@pytest.mark.parametrize(("shape", "rejected"), [(1, False), (2, True)])
def test_ageing_is_found_under_continuous_observation(shape, rejected):
    lives = np.random.default_rng(3).weibull(shape, 200)
    test = sj.CTMC({0: [1]}).fit(lifetimes(lives.clip(max=1.5), lives < 1.5)).transition_test(19)
    assert (test.p_value <= 0.05) == rejected
