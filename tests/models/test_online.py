"""The online filter gives what `filter` gives on the whole history."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import norm

import sojourn as sj

RATES = {1: {2: 0.4, 3: 0.1}, 2: {1: 0.3, 3: 0.2}}
START = {1: 0.7, 2: 0.3}
CHAIN = sj.CTMC(RATES, initial=START)
NORMAL = sj.Normal([0, 2, 4], 1.5)
COLUMNS = {"subject": "id", "time": "t", "outcome": "y"}


def readings(n=4, length=9, seed=0):
    """Subjects' rows, interleaved in order of time. The odd subjects die on their last row."""
    rng, size = np.random.default_rng(seed), n * length
    subject, last = np.arange(n).repeat(length), np.tile(np.arange(length) == length - 1, n)
    dead = last & (subject % 2 == 1)
    state = np.where(dead, 3, rng.integers(1, 3, size))
    missed = (rng.random(size) < 0.25) & ~dead
    steps = rng.integers(1, 4, (n, length)).cumsum(axis=1).ravel()
    frame = pd.DataFrame({"id": subject, "step": steps, "state": np.where(missed, np.nan, state)})
    return frame.assign(
        name=[f"unit {k % 2}" for k in subject],
        half=subject // 2,
        t=steps / 3 + rng.random(size) / 4,
        day=lambda rows: pd.Timestamp("2020-03-01", tz="CET") + pd.to_timedelta(rows.step, "D"),
        y=np.where(missed, np.nan, rng.normal(state)),
        z=np.where(rng.random(size) < 0.25, np.nan, rng.normal(state)),
        count=rng.poisson(state),
        word=np.where(missed, None, np.array(["", "low", "high", "high"])[state]),
        coded=np.where(missed, rng.choice([0, 99], size), state),
        flagged=np.where(dead, 999, rng.normal(state)),
        status=np.where(dead | (rng.random(size) < 0.2), state, np.nan),
        sure=dead | (rng.random(size) < 0.3),
        kind=np.where(dead, "entry", rng.choice(["snapshot", "continuous"], size)),
        dose=np.where(last, np.nan, rng.random(size)),
        heat=np.where(missed, np.nan, rng.random(size)),
        age=np.where(np.roll(last, 1), rng.random(size), np.nan),
        site=rng.choice(["a", "b", "c"], size),
    ).sort_values("step", kind="stable")


FRAME = readings()


def with_effects(model, **options):
    """With codings learnt from the frame, and every effect away from 0."""
    learnt = model.at(*model.resolved(sj.Panel(FRAME, **COLUMNS | options)))
    effects = [name for name in learnt.parameter_names if ":" in name]
    return learnt.with_values({name: 0.1 * (k % 5) - 0.25 for k, name in enumerate(effects)})


def hidden(emission=NORMAL, **chain):
    return sj.HMM(sj.CTMC(RATES, **{"initial": START} | chain), emission)


