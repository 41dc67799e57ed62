import pickle
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import expm

import sojourn as sj

RATES = np.array([[-1.5, 1.0, 0.5], [0.3, -1.0, 0.7], [2.0, 0.0, -2.0]])
STEPS = np.array([[0.7, 0.2, 0.1], [0.0, 0.6, 0.4], [0.0, 0.0, 1.0]])
ILLNESS = sj.CTMC({"well": {"ill": 0.4, "dead": 0.1}, "ill": {"well": 0.3, "dead": 0.5}})


def assert_law(draws, law):
    counts, law = np.bincount(draws, minlength=len(law)), np.asarray(law)
    assert not counts[law == 0].any()
    if law.max() < 1:
        assert stats.chisquare(counts[law > 0], len(draws) * law[law > 0]).pvalue > 1e-4


def states_of(panel):
    return panel.to_frame()["state"].to_numpy().reshape(panel.n_subjects, -1)


def test_holding_times_and_jumps_follow_the_generator():
    paths = sj.CTMC(RATES).simulate(jumps=60_000, seed=1)
    assert len(paths.times) == 60_001
    for state, rates in enumerate(RATES):
        here = paths.states[:-1] == state
        held = np.diff(paths.times)[here]
        assert stats.kstest(held, stats.expon(scale=-1 / rates[state]).cdf).pvalue > 1e-4
        assert_law(paths.states[1:][here], np.maximum(rates, 0) / -rates[state])


@pytest.mark.parametrize("times", [[0, 0.5, 1.0], [0, 0.2, 1.0]])
@pytest.mark.parametrize("through_paths", [False, True])
def test_states_at_times_follow_the_matrix_exponential(times, through_paths):
    chain, n = sj.CTMC(RATES, initial=[0.2, 0.8, 0]), 30_000
    panel = chain.sample(times, n, seed=1)
    if through_paths:
        panel = chain.simulate(n, until=1, seed=1).observe(times)
    states = states_of(panel)
    joint = ([0.2, 0.8, 0] @ expm(RATES * times[1]))[:, None] * expm(RATES * (1 - times[1]))
    assert_law(states[:, 0], [0.2, 0.8, 0])
    assert_law(3 * states[:, 1] + states[:, 2], joint.ravel())


@pytest.mark.parametrize("times", [[0, 0.1, 0.2], [0, 0.1, 0.4], [7.0, 7.3, 7.6]])
def test_a_discrete_chain_follows_powers_of_its_matrix(times):
    states = states_of(sj.DTMC(STEPS, step=0.1).sample(times, 30_000, seed=1))
    steps = round((times[2] - times[0]) / 0.1)
    assert_law(states[:, 2], np.linalg.matrix_power(STEPS, steps)[0])


@pytest.mark.parametrize("size", [2, 4, 5, 12, 13])
def test_every_step_follows_the_matrix(size):
    matrix = np.random.default_rng(size).dirichlet(np.ones(size), size)
    states = states_of(sj.DTMC(matrix).sample(8, 20_000, seed=1))
    for step in range(7):
        law = np.linalg.matrix_power(matrix, step)[0]
        assert_law(states[:, step] * size + states[:, step + 1], (law[:, None] * matrix).ravel())


@pytest.mark.parametrize("times", [[0, 2, 4], [0, 1, 4]])
@pytest.mark.parametrize("kind", [sj.CTMC, sj.DTMC])
def test_covariates_and_breaks_are_honoured(kind, times):
    effect = "rate[0->1]" if kind is sj.CTMC else "prob[0->1]"
    chain = kind({0: {1: 0.1}, 1: {0: 0.2}}, covariates="~ x", breaks=[1.5, 3])
    changes = {f"{effect}:x": 0.7, f"{effect}:after[1.5]": 1.0, f"{effect}:after[3]": -2.0}
    chain, x = chain.with_values(changes), np.arange(40_000) % 2
    paths = chain.simulate(until=4, covariates={"x": x}, seed=1)
    for panel in (chain.sample(times, covariates={"x": x}, seed=1), paths.observe(times)):
        assert_array_equal(panel.to_frame()["x"], x.repeat(3))
        for value in (0, 1):
            law = chain.transition_matrix(4, covariates={"x": value})[0]
            assert_law(states_of(panel)[x == value, 2], law)


