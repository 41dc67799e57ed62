"""Simulation and likelihood are written apart, so that each checks the other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj

N = 3000
TIMES = [0, 0.5, 1.5, 2, 3.5]
X = {"x": np.linspace(-1, 1, N)}
ILLNESS = {"well": {"ill": 0.4, "dead": 0.1}, "ill": {"well": 0.3, "dead": 0.5}}
PAIR = sj.CTMC([[0, 0.5], [0.8, 0]], initial=[0.3, 0.7])
WEAR = sj.CTMC({"new": {"worn": 0.5}, "worn": {"failed": 0.4}}, initial={"new": 1})
STEPS = sj.DTMC([[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0, 0, 1]], step=0.5)
SIGNAL = sj.Categorical([[0.9, 0.1, 0], [0, 0.3, 0.7]], categories=["a", "b", "c"])
DOSED = sj.CTMC(ILLNESS, covariates="~ x", breaks=[1]).with_values({"rate[well->ill]:x": 0.8})

CASES = {
    "snapshots": (sj.CTMC(ILLNESS), {}),
    "exact deaths": (DOSED, {"exact": ["dead"], "covariates": X}),
    "watched": (DOSED, {"exact": True, "covariates": X}),
    "steps with exact entry": (STEPS, {"exact": [2]}),
    "steps watched": (STEPS, {"exact": True}),
    "two columns": (sj.HMM(PAIR, [sj.Normal([0, 3], [1, 2]), sj.Poisson([1, 20])]), {}),
    "fresh": (sj.HMM(PAIR, SIGNAL), {}),
    "held": (sj.HMM(PAIR, SIGNAL, signal="held"), {}),
    "outcome covariates": (
        sj.HMM(PAIR, sj.Normal([0, 4], 1, covariates="~ x + time")).with_values(
            {"mean[0]:x": 1.0, "mean[1]:time": 0.5}
        ),
        {"covariates": X},
    ),
    "logit covariates": (
        sj.HMM(
            PAIR, sj.Misclassified({0: {1: 0.1}}, covariates="~ x"), initial_covariates="~ x"
        ).with_values({"emit[0->1]:x": 1.0, "initial[1]:x": -1.0}),
        {"covariates": X},
    ),
    "silent failure": (
        sj.HMM(WEAR, {"new": sj.Normal(0, 1), "worn": sj.Gamma(5, 4), "failed": None}),
        {"exact": ["failed"]},
    ),
    "coded failure": (
        sj.HMM(WEAR, {"new": sj.Normal(0, 1), "worn": sj.Normal(3, 1), "failed": sj.Constant(99)}),
        {"exact": ["failed"]},
    ),
}


def assert_recovers(model, panel):
    fit = model.fit(panel)
    structure, values = model.resolved(panel)
    truth = pd.Series(values, list(structure.places))[fit.params.index]
    assert fit.converged
    assert (abs(fit.params["estimate"] - truth) <= 4 * fit.params["se"]).all(), fit.params


@pytest.mark.parametrize("name", CASES)
def test_samples_and_their_replicas_give_back_the_model(name):
    model, options = CASES[name]
    panel = model.sample(TIMES, N, seed=1, **options)
    assert_recovers(model, panel)
    assert_recovers(model, model.sample_like(panel, seed=2))


def test_a_held_signal_changes_only_at_jumps():
    paths = sj.HMM(PAIR, sj.Normal([0, 5], 1), signal="held").simulate(20, until=10, seed=1)
    looks = paths.observe(rate=3).to_frame().sort_values("time")
    held = pd.merge_asof(looks, paths.to_frame().sort_values("time"), on="time", by="subject")
    assert_array_equal(held["y_x"], held["y_y"])
    assert_array_equal(held["state_x"], held["state_y"])


def test_a_replica_keeps_the_design():
    frame = pd.DataFrame(
        {
            "id": list("bbbaaa"),
            "day": pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-09"] * 2),
            "arm": list("uuuvvv"),
            "state": [2, None, 1, 1, 2, 9],
        }
    )
    panel = sj.Panel(frame, "id", "day", "state", censored={9: [1, 2]})
    chain = sj.CTMC({1: {2: 0.5}, 2: {1: 0.5}})
    replica = chain.sample_like(panel, seed=1)
    old, new = panel.to_frame(), replica.to_frame()
    assert new.drop(columns="state").equals(old.drop(columns="state"))
    assert new["state"].isna().tolist() == [False, False, True, False, True, False]
    assert new["state"][[0, 3]].tolist() == [1, 2]
    assert replica.evidence.sets == ((1, 2),)
    assert chain.smooth(replica).shape == (6, 2)


@pytest.mark.parametrize("exact", [["dead"], True])
def test_a_replica_follows_the_dead_as_long_as_the_living(exact):
    chain = sj.CTMC(ILLNESS)
    until = np.random.default_rng(1).integers(1, 6, 20_000)
    panel = chain.simulate(20_000, until, seed=1).observe(6, exact=exact)
    replica = chain.sample_like(panel, seed=2)
    deaths = [(p.to_frame()["state"] == "dead").sum() for p in (panel, replica)]
    assert_allclose(*deaths, rtol=0.03)
    assert_allclose(replica.gaps.sum(), panel.gaps.sum(), rtol=0.02)
    assert exact is True or abs(replica.n_rows / panel.n_rows - 1) < 0.02


def test_a_replica_of_real_data_with_censored_states(shared):
    frame = pd.read_csv(shared / "data/cav_censored.csv")
    panel = sj.Panel(frame, "PTNUM", "years", "state", exact=[4], censored={99: [1, 2, 3]})
    fit = sj.CTMC({1: [2, 4], 2: [1, 3, 4], 3: [2, 4]}).fit(panel)
    replica = fit.model.sample_like(panel, seed=1)
    assert_array_equal(replica.subjects, panel.subjects)
    assert_recovers(fit.model, replica)


def test_counted_subjects_each_get_their_own_fate():
    table = {"id": [1, 1, 2, 2], "y": [0, 0, 1, 0], "n": [2000, 2000, 1000, 1000]}
    replica = PAIR.sample_like(sj.Panel(table, "id", outcome="y", count="n"), seed=1)
    assert (replica.n_subjects, replica.weights) == (3000, None)
    assert_recovers(PAIR, replica)


def test_unrecorded_poisson_times_are_drawn_again():
    states = PAIR.simulate(until=5000, seed=1).observe(rate=2).to_frame()["state"].to_numpy()
    replica = PAIR.sample_like(sj.Panel.from_arrays(states, poisson_span=5000), seed=1)
    assert replica.poisson_span.tolist() == [5000]
    assert_recovers(PAIR, replica)