STEPS = [[0.7, 0.2, 0.1], [0.3, 0.6, 0.1], [0, 0, 1]]
DISCRETE = {"states": [1, 2, 3], "initial": START}
MISTAKES = sj.Misclassified({1: {2: 0.1}, 2: {1: 0.2}})
WORDS = sj.Categorical([[0.8, 0.2], [0.3, 0.7], [0.1, 0.9]], categories=["low", "high"])
CASES = {
    "irregular times": (hidden(), {}),
    "ids in two columns": (hidden(), {"subject": ["name", "half"]}),
    "dates": (hidden(), {"time": "day", "time_unit": "weeks"}),
    "steps": (sj.HMM(sj.DTMC(STEPS, **DISCRETE), NORMAL), {"time": "step"}),
    "no times": (sj.HMM(sj.DTMC(STEPS, **DISCRETE, breaks=[3]), NORMAL), {"time": None}),
    "seen directly": (sj.CTMC(RATES), {"outcome": "state", "exact": [3]}),
    "seen with a first law": (CHAIN, {"outcome": "state"}),
    "censored": (CHAIN, {"outcome": "coded", "censored": {99: [1, 2]}, "missing": [0]}),
    "watched": (CHAIN, {"outcome": "state", "exact": True}),
    "kinds": (
        CHAIN,
        {"outcome": "coded", "kind": "kind", "censored": {99: [1, 2]}, "missing": [0]},
    ),
    "known": (hidden(), {"known": "status", "exact": [3]}),
    "verified": (hidden(MISTAKES), {"outcome": "state", "verified": "sure", "exact": [3]}),
    "a constant": (
        hidden({1: sj.Normal(0, 1), 2: sj.StudentT(2, 1, 5), 3: sj.Constant(999)}),
        {"outcome": "flagged", "exact": [3]},
    ),
    "text": (hidden(WORDS), {"outcome": "word"}),
    "two outcomes": (hidden([NORMAL, sj.Poisson([1, 2, 3])]), {"outcome": ["y", "count"]}),
    "a joint law": (
        hidden(sj.MultivariateNormal([[0, 0], [2, 1], [3, 3]], [[[1, 0.5], [0.5, 2]]] * 3)),
        {"outcome": ["y", "z"]},
    ),
    "held": (sj.HMM(CHAIN, WORDS, signal="held"), {"outcome": "word"}),
    "rate covariates": (hidden(covariates="~ dose + site"), {}),
    "time as a covariate": (hidden(covariates={(1, 2): "~ scale(t) + log(t)"}), {}),
    "breaks": (hidden(breaks=[1.1, 1.2, 4]), {"known": "status", "exact": [3]}),
    "breaks while watched": (sj.CTMC(RATES, breaks=[2.5]), {"outcome": "state", "exact": True}),
    "emission covariates": (hidden(sj.Normal([0, 2, 4], 1, covariates="~ heat")), {}),
    "first-row covariates": (sj.HMM(CHAIN, NORMAL, initial_covariates="~ age"), {}),
    "a stationary start": (
        sj.HMM(
            sj.CTMC([[0, 1], [2, 0]], initial="stationary", covariates="~ dose"),
            sj.Normal([0, 2], 1),
        ),
        {},
    ),
}


