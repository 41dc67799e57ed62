"""Sequences of looks at a progressive chain, and the missed states that its order forces."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sojourn import _core, limits
from sojourn._typing import Floats, Ints
from sojourn.arguments import whole_number
from sojourn.data.panel import Panel
from sojourn.data.rows import offsets_of
from sojourn.data.table import is_sequence
from sojourn.errors import DataError

PADDING = -1
_STRAY = 3
_FORMS = "Give an array with a row for each subject, a list of sequences, or a Panel."


@dataclass(frozen=True, eq=False, repr=False)
class Sequences:
    """Each subject's looks: the state that was seen, counted from 1, or 0 for a missed look.

    It can be indexed and iterated like a list of arrays.

    Examples
    --------
    >>> sequences = sj.progressive.reconstruct([[1, 0, 1, 0, 2], [1, 2, 0]])
    >>> sequences[1].tolist()
    [1, 2, 2]
    >>> sequences.to_array().tolist()
    [[1, 1, 1, 0, 2], [1, 2, 2, -1, -1]]
    """

    looks: NDArray[np.integer[Any]]
    """All the sequences, end to end."""
    offsets: Ints
    subjects: NDArray[Any] | None = None
    """Their ids, if they came from a table."""
    counts: Floats | None = None
    """How many identical subjects each one stands for, if not one."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, subject: int) -> NDArray[np.integer[Any]]: ...
    @overload
    def __getitem__(self, subject: slice) -> list[NDArray[np.integer[Any]]]: ...
    def __getitem__(self, subject: int | slice) -> Any:
        place = range(len(self))[subject]
        if isinstance(place, range):
            return [self[one] for one in place]
        return self.looks[self.offsets[place] : self.offsets[place + 1]]

    def __iter__(self) -> Iterator[NDArray[np.integer[Any]]]:
        return (self.looks[start:end] for start, end in pairwise(self.offsets))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.to_array(), dtype)

    def __repr__(self) -> str:
        return f"Sequences({len(self):,} subjects, {len(self.looks):,} looks)"

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def to_array(self) -> NDArray[np.integer[Any]]:
        """A row for each subject, padded on the right with -1."""
        inside = np.arange(self.lengths.max()) < self.lengths[:, None]
        padded = np.full(inside.shape, PADDING, self.looks.dtype)
        padded[inside] = self.looks
        return padded

    def to_panel(self, *, keep_zeros: bool = False) -> Panel:
        """The looks as the outcome "y", in which a 0 becomes a blank.

        With `keep_zeros` it stays an outcome, for `with_misses`. First looks then only give the
        state, as they say nothing of the chance of a miss.
        """
        ids = np.arange(len(self)) if self.subjects is None else self.subjects
        columns: dict[str, Any] = {"subject": ids.repeat(self.lengths), "y": self.looks}
        options: dict[str, Any] = {"missing": [0]}
        if keep_zeros:
            first = np.zeros(len(self.looks), bool)
            first[self.offsets[:-1]] = True
            columns |= {
                "y": np.where(first & (self.looks == 0), np.nan, self.looks),
                "first": first,
            }
            options = {"verified": "first"}
        if self.counts is not None:
            columns["count"], options["count"] = self.counts.repeat(self.lengths), "count"
        return Panel(columns, subject="subject", outcome="y", **options)

    def refusal(self, subject: int, states: int) -> DataError:
        """The error for a subject whose looks no progressive chain can produce."""
        looks = self[subject]
        highest = np.maximum.accumulate(looks)
        strays = np.flatnonzero(~np.isin(looks, np.arange(states + 1)))
        returns = np.flatnonzero((looks > 0) & (looks < highest))
        if len(strays):
            problem = f"look {strays[0] + 1} is {looks[strays[0]]}, not 0 (missed) or 1 to {states}"
        elif len(returns):
            look = returns[0]
            problem = f"look {look + 1} is a {looks[look]} after a {highest[look]}"
        else:
            problem = "its first look must be a 1, as the chain starts there and is seen to"
        name = subject if self.subjects is None else self.subjects[subject]
        return DataError(f"The sequence of subject {name} is impossible: {problem}.")


def read_sequences(data: Any, lengths: ArrayLike | None, states: int) -> Sequences:
    """Sequences whose looks all lie from 0 to `states`, in the smallest type that holds them."""
    if isinstance(data, Sequences | Panel):
        if lengths is not None:
            raise DataError("These data know their lengths. lengths= is for a padded array.")
        sequences = data if isinstance(data, Sequences) else _from_panel(data)
    else:
        sequences = _from_arrays(data, lengths)
    looks, dtype = sequences.looks, np.int8 if states < 128 else np.int16
    whole = looks.dtype.kind != "f" or np.array_equal(looks, np.floor(looks))
    if not (whole and looks.min() >= 0 and looks.max() <= states):
        row = np.argmin(np.isin(looks, np.arange(states + 1)))
        subject = int(np.searchsorted(sequences.offsets, row, side="right")) - 1
        raise sequences.refusal(subject, states)
    return replace(sequences, looks=np.ascontiguousarray(looks, dtype))


