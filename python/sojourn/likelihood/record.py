"""What a fit says about its data, without holding them."""

from typing import NamedTuple, Self

import numpy as np

from sojourn._typing import Floats
from sojourn.data.panel import Panel


class DataRecord(NamedTuple):
    n_subjects: int
    n_rows: int
    n_observations: float
    """The rows that enter the likelihood, with counts: for a chain seen directly, not the first."""
    time_unit: str | None
    has_sampling_weights: bool


class Looks(NamedTuple):
    """How often subjects were looked at."""

    rate: float
    """N/T, for the N gaps between looks that filled a total time T; 0 if that is unknown."""
    effective_gaps: float
    """N, less what unequal sampling weights cost."""
    poisson: bool
    """Whether the looks came at unrecorded Poisson times."""

    @classmethod
    def of(cls, panel: Panel) -> Self:
        return cls.from_totals(cls.totals(panel), panel.poisson_span is not None)

    @staticmethod
    def totals(panel: Panel) -> Floats:
        """The sums over subjects that `from_totals` takes."""
        gaps, spans = np.diff(panel.offsets) - 1.0, panel.poisson_span
        if spans is None:
            spans = np.add.reduceat(panel.gaps, panel.offsets[:-1])
        weights = np.ones(len(gaps)) if panel.weights is None else panel.weights
        counts = np.ones(len(gaps)) if panel.counts is None else panel.counts
        return np.array([gaps @ weights, spans @ weights, gaps @ (weights**2 / counts)])

    @classmethod
    def from_totals(cls, totals: Floats, poisson: bool) -> Self:
        number, time, spread = totals
        rate, effective = (number / time, number**2 / spread) if number and time else (0, 0)
        return cls(float(rate), float(effective), poisson)
