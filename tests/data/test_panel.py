import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn.data.panel import as_panel

LIBRARIES = [dict, pd.DataFrame, pl.DataFrame, pa.table]
VISITS = {
    "id": ["b", "a", "b", "a", "c", "a"],
    "t": [2.0, 5.0, 0.5, 1.0, 7.0, 3.0],
    "y": [2, 3, 1, 1, 2, None],
    "arm": ["x", "z", "x", "z", "x", "z"],
}


def visits(library=dict, columns=None, **options):
    table = library(VISITS | (columns or {}))
    return sj.Panel(table, **{"subject": "id", "time": "t", "outcome": "y"} | options)


def one_subject(**columns):
    options = {name: name for name in columns if name not in ("y", "time")}
    return sj.Panel(columns, time="time" if "time" in columns else None, outcome="y", **options)


def allowed(panel):
    return [panel.evidence.sets[code] if code >= 0 else None for code in panel.evidence.codes]


@pytest.mark.parametrize("library", LIBRARIES)
def test_rows_are_sorted_by_subject_and_time(library):
    panel = visits(library)
    assert (len(panel), panel.n_subjects, panel.step) == (6, 3, None)
    assert panel.subjects.tolist() == ["a", "b", "c"]
    assert panel.offsets.tolist() == [0, 3, 5, 6]
    assert panel.times.tolist() == [1, 3, 5, 0.5, 2, 7]
    assert panel.gaps.tolist() == [0, 2, 2, 0, 1.5, 0]
    assert_array_equal(panel.outcomes["y"].numbers(), [1, np.nan, 3, 1, 2, 2])
    assert panel.outcomes["y"].present().tolist() == [True, False, True, True, True, True]
    assert list(panel.covariates(["arm"])["arm"]) == list("zzzxxx")
    assert panel.restore(panel.times, "t").tolist() == VISITS["t"]
    assert panel.to_frame()["id"].tolist() == list("aaabbc")
    assert panel.fingerprint() == visits().fingerprint()


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1), st.sampled_from(LIBRARIES))
def test_order_matches_a_stable_sort(keys, library):
    site, unit, time = map(list, zip(*keys, strict=True))
    table = {"site": [*map(str, site)], "unit": unit, "t": time, "y": list(range(len(keys)))}
    panel = sj.Panel(library(table), ["site", "unit"], "t", "y", repeated=True)
    order = panel.outcomes["y"].numbers()
    assert order.tolist() == sorted(table["y"], key=keys.__getitem__)
    assert panel.subjects.tolist() == sorted({(str(a), b) for a, b, _ in keys})
    assert panel.restore(order, "y").tolist() == table["y"]


def test_results_return_with_the_index_of_the_input():
    frame = pd.DataFrame(VISITS, index=list("uvwxyz"))
    panel = sj.Panel(frame, "id", "t", "y")
    restored = panel.restore(np.column_stack([panel.times, panel.gaps]), [1, "two"])
    assert restored.columns.tolist() == [1, "two"]
    pd.testing.assert_series_equal(restored[1], frame["t"], check_names=False)
    part = panel.select([1])
    assert part.restore(part.times, "t").to_dict() == {"u": 2.0, "w": 0.5}
    assert panel.describe_rows([0, 5]) == "row x (subject a), row y (subject c)"


