"""Dates and durations written as text."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.data.values import Describe, Factor, blanks, refuse
from sojourn.errors import DataError

_YEAR_FIRST = r"\d{4}[-/.]\d\d?(?:[-/.]\d\d?(?:[T ].+)?)?"
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})((?:,? .+)?)")
_MONTH_NAMED = r"(?=.*\b\d{4}\b).*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*"
_DATE = re.compile(f"{_YEAR_FIRST}|{_YEAR_LAST.pattern}|{_MONTH_NAMED}", re.IGNORECASE)
_DURATION = re.compile(r"(?:\d+ days?,? )?\d+:\d\d:\d\d(?:\.\d+)?|\d+ days?")


def is_date(text: str) -> bool:
    """Whether the text has the shape of a date whose year is written in full."""
    return _DATE.fullmatch(text) is not None


def parse_dates(
    text: Factor, name: object, describe: Describe, date_format: str | None = None
) -> NDArray[Any]:
    """Each row's date, in UTC if it names a zone, or its duration. Nothing is guessed."""
    import pandas as pd

    spellings = [str(level).strip() for level in text.levels]
    parsed: NDArray[Any]
    if date_format is not None:
        parsed = _to_datetimes(spellings, date_format)
    elif all(map(_DURATION.fullmatch, spellings)):
        parsed = pd.to_timedelta(spellings, errors="coerce").to_numpy()
    else:
        dates = [x if is_date(x) else "" for x in _year_first(spellings, name)]
        parsed = _to_datetimes(dates, "ISO8601")
        others = np.flatnonzero(np.isnat(parsed))  # The general parser is a hundred times slower.
        parsed[others] = _to_datetimes([dates[place] for place in others], "mixed")
    moments = text.spread(parsed, "NaT", parsed.dtype)
    unread = blanks(moments) & ~blanks(text)
    if unread.any():
        example = spellings[text.codes[unread.argmax()]]
        wanted = "a number or a date" if date_format is None else f"a date like {date_format!r}"
        advice = f"Correct it, or {_give_format(name, '%d/%m/%y')}."
        refuse(unread, describe, f"Column {name!r} has {example!r}, which is not {wanted},", advice)
    return moments


def _to_datetimes(spellings: list[str], date_format: str) -> NDArray[np.datetime64]:
    import pandas as pd

    try:
        parsed = pd.to_datetime(spellings, format=date_format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise DataError(f"Dates cannot be read with the format {date_format!r}: {error}") from error
    return parsed.tz_localize(None).to_numpy("datetime64[us]", copy=True)


def _year_first(spellings: list[str], name: object) -> list[str]:
    """Turn 31/01/2024 and 1/31/2024 round, where the column itself shows which is the month."""
    matches = [_YEAR_LAST.fullmatch(spelling) for spelling in spellings]
    uneven = [match for match in matches if match and int(match[1]) != int(match[2])]
    day_first = next((match[0] for match in uneven if int(match[1]) > 12), None)
    month_first = next((match[0] for match in uneven if int(match[2]) > 12), None)
    if day_first and month_first:
        raise DataError(
            f"Column {name!r} has the day first in {day_first!r}, "
            f"but the month first in {month_first!r}. Correct the one that is wrong."
        )
    if uneven and not (day_first or month_first):
        mark = uneven[0][0][len(uneven[0][1])]
        raise DataError(
            f"In column {name!r}, {uneven[0][0]!r} may have the day or the month first. "
            f"To say which, {_give_format(name, mark.join(['%d', '%m', '%Y']))}."
        )
    day, month = (1, 2) if day_first else (2, 1)
    return [
        f"{match[3]}-{match[month]:0>2}-{match[day]:0>2}{match[4]}" if match else spelling
        for match, spelling in zip(matches, spellings, strict=True)
    ]


def refuse_packed_dates(times: NDArray[Any], name: object) -> None:
    """Taken as numbers, 20240131 and 20240201 would be 70 days apart."""
    if times.dtype.kind not in "iuf" or not 1900_01_01 <= float(times[0]) <= 2100_12_31:
        return
    year, month, day = times // 10_000, times // 100 % 100, times % 100
    valid = (abs(year - 2000.0) <= 100) & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))
    if valid.all():
        raise DataError(
            f"The times ({name!r}) look like dates written as numbers, such as {times[0]:.0f}. "
            f"If they are, {_give_format(name, '%Y%m%d')}. If not, subtract the earliest."
        )


def _give_format(name: object, example: str) -> str:
    return (
        f"give the format, as in read_table(..., dates={{{name!r}: {example!r}}}) "
        f"or pandas.to_datetime(..., format={example!r})"
    )
