"""The default search finds the best optimum, the same each time, and heeds given values."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from fitting_cases import TWO_NORMALS, panel_of, signal, visits
from optimum_cases import four_normal_states, random_problem

EVEN = [[0.5, 0.5], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("build", "seed"),
    [(four_normal_states, seed) for seed in range(4)]
    + [(random_problem, seed) for seed in (2, 3, 6, 11, 19, 20)],
)
def test_the_default_fit_is_as_good_as_em_from_the_truth(build, seed):
    problem = build(seed)
    fit = problem.blank.fit(problem.panel)
    assert fit.converged
    assert fit.loglik >= problem.target()
    assert 1 <= fit.n_reached <= fit.n_starts


@pytest.mark.parametrize(
    ("family", "means", "slope"), [(sj.Normal, [0, 2.5, 5], 20), (sj.Poisson, [3, 8, 20], 1.5)]
)
def test_a_strong_covariate_is_not_mistaken_for_the_states(family, means, slope):
    chain = sj.DTMC(np.where(np.eye(3), 0.8, 0.1), initial=[1 / 3] * 3)
    given = {"sd": 1} if family is sj.Normal else {}
    truth = sj.HMM(chain, family(means, covariates="~ x", **given)).with_values({"x": slope})
    panel = truth.sample(15, covariates={"x": np.random.default_rng(0).normal(size=40)}, seed=0)
    fit = sj.HMM(sj.DTMC(3), family(covariates="~ x")).fit(panel)
    assert fit.loglik == pytest.approx(truth.fit(panel).loglik)


def test_starts_are_ranked_with_their_spreads_tied(shared):
    y = pd.read_csv(shared / "data" / "geyser.csv")["duration"].to_numpy()
    model = sj.HMM(sj.DTMC(4), sj.Normal()).tie("sd")
    assert model.fit(y).loglik == pytest.approx(model.fit(y, "bfgs", n_starts=12).loglik)


def test_em_keeps_tied_rates_equal():
    chain, panel = sj.CTMC(2).tie("rate"), panel_of(visits(60))
    expected = chain.fit(panel).model.values
    assert chain.fit(panel, "em").model.values == pytest.approx(expected, rel=1e-4)


def test_a_fit_repeats_and_sorts_its_states():
    model, y = sj.HMM(sj.CTMC(3), sj.Normal()), -signal(200)
    first = model.fit(y)
    assert model.fit(y).model.values == first.model.values
    assert first.params.estimate.filter(like="mean").is_monotonic_increasing
    pd.testing.assert_frame_equal(
        TWO_NORMALS.fit(y, seed=1).params.tail(4), TWO_NORMALS.fit(y).params.tail(4), rtol=1e-4
    )


def test_an_executor_gives_the_serial_result():
    problem = four_normal_states(0)
    with ThreadPoolExecutor(2) as pool:
        shared = problem.blank.fit(problem.panel, executor=pool)
    assert shared.model.values == problem.blank.fit(problem.panel).model.values


@pytest.mark.parametrize("sign", [1, -1])
def test_states_that_the_chain_tells_apart_are_tried_in_both_orders(sign):
    rng = np.random.default_rng(0)
    lives = [sign * 3 * (np.arange(20) > rng.integers(3, 17)) for _ in range(20)]
    model = sj.HMM(sj.CTMC({"new": ["worn"]}, initial="new"), sj.Normal())
    values = model.fit([life + rng.normal(size=20) for life in lives]).model.values
    assert [values["mean[new]"], values["mean[worn]"]] == pytest.approx([0, 3 * sign], abs=0.3)


@pytest.mark.parametrize(
    ("moves", "means"),
    [
        ({k: [(k + 1) % 4] for k in range(4)}, [3, 6, 0, 9]),
        ({k: [(k + 1) % 6] for k in range(6)}, [15, 9, 0, 6, 12, 3]),
        ({0: [1], 1: [0, 2], 2: [1, 3], 3: [2]}, [6, 0, 3, 9]),
        ({k: [k + 1] for k in range(4)}, [6, 12, 0, 3, 9]),
    ],
)
def test_means_need_not_be_monotone_along_the_chain(moves, means):
    rates = {state: dict.fromkeys(targets, 0.2) for state, targets in moves.items()}
    truth = sj.HMM(sj.CTMC(rates, initial=0), sj.Normal(means, 1))
    panel = truth.sample(60, n=20, seed=1)
    fit = sj.HMM(sj.CTMC(moves, initial=0), sj.Normal()).fit(panel)
    assert fit.loglik > truth.fit(panel).loglik - 0.1


@pytest.mark.parametrize("seed", [0, 2])
def test_rare_down_states_are_found_beside_a_common_one(seed):
    fails, mends = sj.Rate("fails"), sj.Rate("mends")
    plant = sj.CTMC({2: {1: 2 * fails}, 1: {2: mends, 0: fails}, 0: {1: 2 * mends}}, initial=2)
    truth = sj.HMM(plant.with_values({"fails": 0.02, "mends": 0.3}), sj.Normal([10, 5, 0], 2))
    panel = truth.sample(3_000, seed=seed)
    fit = sj.HMM(plant, sj.Normal()).tie("sd").fit(panel)
    assert fit.loglik > truth.tie("sd").fit(panel).loglik - 0.1


def test_a_restless_chain_seen_every_few_steps_is_not_taken_for_a_sticky_one():
    truth = sj.DTMC([[0.1, 0.9], [0.8, 0.2]], initial=0)
    panel = truth.sample([0, 2, 4, 6, 9], n=300, seed=0)
    assert sj.DTMC(2).fit(panel).loglik == pytest.approx(truth.fit(panel).loglik)


def test_lung_function_is_not_fitted_upside_down(shared):
    panel = sj.Panel(pd.read_csv(shared / "data" / "fev.csv"), "ptnum", "days", "fev", exact=[3])
    chain = sj.CTMC({1: [2, 3], 2: [3]}, initial={1: 1})
    fit = sj.HMM(chain, {1: sj.Normal(), 2: sj.Normal(), 3: sj.Constant(999)}).fit(panel)
    given = sj.HMM(chain, {1: sj.Normal(100, 16), 2: sj.Normal(54, 18), 3: sj.Constant(999)})
    assert fit.loglik == pytest.approx(given.fit(panel).loglik, abs=1e-4)


def test_a_wide_state_between_two_narrow_ones_is_found(shared):
    """Most starts from clusters end 12 lower on the geyser's eruptions."""
    y = pd.read_csv(shared / "data" / "geyser.csv")["duration"].to_numpy()
    model = sj.HMM(sj.DTMC(3), sj.Normal())
    assert model.fit(y).loglik == pytest.approx(model.fit(y, n_starts=60, seed=9).loglik)


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
def test_given_values_are_the_start_and_keep_their_states():
    model = sj.HMM(sj.DTMC([[0.8, 0.2], [0.3, 0.7]], initial=[0.4, 0.6]), sj.Normal([4, -1], 2))
    assert model.fit(signal(), max_iter=0).model.values == pytest.approx(model.values)
    for given in (model, sj.HMM(sj.DTMC(2), sj.Normal([4, -1]))):
        values = given.fit(signal()).model.values
        assert values["mean[0]"] > values["mean[1]"]
    assert model.fit(signal()).n_starts == 1