def test_a_covariate_acts_on_the_interval_that_its_row_starts():
    chain = sj.CTMC({0: {1: 1e-9}}, covariates="~ x").with_values({"rate[0->1]:x": 30})
    panel = chain.sample([0, 1, 2, 3], covariates={"x": [[0, 1, 0, 0], [0, 0, 0, 1]]}, seed=1)
    assert states_of(panel).tolist() == [[0, 0, 1, 1], [0, 0, 0, 0]]


def test_a_stiff_chain_is_sampled_without_its_jumps():
    chain = sj.CTMC({0: {1: 1e9}, 1: {0: 3e9, 2: 1.0}}, breaks=[2])
    chain = chain.with_values({"rate[1->2]:after[2]": 1.0})
    states = states_of(chain.sample([0, 1, 3], 20_000, seed=1))
    assert_law(states[:, 1], chain.transition_matrix(1)[0])
    assert_law(states[:, 2], chain.transition_matrix(3)[0])


def test_a_path_ends_when_it_is_absorbed():
    frame = ILLNESS.simulate(20_000, seed=1).to_frame()
    lasts = frame.groupby("subject").last()
    assert (lasts["state"] == "dead").all()
    assert (frame["state"] == "dead").sum() == 20_000
    expected = np.linalg.solve([[0.5, -0.4], [-0.3, 0.8]], [1, 1])[0]
    assert abs(lasts["time"].mean() - expected) < 4 * lasts["time"].sem()
    assert np.diff(ILLNESS.simulate(500, jumps=2, seed=1).offsets).max() == 3


@pytest.mark.parametrize("censoring", [None, 12, stats.poisson(12, loc=2), [1, 4] * 20_000])
def test_censored_progressive_chains_show_the_expected_counts(censoring):
    n = 40_000
    panel = sj.DTMC(STEPS).simulate(n, censoring=censoring, seed=1).observe()
    counts = panel.transitions().reindex(index=range(3), columns=range(3), fill_value=0)
    expected = sj.progressive.expected_counts(sj.DTMC(STEPS), censoring).transitions
    rows = 2 if censoring is None else 3
    assert_allclose(counts[:rows] / n, expected[:rows], rtol=0.05)
    fit = sj.DTMC.progressive(3).fit(panel)
    shares = counts[:2].div(counts[:2].sum(axis=1), axis=0)
    assert_allclose(fit.model.transition_matrix(1)[:2], shares, rtol=1e-12)
    assert_allclose(
        fit.params.loc["prob[0->1]", "se"],
        np.sqrt(shares.loc[0, 1] * (1 - shares.loc[0, 1]) / counts.loc[0].sum()),
    )


def test_exact_observation_shows_the_paths_themselves():
    paths = ILLNESS.simulate(200, until=2, seed=1)
    whole, seen = paths.to_frame(), paths.observe(exact=True).to_frame()
    assert seen[seen["time"] < 2].reset_index(drop=True).equals(whole)
    lasts = seen.groupby("subject").last()
    assert ((lasts["time"] == 2) == (lasts["state"] != "dead")).all()
    deaths = paths.observe([0, 1, 2], exact=["dead"]).to_frame().query("state == 'dead'")
    assert_array_equal(deaths["time"], whole.query("state == 'dead'")["time"])


def test_poisson_looks():
    panel = sj.CTMC(RATES).simulate(2000, until=5, seed=1).observe(rate=2)
    assert abs(panel.n_rows / 2000 - 11) < 4 * np.sqrt(10 / 2000)
    assert stats.kstest(panel.times[panel.times > 0], stats.uniform(0, 5).cdf).pvalue > 1e-4
    frame = ILLNESS.simulate(100, seed=1).observe(rate=2).to_frame()
    assert frame.index[frame["state"] == "dead"].equals(frame.groupby("subject").tail(1).index)


