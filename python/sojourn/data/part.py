"""Some rows of a larger study, read as they would be in the whole."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Self

import numpy as np

from sojourn._typing import Ints
from sojourn.data.clock import read_clock
from sojourn.data.panel import Panel
from sojourn.data.rows import ranges

if TYPE_CHECKING:
    import pandas as pd


class Part(Panel):
    """A panel that takes from the whole study what its own rows cannot tell."""

    is_whole = False
    _poisson_rate: float | None = None

    @property
    def poisson_rate(self) -> float | None:
        return self._poisson_rate

    def within(self, time_origin: np.datetime64 | None, poisson_rate: float | None) -> Self:
        """The same rows, in a study with this earliest date and this rate of looks."""
        part, clock = copy.copy(self), self._clock
        part._poisson_rate = poisson_rate
        if time_origin != clock.origin:
            part._clock = read_clock(self._rows, clock.column, clock.unit, True, time_origin)[1]
        return part

    def excerpt(self, lengths: Ints) -> pd.DataFrame:
        """The table's rows for the first `lengths[k]` looks at each subject k."""
        rows = ranges(self.offsets[:-1], np.minimum(lengths, self._rows.lengths))[0]
        return self._rows.table.to_pandas(self._rows.in_table(rows))
