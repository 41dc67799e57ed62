"""The bootstraps and the sandwich, against laws that are known exactly."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from check_cases import MOVES, cohort, lifetimes, panel_of

PATTERNS = [[0, 0, 1, 1], [0, 1, 0, 0], [1, 1, 0, 1]]


def patterns(copies, **options):
    """Thirty subjects, of whom ten have each pattern."""
    table = pd.DataFrame({"y": np.ravel(PATTERNS * copies), "n": 10 // copies})
    table["id"], table["w"] = table.index // 4, 7.0
    return sj.Panel(table, "id", outcome="y", count="n", **options)


@pytest.mark.parametrize("panel", [patterns(10), patterns(1), patterns(1, weight="w")])
def test_whole_subjects_are_drawn_with_replacement(panel):
    """With k of the third pattern among the thirty, prob[0->1] is 30 / (60 - k)."""
    drawn = 60 - 30 / sj.DTMC(2).fit(panel).bootstrap(500).replicates["prob[0->1]"]
    np.testing.assert_allclose(drawn, drawn.round(), atol=1e-6)
    found = np.bincount(drawn.round().clip(6, 14).astype(int))[6:]
    law = np.diff([0, *stats.binom.cdf(range(6, 14), 30, 1 / 3), 1])
    assert stats.chisquare(found, 500 * law).pvalue > 1e-3


def test_the_parametric_bootstrap_of_one_sequence_has_the_law_of_a_mean_and_a_variance():
    y = np.random.default_rng(0).normal(size=12)
    fit = sj.HMM(sj.DTMC(1), sj.Normal()).fit(y)
    found = fit.bootstrap(300, method="parametric").replicates
    assert stats.kstest((found["mean[0]"] - y.mean()) / y.std() * 12**0.5, "norm").pvalue > 1e-3
    assert stats.kstest(12 * found["sd[0]"] ** 2 / y.var(), stats.chi2(11).cdf).pvalue > 1e-3
    with pytest.raises(sj.DataError, match="method='parametric'"):
        fit.bootstrap()


@pytest.mark.parametrize("method", ["bootstrap", "parametric"])
@pytest.mark.parametrize("hidden", [False, True])
def test_in_a_large_study_the_errors_are_the_usual_ones(method, hidden):
    model = sj.CTMC(MOVES, initial={1: 1})
    truth = sj.CTMC({1: {2: 0.3, 3: 0.1}, 2: {1: 0.2, 3: 0.3}}, initial={1: 1})
    if hidden:
        truth = model = sj.HMM(truth, {1: sj.Normal(0, 1), 2: sj.Normal(3, 1), 3: sj.Constant(99)})
    fit = model.fit(truth.sample(np.arange(6), n=300, seed=1))
    found = fit.bootstrap(120, method=method)
    assert found.n_failed == 0
    np.testing.assert_allclose(found.params.se, fit.params.se, rtol=0.25, atol=1e-9)


def test_a_quantity_has_the_percentiles_of_its_replicates():
    fit = sj.CTMC({0: [1]}).fit(lifetimes(np.arange(1, 21), np.ones(20)))
    lives = np.sort(1 / fit.bootstrap(50, seed=3).replicates["rate[0->1]"])
    found = fit.mttf(up=[0], initial=0, method="bootstrap", n=50, seed=3, level=0.9)
    expected = [10.5, lives.std(ddof=1), lives[2], lives[-3]]
    assert [found.value, found.se, found.lower, found.upper] == pytest.approx(expected, rel=1e-5)


def test_replicates_that_fail_are_counted_and_explained():
    panel = lifetimes(np.arange(1, 11), np.ones(10), x=np.arange(10) == 4)
    with pytest.warns(sj.FitWarning, match=r"replicates failed.*x"):
        found = sj.CTMC({0: [1]}, covariates="~ x").fit(panel).bootstrap(60)
    assert 10 < found.n_failed == sum(found.failures.values()) == 60 - len(found.replicates)
    assert "failed" in found.mean_sojourn(covariates={"x": False}).notes[0]


def test_an_estimate_on_the_boundary_points_to_the_profile():
    fit = sj.CTMC({0: [1, 2]}).fit(lifetimes(np.arange(1, 11), np.ones(10)))
    assert "rate[0->2]. Use method='profile'" in fit.bootstrap(5).notes[0]


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"count": "w"}])
def test_the_sandwich_is_that_of_a_ratio_of_totals(options):
    rng = np.random.default_rng(1)
    spans, failed, w = rng.gamma(4, size=40), rng.random(40) < 0.7, rng.integers(1, 5, 40)
    panel = lifetimes(spans, failed, options, w=w)
    fit = sj.CTMC({0: [1]}).fit(panel, covariance=None if "weight" in options else "sandwich")
    w = w if options else np.ones(40)
    rate = w @ failed / (w @ spans)
    variance = (w if "count" in options else w**2) @ (failed - rate * spans) ** 2 / (w @ spans) ** 2
    assert fit.params.iloc[0, :2].tolist() == pytest.approx([rate, variance**0.5], rel=1e-4)


def test_a_loaded_fit_asks_for_its_data(tmp_path):
    panel = panel_of(cohort(40, seed=2))
    fit = sj.CTMC(MOVES).fit(panel, penalty=True)
    fit.save(tmp_path / "fit.json")
    loaded = sj.load(tmp_path / "fit.json")
    for ask in (
        lambda f, **data: f.bootstrap(5, **data).replicates,
        lambda f, **data: f.profile("rate[1->2]", **data),
        lambda f, **data: f.generator(method="parametric", n=5, **data).to_frame(),
        lambda f, **data: f.transition_test(5, **data).simulated,
        lambda f, **data: f.subject_logliks(**data),
        lambda f, **data: sj.compare([f], folds=2, **data),
    ):
        with pytest.raises(sj.DataError, match="data="):
            ask(loaded)
        np.testing.assert_array_equal(ask(loaded, data=panel), ask(fit))
    assert "cv_loglik" not in sj.compare([loaded])