@pytest.mark.parametrize(
    ("states", "labels", "codes"),
    [
        ([2.0, None, 7.0, 2.0], (2, 7), [0, -1, 1, 0]),
        (np.array([127, -128, 0, 0], np.int8), (-128, 0, 127), [2, 0, 1, 1]),
        (np.array([0, 255, 0, 0], np.uint8), (0, 255), [0, 1, 0, 0]),
        ([10**12, 5, 5, -3], (-3, 5, 10**12), [2, 1, 1, 0]),
        ([0.5, 1.5, np.nan, 2.0], (0.5, 1.5, 2), [0, 1, -1, 2]),
        ([1e-20, -1, 0, 0], (-1, 0, 1e-20), [2, 0, 1, 1]),
        ([True, False, None, True], (0, 1), [1, 0, -1, 1]),
        (["well", "", "NA", np.nan], ("NA", "well"), [1, -1, 0, -1]),
        ([1, "dead", 2, 1], (1, 2, "dead"), [0, 2, 1, 0]),
        ([None] * 4, (), [-1] * 4),
        (pd.array([1, None, 3, 3], "Int64"), (1, 3), [0, -1, 1, 1]),
        (pd.array([1, 1, 3, 3], "int8[pyarrow]"), (1, 3), [0, 0, 1, 1]),
        (pd.Categorical(["b", "a", None, "b"], ["c", "b", "a"]), ("b", "a"), [0, 1, -1, 0]),
        (pl.Series(["b", "a", None, "b"], dtype=pl.Enum([*"cba"])), ("b", "a"), [0, 1, -1, 0]),
        (pl.Series(["b", "a", None, "b"], dtype=pl.Categorical), ("a", "b"), [1, 0, -1, 1]),
        (pa.array(["b", "a", None, "b"]).dictionary_encode(), ("b", "a"), [0, 1, -1, 0]),
        (
            pa.chunked_array([["b", "a"], [None, "b"]]).dictionary_encode(),
            ("b", "a"),
            [0, 1, -1, 0],
        ),
        (np.ma.masked_equal([4, 9, 4, 5], 9), (4, 5), [0, -1, 0, 1]),
        (np.ma.masked_equal(["a", "-", "a", "b"], "-"), ("a", "b"), [0, -1, 0, 1]),
    ],
)
def test_states_keep_the_labels_of_the_user(states, labels, codes):
    for panel in (one_subject(y=states), as_panel(states)):
        found_codes, found_labels = panel.outcomes["y"].coded()
        assert (found_codes.tolist(), found_codes.dtype) == (codes, np.int32)
        assert repr(found_labels) == repr(labels)


def test_text_is_not_a_number():
    column = one_subject(y=["1.5", "high", "2"]).outcomes["y"]
    assert not column.is_numeric
    with pytest.raises(sj.DataError, match=r"'high'.* at row 1"):
        column.numbers()


DAYS = [dt.datetime(2024, 3, 30), dt.datetime(2024, 3, 31, 12), dt.datetime(2024, 4, 2)]


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        [day.isoformat() for day in DAYS],
        np.array(DAYS, "datetime64[m]"),
        pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        pd.Series(DAYS, dtype="timestamp[ms][pyarrow]"),
        pl.Series(DAYS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        [day - DAYS[0] for day in DAYS],
        np.array([0, 36, 72], ">m8[h]"),
        pl.Series([day - DAYS[0] for day in DAYS]),
    ],
)
def test_dates_and_durations_count_in_the_time_unit(times):
    table = {"t": times, "y": [1, 2, 3]}
    panel = sj.Panel(table, time="t", outcome="y")
    assert (panel.times.tolist(), panel.time_unit) == ([0, 1.5, 3], "days")
    assert sj.Panel(table, time="t", outcome="y", time_unit="h").step == 36
    years = sj.Panel(table, time="t", outcome="y", time_unit="year")
    assert_allclose(years.covariates(["t"])["t"], np.array([0, 1.5, 3]) / 365.25)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (np.arange(1000) * 0.1, 0.1),
        (np.arange(1000, dtype=np.float32) / 10, 0.1),
        (1.7e9 + np.arange(1000) / 100, 0.01),
        (np.arange(1990, 2020, 2), 2),
        ([5.0], 1),
        ([0, 1, 2 + 1e-9], None),
        (np.array([2**23, 2**23 + 1, 2**23 + 3], np.float32), None),
    ],
)
def test_a_step_is_found_up_to_the_rounding_of_the_times(times, step):
    assert sj.Panel.from_arrays(np.ones(len(times)), times=times).step == step


