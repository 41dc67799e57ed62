"""A fit says what the data do not determine, and leaves the other intervals right."""

import numpy as np
import pytest

import sojourn as sj
from fitting_cases import TWO_NORMALS, panel_of, signal, visits

FRAME = visits()
PANEL = panel_of(FRAME)
THREE_NORMALS = sj.HMM(sj.DTMC(3), sj.Normal())


def having(fit, status):
    names = [name for name, why in fit.status.items() if why == status]
    assert fit.params.loc[names, ["se", "lower", "upper"]].isna().all(axis=None)
    return [name for name in names if not name.startswith("initial")]


def says(fit, words):
    return any(words in note for note in fit.diagnosis)


@pytest.fixture(scope="module")
def plain():
    return sj.CTMC(2).fit(PANEL)


def test_a_good_fit_has_nothing_to_say(plain):
    assert (plain.converged, plain.status, plain.diagnosis) == (True, {}, ())


def test_an_unseen_move_and_its_empty_state_leave_the_rest_alone(plain):
    fit = sj.CTMC({0: [1, 2], 1: [0], 2: [0]}).fit(PANEL)
    assert fit.converged
    assert (having(fit, "boundary"), having(fit, "no data")) == (["rate[0->2]"], ["rate[2->0]"])
    assert says(fit, "The state 2 is empty")
    np.testing.assert_allclose(fit.params.loc[plain.params.index], plain.params, rtol=1e-3)
    ours, theirs = fit.transition_matrix(1), plain.transition_matrix(1)
    np.testing.assert_allclose(ours.se[:2, :2], theirs.se, rtol=1e-3)
    assert np.isnan(ours.value[2]).any()


def test_a_function_converges_against_the_edge_of_its_range(plain):
    chain = sj.CTMC.from_function(
        lambda a, b, c: [[0, a, c], [b, 0, 0], [0, 0, 0]], {"a": 1, "b": 1, "c": 1}
    )
    fit = chain.fit(PANEL)
    assert fit.converged
    assert having(fit, "boundary") == ["c"]
    np.testing.assert_allclose(fit.params.iloc[:2, :2], plain.params.iloc[:, :2], rtol=1e-3)


def test_an_all_or_nothing_effect_leaves_the_other_group_as_if_alone():
    frame = FRAME.assign(immune=1 - FRAME.groupby("id").s.transform("max"))
    fit = sj.CTMC(2, covariates={(0, 1): "~ immune"}).fit(panel_of(frame))
    alone = sj.CTMC(2).fit(panel_of(frame[frame.immune == 0]))
    assert having(fit, "boundary") == ["rate[0->1]:immune"]
    np.testing.assert_allclose(fit.params.iloc[:2], alone.params, rtol=1e-3)
    assert fit.transition_matrix(1, covariates={"immune": 1}).value[0, 0] == pytest.approx(1)


def test_rates_too_fast_for_the_looks_still_give_their_ratio():
    y = np.tile([0, 1, 0, 0, 1], 80)
    fit = sj.CTMC(2).fit(y)
    assert having(fit, "boundary") == ["rate[0->1]", "rate[1->0]"]
    assert fit.stationary().se[0] == pytest.approx((0.4 * 0.6 / len(y)) ** 0.5, rel=0.01)


def test_only_a_product_is_determined(plain):
    chain = sj.CTMC.from_function(lambda a, b, c: [[0, a * c], [b, 0]], {"a": 1, "b": 1, "c": 2})
    fit = chain.fit(PANEL)
    assert having(fit, "not identified") == ["a", "c"]
    assert says(fit, "a, c. They can change together")
    np.testing.assert_allclose(fit.generator().se, plain.generator().se, rtol=1e-3)
    assert np.isnan(fit.estimate(lambda model: model.values["a"]).se)


def test_five_parameters_from_three_frequencies_get_no_errors():
    pairs = [np.random.default_rng(k).integers(2, size=2) for k in range(300)]
    assert sj.HMM(sj.DTMC(2), sj.Categorical()).fit(pairs).params.se.isna().all()


def test_twin_states_get_no_errors():
    fit = sj.HMM(sj.DTMC([[0.5, 0.5], [0.5, 0.5]]), sj.Normal(1, 2)).fit(signal(), n_starts=1)
    assert says(fit, "The states 0, 1 emit alike")
    assert fit.params.se.isna().all()


