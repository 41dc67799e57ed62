"""A panel's rows as the engine takes them: in lanes, with a blank row wherever rates change."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from sojourn import _core
from sojourn._typing import Bools, Codes, Floats, Ints
from sojourn.data.column import Column
from sojourn.data.panel import Panel
from sojourn.errors import DataError

Array = TypeVar("Array", bound=NDArray[Any])

STEP_TOLERANCE = 1e-6
"""How far from a whole number of steps a time may be, as a share of one step."""


def last_rows(panel: Panel) -> Bools:
    last = np.zeros(panel.n_rows, dtype=bool)
    last[panel.offsets[1:] - 1] = True
    return last


def first_rows(panel: Panel) -> Bools:
    return np.roll(last_rows(panel), 1)


class Grid:
    """The rows of `panel` for a chain with these `breaks`, and this `step` if it is discrete.

    Attributes
    ----------
    gaps
        The time or the number of steps since the row before; a float if it is the same for all.
    real
        Where the panel's own rows are, or `None` if there are no others.
    key
        Grids of one panel that have the same key have the same lanes.
    """

    def __init__(self, panel: Panel, breaks: Sequence[float] = (), step: float | None = None):
        self.panel, self._breaks, self._step = panel, breaks, step
        self.key = (tuple(breaks), step) if breaks else None
        self.gaps = self._panel_gaps()
        self.real: Ints | None = None
        self.offsets = panel.offsets
        if breaks:
            self._split_intervals()
        self.lanes = panel.lanes if self.real is None else _core.Lanes(self.offsets)

    def _panel_gaps(self) -> float | Floats:
        panel = self.panel
        if self._step is None:
            if panel.poisson_rate:
                return 1 / panel.poisson_rate
            return panel.gaps if panel.step is None else panel.step
        if panel.poisson_span is not None or panel.n_rows == panel.n_subjects:
            return 1.0
        common = (panel.step or 0.0) / self._step
        if common > 0.5 and abs(common - round(common)) <= STEP_TOLERANCE:
            return float(round(common))
        exact = panel.gaps / self._step
        whole = np.rint(exact)
        wrong = (np.abs(exact - whole) > STEP_TOLERANCE) | ((whole == 0) & (exact > 0))
        if wrong.any():
            raise DataError(
                f"A gap of {panel.gaps[wrong][0]:g} is not a whole number of steps of "
                f"{self._step:g}: {panel.describe_rows(np.flatnonzero(wrong))}. "
                "Set the DTMC's step=, or use a CTMC."
            )
        return whole

    def _split_intervals(self) -> None:
        panel, unit = self.panel, self._step or 1.0
        if panel.poisson_span is not None:
            raise DataError("breaks= needs the times of the looks, but only their span is known.")
        gaps = np.where(first_rows(panel), 0.0, self.gaps)
        ends, real = panel.times, np.ones(panel.n_rows, dtype=bool)
        for moment in self._breaks:
            starts = np.roll(ends, 1)
            before = (moment - starts) / unit
            if self._step is not None:
                before = np.ceil(before - STEP_TOLERANCE)
            cut = np.flatnonzero((before > 0) & (before < gaps) & (moment < ends))
            gaps[cut] -= before[cut]
            times = moment if self._step is None else starts[cut] + unit * before[cut]
            gaps, ends = np.insert(gaps, cut, before[cut]), np.insert(ends, cut, times)
            real = np.insert(real, cut, False)
        self.gaps, self._ends, self.real = gaps, ends, np.flatnonzero(real)
        self.offsets = np.append(self.real[panel.offsets[:-1]], len(real))

    @cached_property
    def following(self) -> Ints:
        """For each row, the panel's row that it is or that comes next."""
        if self.real is None:
            return np.arange(self.panel.n_rows)
        return np.repeat(np.arange(len(self.real)), np.diff(self.real, prepend=-1))

    def after_breaks(self) -> Floats:
        """[row, break]: 1 if the interval that ends at the row starts at or after the break."""
        if not self._breaks:
            return np.empty((self.panel.n_rows, 0))
        starts = np.roll(self._ends, 1) + STEP_TOLERANCE * (self._step or 0.0)
        return (starts[:, None] >= np.asarray(self._breaks)).astype(float)

    def spread(self, values: Array, blank: float) -> Array:
        """Values for the panel's rows, with `blank` on the rows that were added."""
        if self.real is None:
            return values
        result = np.full_like(values, blank, shape=(self.offsets[-1], *values.shape[1:]))
        result[self.real] = values
        return cast(Array, result)

    def gather(self, values: Array) -> Array:
        """The panel's own rows of a result."""
        return values if self.real is None else cast(Array, values[self.real])

    def numbers(self, values: Floats, blank: float = np.nan) -> _core.PackedNumbers:
        return self.lanes.pack(np.ascontiguousarray(self.spread(values, blank)))

    def codes(self, values: Codes) -> _core.PackedCodes:
        return self.lanes.pack_codes(self.spread(values, -1))

    def outcome(self, column: Column, usable: Bools | None = None) -> _core.PackedNumbers:
        """An outcome column, missing wherever it is not `usable`."""
        if self.real is None and usable is None:
            return self.panel.packed(column.name)
        values = column.numbers()
        return self.numbers(values if usable is None else np.where(usable, values, np.nan))

    def covariates(self, x: Floats | None) -> list[_core.PackedNumbers]:
        return [] if x is None else [self.numbers(column, 0.0) for column in x.T]