def test_censored_verified_and_known_rows_become_evidence():
    table = {
        "y": [1, 99, 99, 2, 0, 3, 99],
        "sure": [True, False, False, True, True, False, True],
        "truth": [None, None, 2, 2, None, 1, None],
    }
    options = {"censored": {99: [2, 1]}, "missing": [0], "verified": "sure", "known": "truth"}
    panel = sj.Panel(table, outcome="y", **options)
    assert allowed(panel) == [(1,), (1, 2), (2,), (2,), None, (1,), (1, 2)]
    assert panel.outcomes["y"].coded()[0].tolist() == [-1, -1, -1, -1, -1, 0, -1]
    assert panel.head(1).evidence.sets == ((1,),)
    assert sj.Panel(panel.to_frame(), outcome="y", **options).fingerprint() == panel.fingerprint()
    assert visits(censored={99: [1, 2]}).evidence is None


def test_one_missing_column_leaves_the_others():
    panel = sj.Panel({"a": [1, "?", 3], "b": [4, 5, 6]}, outcome=["a", "b"], missing="?")
    assert panel.outcomes["a"].is_numeric
    assert_array_equal(panel.outcomes["a"].numbers(), [1, np.nan, 3])
    assert panel.outcomes["b"].present() is None


def test_kinds():
    panel = one_subject(y=[1, 1, 2, 3], kind=[None, "Snapshot", " CONTINUOUS", "entry"])
    assert panel.kinds.tolist() == [0, 0, 2, 1]
    assert visits(exact=True).kinds.tolist() == [2] * 6
    assert (visits(exact=np.array([3.0])).exact, visits(exact="dead").exact) == ((3,), ("dead",))
    assert (visits(exact=0).exact, visits().kinds) == ((0,), None)


def test_counts_and_weights_multiply():
    columns = {"n": [2, 3, 2, 3, 0, 3], "w": [0.5, 2, 0.5, 2, 1, 2]}
    panel = visits(dict, columns, count="n", weight="w")
    assert (panel.counts.tolist(), panel.weights.tolist()) == ([3, 2, 0], [6, 1, 0])
    assert panel.has_sampling_weights
    assert not visits(dict, columns, count="n").has_sampling_weights
    assert panel.transitions().to_numpy().tolist() == [[0, 2, 3], [0, 0, 0], [0, 0, 0]]


def test_poisson_spans():
    panel = sj.Panel.from_arrays([[1, 2, 1], [1, 2]], poisson_span=[4, 2])
    assert panel.poisson_rate == 0.5
    assert panel.head(2).poisson_span.tolist() == [2, 2]
    assert visits(time=None, poisson_span=2).poisson_span.tolist() == [2, 2, 2]
    assert visits(time=None, poisson_span=[1, 2, 3]).poisson_span.tolist() == [2, 1, 3]


def test_selected_subjects_may_repeat_and_keep_their_rows_names():
    panel = visits(dict, {"n": [2, 3, 2, 3, 1, 3]}, count="n")
    assert panel.step is None
    chosen = panel.select(np.array([2, 0, 0]))
    assert chosen.offsets.tolist() == [0, 1, 4, 7]
    assert (chosen.weights.tolist(), chosen.step) == ([1, 3, 3], 2)
    assert chosen.describe_rows([4]) == "row 3 (subject a)"
    assert chosen.head(2).times.tolist() == [7, 1, 3, 1, 3]
    assert list(chosen.head(1).covariates("arm")["arm"]) == ["x", "z", "z"]


@pytest.mark.parametrize("change", [{"y": [2, 3, 1, 1, 2, 2]}, {"t": [2, 5, 0, 1, 7, 3]}])
def test_the_fingerprint_follows_the_rows_but_not_their_order_or_covariates(change):
    shuffled = pd.DataFrame(VISITS).sample(frac=1, random_state=1).drop(columns="arm")
    assert sj.Panel(shuffled, "id", "t", "y").fingerprint() == visits().fingerprint()
    assert visits(dict, change).fingerprint() != visits().fingerprint()


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_panel_pickles_without_its_caches(library):
    panel = visits(library, censored={3: [1, 2]})
    panel.memo("unpicklable", lambda: (x for x in ()))
    copy = pickle.loads(pickle.dumps(panel))
    assert copy.fingerprint() == panel.fingerprint()
    pd.testing.assert_frame_equal(copy.to_frame(), panel.to_frame())