def test_an_empty_hidden_state_leaves_the_other_as_a_plain_sample():
    y = signal()
    fit = sj.HMM(sj.DTMC([[0.5, 0.5], [0.5, 0.5]]), sj.Normal([1, 100], 1)).fit(y, n_starts=1)
    assert says(fit, "The state 1 is empty")
    assert {"mean[1]", "sd[1]"} <= {*having(fit, "no data")}
    assert fit.params.se["mean[0]"] == pytest.approx(y.std() / len(y) ** 0.5, rel=1e-3)


@pytest.mark.parametrize("family", [sj.Normal, sj.StudentT, sj.Gamma, sj.Beta])
def test_a_constant_series_collapses_into_a_valid_model(family):
    y = np.full(30, 0.3)
    with pytest.warns(sj.FitWarning, match="collapsed"):
        fit = sj.HMM(sj.DTMC(2), family()).fit(y)
    assert having(fit, "collapsed")
    assert fit.n_iter < 200
    np.testing.assert_allclose(fit.model.smooth(y).sum(axis=1), 1)


def test_an_outlier_takes_one_state_and_spares_the_others():
    y = signal()
    with pytest.warns(sj.FitWarning, match="The state 2 has collapsed"):
        fit = THREE_NORMALS.fit(np.append(y, 1e6))
    assert having(fit, "collapsed") == ["mean[2]", "sd[2]"]
    names, clean = ["mean[0]", "mean[1]", "sd[0]", "sd[1]"], TWO_NORMALS.fit(y)
    np.testing.assert_allclose(fit.params.loc[names], clean.params.loc[names], atol=0.01)


@pytest.mark.parametrize("seed", [9, 12])
@pytest.mark.parametrize("digits", [1, 10])
def test_a_proper_optimum_beats_a_spike_with_a_higher_likelihood(seed, digits):
    y = signal(60, seed).round(digits)
    fit = THREE_NORMALS.fit(y)
    assert not having(fit, "collapsed")
    assert fit.model.smooth(y).sum(axis=0).min() > 3.5


def test_a_small_spread_that_was_fixed_has_not_collapsed():
    y = np.repeat([0.0, 1.0, 0.0], 10)
    assert not having(TWO_NORMALS.fix({"sd": 1e-3}).fit(y), "collapsed")


def test_a_far_baseline_is_not_mistaken_for_a_collapse():
    frame = FRAME[FRAME.id < 40].assign(year=lambda f: 2000 - f.x)
    fit = sj.HMM(sj.CTMC(2), sj.Gamma(covariates="~ year")).fit(panel_of(frame, "y"), n_starts=1)
    assert fit.converged
    assert not having(fit, "collapsed")


@pytest.mark.parametrize("method", ["auto", "em", "bfgs"])
def test_the_iteration_limit_is_not_convergence(method):
    with pytest.warns(sj.FitWarning, match="did not converge in 2 iterations"):
        fit = TWO_NORMALS.fit(signal(), method, max_iter=2)
    assert (fit.converged, fit.n_iter) == (False, 2)
    assert "NOT converged" in fit.summary()
    assert fit.model.fit(signal()).converged


def test_optima_that_nearly_tie_are_both_reported():
    """Three levels share two states, and the middle one can side with either."""
    y = np.repeat([-4, 0, 4.02], 50) + np.tile(np.random.default_rng(0).normal(size=50), 3)
    y[:50] = -y[100:][::-1] + 0.02
    y[50:100] = np.append(y[50:75], -y[50:75][::-1])
    fit = TWO_NORMALS.fit(y)
    ((loglik, rival),) = fit.rivals
    assert fit.loglik - 2 < loglik < fit.loglik
    assert rival.loglik(y) == pytest.approx(loglik)
    assert rival.viterbi(y)[75] != fit.model.viterbi(y)[75]
    assert says(fit, "nearly as good")


def test_a_rare_and_very_narrow_state_is_no_collapse():
    noise = np.random.default_rng(0).normal(size=1_000)
    fit = TWO_NORMALS.fit(np.where(np.arange(1_000) % 200 < 10, 500 + 1e-4 * noise, 100 * noise))
    assert not having(fit, "collapsed")
    assert fit.params.lower["sd[1]"] < 1e-4 < fit.params.upper["sd[1]"]


def test_counts_without_overdispersion_put_the_size_on_the_boundary():
    y = np.random.default_rng(0).binomial(10, 0.5, 200)
    fit, simpler = (sj.HMM(sj.DTMC(1), f()).fit(y) for f in (sj.NegativeBinomial, sj.Poisson))
    assert fit.converged
    assert having(fit, "boundary") == ["size[0]"]
    np.testing.assert_allclose(fit.params.loc[["mean[0]"]], simpler.params, rtol=1e-4)
