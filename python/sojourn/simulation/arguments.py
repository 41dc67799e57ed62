"""Times and covariates, as a user gives them to a simulation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn._typing import Covariates, Floats, Ints
from sojourn.arguments import whole_number
from sojourn.data.arrays import SUBJECT, TIME
from sojourn.data.rows import offsets_of
from sojourn.data.table import Table, is_sequence
from sojourn.data.values import Values, to_values
from sojourn.errors import ModelError
from sojourn.randomness import require_rows

_TIMES = (
    "times must be a number of looks, or finite increasing times: one list for all subjects, "
    "or one for each."
)


def is_nested(values: Any) -> bool:
    return is_sequence(values) and len(values) > 0 and is_sequence(next(iter(values)))


def read_times(times: Any, subjects: int, step: float) -> tuple[Ints, Floats | float]:
    """The offsets of the looks, and their times or else their regular step from 0."""
    if not is_sequence(times):
        count = whole_number(times, "A single number for times counts the looks, so it")
        require_rows(count * subjects)
        return np.arange(subjects + 1) * count, step
    if is_nested(times):
        if len(times) != subjects:
            raise ModelError(f"There are times for {len(times):,} subjects, not {subjects:,}.")
        if not all(is_sequence(own) and len(own) for own in times):
            raise ModelError(_TIMES)
        offsets = offsets_of([len(own) for own in times])
        return offsets, _increasing(np.concatenate(list(times)), offsets).astype(float)
    shared = _increasing(np.asarray(times), np.array([0, len(times)]))
    require_rows(len(shared) * subjects)
    offsets = np.arange(subjects + 1) * len(shared)
    if shared[0] == 0 and len(shared) > 1:
        counted = shared.dtype.kind != "f" and shared[-1] == len(shared) - 1
        if counted or np.array_equal(shared, np.arange(len(shared)) * float(shared[1])):
            return offsets, float(shared[1])
    return offsets, np.tile(shared.astype(float), subjects)


def _increasing(times: Any, offsets: Ints) -> Any:
    if times.ndim != 1 or len(times) == 0 or times.dtype.kind not in "iuf":
        raise ModelError(_TIMES)
    rises = times[1:] > times[:-1]
    rises[offsets[1:-1] - 1] = True
    if not (rises.all() and np.isfinite(times[np.append(offsets[:-1], offsets[1:] - 1)]).all()):
        raise ModelError(_TIMES)
    return times


def as_columns(covariates: Covariates | None) -> dict[str, Any]:
    """A dict or a table as a dict."""
    if covariates is None or isinstance(covariates, Mapping):
        return dict(covariates or {})
    table = Table.snapshot(covariates)
    return {name: table.values(name) for name in table.names}


def count_subjects(n: int | None, times: Any, covariates: Mapping[str, Any]) -> int:
    """`n`, or else the number of subjects that the other arguments are for."""
    if n is None:
        sized = [times] * is_nested(times) + [c for c in covariates.values() if is_sequence(c)]
        n = len(sized[0]) if sized else 1
    n = whole_number(n, "n")
    require_rows(n)
    return n


def read_covariates(covariates: Mapping[str, Any], offsets: Ints) -> dict[str, Values]:
    """A value for each row, from one for all, one for each subject, or a list for each subject."""
    columns = {}
    for name, given in covariates.items():
        if name in (SUBJECT, TIME):
            raise ModelError(f"A covariate cannot be called {name!r}; the result has that column.")
        lengths = np.diff(offsets)
        if not is_sequence(given):
            columns[name] = to_values([given], name)[np.zeros(offsets[-1], np.int64)]
        elif len(given) != len(lengths):
            raise ModelError(
                f"The covariate {name!r} has {len(given):,} values for {len(lengths):,} subjects."
            )
        elif not (isinstance(given, list | tuple | np.ndarray) and is_nested(given)):
            columns[name] = to_values(given, name)[np.arange(len(lengths)).repeat(lengths)]
        elif [np.size(own) for own in given] == lengths.tolist():
            columns[name] = to_values(np.concatenate(list(given)), name)
        else:
            raise ModelError(f"The lists in the covariate {name!r} need one value for each look.")
    return columns


def read_until(until: Any, subjects: int, rng: np.random.Generator, name: str) -> Floats:
    """Each subject's end of follow-up, from a time, a time for each, or a SciPy distribution."""
    ends = np.asarray(
        until.rvs(size=subjects, random_state=rng) if hasattr(until, "rvs") else until
    )
    if ends.dtype.kind not in "iuf" or ends.shape not in ((), (subjects,)) or not (ends >= 0).all():
        raise ModelError(
            f"{name}= must be a time from 0, one for each of the {subjects:,} subjects, "
            "or a SciPy distribution of such times."
        )
    return np.full(subjects, ends, dtype=float)
