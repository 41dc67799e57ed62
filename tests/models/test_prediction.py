"""Forecasts and remaining lives, against matrix exponentials and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import expm

import sojourn as sj

WEAR = sj.CTMC({"new": {"worn": 0.5}, "worn": {"failed": 0.5}}, initial={"new": 1})
UP = ["new", "worn"]
MODEL = sj.HMM(WEAR, {"new": sj.Normal(0, 1), "worn": sj.Normal(2, 1), "failed": None})
READINGS = pd.DataFrame(
    {
        "unit": ["b", "a", "b", "a", "a"],
        "hours": [1.0, 2.5, 0.0, 0.0, 1.0],
        "heat": [0.3, 1.9, -0.2, 0.1, 1.2],
    },
    index=[50, 40, 30, 20, 10],
)


def panel_of(frame):
    return sj.Panel(frame, subject="unit", time="hours", outcome="heat")


def test_a_forecast_moves_the_filtered_law_and_keeps_the_labels():
    panel = panel_of(READINGS)
    expected = MODEL.filter(panel).to_numpy() @ expm(3 * WEAR.generator())
    forecast = MODEL.forecast(panel, 3)
    assert (list(forecast.index), list(forecast)) == ([50, 40, 30, 20, 10], [*UP, "failed"])
    np.testing.assert_allclose(forecast, expected)
    np.testing.assert_allclose(MODEL.forecast(panel, [0, 3])[3], expected)
    np.testing.assert_allclose(MODEL.forecast(panel, 3, last=True).loc[["b", "a"]], expected[:2])
    assert MODEL.forecast([0.1, 0.2, 1.5, 2.0], [1, 2]).shape == (4, 2, 3)


def test_a_forecast_never_looks_ahead():
    early = READINGS[READINGS.hours < 2]
    whole = MODEL.forecast(panel_of(READINGS), 1)
    pd.testing.assert_frame_equal(MODEL.forecast(panel_of(early), 1), whole.loc[early.index])


def test_the_remaining_life_is_a_mixture_of_gammas():
    panel = panel_of(READINGS)
    new = MODEL.filter(panel).loc[[40, 50], "new"].to_numpy()
    life = MODEL.remaining_life(panel, up=UP)

    def cdf(t):
        return new * stats.gamma(2, scale=2).cdf(t) + (1 - new) * stats.expon(scale=2).cdf(t)

    table = life.to_frame(level=0.8).loc[["a", "b"]]
    np.testing.assert_allclose(table["mean"], 2 + 2 * new)
    for column, chance in [("lower", 0.1), ("median", 0.5), ("upper", 0.9)]:
        np.testing.assert_allclose(cdf(table[column].to_numpy()), chance, rtol=1e-12)
    np.testing.assert_allclose(life.cdf([1, 3]).loc[["a", "b"], 3], cdf(3))
    np.testing.assert_allclose(life.sf(3).loc[["a", "b"]], 1 - cdf(3))
    every_row = MODEL.remaining_life(panel, up=UP, last=False).mean()
    assert every_row[40] == pytest.approx(table["mean"]["a"])


def test_each_subject_has_its_own_covariates_and_clock():
    chain = sj.CTMC({"up": {"down": 0.1}}, covariates="~ load", breaks=[5]).with_values(
        {"rate[up->down]:load": np.log(2), "rate[up->down]:after[5]": np.log(3)}
    )
    visits = {
        "unit": [1, 1, 2, 2, 3, 3],
        "age": [0, 4, 0, 1, 0, 9],
        "load": [0, 1, 2, np.nan, 1, 0],
        "state": ["up"] * 6,
    }
    panel = sj.Panel(visits, subject="unit", time="age", outcome="state")
    rate, early = np.array([0.2, 0.4, 0.1]), np.array([1, 4, 0])

    def survival(t, rate=rate):
        return np.exp(-rate * (np.minimum(t, early) + 3 * np.maximum(t - early, 0)))

    np.testing.assert_allclose(chain.forecast(panel, 2, last=True)["up"], survival(2))
    unloaded = chain.forecast(panel, 2, last=True, covariates={"load": 0})
    np.testing.assert_allclose(unloaded["up"], survival(2, 0.1))
    life = chain.remaining_life(panel, up="up")
    np.testing.assert_allclose(survival(life.quantile(0.5).to_numpy()), 0.5)
    np.testing.assert_allclose(life.mean(), (1 - 2 / 3 * survival(early)) / rate)
    with pytest.raises(sj.ModelError, match="Did you mean 'load'"):
        chain.forecast(panel, 2, covariates={"laod": 0})


def test_lives_that_are_over_or_may_never_end():
    chain = sj.CTMC({0: {1: 3, 2: 1}})
    life = chain.remaining_life([[0, 0], [0, 1], [0, 2]], up=[0, 1])
    np.testing.assert_array_equal(life.mean(), [np.inf, np.inf, 0])
    expected = [[np.log(5) / 4, np.inf], [np.inf, np.inf], [0, 0]]
    np.testing.assert_allclose(life.quantile([0.2, 0.3]), expected)
    with pytest.raises(sj.ModelError, match="between 0 and 1"):
        life.quantile(50)


def test_discrete_lives_are_geometric():
    life = sj.DTMC({0: {1: 0.01}}).remaining_life([0, 0], up=0)
    chances = [0.005, 0.3, 0.5, 0.999]
    np.testing.assert_array_equal(life.quantile(chances)[0], stats.geom(0.01).ppf(chances))
    assert life.mean() == pytest.approx([100])


def test_a_fit_gives_predictions_with_intervals():
    lives = np.random.default_rng(0).exponential(10, 50)
    times, states = [[0, life] for life in lives], [["up", "down"]] * 50
    fit = sj.CTMC({"up": ["down"]}).fit(sj.Panel.from_arrays(states, times=times, exact=["down"]))
    fleet = sj.Panel({"unit": ["x", "y"], "state": ["up", "down"]}, "unit", outcome="state")
    life, mean = fit.remaining_life(fleet, up="up"), lives.mean()
    table = life.mean().to_frame()
    np.testing.assert_allclose(table.loc["x"][:2], [mean, mean / np.sqrt(50)], rtol=1e-4)
    np.testing.assert_array_equal(table.loc["y"], 0)
    np.testing.assert_allclose(life.quantile(0.5).se, np.log(2) * table["se"], rtol=1e-6)
    np.testing.assert_allclose(life.to_frame(0.8)["upper"], [mean * np.log(10), 0], rtol=1e-4)
    reliability = fit.reliability(5, up="up", initial="up", level=0.8)
    forecast = fit.forecast(fleet, [5], last=True, level=0.8).to_frame()
    assert forecast.loc[("x", 5, "up"), "lower"] == pytest.approx(reliability.lower)
    assert life.sf(5, level=0.8).upper[0] == pytest.approx(reliability.upper)
    drawn = fit.reliability(5, up="up", initial="up", method="simulation", n=500)
    assert drawn.se == pytest.approx(reliability.se, rel=0.15)


@pytest.mark.parametrize("kind", [sj.CTMC, sj.DTMC])
@pytest.mark.parametrize("effect", [0.4, -900.0])
def test_cases_with_their_own_covariates_match_one_at_a_time(kind, effect):
    """Common and rare doses, on both sides of a break. The large effect makes rates underflow."""
    rng = np.random.default_rng(3)
    moves = {0: {1: 0.2, 3: 0.05}, 1: {0: 0.1, 2: 0.3}}
    chain = kind(moves, states=[0, 1, 2, 3], covariates="~ dose", breaks=[2])
    size = "rate" if kind is sj.CTMC else "prob"
    model = chain.with_values({"dose": 0.3, "after[2]": 0.5, f"{size}[1->2]:dose": effect})
    doses = np.append(np.zeros(40), rng.uniform(0, 1, 12))
    cases = pd.DataFrame({"dose": doses, "state": rng.integers(2, size=52), "id": range(52)})
    cases["time"] = np.where(doses > 0, rng.integers(4, size=52), 1)
    panel = sj.Panel(cases, "id", "time", "state")

    forecast = model.forecast(panel, [1, 5]).to_numpy().reshape(-1, 2, 4)
    life = model.remaining_life(panel, up=[0, 1])
    means, lasting, medians = life.mean(), life.sf(4), life.quantile(0.5)
    for dose, state, k, time in cases.iloc[37:].itertuples(index=False):
        given = {"covariates": {"dose": dose}, "since": time}
        np.testing.assert_allclose(forecast[k], model.transition_matrix([1, 5], **given)[:, state])
        given |= {"initial": state, "up": [0, 1]}
        assert means[k] == pytest.approx(model.mttf(**given))
        assert lasting[k] == pytest.approx(model.reliability(4, **given))
        earlier = medians[k] - (1 if kind is sj.DTMC else 1e-6)
        assert model.reliability(medians[k], **given) - 1e-12 <= 0.5
        assert model.reliability(earlier, **given) > 0.5


def test_up_takes_a_flag_for_each_state():
    plant = sj.CTMC({2: {1: 0.1}, 1: {2: 0.3, 0: 0.05}}, initial=2)
    assert plant.mttf(up=[True, True, False]) == plant.mttf(up=[2, 1]) == pytest.approx(90)
    with pytest.raises(sj.ModelError, match="a flag for each of the 3"):
        plant.mttf(up=[True, True])
