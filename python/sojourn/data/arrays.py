"""Arrays, and lists of them, as a table of sequences."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Ints
from sojourn.data.rows import Rows, offsets_of
from sojourn.data.table import Table, is_sequence
from sojourn.data.values import Factor, Values, decoded, to_values
from sojourn.errors import DataError

SUBJECT = "subject"
TIME = "time"


def read_arrays(
    y: Any, lengths: ArrayLike | None, times: Any, covariates: Mapping[str, Any] | None
) -> tuple[Rows, list[str]]:
    """The rows of a table that holds a copy of everything, and the names of its outcomes."""
    if not is_sequence(y):
        raise DataError(
            f"Expected a Panel, an array or a list of arrays, not {type(y).__name__}. "
            "For a file, use read_table and Panel."
        )
    columns = _outcome_columns(_joined(y, "y"))
    if _is_nested(y):
        if lengths is not None:
            raise DataError("Give a list of sequences, or one array with lengths=, but not both.")
        lengths = [len(sequence) for sequence in y]
    outcomes = list(columns)
    length = len(columns[outcomes[0]])
    if length == 0:
        raise DataError("There are no observations: the array is empty.")
    offsets = np.array((0, length)) if lengths is None else _offsets(lengths, length)

    others = {} if times is None else {TIME: times}
    for name, column in ({} if covariates is None else covariates).items():
        if name in (*outcomes, SUBJECT, TIME):
            raise DataError(f"A covariate cannot be called {name!r}; the panel has that column.")
        others[name] = column
    for name, column in others.items():
        columns[name] = _own(_joined(column, name), name)
        if _is_nested(column) and [*map(len, column)] != np.diff(offsets).tolist():
            raise DataError(f"The sequences of {name!r} must be as long as those of y.")
        if len(columns[name]) != length:
            raise DataError(f"{name!r} has {len(columns[name]):,} values, but y has {length:,}.")
    return Rows(Table(columns, list(columns), length), offsets, sequences=offsets), outcomes


def _is_nested(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype == object and data.ndim == 1 and _is_nested(data[:1].tolist())
    return isinstance(data, list | tuple) and len(data) > 0 and is_sequence(data[0])


def _joined(data: Any, name: str) -> Any:
    """Sequences end to end; anything else as it is."""
    if not _is_nested(data):
        return data
    parts = [_as_array(part, name) for part in data]
    if len({part.shape[1:] for part in parts}) > 1:
        raise DataError(f"Every sequence of {name!r} must have the same number of columns.")
    join = np.ma.concatenate if any(map(np.ma.is_masked, parts)) else np.concatenate
    text = any(part.dtype.kind in "OSUT" for part in parts)
    return join([part.astype(object) for part in parts] if text else parts)


def _as_array(sequence: Any, name: str) -> Any:
    if not is_sequence(sequence):
        raise DataError(f"{name!r} must be a list of sequences or a list of values, not a mix.")
    if isinstance(sequence, np.ndarray):
        return sequence
    if getattr(sequence, "ndim", 1) > 1:
        return np.asarray(sequence)
    if _is_nested(sequence):
        return _joined([_as_array(row, name)[None] for row in sequence], name)
    return decoded(to_values(sequence, name))


def _outcome_columns(y: Any) -> dict[str, Values]:
    dimensions = getattr(y, "ndim", 1)
    if dimensions == 1:
        return {"y": _own(y, "y")}
    if dimensions != 2 or y.shape[1] == 0:
        raise DataError(
            f"An array must be rows, or rows by outcome columns; this has the shape {y.shape}. "
            "Give several sequences as a list of arrays."
        )
    matrix = y if np.ma.isMaskedArray(y) else np.asarray(y)
    names = ["y"] if y.shape[1] == 1 else [f"y{place + 1}" for place in range(y.shape[1])]
    return {name: _own(column, name) for name, column in zip(names, matrix.T, strict=True)}


def _own(column: Any, name: str) -> Values:
    values = to_values(column, name)
    return values if isinstance(values, Factor) else values.copy()


def _offsets(lengths: ArrayLike, total: int) -> Ints:
    sizes = np.atleast_1d(lengths)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf" or (np.floor(sizes) != sizes).any():
        raise DataError("lengths= must be a list of whole numbers, one for each sequence.")
    if (sizes < 1).any():
        raise DataError(f"Sequence {np.argmax(sizes < 1)} is empty. Each needs at least one row.")
    if sizes.sum(dtype=float) != total:
        raise DataError(f"lengths= add up to {sizes.sum():,.0f}, but there are {total:,} rows.")
    return offsets_of(sizes)
