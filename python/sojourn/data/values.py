"""One column of any table library, as a NumPy array or as codes into its distinct values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from sojourn._typing import Bools, Codes, Floats, Ints, Label
from sojourn.errors import DataError

if TYPE_CHECKING:
    import narwhals as nw
    import pandas as pd

_SMALL = 2**15

Array = TypeVar("Array", bound=NDArray[Any])

Describe: TypeAlias = Callable[[Ints], str]
"""Names the rows at some positions, for a message."""


@dataclass(frozen=True)
class Factor:
    """A column of text or of categories."""

    codes: Codes
    """Each row's place in `levels`; -1 is blank."""
    levels: list[Any]
    """Sorted, unless the user declared their order."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Ints | Bools) -> Factor:
        return replace(self, codes=self.codes[rows])

    def spread(self, by_level: Iterable[Any], blank: Any, dtype: Any) -> NDArray[Any]:
        """One value for each row, from one for each level."""
        return np.fromiter([*by_level, blank], dtype)[self.codes]


Values: TypeAlias = NDArray[Any] | Factor
"""An array holds numbers, Booleans, datetimes in UTC or durations; NaN and NaT are blank."""


def frozen(array: Array) -> Array:
    array.setflags(write=False)
    return array


def as_label(value: object) -> Label:
    """A plain Python value, under which 2, 2.0 and `np.int8(2)` are the same state."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return cast(Label, value)


def label_order(label: object) -> tuple[bool, Any]:
    """A sort key that puts numbers before text."""
    return (False, label) if isinstance(label, Real) else (True, str(label))


def number_or_nan(value: Any) -> float:
    """The number that a value is or spells; NaN if there is none."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def blanks(values: Values) -> Bools:
    return values.codes < 0 if isinstance(values, Factor) else np.isnan(values)


def decoded(values: Values) -> NDArray[Any]:
    """The values themselves, with None for blank text."""
    return values.spread(values.levels, None, object) if isinstance(values, Factor) else values


def to_pandas(values: Values) -> NDArray[Any] | pd.Categorical:
    """An array as it is, and a factor as a categorical with its levels in order."""
    if not isinstance(values, Factor):
        return values
    import pandas as pd

    return pd.Categorical.from_codes(values.codes, pd.Index(values.levels))


def refuse(bad: Bools, describe: Describe, problem: str, advice: str = "") -> None:
    """Raise an error that names the bad rows, if there are any."""
    if bad.any():
        raise DataError(f"{problem} at {describe(np.flatnonzero(bad))}. {advice}".rstrip())


def to_numbers(values: Values, name: object, describe: Describe) -> Floats:
    """The values as floats, with NaN for blanks. An array of floats is returned as it is."""
    if isinstance(values, Factor):
        numbers = values.spread(map(number_or_nan, values.levels), np.nan, np.float64)
        text = np.isnan(numbers) & (values.codes >= 0)
        if text.any():
            example = values.levels[values.codes[text.argmax()]]
            refuse(text, describe, f"Column {name!r} must hold numbers, but has text ({example!r})")
        return numbers
    if values.dtype.kind in "mM":
        raise DataError(f"Column {name!r} must hold numbers, but holds dates or durations.")
    return values.astype(np.float64, copy=False)


def to_codes(values: Values) -> tuple[Codes, tuple[Label, ...]]:
    """Each row's place among the labels that occur, with -1 for blanks, and those labels."""
    if isinstance(values, Factor):
        codes, seen = _renumbered(values.codes + 1, len(values.levels))
        return codes, tuple(as_label(values.levels[level]) for level in seen)
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if values.dtype.kind in "iu" and -_SMALL < low <= high < min(_SMALL, low + 31):
        codes = np.subtract(values, int(low), dtype=np.int32, casting="unsafe")
        if np.bitwise_or.reduce(np.int32(1) << codes) == (2 << int(high - low)) - 1:  # All occur.
            return codes, tuple(range(int(low), int(high) + 1))
    if -_SMALL < low <= high < _SMALL:  # Counting is many times quicker than sorting.
        blank = int(low) - 1
        filled = np.fmax(values, np.float64(blank)) if values.dtype.kind == "f" else values
        slots = filled.astype(np.intp)
        if low.is_integer() and np.array_equal(slots, filled):
            slots -= blank
            codes, seen = _renumbered(slots, int(high) - blank)
            return codes, tuple(int(low) + slot for slot in seen)
    labels, places = np.unique(values, return_inverse=True)
    codes = np.where(blanks(values), -1, places).astype(np.int32)
    return codes, tuple(map(as_label, labels[~blanks(labels)].tolist()))


def _renumbered(slots: NDArray[Any], count: int) -> tuple[Codes, list[int]]:
    """Number the slots from 1 to `count` that occur. Slot 0 is blank."""
    seen = np.flatnonzero(np.bincount(slots, minlength=count + 1)[1:])
    numbering = np.full(count + 1, -1, np.int32)
    numbering[seen + 1] = np.arange(len(seen))
    return numbering[slots], seen.tolist()