def test_the_memo_keeps_what_was_used_last():
    panel, built = visits(), []
    for key in range(100):
        panel.memo("often", lambda: built.append("often"))
        panel.memo(key, list)
    panel.memo(0, lambda: built.append(0))
    assert built == ["often", 0]


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame])
def test_later_changes_to_the_input_do_not_reach_the_panel(library):
    table = library({"y": np.array([1.0, 2.0]), "x": np.array([3.0, 4.0])})
    panel = sj.Panel(table, outcome="y")
    for name in "xy":
        if library is dict:
            table[name][0] = 0
        else:
            (table.loc if library is pd.DataFrame else table)[0, name] = 0
    panel.covariates(["x"])["x"][:] = 0
    assert panel.outcomes["y"].numbers().tolist() == [1, 2]
    assert panel.to_frame().to_numpy().tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, ">f8", object])
def test_arrays_of_any_type_and_stride_are_copied(dtype):
    array = np.arange(8).astype(dtype)[::-2]
    numbers = as_panel(array).outcomes["y"].numbers()
    array[0] = 0
    assert numbers.tolist() == [7, 5, 3, 1]
    assert (numbers.dtype, numbers.flags.c_contiguous) == (np.float64, True)
    assert not numbers.flags.writeable


def test_sequences_of_unequal_length():
    first = np.ma.masked_equal([[1, 2], [3, -1], [5, 6]], -1)
    panel = sj.Panel.from_arrays(
        [first, [[7, 8]]], times=[[0, 4, 2], [1]], covariates={"x": [10, 20, 30, 40]}
    )
    assert_array_equal(panel.outcomes["y2"].numbers(), [2, 6, np.nan, 8])
    assert panel.to_frame().columns.tolist() == ["subject", "time", "y1", "y2", "x"]
    assert panel.restore(panel.covariates(["x"])["x"], "x").tolist() == [10, 20, 30, 40]
    assert panel.describe_rows([1, 3]) == "row 2 of sequence 0, row 0 of sequence 1"
    regular = sj.Panel.from_arrays(np.arange(5), lengths=[3, 2], step=0.5)
    assert regular.covariates(["time"])["time"].tolist() == [0, 0.5, 1, 0, 0.5]
    assert regular.gaps.tolist() == [0, 0.5, 0.5, 0, 0.5]


def test_transitions_match_a_cross_tabulation(shared):
    cav = pd.read_csv(shared / "data/cav.csv")
    expected = pd.crosstab(cav["state"], cav.groupby("PTNUM")["state"].shift(-1))
    table = sj.Panel(cav, "PTNUM", "years", "state").transitions()
    assert_array_equal(table.loc[[1, 2, 3]], expected)