def test_looks_stop_with_each_subjects_follow_up():
    panel = sj.CTMC(RATES).simulate(2, until=[0.3, 0.15], seed=1).observe(0.1 * np.arange(4))
    assert panel.offsets.tolist() == [0, 4, 6]


@pytest.mark.parametrize("chain", [sj.CTMC(RATES), sj.DTMC(STEPS), ILLNESS])
def test_a_path_is_the_same_whether_or_not_its_size_is_bounded(chain):
    bounded = chain.simulate(3, until=40, seed=1)
    endless = chain.simulate(
        4, until=[40, 40, 40, np.inf], jumps=10**8 if chain is ILLNESS else 999, seed=1
    )
    assert_array_equal(bounded.times, endless.times[: endless.offsets[3]])
    assert_array_equal(bounded.states, endless.states[: endless.offsets[3]])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_ctrl_c_stops_one_long_path():
    # Left alone, this ends in a refusal at the limit on jumps.
    chain, places = sj.CTMC({0: {1: 1e9}, 1: {0: 1e9, 2: 1e-9}}), []

    def stop_if_handled_twice_within_one_call(number, frame):
        places.append((frame.f_code, frame.f_lasti))
        if places.count(places[-1]) == 2:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, stop_if_handled_twice_within_one_call)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            chain.simulate(1, seed=1)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def test_seeds_and_threads():
    model = sj.HMM(sj.CTMC(RATES, initial="stationary"), sj.Normal([0, 1, 2], 1))

    def draws(n, seed):
        panels = model.sample(100, n, seed=seed), model.simulate(n, 99, seed=seed).observe(100)
        return np.array([panel.outcomes["y"].numbers() for panel in panels])

    sj.set_threads(1)
    alone = draws(2000, 1)
    sj.set_threads(None)
    assert_array_equal(alone, draws(2000, 1))
    assert_array_equal(alone[:, :1000], draws(10, 1))
    assert not np.isin(draws(10, 2), alone).any()
    panel = model.sample(5, 2, seed=1)
    assert pickle.loads(pickle.dumps(panel)).to_frame().equals(panel.to_frame())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.CTMC(2).simulate(1, until=1), "Fit it first"),
        (lambda: sj.HMM(sj.CTMC(RATES), sj.Normal()).sample(3), "Fit it first"),
        (lambda: sj.CTMC(RATES).simulate(1), "never be absorbed"),
        (lambda: sj.CTMC(RATES).simulate(1000, jumps=10**7), "limit"),
        (lambda: sj.CTMC(RATES).simulate(1, until=1e300), "limit"),
        (lambda: sj.CTMC(RATES).sample(10**6, 10**6), "limit"),
        (lambda: ILLNESS.simulate(0), "whole number"),
        (lambda: ILLNESS.simulate(2, until=[1, 2, 3]), "one for each"),
        (lambda: ILLNESS.simulate(2, until=np.nan), "until="),
        (lambda: ILLNESS.simulate(2, seed=-1), "seed="),
        (lambda: ILLNESS.simulate(2, initial="wel"), "Did you mean"),
        (lambda: ILLNESS.sample([0, 2, 1]), "increasing"),
        (lambda: ILLNESS.sample([0, np.inf]), "finite"),
        (lambda: ILLNESS.sample(3, covariates={"x": 1}), "no covariates"),
        (lambda: sj.CTMC(RATES, covariates="~ x").sample(3), "'x'"),
        (lambda: sj.DTMC(STEPS).sample([0, 1.5]), "whole steps"),
        (lambda: sj.DTMC(STEPS).simulate(2).observe(rate=1), "only at its steps"),
        (lambda: ILLNESS.simulate(2, until=1).observe([0, 2]), "paths end at 1"),
        (lambda: ILLNESS.simulate(2, until=1).observe(), "Say when"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