def to_values(column: Any, name: object) -> Values:
    """A series, array or list in our terms. The result may share its memory."""
    if type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "biufmM":
        return column
    if isinstance(column, Factor):
        return column
    library = type(column).__module__.partition(".")[0]
    if library == "pyarrow":
        return to_values(column.to_pandas(), name)
    if library in ("polars", "narwhals"):
        import narwhals as nw

        return _from_narwhals(nw.from_native(column, series_only=True), name)
    if library == "pandas" and column.ndim == 1:
        return _from_pandas(column, name)
    array = _as_array(column, name)
    if not np.ma.is_masked(array) and array.dtype.kind in "biufmM":
        return np.asarray(array)
    import pandas as pd

    return _from_pandas(pd.Series(array), name)


def _as_array(column: Any, name: object) -> NDArray[Any]:
    problem = f"Column {name!r} must have one plain value for each row."
    try:
        array: NDArray[Any] = np.asanyarray(column)
    except ValueError as error:
        raise DataError(problem) from error
    if array.ndim != 1 or array.dtype.kind == "V":
        raise DataError(problem)
    if array.dtype.kind in "SUT":  # NumPy turns the numbers and NaNs among text into text.
        array = np.asanyarray(column, dtype=object)
    return array


def _from_pandas(column: Any, name: object) -> Values:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        return np.asarray(column.to_numpy())
    series = pd.Series(column, copy=False)
    if isinstance(dtype, pd.CategoricalDtype):
        return _factor(series.cat.codes.to_numpy(), dtype.categories.tolist())
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp().to_numpy()
    if dtype.kind == "M":
        return pd.to_datetime(series, utc=True).to_numpy("datetime64[us]")
    if dtype.kind == "m":
        return series.to_numpy("timedelta64[ns]")
    if dtype.kind in "biuf":
        return np.asarray(series.to_numpy(float, na_value=np.nan) if series.hasnans else series)
    if dtype.kind == "c":
        raise DataError(f"Column {name!r} holds complex numbers. Use their parts as two columns.")
    return _from_objects(series, name)


def _from_narwhals(series: nw.Series[Any], name: object) -> Values:
    import narwhals as nw

    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical):
        return _from_runs(series.cast(nw.String), name)
    if isinstance(dtype, nw.Enum):
        levels = list(dtype.categories)
        codes = series.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int32)
        return _factor(codes.fill_null(-1).to_numpy(), levels)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return to_values(series.to_numpy(), name)


def _from_runs(text: nw.Series[Any], name: object) -> Values:
    """Make a Python string for each run of equal text, not for each row."""
    if len(text) == 0:
        return np.empty(0)
    text = text.fill_null("")
    starts = np.flatnonzero(np.append(True, (text[1:] != text[:-1]).to_numpy()))
    runs = _from_objects(text[starts].to_numpy(), name)
    lengths = np.diff(starts, append=len(text))
    if isinstance(runs, Factor):
        return replace(runs, codes=runs.codes.repeat(lengths))
    return runs.repeat(lengths)


def _from_objects(objects: pd.Series[Any] | NDArray[Any], name: object) -> Values:
    """Text as a factor, and numbers or dates held as Python objects as an array."""
    import pandas as pd

    try:
        codes, distinct = pd.factorize(objects, sort=True)
    except (TypeError, NotImplementedError) as error:
        raise DataError(
            f"Column {name!r} must hold numbers, text or dates, one for each row ({error})."
        ) from error
    return plain(_factor(codes, distinct.tolist()))


def plain(factor: Factor) -> Values:
    """An array in place of a factor whose levels are all numbers, all dates or all durations."""
    import pandas as pd

    match pd.api.types.infer_dtype(factor.levels):
        case "integer" | "boolean" if (factor.codes >= 0).all():
            levels = np.array(factor.levels)
            return levels[factor.codes] if levels.dtype.kind in "biu" else factor
        case "integer" | "boolean" | "floating" | "mixed-integer-float" | "decimal" | "empty":
            return factor.spread(factor.levels, np.nan, np.float64)
        case "date" | "datetime" | "datetime64":
            moments = pd.to_datetime(factor.levels, utc=True).tz_localize(None).to_numpy()
            return factor.spread(moments, "NaT", moments.dtype)
        case "timedelta" | "timedelta64":
            spans = pd.to_timedelta(factor.levels).to_numpy()
            return factor.spread(spans, "NaT", spans.dtype)
    return factor


def _factor(codes: NDArray[Any], levels: list[Any]) -> Factor:
    """A factor in which empty text is blank."""
    factor = Factor(codes.astype(np.int32), levels)
    empty = [
        place for place, level in enumerate(levels) if type(level) is str and not level.strip()
    ]
    return without_levels(factor, empty) if empty else factor


def without_levels(factor: Factor, places: list[int]) -> Factor:
    """The factor with these levels blanked."""
    kept = np.delete(np.arange(len(factor.levels)), places)
    numbering = np.full(len(factor.levels) + 1, -1, np.int32)
    numbering[kept] = np.arange(len(kept))
    return Factor(numbering[factor.codes], [factor.levels[place] for place in kept])
