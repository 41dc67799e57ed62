import numpy as np
import pandas as pd
import pytest

import sojourn as sj

DATES = pd.to_datetime(["2021-01-05", "2021-02-03", "2021-03-17"])


def panel_at(times):
    return sj.Panel({"t": times, "y": [1] * len(times)}, time="t", outcome="y")


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%dT01:00+01:00", "%Y-%m-%d %H:%M:%S.%f"),
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%m-%d-%Y %I:%M %p"),
        *("%d %b %Y", "%B %d, %Y", " %d-%b-%Y "),
    ],
)
def test_every_spelling_gives_the_same_times(spelling):
    panel = panel_at(DATES.strftime(spelling))
    assert panel.times.tolist() == [0, 29, 71]
    assert panel.time_origin == np.datetime64("2021-01-05")


def test_numbers_and_durations_may_be_text():
    assert panel_at(["9", "010", "10.5"]).times.tolist() == [9, 10, 10.5]
    assert panel_at(["6:00:00", "1 day, 12:00:00", "2 days"]).times.tolist() == [0.25, 1.5, 2]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (
            ["01/02/2021", "03/04/2021"],
            "'01/02/2021' may have the day or the month first.*%d/%m/%Y",
        ),
        (["13/02/2021", "02/14/2021"], "day first in '13/02/2021'.*month first in '02/14/2021'"),
        (["13/02/21", "14/02/21"], "'13/02/21'.*give the format"),
        (["2021-02-28", "2021-02-30"], "'2021-02-30'.* row 1"),
        (["2021-02-28", "2021-13-01"], "'2021-13-01'.* row 1"),
        (["2021-02-28", "today"], "'today'.* row 1"),
        (["2021-02-28", None], "missing at row 1"),
        ([20210131, 20210201], "dates written as numbers"),
    ],
)
def test_doubtful_dates_are_not_guessed(times, message):
    with pytest.raises(sj.DataError, match=message):
        panel_at(times)
