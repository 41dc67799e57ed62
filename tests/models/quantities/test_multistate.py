"""Occupancy, passage and rewards, against R's msm and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import sojourn as sj

STATES = [1, 2, 3, 4]


def assert_matches(value, reference):
    expected = reference["estimate"] if isinstance(reference, dict) else reference
    np.testing.assert_allclose(value, np.array(expected, dtype=float), rtol=1e-4, atol=1e-9)


def assert_derived_match(model, derived, **given):
    assert_matches(model.generator(**given), derived["qmatrix"])
    for matrix in derived["pmatrix"]:
        assert_matches(model.transition_matrix(matrix["t"], **given), matrix)
    assert_matches(model.mean_sojourn(**given)[:3], derived["sojourn"])
    assert_matches(model.next_state(**given), derived["pnext"])
    for name, t, discount in [
        ("totlos_10", 10, 0),
        ("totlos_10_discount_3pc", 10, 0.03),
        ("totlos_inf_closed_form", np.inf, 0),
        ("totlos_inf_discount_3pc_closed_form", np.inf, 0.03),
    ]:
        assert_matches(model.time_in_state(t, discount=discount, initial=1, **given), derived[name])
    for name, to in [("efpt_to_4", 4), ("efpt_to_3", [3]), ("efpt_to_3_or_4", [3, 4])]:
        assert_matches(model.passage_time(to=to, **given), derived[name])
    passage = [model.passage_probability(10, to=state, **given) for state in STATES]
    assert_matches(np.transpose(passage), derived["ppass_10"])
    visits = model.visits([10, np.inf], initial=1, **given)
    assert_matches(visits[0], derived["envisits_10"])
    assert_matches(visits[1], derived["envisits_inf"])


def read_case(shared, name):
    return json.loads((shared / f"reference/msm/{name}.json").read_text())


def test_derived_values_of_a_chain_match_msm(shared):
    case = read_case(shared, "a_cav_deathexact")
    chain = sj.CTMC(case["fit"]["q"]["estimate"], states=STATES)
    assert_derived_match(chain, case["derived"]["at"][0])


def test_derived_values_of_a_hidden_chain_match_msm(shared):
    case = read_case(shared, "e_cav_misc")
    chain = sj.CTMC(case["fit"]["q"]["estimate"], states=STATES)
    model = sj.HMM(chain, sj.Categorical(probs=case["fit"]["e"]["estimate"], categories=STATES))
    assert_derived_match(model, case["derived"]["at"][0])


def test_derived_values_with_covariates_match_msm(shared):
    case, cav = read_case(shared, "c_cav_sex"), pd.read_csv(shared / "data/cav.csv")
    values = {}
    for parameter in case["fit"]["parameters"]:
        kind, *_, move = parameter["name"].split(":")
        name = f"rate[{move.replace('-', '->')}]"
        values |= (
            {name: parameter["estimate"]} if kind == "q" else {f"{name}:sex": parameter["working"]}
        )
    chain = sj.CTMC({1: [2, 4], 2: [1, 3, 4], 3: [2, 4]}, covariates="~ sex").fix(values)
    model = chain.fit(sj.Panel(cav, "PTNUM", "years", "state", exact=[4])).model
    for derived in case["derived"]["at"]:
        assert_derived_match(model, derived, covariates=derived["covariates"])
    with pytest.raises(ValueError, match="sex"):
        model.mean_sojourn()


@pytest.fixture
def ageing():
    """Both ways out of "well" start at rate 0.1; at time 5 that to "dead" becomes 0.4."""
    chain = sj.CTMC({"well": {"ill": 0.1, "dead": 0.1}}, breaks=[5], initial={"well": 1})
    return chain.fix({"rate[well->ill]:after[5]": 0.0, "rate[well->dead]:after[5]": np.log(4)})


@pytest.mark.parametrize("since", [0, 3, 5, 8])
def test_every_quantity_honours_a_break(ageing, since):
    late = np.exp(-0.2 * max(5 - since, 0))
    stay, ill = (1 - late) / 0.2 + late / 0.5, (1 - late) / 2 + late / 5
    assert ageing.generator(since=since)[0, 2] == pytest.approx(0.1 if since < 5 else 0.4)
    assert ageing.mean_sojourn(since=since)[0] == pytest.approx(stay)
    assert ageing.mttf(up="well", since=since) == pytest.approx(stay)
    assert ageing.passage_time(to=["ill", "dead"], since=since)[0] == pytest.approx(stay)
    for law in (
        ageing.next_state(since=since)[0],
        ageing.absorption(since=since)[0],
        ageing.stationary(since=since),
        ageing.visits(since=since),
    ):
        np.testing.assert_allclose(law, [0, ill, 1 - ill], atol=1e-14)
    value = ageing.present_value(per_time={"well": 2}, per_move={("well", "ill"): -7}, since=since)
    assert value == pytest.approx(2 * stay - 7 * ill)


def test_a_stationary_start_follows_the_rates_in_force():
    chain = sj.CTMC({0: {1: 1}, 1: {0: 1}}, breaks=[5], initial="stationary")
    chain = chain.fix({"rate[0->1]:after[5]": np.log(3), "rate[1->0]:after[5]": 0})
    np.testing.assert_allclose(chain.occupancy(1), [0.5, 0.5])
    np.testing.assert_allclose(chain.occupancy(1, since=6), [0.25, 0.75])
    with pytest.raises(sj.ModelError, match="since must be a number"):
        chain.occupancy(1, since=None)


def test_covariates_may_be_a_row_of_a_table():
    chain = sj.CTMC({0: {1: 1}}, covariates="~ x").with_values({"rate[0->1]:x": np.log(2)})
    table = pd.DataFrame({"x": [1.0, 2.0]})
    assert chain.mean_sojourn(covariates=table.iloc[1])[0] == pytest.approx(0.25)
    with pytest.raises(sj.ModelError, match="as a dict"):
        chain.mean_sojourn(covariates=table)


def test_a_discrete_chain_counts_in_steps():
    chain = sj.DTMC([[0.8, 0.2], [0, 1]], states=["alive", "dead"], step=0.5, initial={"alive": 1})
    assert chain.mean_sojourn()[0] == pytest.approx(2.5)
    np.testing.assert_allclose(chain.transition_matrix(), [[0.8, 0.2], [0, 1]])
    np.testing.assert_allclose(chain.time_in_state(1.5), [1.22, 0.28])
    np.testing.assert_allclose(chain.visits(1), [0, 0.36])
    np.testing.assert_allclose(chain.passage_time(to="dead"), [2.5, 0])
    assert chain.generator()[0, 1] == pytest.approx(-np.log(0.8) / 0.5)
    assert chain.generator(method="euler")[0, 1] == pytest.approx(0.4)
    # An annuity paid in advance, and an assurance paid at the end of the step of death.
    v = np.exp(-0.1 * 0.5)
    annuity, assurance = 0.5 / (1 - 0.8 * v), 0.2 * v / (1 - 0.8 * v)
    value = chain.present_value(per_time=[3, 0], per_move={("alive", "dead"): -10}, discount=0.1)
    assert value == pytest.approx(3 * annuity - 10 * assurance)


def test_a_discrete_chain_without_a_generator_says_so():
    with pytest.raises(sj.ModelError, match="CTMC"):
        sj.DTMC([[0.1, 0.9], [0.9, 0.1]]).generator()


def test_rewards_that_never_stop_are_infinite_unless_discounted():
    pump = sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}, initial={"up": 1})
    assert pump.present_value(per_time=[1, -1]) == np.inf
    assert pump.present_value(per_time=[1, -10]) == -np.inf
    resolvent = np.linalg.inv(0.5 * np.eye(2) - pump.generator())
    assert pump.present_value(per_time=[1, -10], discount=0.5) == pytest.approx(
        resolvent[0] @ [1, -10]
    )
    np.testing.assert_allclose(pump.occupancy([[1], [2]])[1, 0], expm(2 * pump.generator())[0])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.occupancy(1), "initial"),
        (lambda m: m.passage_time(to="dwn"), "Did you mean 'down'"),
        (lambda m: m.time_in_state(1, discount=-1, initial="up"), "discount"),
        (lambda m: m.present_value(1, initial="up"), "per_time"),
        (lambda m: m.present_value(1, per_move={("up", "up"): 1}, initial="up"), "different"),
        (lambda m: m.present_value(1, per_move=np.ones((2, 2)), initial="up"), "as a dict"),
        (lambda m: m.present_value(1, per_move={("up", "down"): "x"}, initial="up"), "number"),
        (lambda m: m.visits(1, discount=[0, 0.1], initial="up"), "discount must be a number"),
        (lambda m: m.stationary(initial="dwn"), "Did you mean 'down'"),
        (lambda m: m.forecast(["up"], -1), "horizon must be"),
        (lambda m: m.generator(method="euler"), "DTMC"),
        (lambda m: m.transition_matrix(), "how long"),
    ],
)
def test_bad_questions_are_refused(ask, message):
    with pytest.raises(sj.ModelError, match=message):
        ask(sj.CTMC({"up": {"down": 1}}))