def test_transitions_pass_over_missed_looks_and_count_certain_states():
    table = {"id": [1, 2, 2, 2, 2], "y": [None, "a", None, "b", None], "k": [None] * 4 + ["dead"]}
    counts = sj.Panel(table, "id", outcome="y", known="k").transitions().stack()
    assert counts[counts > 0].to_dict() == {("a", "b"): 1, ("b", "dead"): 1}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: visits(time="T"), "no column 'T'. Did you mean 't'"),
        (lambda: visits(outcome=None), "outcome="),
        (lambda: visits(subject=pd.Series(VISITS["id"], name="id")), "not the column itself"),
        (lambda: visits(dict, {"t": [1] * 6}, subject=None), r"row 0, row 1.*subject=.*repeated"),
        (lambda: visits(dict, {"t": [1, 2, 1, 3, 4, 5]}), r"row 0 \(subject b\), row 2 \(sub"),
        (lambda: visits(dict, {"id": [*"ababa", None]}), "subject.* missing at row 5"),
        (lambda: visits(pl.DataFrame, {"id": [1, None, 1, 2, 2, 3]}), "missing at row 1"),
        (lambda: visits(dict, {"t": [1, 2, None, 4, 5, 6]}), r"missing at row 2 \(subject b\)"),
        (lambda: visits(dict, {"t": [1, 2, 3, np.inf, 5, 6]}), "infinite at row 3"),
        (lambda: visits(dict, {"t": [1, 2, 3, 4, "soon", 6]}), "'soon'.* row 4"),
        (lambda: visits(dict, {"y": [1, 2, 3, 4, -np.inf, 6]}), "infinite at row 4"),
        (lambda: visits(dict, {"y": [[1]] * 6}), "one plain value"),
        (lambda: visits(dict, {"y": [1]}), "equally long"),
        (lambda: visits(dict, {"w": [1, 1, 1, 1, 1, 2]}, weight="w"), "changes.* row 5"),
        (lambda: visits(dict, {"w": [1, 1, 1, 1, -1, 1]}, count="w"), "negative.* row 4"),
        (lambda: visits(dict, {"w": [0] * 6}, weight="w"), "every subject"),
        (lambda: visits(exact=True, kind="arm"), "no kind 'x'"),
        (lambda: visits(censored={9: []}), "at least one state"),
        (lambda: visits(censored={9: [1]}, missing=[9]), "both"),
        (lambda: visits(poisson_span=3), "only one of"),
        (lambda: visits(time=None, poisson_span=[1, 0, 1]), "not a positive.*subject a"),
        (lambda: visits().select([3]), "from 0 to 2"),
        (lambda: one_subject(y=[1, 2], kind=[1, 3]), "obstype"),
        (lambda: one_subject(y=[1, 2], kind=["entry", None]), "missing at row 1"),
        (lambda: one_subject(y=[1, 2], verified=[0, 2]), "known="),
        (lambda: one_subject(y=[1, 2], verified=[1, 1], known=[1, 3]), "be 2.*be 3.* row 1"),
        (lambda: sj.Panel({"t": DAYS}, time="t", outcome="t"), "dates"),
        (lambda: sj.Panel.from_arrays([1, 2, 3], times=DAYS, time_unit="dys"), "mean 'days'"),
        (lambda: sj.Panel(pd.DataFrame(VISITS)[:0], outcome="y"), "empty"),
        (lambda: sj.Panel(pd.DataFrame([[1, 2]], columns=["y", "y"]), outcome="y"), "Several"),
        (lambda: sj.Panel(pl.LazyFrame(VISITS), outcome="y"), "collect"),
        (lambda: sj.Panel(np.ones(3), outcome="y"), "from_arrays"),
        (lambda: as_panel(pd.DataFrame(VISITS)), r"Panel\(table, subject="),
        (lambda: as_panel([]), "empty"),
        (lambda: as_panel([[1], []]), "Sequence 1 is empty"),
        (lambda: as_panel([[1], 2]), "not a mix"),
        (lambda: as_panel([[[1], [1, 2]]]), "same number of columns"),
        (lambda: as_panel(np.ones((2, 2, 2))), "list of arrays"),
        (lambda: as_panel(np.array([1j])), "complex"),
        (lambda: as_panel("visits.csv"), "read_table"),
        (lambda: as_panel([pd.DataFrame(VISITS)]), r"Panel\(table, subject="),
        (lambda: as_panel(np.zeros(2, [("a", float)])), "one plain value"),
        (lambda: visits(exact=[[3]]), "integers or text"),
        (lambda: sj.Panel(pd.DataFrame(VISITS).set_index("t"), "id", "t", "y"), "reset_index"),
        (lambda: sj.Panel.from_arrays([1, 2, 3], lengths=[1, 1]), "add up to 2"),
        (lambda: sj.Panel.from_arrays([1, 2, 3], lengths=[1.5, 1.5]), "whole numbers"),
        (lambda: sj.Panel.from_arrays([1, 2], times=[1]), "has 1 values"),
        (lambda: sj.Panel.from_arrays([[1, 2], [3]], times=[[1], [1, 2]]), "as long as"),
        (lambda: sj.Panel.from_arrays([1, 2], step=0), "positive"),
    ],
)
def test_bad_data_are_named(build, message):
    with pytest.raises(sj.DataError, match=message):
        build()
