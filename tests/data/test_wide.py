import pandas as pd
import polars as pl
import pytest

import sojourn as sj

WIDE = {"id": ["b", "a"], "sex": [0, 1], "week0": [1, 1], "week4": [None, 2], "week12": [2, 2]}
WEEKS = ["week0", "week4", "week12"]


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame])
def test_a_wide_table_is_the_same_as_its_long_form(library):
    long = {"id": [*"aaabbb"], "t": [0, 4, 12] * 2, "s": [1, 2, 2, 1, None, 2]}
    panel = sj.Panel.from_wide(library(WIDE), WEEKS, "id", outcome="state")
    assert panel.fingerprint() == sj.Panel(long, "id", "t", "s").fingerprint()
    assert panel.covariates("sex")["sex"].tolist() == [1, 1, 1, 0, 0, 0]
    assert panel.describe_rows([4]) == "row 0/week4 (subject b)"
    assert panel.restore(panel.times, "t").unstack()["week12"].tolist() == [12, 12]


def test_times_may_be_given_or_counted():
    assert sj.Panel.from_wide(WIDE, WEEKS, times=[0, 0.5, 1]).step == 0.5
    assert sj.Panel.from_wide({"pre": [1], "post": [2]}, ["pre", "post"]).times.tolist() == [0, 1]
    assert sj.Panel.from_wide({2001: [1], 2003: [2]}, [2001, 2003]).times.tolist() == [2001, 2003]


def test_visits_may_have_their_own_dates_and_covariates():
    table = {
        "s1": [1, 1],
        "s2": ["dead", None],
        "bp1": [120, 130],
        "bp2": [90, None],
        "d1": ["2021-01-01", "2021-01-03"],
        "d2": ["2021-01-11", None],
    }
    visits = {"state": ["s1", "s2"], "bp": ["bp1", "bp2"]}
    panel = sj.Panel.from_wide(table, visits, times=["d1", "d2"], outcome="state")
    assert panel.times.tolist() == [0, 10, 2]
    assert panel.outcomes["state"].coded()[1] == ("1", "dead")
    assert panel.covariates("bp")["bp"].tolist() == [120, 90, 130]


def test_only_blanks_after_an_exact_state_are_padding():
    table = {"v1": [1, 1, None], "v2": [3, 2, None], "v3": [None, None, None]}
    assert sj.Panel.from_wide(table, list(table), exact=[3]).offsets.tolist() == [0, 2, 5, 8]


@pytest.mark.parametrize(
    ("visits", "options", "message"),
    [
        (["week0", "week5"], {}, "no column 'week5'"),
        (["week4", "week0"], {}, "times="),
        (WEEKS, {"times": [1, 2]}, "2 entries for 3"),
        (WEEKS, {"time": "sex"}, "needs the name 'sex'"),
        (["week0"], {"times": ["week4"]}, "missing at row 0/week0"),
        ({"a": ["week0"], "b": ["week4"]}, {}, "outcome="),
        ([], {}, "one column for each visit"),
    ],
)
def test_bad_layouts_are_named(visits, options, message):
    with pytest.raises(sj.DataError, match=message):
        sj.Panel.from_wide(WIDE, visits, **options)
