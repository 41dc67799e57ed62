"""The ways of writing a model down, and the names of its parameters."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

LAM, MU = sj.Rate("lam", 0.1), sj.Rate("mu", 0.2)
MOVES = {1: [2, 3], 2: [1, 3]}
GENERATOR = np.array([[-0.3, 0.2, 0.1], [0.2, -0.4, 0.2], [0, 0, 0]])
LABELLED = pd.DataFrame(GENERATOR, index=[1, 2, 3], columns=[1, 2, 3])
STATES = {"states": [1, 2, 3]}


@pytest.fixture(scope="module")
def table():
    table = sj.CTMC(LABELLED).sample(8, n=120, seed=1).to_frame()
    rng = np.random.default_rng(1)
    return table.assign(
        sex=table.subject % 2,
        ward=np.where(table.subject % 3, "a", "b"),
        heat=rng.normal(3 * table.state),
        alarms=rng.poisson(3 * table.state),
    )


@pytest.fixture(scope="module")
def visits(table):
    return sj.Panel(table, "subject", "time", "state")


def rates(a, b):
    return [[0, 2 * a, a], [b, 0, b], [0, 0, 0]]


@pytest.mark.parametrize(
    "build",
    [
        lambda: sj.CTMC({1: {2: 0.2, 3: 0.1}, 2: {1: 0.2, 3: 0.2}}),
        lambda: sj.CTMC({(1, 2): 0.2, (1, 3): 0.1, (2, 1): 0.2, (2, 3): 0.2}),
        lambda: sj.CTMC({1: {2: LAM + LAM, 3: LAM}, 2: {1: MU, 3: 4 * MU / 4}, 3: {1: 0 * MU}}),
        lambda: sj.CTMC(GENERATOR, **STATES),
        lambda: sj.CTMC(GENERATOR.clip(min=0), states=np.arange(1, 4)),
        lambda: sj.CTMC(LABELLED[[3, 1, 2]]),
        lambda: sj.CTMC(LABELLED.to_dict("index")),
        lambda: sj.CTMC(rates(LAM, MU), **STATES),
        lambda: sj.CTMC(MOVES).with_values({"rate": 0.2, "rate[1->3]": 0.1}),
        lambda: sj.CTMC.from_function(rates, {"b": 0.2, "a": 0.1}, **STATES),
        lambda: sj.CTMC.from_function(rates, [0.1, 0.2], **STATES),
        lambda: sj.CTMC.from_function(lambda t: rates(*t), [0.1, 0.2], **STATES),
        lambda: sj.CTMC.from_function(lambda t: rates(t, 2 * t), 0.1, **STATES),
        lambda: sj.CTMC.from_function(
            lambda t: rates(**t), pd.Series({"a": 0.1, "b": 0.2}), **STATES
        ),
    ],
)
def test_spellings_of_one_generator(build):
    assert build().states == (1, 2, 3)
    np.testing.assert_allclose(build().generator(), GENERATOR)


def test_states_are_the_keys_and_then_the_targets():
    assert sj.CTMC({"b": ["z", "a"], "a": "y"}).states == ("b", "a", "z", "y")
    assert sj.CTMC(MOVES, states=[3, 2, 1]).states == (3, 2, 1)


def test_a_discrete_chain_may_stay_put_unless_a_zero_says_not():
    assert sj.DTMC({1: {2: 0.25}}).values == {
        "prob[1->1]": 0.75,
        "prob[1->2]": 0.25,
        "prob[2->2]": 1,
    }
    fit = sj.DTMC({0: {1: 1}, 1: [0]}).fit([0, 0, 1, 1, 0])
    assert fit.model.values["prob[0->0]"] == 0.5
    assert "prob[0->0]" not in sj.DTMC({0: {0: 0, 1: 1}, 1: [0]}).values
    assert "prob[0->0]" not in sj.DTMC([[0, 1], [0.5, 0.5]]).values


@pytest.mark.parametrize(
    ("chain", "data", "states"),
    [
        (sj.DTMC(2), [1, 1, 2, 1], (1, 2)),
        (sj.DTMC(np.int64(2)), ["up", "up", "down", "up"], ("down", "up")),
        (sj.DTMC(2, initial="stationary"), [5, 7, 7, 5], (5, 7)),
        (sj.DTMC([[0.5, 0.5], [0.1, 0.9]], initial=[1, 0]), [1, 1, 2, 1], (1, 2)),
        (sj.DTMC.progressive(3), [1, 1, 3, 3], (1, 2, 3)),
        (sj.DTMC.progressive(3), [1, 1, 2, 2], (0, 1, 2)),
        (sj.CTMC(2).tie("rate"), [1, 1, 1, 2, 2, 2], (1, 2)),
        (sj.DTMC.progressive(2), ["a", "a", "b"], None),
        (sj.DTMC(2, initial=[1, 0]), ["a", "a", "b"], None),
        (sj.DTMC(2, initial={1: 1}), [1, 1, 2, 1], None),
        (sj.DTMC(2).fix({"prob[1->0]": 0.5}), [1, 1, 2, 1], None),
    ],
)
@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
def test_numbered_states_take_the_labels_of_the_data_where_that_is_safe(chain, data, states):
    if states is None:
        with pytest.raises(sj.DataError, match="states="):
            chain.fit(data)
    else:
        assert chain.fit(data).model.states == states


@pytest.mark.parametrize(
    ("middle", "closed"), [([0, 1, 1, 1], True), ([0, None, 1, 1], False), ([0, 1, 1, 9], False)]
)
def test_counts_give_the_fit_if_only_the_ends_are_blank(middle, closed):
    rows = [[0, 0, 1, 2], [None, 0, 1, None], middle, [1, 1, 2, None], [None] * 4]
    panel = sj.Panel.from_arrays(rows, censored={9: [0, 1]})
    chain = sj.DTMC({0: [1], 1: [2]})
    fit = chain.fit(panel)
    assert (fit.n_iter == 0) == closed
    assert fit.loglik == pytest.approx(chain.fit(panel, method="bfgs").loglik, abs=1e-7)


def test_parameter_names(table):
    chain = sj.CTMC({1: {2: None, 3: LAM}}, covariates={(1, 2): "~ sex", (1, 3): None}, breaks=[5])
    model = sj.HMM(chain, [sj.Normal(covariates="~ ward"), sj.Misclassified({1: [2]})])
    panel = sj.Panel(table, "subject", "time", ["heat", "state"])
    assert model.resolved(panel)[0].places.keys() >= {
        *("rate[1->2]", "lam", "rate[1->2]:sex", "rate[1->2]:after[5]", "initial[2]"),
        *("heat.mean[1]", "heat.sd[1]", "heat.mean[1]:ward[T.b]", "state.emit[1->2]"),
    }


def test_a_factor_is_a_group(visits):
    plain, by_ward = sj.CTMC(MOVES), sj.CTMC(MOVES, covariates="~ ward")
    assert by_ward.fix("ward").fit(visits).loglik == pytest.approx(plain.fit(visits).loglik)
    effects = by_ward.tie("ward").fit(visits).params.estimate.filter(like="ward")
    assert (len(effects), effects.nunique()) == (4, 1)


def test_a_tie_takes_the_value_given_last():
    a, b = "prob[0->1]", "prob[1->0]"
    chain = sj.DTMC(2).with_values({a: 0.1, "prob[0->0]": 0.9, b: 0.3, "prob[1->1]": 0.7})
    for model, value in [
        (chain.tie(a, b), 0.2),
        (chain.tie(a, b).with_values({b: 0.4}), 0.4),
        (chain.fix(a).tie(a, b), 0.1),
    ]:
        np.testing.assert_allclose(model.transition_matrix(1)[[0, 1], [1, 0]], value)


def test_values_by_state_may_be_fixed(table):
    model = sj.HMM(sj.CTMC(2), sj.Normal()).fix({"initial": [0.7, 0.3], "mean": {1: 9}})
    values = model.fit(sj.Panel(table, "subject", "time", "heat")).model.values
    assert (values["initial[0]"], values["mean[1]"]) == pytest.approx((0.7, 9))
    assert 3 < values["mean[0]"] < 6


def test_a_fixed_initial_law_may_repeat_its_structural_zeros():
    model = sj.HMM(sj.DTMC(3, initial=[0.5, 0.5, 0]), sj.Normal()).fix({"initial": [0.2, 0.8, 0]})
    assert model.values["initial[1]"] == 0.8


def test_a_model_keeps_its_own_copy_of_its_values():
    mean = np.array([0.0, 1.0])
    model = sj.HMM(sj.DTMC([[0.5, 0.5]] * 2, initial=0), sj.Normal(mean, 1))
    mean[0] = 99
    assert model.loglik([0.0]) == pytest.approx(-np.log(2 * np.pi) / 2)


def test_names_of_columns_wait_for_the_data(table):
    model = sj.HMM(sj.CTMC(2), sj.Normal()).fix({"heat.mean[0]": 3}).tie("rate")
    fit = model.fit(sj.Panel(table, "subject", "time", ["heat", "alarms"]))
    assert fit.model.values["heat.mean[0]"] == 3


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (lambda a, b, c, d, e: [[0, a, b], [c, 0, d], [e, 0, 0]], [1.0] * 5),
        (lambda t: [[0, 1 / t[0], t[1] ** 0.5], [t[2], 0, t[3]], [0, 0, 0]], [1.0] * 4),
        (
            lambda a, b, c, d, p: [[0, a, b], [c * p, 0, d], [1 - p, 0, 0]],
            [1, 1, 1, 1, 0.5],
        ),
        (lambda t: np.exp(t).take([[0, 0, 1], [2, 0, 3], [0, 0, 0]]) * (GENERATOR > 0), [0.0] * 4),
    ],
    ids=["a rate of 0", "undefined below 0", "a probability of 1", "unbounded"],
)
@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
def test_a_function_reaches_the_optimum_of_free_rates(visits, function, start):
    fit, free = sj.CTMC.from_function(function, start).fit(visits), sj.CTMC(MOVES).fit(visits)
    assert fit.converged
    assert fit.loglik == pytest.approx(free.loglik, abs=1e-5)
    np.testing.assert_allclose(fit.generator().se[:2], free.generator().se[:2], rtol=1e-2)


@pytest.mark.parametrize(
    ("back", "start"),
    [
        (lambda t: [t[0] - t[4], 0, 0], [0.5]),
        (lambda t: [t[0] ** 2 - t[4], 0, 0], [-3]),
        (lambda t: [t[4] + 1, t[5] - t[3], 0], [1, 3]),
    ],
)
def test_a_function_follows_an_edge_at_which_a_rate_vanishes(visits, back, start):
    def generator(t):
        return [[0, t[0], t[1]], [t[2], 0, t[3]], back(t)]

    fit = sj.CTMC.from_function(generator, [1] * 4 + start).fit(visits)
    assert fit.converged
    assert fit.loglik == pytest.approx(sj.CTMC(MOVES).fit(visits).loglik, abs=1e-4)


def test_a_small_parameter_of_a_function_is_not_on_the_boundary():
    panel = sj.CTMC([[0, 1e-9], [1e4, 0]]).simulate(5, jumps=200, seed=1).observe(exact=True)
    fit = sj.CTMC.from_function(lambda a, b: [[0, a], [b, 0]], [1e-7, 1e3]).fit(panel)
    np.testing.assert_allclose(fit.params, sj.CTMC(2).fit(panel).params, rtol=1e-4)


@pytest.mark.parametrize(
    "errors",
    [{1: [2]}, {1: np.int64(2)}, {1: np.array([1, 2])}, {1: {2: 0.1}}, np.diag([0.1, 0], 1)],
)
def test_spellings_of_misclassification(errors):
    names = sj.HMM(sj.CTMC(MOVES), sj.Misclassified(errors)).parameter_names
    assert names[-4:] == ("emit[1->1]", "emit[1->2]", "emit[2->2]", "emit[3->3]")


def test_one_covariance_serves_for_all_states():
    values = sj.HMM(sj.DTMC(3), sj.MultivariateNormal(cov=[[4, 1], [1, 1]])).values
    assert [values[f"corr[{state}](y1,y2)"] for state in range(3)] == [0.5] * 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sj.CTMC({1: [1, 2]}), r"rate\[1->1\] is not a move"),
        (lambda: sj.CTMC({1: {1: -1, 2: 2}}), r"rate\[1->1\] is not a move"),
        (lambda: sj.CTMC({1: {2: -1}}), r"rate\[1->2\] must not be negative"),
        (lambda: sj.CTMC({1: {2: LAM + MU}}), "from_function"),
        (lambda: sj.CTMC({1: {2: LAM}, 2: {1: sj.Rate("lam", 5)}}), "two different values"),
        (lambda: sj.CTMC(GENERATOR.T), "transpose"),
        (lambda: sj.CTMC([[0.9, 0.1], [0.2, 0.8]]), "use a DTMC"),
        (lambda: sj.DTMC([[0.9, 0.2], [0.1, 0.8]]), "transpose"),
        (lambda: sj.DTMC([[0.333] * 3] * 3), r"sums to 0.999.$"),
        (lambda: sj.DTMC({1: {2: LAM}}), "only a CTMC"),
        (lambda: sj.CTMC(MOVES, covariates={(3, 1): "~ x"}), "does not allow"),
        (lambda: sj.CTMC(MOVES, initial=[1, 1, 0]), "sum to 1"),
        (lambda: sj.CTMC(MOVES, breaks=[np.datetime64("2020-01-01", "ns")]), "time_origin"),
        (lambda: sj.CTMC(MOVES).generator(), "Fit it first"),
        (lambda: sj.CTMC(MOVES).fix("rate[1-2]"), r"Did you mean 'rate\[1->2\]'"),
        (lambda: sj.CTMC.from_function(lambda t: t[0], {"a": 1}), "as one dict"),
        (lambda: sj.HMM(sj.CTMC(2), {0: sj.Normal()}), "leaves out the states 1"),
        (lambda: sj.HMM(sj.CTMC(2), {"heat": sj.Normal()}), "use a list"),
        (lambda: sj.HMM(sj.CTMC(2), sj.Normal([1, 2, 3])), "each of the 2 states"),
        (lambda: sj.HMM(sj.CTMC(2), sj.Normal()).tie("mean[0]", "sd[0]"), "different ranges"),
        (lambda: sj.Categorical(categories=3), "list of labels"),
        (lambda: sj.Constant(None), "write None"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises(sj.ModelError, match=message):
        build()


def test_values_may_be_a_column_of_params():
    fit = sj.CTMC(2).fit([0, 0, 0, 1, 1, 1, 1, 0, 0, 0])
    estimates = fit.params["estimate"]
    assert sj.CTMC(2).with_values(estimates).values == fit.model.values
    assert sj.CTMC(2).fix(estimates[:1]).values["rate[0->1]"] == estimates.iloc[0]
    with pytest.raises(sj.ModelError, match="number or an array, not dict"):
        fit.estimate(lambda model: model.values)