def assert_equal(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("case", CASES)
def test_equals_the_filter_and_its_predictions(case):
    model, options = CASES[case]
    model, panel = with_effects(model, **options), sj.Panel(FRAME, **COLUMNS | options)
    expected = model.filter(panel)

    live = model.online(**COLUMNS | options)
    assert_equal([live.update(row) for row in FRAME.to_dict("records")], expected)

    batched = model.online(**COLUMNS | options)
    parts = [batched.extend(FRAME[a:b]) for a, b in [(0, 2), (2, 17), (17, 17), (17, None)]]
    assert_frame_equal(pd.concat(parts), expected, rtol=0, atol=1e-12)

    ahead, up = model.forecast(panel, [1, 3], last=True), model.states[:1]
    assert_frame_equal(live.forecast([1, 3]).sort_index(), ahead, rtol=0, atol=1e-12)
    life = model.remaining_life(panel, up=up).mean()
    assert_equal(batched.remaining_life(life.index.tolist(), up=up).mean(), life)


def test_dates_count_from_the_given_origin():
    model, columns = with_effects(hidden(breaks=[6.5]), time="day"), COLUMNS | {"time": "day"}
    panel = sj.Panel(FRAME, **columns)
    with pytest.raises(sj.DataError, match="time_origin="):
        model.online(**columns).update(FRAME.iloc[0])
    live = model.online(**columns, time_origin=panel.time_origin)
    assert_equal([live.update(row) for _, row in FRAME.iterrows()], model.filter(panel))


def test_readings_at_unrecorded_poisson_times():
    panel = sj.Panel(FRAME, "id", outcome="y", poisson_span=5.0)
    live = hidden().online("id", poisson_rate=panel.poisson_rate)
    assert_equal(
        [live.update(y, id=k) for k, y in FRAME[["id", "y"]].values], hidden().filter(panel)
    )


def test_repeated_readings():
    panel = sj.Panel.from_arrays([0.1, 2.0, 1.0], times=[0, 1, 1], repeated=True)
    live = hidden().online(time="t", repeated=True)
    laws = [live.update(y, t=t) for y, t in [(0.1, 0), (2.0, 1), (1.0, 1)]]
    assert_equal(laws, hidden().filter(panel))


def test_a_model_that_was_given_its_effects():
    chain = sj.CTMC({"a": {"b": 1}}, covariates="~ dose")
    live = chain.with_values({"rate[a->b]:dose": np.log(2)}).online(time="t")
    live.update("a", t=0, dose=1)
    assert live.update(None, t=1, dose=None)["a"] == pytest.approx(np.exp(-2))
    assert live.update(None, t=2, dose=0)["a"] == pytest.approx(np.exp(-4))
    assert live.forecast(1).at[0, "a"] == pytest.approx(np.exp(-5))
    assert live.forecast(1, covariates={"dose": 2}).at[0, "a"] == pytest.approx(np.exp(-8))


def left_to_right(matrix=((0.999, 0.001, 0), (0, 0.999, 0.001), (0, 0, 1)), mean=(0, 3, 6)):
    return sj.HMM(sj.DTMC(np.array(matrix), initial=[1, 0, 0]), sj.Normal(list(mean), 1))


@pytest.mark.parametrize("case", ["false_alarm", "outlier_first"])
def test_states_that_underflow_come_back(shared, case):
    reference = json.loads((shared / "reference" / "hmm.json").read_text())["underflow"]
    model = left_to_right(reference["model"]["matrix"], reference["model"]["mean"])
    y = np.repeat(*zip(*reference["cases"][case]["value_and_repeats"], strict=True)).astype(float)
    live = model.online()
    assert_equal([live.update(value) for value in y], model.filter(y))


def test_underflow_against_a_recursion_in_logarithms():
    y = np.repeat([0.0, 60.0, 0.0], [5, 4, 240])
    model = left_to_right()
    with np.errstate(divide="ignore"):
        moves, law, expected = np.log(model.transition_matrix(1)), np.log([1, 0, 0]), []
    for value in y:
        law = law + norm.logpdf(value, [0, 3, 6])
        law -= np.logaddexp.reduce(law)
        expected.append(np.exp(law))
        law = np.logaddexp.reduce(law[:, None] + moves)
    assert expected[8][0] == 0
    assert expected[-1][0] > 0.99
    live = model.online()
    assert_allclose([live.update(value) for value in y], expected, atol=1e-10)


@given(
    st.lists(st.sampled_from([0, 3, 6, np.nan, 50, -50, 400, -400, 1e6, 1e20]), max_size=12),
    st.integers(0, 12),
)
def test_any_outliers_after_any_history(values, split):
    model, y = left_to_right(), np.array([0.0, *values, 0.0])
    live = model.online()
    laws = [*live.extend({"y": y[:split]}).to_numpy(), *map(live.update, y[split:])]
    assert_equal(laws, model.filter(y))


def test_a_long_history_is_taken_in_one_call_and_is_not_kept():
    model, y = left_to_right(), np.repeat([0.0, 6.0, 0.0], [30_000, 300, 910])
    live, short = model.online(), model.online()
    live.extend({"y": y[:-20]})
    short.extend({"y": y[:3]})
    assert len(pickle.dumps(live)) == len(pickle.dumps(short))
    expected = model.filter(y)[-20:]
    assert expected[0, 0] < 0.5 < expected[-1, 0]
    assert_equal([live.update(value) for value in y[-20:]], expected)


def test_a_pickled_filter_goes_on_alike():
    live = with_effects(hidden(covariates="~ dose + site")).online(**COLUMNS)
    live.extend(FRAME[:20])
    copy = pickle.loads(pickle.dumps(live))
    assert_frame_equal(copy.extend(FRAME[20:]), live.extend(FRAME[20:]), check_exact=True)


def test_a_forgotten_subject_starts_afresh():
    live = hidden().online(**COLUMNS)
    first = live.update(id="a", t=5, y=1.0)
    live.update(id="b", t=6, y=3.0)
    live.forget("a")
    assert live.subjects == ["b"]
    assert_equal(live.update(id="a", t=0, y=1.0), first)
    assert_equal(live.probabilities(["a"]), [first])


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"t": 0.5}, r"before that of the subject's last reading at the new reading \(subject 7"),
        ({"t": 1}, "share a time"),
        ({"t": None}, r"The time \('t'\) is missing at the new reading"),
        ({"id": None}, r"The subject \('id'\) is missing"),
        ({"y": 1}, "no allowed moves lead from state 2 to 1"),
        ({"y": 9}, "state 9"),
        ({"y": [2, 2]}, "one plain value"),
        ({"id": 8, "dose": None}, "'dose' is missing at the new reading"),
        ({"id": 9}, "follows an exact entry"),
    ],
)
def test_a_refused_reading_changes_nothing(reading, message):
    chain = sj.CTMC({1: {2: 1.0}, 2: {3: 1.0}}, covariates="~ dose")
    live = chain.with_values({"dose": 0.5}).online(**COLUMNS, exact=[3])
    live.extend({"id": [7, 9, 9], "t": [1, 0, 1], "y": [2, 2, 3], "dose": [1, 1, 1]})
    before = pickle.dumps(live._tracks)
    with pytest.raises(sj.DataError, match=message):
        live.update({"id": 7, "t": 2, "y": 2, "dose": 1} | reading)
    assert pickle.dumps(live._tracks) == before


