"""The times of a panel's rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn._typing import Floats, Ints
from sojourn.data.dates import parse_dates, refuse_packed_dates
from sojourn.data.rows import Rows, ranges
from sojourn.data.values import Factor, frozen, number_or_nan, plain, refuse, to_numbers
from sojourn.errors import DataError, unknown

_DAY = 86_400 * 10**9
_NANOSECONDS = {
    "nanoseconds": 1,
    "microseconds": 10**3,
    "milliseconds": 10**6,
    "seconds": 10**9,
    "minutes": 60 * 10**9,
    "hours": 3_600 * 10**9,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "months": 1_461 * _DAY // 48,
    "years": 1_461 * _DAY // 4,
}
_SHORT_UNITS = dict(
    zip(["ns", "us", "ms", "s", "min", "h", "D", "W", "M", "Y"], _NANOSECONDS, strict=True)
)
_DOUBLE_PRECISION = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Clock:
    """Recorded times, or else a regular step from 0 for every subject."""

    recorded: Floats | None = None
    regular_step: float = 1.0
    column: Any = None
    unit: str | None = None
    origin: np.datetime64 | None = None
    """The date at time 0, if the times were dates."""
    precision: float = _DOUBLE_PRECISION
    """The relative rounding error of the times as they were given."""

    def subset(self, rows: Ints) -> Clock:
        if self.recorded is None:
            return self
        return replace(self, recorded=frozen(self.recorded[rows]))

    def times(self, rows: Rows) -> Floats:
        if self.recorded is not None:
            return self.recorded
        counted, _ = ranges(np.zeros_like(rows.lengths), rows.lengths)
        return frozen(np.multiply(counted, self.regular_step, dtype=np.float64))

    def gaps(self, rows: Rows) -> Floats:
        gaps = np.empty(len(rows))
        if self.recorded is None:
            gaps.fill(self.regular_step)
        else:
            np.subtract(self.recorded[1:], self.recorded[:-1], out=gaps[1:])
        gaps[rows.offsets[:-1]] = 0
        return frozen(gaps)

    def step(self, rows: Rows) -> float | None:
        """The one gap that explains every time up to its rounding, if there is one."""
        times = self.recorded
        if times is None:
            return self.regular_step
        count = len(rows) - len(rows.lengths)
        if count == 0:
            return 1.0
        firsts, lasts = times[rows.offsets[:-1]], times[rows.offsets[1:] - 1]
        step = float((lasts - firsts).sum() / count)
        rounding = 4 * self.precision * max(-firsts.min(), lasts.max())
        gaps = times[1:] - times[:-1]
        gaps[rows.offsets[1:-1] - 1] = step
        # Times too coarse to tell the gaps apart are not taken to be regular.
        if step == 0 or np.ptp(gaps) > min(rounding, step / 100):
            return None
        tidy = float(f"{step:.6g}")  # 0.1, rather than 0.09999999999999998
        return tidy if abs(tidy - step) * count <= rounding / 4 * len(firsts) else step


def read_poisson_span(rows: Rows, span: Any) -> Floats:
    """Each subject's span, from a column, one number, or a list in order of appearance."""
    if isinstance(span, str):
        spans = rows.subject_numbers(span, "Poisson span")
    else:
        given = np.array([number_or_nan(value) for value in np.atleast_1d(span)])
        firsts = rows.in_table(rows.offsets[:-1])
        if np.ndim(span) > 0 and len(given) != len(firsts):
            raise DataError(f"poisson_span has {len(given):,} values for {len(firsts):,} subjects.")
        spans = np.empty(len(firsts))
        spans[np.argsort(firsts)] = given
    refuse(
        ~(np.isfinite(spans) & (spans > 0)),
        lambda subjects: rows.describe(rows.offsets[subjects]),
        "poisson_span is not a positive number",
    )
    return frozen(spans)


def read_clock(
    rows: Rows,
    column: object,
    unit: str | None,
    repeated: bool,
    origin: np.datetime64 | None = None,
) -> tuple[Rows, Clock]:
    """The rows in time order within each subject, and their times."""
    clock = clock_of(_read_times(rows, column), column, unit, origin)
    times = clock.times(rows)
    if not rows.within_subjects(times[1:] <= times[:-1]).any():
        return rows, clock
    if rows.within_subjects(times[1:] < times[:-1]).any():
        order = np.lexsort((times, np.repeat(rows.offsets[:-1], rows.lengths)))
        rows, clock = rows.subset(order, rows.offsets), clock.subset(order)
        times = clock.times(rows)
    if not repeated:
        _refuse_ties(rows, times, column)
    return rows, clock


def _read_times(rows: Rows, column: object) -> NDArray[Any]:
    times = rows.values(column)
    if isinstance(times, Factor):
        times = plain(times)
    if isinstance(times, Factor):
        words = np.isnan([number_or_nan(level) for level in times.levels])
        read = parse_dates if words.mean() >= 0.5 else to_numbers
        times = read(times, column, rows.describe)
    if times.dtype.kind in "fmM" and not np.isfinite(times).all():
        rows.require_filled(times, f"The time ({column!r})")
        refuse(np.isinf(times), rows.describe, f"The time ({column!r}) is infinite")
    if rows.sequences is None and not rows.table.is_excerpt:
        refuse_packed_dates(times, column)
    return times


def clock_of(
    times: NDArray[Any], column: object, unit: str | None, origin: np.datetime64 | None
) -> Clock:
    """Dates count from `origin`, or else from the earliest."""
    if times.dtype.kind not in "mM":
        precision = np.finfo(times.dtype).eps if times.dtype.kind == "f" else _DOUBLE_PRECISION
        numbers = frozen(times.astype(np.float64, copy=False))
        return Clock(numbers, column=column, unit=unit, precision=float(precision))
    unit = _unit_name("days" if unit is None else unit)
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = times.astype(f"{times.dtype.kind}8[s]")
    if origin is None and times.dtype.kind == "M":
        origin = times.min()
    spans = times if origin is None else times - origin
    tick = np.ones((), spans.dtype) / np.timedelta64(1, "ns")
    numbers = spans.astype(np.int64) / (_NANOSECONDS[unit] / tick)
    return Clock(frozen(numbers), column=column, unit=unit, origin=origin)


def _unit_name(unit: str) -> str:
    name = _SHORT_UNITS.get(unit, str(unit).lower().removesuffix("s") + "s")
    if name not in _NANOSECONDS:
        raise DataError(unknown("time_unit", unit, _NANOSECONDS))
    return name


def _refuse_ties(rows: Rows, times: Floats, column: object) -> None:
    ties = np.flatnonzero(rows.within_subjects(times[1:] == times[:-1]))
    if len(ties) == 0:
        return
    if rows.sequences is not None:
        cause = "If the array holds several sequences, give lengths="
    elif rows.subject_columns:
        cause = "If an id is reused, list more columns in subject="
    else:
        cause = "If the table holds several subjects, name their column with subject="
    raise DataError(
        f"Rows of one subject share a time ({column!r}): "
        f"{rows.describe(np.union1d(ties, ties + 1))}. {cause}. "
        "If they are repeated readings, pass repeated=True."
    )
