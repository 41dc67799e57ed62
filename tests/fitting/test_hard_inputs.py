"""Data as users really have them, from the table to the fit and back to their rows."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from fitting_cases import TWO_NORMALS, panel_of, signal, visits

FRAME = visits(40)
CHAIN = sj.CTMC(2, covariates="~ x")
HIDDEN = sj.HMM(sj.CTMC(2), sj.Normal())
DEATH = {0: [1, 2], 1: [2]}


@pytest.fixture(scope="module")
def usual():
    return CHAIN.fit(panel_of(FRAME))


def assert_same(fit, expected):
    assert fit.loglik == pytest.approx(expected.loglik, abs=1e-6)
    np.testing.assert_allclose(fit.params.iloc[:, :2], expected.params.iloc[:, :2], 1e-3, 1e-6)


def test_shuffled_rows_give_the_same_fit_and_come_back_in_their_order():
    shuffled = FRAME.sample(frac=1, random_state=0)
    fit, expected = HIDDEN.fit(panel_of(shuffled, "y")), HIDDEN.fit(panel_of(FRAME, "y"))
    assert_same(fit, expected)
    for how in (fit.model.filter, fit.model.smooth, fit.model.viterbi):
        ours, in_order = how(panel_of(shuffled, "y")), how(panel_of(FRAME, "y"))
        assert ours.index.equals(shuffled.index)
        np.testing.assert_allclose(ours, in_order.loc[shuffled.index])


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("labels", [("ill", "well"), (1, 2), (10, 30), (1.0, 2.0), (False, True)])
def test_states_keep_their_labels(usual, labels, categorical):
    states = pd.Series(np.take(labels, FRAME.s), dtype="category" if categorical else None)
    panel = panel_of(FRAME.assign(s=states))
    fit = CHAIN.fit(panel)
    assert_same(fit, usual)
    assert fit.model.states == labels
    assert fit.model.viterbi(panel).tolist() == states.tolist()


@pytest.mark.parametrize("start", ["2020-03-01", "2020-03-01 00:00+01:00", None])
def test_dates_count_in_the_unit_that_the_summary_shows(usual, start):
    elapsed = pd.to_timedelta(FRAME.t * 7, unit="D")
    frame = FRAME.assign(t=elapsed if start is None else pd.Timestamp(start) + elapsed)
    in_weeks = CHAIN.fit(panel_of(frame, time_unit="weeks"))
    assert_same(in_weeks, usual)
    assert "time in weeks" in in_weeks.summary()
    assert "time in days" in CHAIN.fit(panel_of(frame)).summary()


@pytest.mark.parametrize("options", [{"breaks": [4]}, {"covariates": "~ t"}])
def test_a_fitted_model_reads_later_dates_on_its_own_calendar(options, tmp_path):
    weeks = FRAME.assign(t=(7 * (FRAME.t - FRAME.t.min())).round(3) / 7)
    dates = weeks.assign(t=pd.Timestamp("2020-03-01") + pd.to_timedelta(7 * weeks.t, unit="D"))
    fit = sj.CTMC(2, **options).fit(panel_of(dates, time_unit="weeks"))
    fit.save(tmp_path / "fit.json")
    late = weeks.t > 3
    counted, dated = panel_of(weeks[late]), panel_of(dates[late], time_unit="weeks")
    for model in (fit.model, sj.load(tmp_path / "fit.json").model):
        assert model.loglik(dated) == pytest.approx(model.loglik(counted))
        ahead = model.forecast(counted, 1, last=True)
        np.testing.assert_allclose(model.forecast(dated, 1, last=True), ahead)
        live = model.online("id", "t", "s")
        live.extend(dates[late])
        np.testing.assert_allclose(live.forecast(1).sort_index(), ahead)
        with pytest.raises(sj.DataError, match="time_unit='weeks'"):
            model.loglik(panel_of(dates))


def test_subjects_that_say_nothing_change_nothing(usual):
    single = pd.DataFrame({"id": [100], "t": 0.0, "s": 1, "x": np.nan})
    unseen = pd.DataFrame({"id": 101, "t": [0.0, 1.0], "s": np.nan, "x": 0.0})
    assert_same(CHAIN.fit(panel_of(pd.concat([single, FRAME, unseen]))), usual)


def test_a_subject_of_weight_0_may_be_impossible():
    rows = {"id": [1, 1, 1, 2, 2], "t": [0, 1, 2, 0, 1], "s": [0, 0, 1, 1, 0], "n": [1, 1, 1, 0, 0]}
    fit = sj.CTMC({0: [1]}).fit(panel_of(rows, count="n"))
    assert fit.model.values["rate[0->1]"] == pytest.approx(np.log(2), rel=1e-4)


def test_a_missed_look_is_a_longer_gap_and_a_last_row_needs_no_covariate():
    missed, last = FRAME.index % 8 == 3, FRAME.index % 8 == 7
    blanked = FRAME.assign(s=FRAME.s.mask(missed), x=FRAME.x.mask(last))
    assert_same(CHAIN.fit(panel_of(blanked)), CHAIN.fit(panel_of(FRAME[~missed])))


def test_one_missing_column_leaves_the_other_to_count():
    frame = FRAME.assign(
        z=FRAME.x.where(FRAME.index % 2 == 0), y=FRAME.y.where(FRAME.index % 3 > 0)
    )
    values = sj.HMM(sj.CTMC(1), sj.Normal()).fit(panel_of(frame, ["y", "z"])).model.values
    assert [values["y.mean[0]"], values["z.mean[0]"]] == pytest.approx(frame[["y", "z"]].mean())


def strided(y):
    return np.repeat(y, 2)[::2]


def read_only(y):
    return np.frombuffer(y.tobytes())


def masked(y):
    return np.ma.masked_greater(np.append(y, 1e9), 1e8)


@pytest.mark.parametrize(
    "form", [np.float32, np.int16, strided, read_only, masked, list, pd.Series]
)
def test_any_array_gives_the_same_fit_and_is_left_alone(form):
    y = np.round(100 * signal(100))
    given = form(y.copy())
    assert_same(TWO_NORMALS.fit(given), TWO_NORMALS.fit(y))
    assert np.array_equal(given[:100], y)


def test_every_forbidden_row_is_listed_in_one_error():
    rows = {"id": [*"aaabbb"], "t": [0, 1, 2] * 2, "s": [0, 1, 0, 0, 2, 2]}
    with pytest.raises(sj.DataError) as error:
        sj.CTMC(DEATH).fit(panel_of(rows, exact=[2]))
    first, second = str(error.value).splitlines()[1:3]
    assert all(words in first for words in ("row 2", "subject a", "from state 1 to 0"))
    assert all(words in second for words in ("row 5", "subject b", "follows an exact entry"))


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        (CHAIN, {"id": FRAME.index}, "no transition"),
        (CHAIN, {"id": 0, "t": FRAME.index % 8}, "repeated=True"),
        (CHAIN, {"x": FRAME.x.mask(FRAME.index == 9)}, "'x' is missing.*row 9"),
        (CHAIN, {"t": FRAME.t.mask(FRAME.index == 9)}, "'t'.*row 9"),
        (CHAIN, {"id": FRAME.id.mask(FRAME.index == 9)}, "'id'.*row 9"),
        (CHAIN, {"x": FRAME.x.mask(FRAME.index == 9, np.inf)}, "'x' is infinite.*row 9"),
        (HIDDEN, {"s": FRAME.y.mask(FRAME.index == 9, np.inf)}, "infinite.*row 9"),
        (HIDDEN, {"s": np.nan}, "no subject is seen"),
        (HIDDEN, {"s": FRAME.y * 1e200}, "'s'.*Rescale"),
        (HIDDEN, {"s": FRAME.y * 1e-200}, "'s'.*Rescale"),
        (CHAIN, {"x": FRAME.x * 1e200}, "'x'.*Rescale"),
        (CHAIN, {"x": FRAME.x * 1e-200}, "'x'.*Rescale"),
        (CHAIN, {"x": 3.0}, "constant: 'x'"),
        (sj.CTMC(2, covariates="~ x + y + z"), {"z": 1 - 2e6 * FRAME.x}, "collinear: 'x', 'z'"),
        (sj.CTMC(2, covariates="~ agee"), {"age": FRAME.x}, "Did you mean 'age'"),
        (sj.CTMC(2, breaks=[99]), {}, "break at 99 is outside the data"),
    ],
)
def test_bad_data_are_named_before_any_fitting(model, changes, message):
    with pytest.raises(sj.DataError, match=message):
        model.fit(panel_of(FRAME.assign(**changes)))


def test_a_level_or_category_that_was_not_fitted_is_named():
    frame = FRAME.assign(arm=np.where(FRAME.x > 0, "a", "b"))
    fit = sj.HMM(sj.CTMC(2, covariates="~ arm"), sj.Categorical()).fit(panel_of(frame), n_starts=1)
    with pytest.raises(sj.DataError, match="unknown level 'c'"):
        fit.model.smooth(panel_of(frame.assign(arm="c")))
    with pytest.raises(sj.DataError, match="outcome 7"):
        fit.model.loglik(panel_of(frame.assign(s=7)))


def test_a_prediction_lists_the_covariates_that_it_needs(usual):
    with pytest.raises(sj.ModelError, match="value for 'x'"):
        usual.transition_matrix(1)
    with pytest.raises(sj.ModelError, match="no covariate 'z'"):
        usual.transition_matrix(1, covariates={"x": 0, "z": 0})


def test_a_matrix_whose_columns_sum_to_1_is_met_with_the_transpose():
    with pytest.raises(sj.ModelError, match="transpose"):
        sj.DTMC([[0.9, 0.3], [0.1, 0.7]])


def test_equal_rates_and_a_very_long_gap_keep_full_accuracy():
    ladder = sj.CTMC({0: {1: 1}, 1: {2: 1 + 1e-13}})
    assert ladder.loglik(sj.Panel.from_arrays([0, 1], times=[0, 500])) == pytest.approx(
        np.log(500) - 500, rel=1e-11
    )
    ring = sj.CTMC({0: {1: 1}, 1: {2: 1}, 2: {0: 1}})
    chance = (1 + 2 * np.exp(-1.5) * np.cos(3**0.5 / 2)) / 3
    looks = sj.Panel.from_arrays([0, 0, 2], times=[0, 1, 1e12])
    assert ring.loglik(looks) == pytest.approx(np.log(chance / 3), rel=1e-11)