def test_a_fitted_model_goes_on_from_its_estimates():
    fit = TWO_NORMALS.fit(signal())
    again = fit.model.fit(signal())
    assert (again.n_starts, again.loglik) == (1, pytest.approx(fit.loglik))
    assert again.n_iter < fit.n_iter


@pytest.mark.parametrize("rate", [1e-9, 1e4])
def test_starting_rates_in_the_wrong_unit_do_no_harm(rate):
    frame = visits(60)
    chain, blank = sj.CTMC([[0, rate], [rate, 0]]), sj.CTMC(2)
    assert chain.fit(panel_of(frame)).loglik == pytest.approx(blank.fit(panel_of(frame)).loglik)
    ours, best = (sj.HMM(c, sj.Normal()).fit(panel_of(frame, "y")) for c in (chain, blank))
    assert ours.loglik == pytest.approx(best.loglik)


def test_starting_values_at_which_the_likelihood_underflows_do_no_harm():
    panel = sj.Panel.from_arrays([0, 0, 1], times=[0, 1, 2])
    assert sj.CTMC({0: {1: 1e30}}).fit(panel).loglik == pytest.approx(np.log(1 / 4))


@pytest.mark.parametrize("means", [[1, 1], [100, 1]])
def test_twin_or_stray_starting_means_do_no_harm(means):
    fit = sj.HMM(sj.DTMC(EVEN), sj.Normal(means, 1)).fit(signal())
    assert fit.loglik == pytest.approx(TWO_NORMALS.fit(signal()).loglik)
    assert means[0] == 1 or fit.model.values["mean[0]"] > fit.model.values["mean[1]"]


def test_a_chance_that_is_0_only_by_accident_is_not_structural():
    assert sj.DTMC({1: {2: 0.5, 3: 0.5}, 2: [1, 3]}).fit([1, 1, 2, 1, 3]).converged
    again = sj.DTMC(2).fit([0, 1, 1, 0, 1]).model.fit([0, 0, 1, 0])
    assert again.model.values["prob[0->0]"] == 0.5


def test_plain_em_takes_exactly_its_steps_however_it_is_started():
    model = sj.HMM(sj.DTMC([[0.9, 0.1], [0.2, 0.8]], initial=EVEN[0]), sj.Normal([0, 1], 1))
    stepped = model
    for _ in range(15):
        stepped = stepped.fit(signal(), "em", max_iter=1, tol=0).model
    fit = model.fit(signal(), "em", n_starts=1, max_iter=15, tol=0)
    assert fit.model.values == pytest.approx(stepped.values, rel=1e-12, abs=1e-100)
    assert TWO_NORMALS.fit(signal(1_500), "em", max_iter=15, tol=0).n_iter == 15


@pytest.mark.parametrize(
    "options",
    [
        {"method": "newton"},
        {"n_starts": 0},
        {"max_iter": 2.5},
        {"tol": -1},
        {"tol": "small"},
        {"seed": -1},
        {"seed": "one"},
        {"executor": 4},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(sj.ModelError, match=next(iter(options))):
        TWO_NORMALS.fit(signal(), **options)
