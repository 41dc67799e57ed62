"""Moves between one look and the next, as observed and as the model expects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sojourn._typing import Floats, Ints, Label
from sojourn.checks.one_step import OneStep

if TYPE_CHECKING:
    import pandas as pd

_SMALL_COUNT = 0.5
"""Added to each cell's divisor, so that no single rare move decides the statistic."""


class Bands(NamedTuple):
    """Where periods of follow-up, and lengths of gap, are divided; in the spans of `OneStep`."""

    periods: Floats
    gaps: Floats

    @classmethod
    def of(cls, steps: OneStep, groups: int) -> Bands:
        """Bands with about equally many intervals."""
        rows = steps.followed
        return cls(_cuts(steps.elapsed[rows - 1], groups), _cuts(steps.gaps[rows], groups))


def _cuts(spans: Floats, groups: int) -> Floats:
    """Cuts between distinct spans, so that rounding cannot split those that are equal."""
    cuts = np.quantile(spans, np.arange(1, groups) / groups, method="inverted_cdf") * (1 + 1e-9)
    return np.unique(cuts[cuts < spans.max()])


class Counts(NamedTuple):
    observed: Floats
    """[period, gap, from, to], as is `expected`."""
    expected: Floats

    @classmethod
    def of(cls, steps: OneStep, bands: Bands) -> Counts:
        rows, recorded = steps.followed, steps.filtered[steps.latest]
        period = np.searchsorted(bands.periods, steps.elapsed[rows - 1])
        gaps, size = steps.gaps[rows], recorded.shape[1]
        origins = recorded[rows - 1] * steps.weights[rows, None]

        def table(arrivals: Floats, chosen: Ints | slice) -> Floats:
            starts, own = origins[chosen], period[chosen]
            periods = range(len(bands.periods) + 1)
            return np.array([starts[own == p].T @ arrivals[own == p] for p in periods])

        # Under continuous observation, staying put is no event.
        shown = recorded[rows] * steps.seen[rows, None]
        shown *= 1 - recorded[rows - 1] * steps.continuous[rows, None]
        predicted = steps.predicted[rows] * (steps.snapshot & steps.seen)[rows, None]
        band, so_far = np.searchsorted(bands.gaps, gaps), np.zeros((len(rows), size))
        observed, expected = [], []
        for k, cut in enumerate([*bands.gaps, np.inf]):
            # The hazard of a timed move falls in every band that the wait passes through.
            spans = np.minimum(gaps, np.floor(cut) if steps.moves.step else cut)
            hazard, ending = steps.timed_arrivals(rows, spans), np.flatnonzero(band == k)
            observed.append(table(shown[ending], ending))
            expected.append(table(predicted[ending], ending) + table(hazard - so_far, slice(None)))
            so_far = hazard
        return cls(np.stack(observed, axis=1), np.stack(expected, axis=1))

    @property
    def discrepancies(self) -> Floats:
        return (self.observed - self.expected) ** 2 / (np.abs(self.expected) + _SMALL_COUNT)

    def to_frame(self, bands: Bands, states: tuple[Label, ...], step: float | None) -> pd.DataFrame:
        import pandas as pd

        levels = [_labels(cuts * (step or 1.0)) for cuts in bands] + [list(states)] * 2
        index = pd.MultiIndex.from_product(levels, names=["period", "gap", "from", "to"])
        columns = self._asdict() | {"discrepancy": self.discrepancies}
        frame = pd.DataFrame({name: part.ravel() for name, part in columns.items()}, index)
        return frame[(frame["observed"] > 0) | (frame["expected"] > 0)]


def _labels(cuts: Floats) -> list[str]:
    """With as few digits as tell the cuts apart."""
    digits = next(d for d in range(3, 18) if len({f"{c:.{d}g}" for c in cuts}) == len(cuts))
    texts = [f"{cut:.{digits}g}" for cut in cuts]
    return [f"up to {text}" for text in texts] + [f"over {texts[-1]}" if texts else "all"]


@dataclass(frozen=True, eq=False)
class TransitionTest:
    """The result of `Fit.transition_test`.

    Attributes
    ----------
    table
        `observed` and `expected` moves by the period in which an interval starts, its length, and
        the states at its ends. `discrepancy` is the cell's part of the statistic.
    statistic
        The sum of (observed - expected)² / (expected + 1/2).
    p_value
        The share of `simulated`, with the statistic itself, that is at least as large.
    simulated
        The statistic of each simulated study, after the model was fitted to it.
    n_failed
        The studies that are not among those, because the fit failed.
    """

    table: pd.DataFrame
    statistic: float
    p_value: float
    simulated: Floats
    n_failed: int
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        totals = self.table.groupby(["from", "to"], sort=False)[["observed", "expected"]].sum()
        verdict = (
            f"Statistic {self.statistic:.4g}; p = {self.p_value:.3g}, "
            f"from {len(self.simulated):,} simulated studies."
        )
        return "\n".join([str(totals.round(1)), verdict, *self.notes])
