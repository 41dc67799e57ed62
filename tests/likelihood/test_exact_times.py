"""Exactly timed rows are fitted only where their likelihood is a proper one."""

import numpy as np
import pytest

import sojourn as sj

CHAIN = sj.CTMC({"a": {"b": 0.4}, "b": {"a": 0.3}}, initial="a")
NOISY = sj.HMM(CHAIN, sj.Normal([0, 2], 1))


@pytest.fixture(scope="module")
def watched():
    return NOISY.simulate(400, until=6, seed=1).observe(exact=True).to_frame()


def test_a_noisy_outcome_alone_is_refused(watched):
    with pytest.raises(sj.DataError, match=r"must show whether the state changed.*known="):
        NOISY.fit(sj.Panel(watched, "subject", "time", "y", exact=True))


@pytest.mark.parametrize("unit", [1, 365])
def test_known_states_give_jumps_over_time(watched, unit):
    table = watched.assign(time=unit * watched["time"])
    fit = NOISY.fit(sj.Panel(table, "subject", "time", "y", exact=True, known="state"))
    following = table.groupby("subject")[["time", "state"]].shift(-1)
    in_a = (table["state"] == "a") & following["time"].notna()
    jumps, time = (following["state"][in_a] == "b").sum(), (following["time"] - table["time"])[in_a]
    assert fit.model.values["rate[a->b]"] == pytest.approx(jumps / time.sum(), rel=1e-5)


def test_blank_rows_hide_no_change():
    states = [None, "a", None, "b", None, "a", "a"]
    fit = CHAIN.fit(sj.Panel.from_arrays(states, times=np.arange(7.0), exact=True))
    assert fit.model.values == pytest.approx({"rate[a->b]": 1 / 4, "rate[b->a]": 1 / 2}, rel=1e-4)


def test_exact_entry_needs_a_state_that_is_never_left():
    deaths = sj.CTMC({0: {1: 0.3, 2: 0.1}, 1: {0: 0.2, 2: 0.2}}).sample(8, 50, exact=[2], seed=1)
    with pytest.raises(sj.ModelError, match="never left, but the model has moves out of 2"):
        sj.CTMC(3).fit(deaths)
    with pytest.raises(sj.ModelError, match="moves out of 'b'"):
        CHAIN.sample(8, 50, exact=["b"])
