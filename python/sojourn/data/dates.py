"""Dates written as text."""

from typing import Any

from numpy.typing import NDArray

from sojourn.data.values import Describe, Factor, blanks, refuse


def parse_dates(text: Factor, name: object, describe: Describe) -> NDArray[Any]:
    """Each row's date and time, in UTC if it names a zone."""
    import pandas as pd

    parsed = pd.to_datetime(text.levels, format="ISO8601", utc=True, errors="coerce")
    moments = parsed.tz_localize(None).to_numpy()
    dates = text.spread(moments, "NaT", moments.dtype)
    refuse(blanks(dates) & ~blanks(text), describe, f"Column {name!r} holds no date")
    return dates