def read_bytes(data: Any, lengths: ArrayLike | None) -> Sequences:
    """Two-state sequences for the core, which itself passes over padding and finds stray values."""
    if lengths is None and isinstance(data, Sequences) and data.looks.dtype == np.int8:
        return replace(data, looks=np.ascontiguousarray(data.looks))
    is_matrix = type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "iuf"
    if lengths is not None or not (is_matrix and data.size):
        return read_sequences(data, lengths, 2)
    with np.errstate(invalid="ignore"):
        looks = np.ascontiguousarray(data, np.int8)
    if data.dtype != np.int8 and (changed := looks != data).any():
        looks[changed] = np.where(np.isnan(data[changed]), PADDING, _STRAY)
    return Sequences(looks.ravel(), np.arange(0, data.size + 1, data.shape[1]))


def _from_panel(panel: Panel) -> Sequences:
    if len(panel.outcomes) != 1 or panel.evidence or panel.exact or panel.kinds is not None:
        raise DataError(
            "This needs one outcome column of plain looks. For censored, known or exactly timed "
            "states, fit DTMC.progressive."
        )
    if panel.has_sampling_weights:
        raise DataError("Sampling weights need DTMC.progressive; here only count= applies.")
    if panel.step is None or panel.poisson_span is not None:
        raise DataError(
            "The looks must be equally spaced. Give each missed look a row with a blank outcome, "
            "or fit DTMC.progressive, which takes gaps."
        )
    (outcome,) = panel.outcomes.values()
    looks: Any = np.nan_to_num(outcome.numbers())
    return Sequences(looks, panel.offsets, panel.subjects, panel.counts)


def _from_arrays(data: Any, lengths: ArrayLike | None) -> Sequences:
    if hasattr(data, "columns"):
        data = data.to_numpy()
    if not is_sequence(data) or isinstance(data, dict) or len(data) == 0:
        raise DataError(f"There are no sequences in this {type(data).__name__}. {_FORMS}")
    rows = data if isinstance(data, np.ndarray) else list(data)
    if not is_sequence(rows[0]):
        looks = _numbers(rows)
        sizes = np.array([len(looks)]) if lengths is None else _lengths(lengths)
        if sizes.sum() != len(looks):
            raise DataError(f"lengths= add up to {sizes.sum():,}, not to {len(looks):,} looks.")
        return _unpadded(looks, sizes, None)
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        looks, sizes = _numbers(rows).ravel(), np.full(len(rows), rows.shape[1])
    elif all(map(is_sequence, rows)):
        looks = _numbers([look for row in rows for look in row])
        sizes = np.array([len(row) for row in rows])
    else:
        raise DataError(_FORMS)
    if looks.ndim != 1:
        raise DataError(_FORMS)
    return _unpadded(looks, sizes, None if lengths is None else _lengths(lengths))


def _numbers(looks: Any) -> NDArray[Any]:
    if np.ma.is_masked(looks):
        return np.asarray(looks.astype(float).filled(np.nan))
    try:
        array = np.asarray(looks)
        return array if array.dtype.kind in "iuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError("Looks are numbers: the state from 1, or 0 if missed.") from error


def _lengths(lengths: ArrayLike) -> Ints:
    sizes = np.asarray(lengths)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or (sizes < 1).any():
        raise DataError("lengths= must hold a whole number from 1 for each subject.")
    return sizes.astype(np.int64)


def _unpadded(looks: NDArray[Any], sizes: Ints, lengths: Ints | None) -> Sequences:
    """Rows cut to their `lengths`, or else to their last look that is not -1 or blank."""
    if not sizes.all():
        raise DataError(f"The sequence of subject {sizes.argmin()} is empty.")
    offsets = offsets_of(sizes)
    if lengths is None and looks.min() >= 0:
        return Sequences(looks, offsets)
    places = np.arange(len(looks)) - offsets[:-1].repeat(sizes)
    if lengths is None:
        is_look = (looks != PADDING) & ~np.isnan(looks)
        lengths = np.maximum.reduceat(places * is_look, offsets[:-1]) + 1
    elif len(lengths) != len(sizes) or (lengths > sizes).any():
        raise DataError("lengths= must give each subject a length no greater than its row's.")
    return Sequences(looks[places < lengths.repeat(sizes)], offsets_of(lengths))


def reconstruct(data: Any, states: int = 2, *, lengths: ArrayLike | None = None) -> Sequences:
    """Fill in the missed looks whose state is forced by the order of the states.

    Those are the looks between two sightings of one state, before a sighting of state 1, and after
    one of the last state. The rest stay 0.

    Parameters
    ----------
    data : Sequences, array, list of sequences or Panel
        States from 1 to `states`, with 0 for a missed look. An array has a row for each subject,
        and may be padded on the right with -1, NaN or a mask. In a panel a blank is a missed look.
    states : int
        The number of states.
    lengths : list of int, optional
        The number of looks at each subject, if the rows are padded with anything else or lie end
        to end.

    Examples
    --------
    >>> sj.progressive.reconstruct([[1, 0, 2, 0, 2, 0, 3, 0]], states=3)[0].tolist()
    [1, 0, 2, 2, 2, 0, 3, 3]
    """
    states = whole_number(states, "states=", 2)
    limits.require_within(states, limits.STATES, "states")
    sequences = read_sequences(data, lengths, states)
    looks, impossible = _core.reconstruct(
        sequences.looks.astype(np.int32), sequences.offsets, states
    )
    if impossible is not None:
        raise sequences.refusal(impossible, states)
    return replace(sequences, looks=looks.astype(sequences.looks.dtype))