def test_misuse_is_named():
    live = hidden().online(**COLUMNS)
    with pytest.raises(sj.DataError, match="no reading"):
        live.forecast(1)
    with pytest.raises(sj.DataError, match="column 'y'"):
        live.update(id=1, t=0, why=1.0)
    with pytest.raises(sj.DataError, match="extend"):
        live.update(FRAME[:1])
    for wrong in ([1.0, 2.0], sj.Panel(FRAME, **COLUMNS)):
        with pytest.raises(sj.DataError, match="takes a table or a dict with the columns 'id'"):
            live.extend(wrong)
    with pytest.raises(sj.DataError, match="names of columns"):
        hidden().online(FRAME)
    with pytest.raises(sj.DataError, match="time_origin= must be a date"):
        hidden().online(time="day", time_origin="soon")
    with pytest.raises(sj.DataError, match="poisson_rate= must be"):
        hidden().online(poisson_rate="fast")
    with pytest.raises(sj.DataError, match="no reading for the subject 3"):
        live.probabilities(3)
    with pytest.raises(sj.DataError, match="Did you mean 'known'"):
        hidden().online(know="status")
    with pytest.raises(sj.ModelError, match=r"[Ff]it"):
        sj.CTMC(2).online()
    with pytest.raises(sj.ModelError, match=r"[Ff]it"):
        sj.HMM(CHAIN, sj.Categorical()).online()


def test_a_fit_knows_its_outcome_and_its_codings():
    panel = sj.Panel(readings(n=40), "id", "t", "z")
    model = sj.HMM(sj.CTMC(2), sj.Normal([0, 3], 1, covariates="~ scale(count)"))
    fit = model.fix({"rate": 1, "sd": 1}).fit(panel, n_starts=1)
    live, rows = fit.online("id", "t"), readings(n=40).query("id == 3")
    assert isinstance(live, sj.OnlineFilter)
    laws = [live.update(row) for row in rows.to_dict("records")]
    assert_equal(laws, fit.model.filter(panel).loc[rows.index])


def test_a_clock_in_seconds_may_pass_through_what_looks_like_dates():
    live = sj.CTMC({0: {1: 0.5}}).online(time="t")
    live.update(0, t=20_240_130)
    assert live.update(None, t=20_240_131)[0] == pytest.approx(np.exp(-0.5))
