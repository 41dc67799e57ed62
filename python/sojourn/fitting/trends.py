"""A strong effect of covariates on an outcome, which clusters would mistake for states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sojourn._typing import Floats, Ints
from sojourn.likelihood.likelihood import Likelihood, PlacedOutcome
from sojourn.structure.structure import FIRST_OUTCOME, Regression

_SIGNS = {"mean": 1, "meanlog": 1, "scale": 1, "rate": -1}
"""The parameters whose effects shift or scale the outcome, and in which direction."""
_STRONG = 0.15
"""The share of an outcome's variance that the covariates must explain."""


class Trends(NamedTuple):
    outcomes: list[PlacedOutcome]
    """As they would be at the mean covariates."""
    slopes: dict[Regression, Floats]

    @classmethod
    def of(cls, likelihood: Likelihood, sample: Ints) -> Trends:
        """By least squares on the sampled rows, for the effects that were left to the data."""
        structure, outcomes = likelihood.structure, [*likelihood.outcomes]
        slopes: dict[Regression, Floats] = {}
        for part, placed in enumerate(likelihood.outcomes, FIRST_OUTCOME):
            regressions = [r for r in structure.regressions if r.part == part]
            if not regressions or not all(_is_open(likelihood, r) for r in regressions):
                continue
            columns, size = [*placed.columns], len(placed.outcome.states)
            for k, column in enumerate(columns):
                own = regressions[k * size : (k + 1) * size]
                if fitted := _without_trend(likelihood, own[0], column.numbers(), sample):
                    columns[k] = column.with_numbers(fitted[0])
                    slopes |= dict.fromkeys(own, fitted[1])
            outcomes[part - FIRST_OUTCOME] = placed._replace(columns=columns)
        return cls(outcomes, slopes)

    def restored(self, likelihood: Likelihood, values: Floats) -> Floats:
        """Values for `outcomes`, as values for the real ones."""
        for (part, baseline, effects, _), slopes in self.slopes.items():
            values[list(effects)], shift = slopes, likelihood.spreads[part].mean @ slopes
            if likelihood.structure.on_scale["log"][baseline]:
                values[baseline] *= np.exp(-shift.clip(-600, 600))
            else:
                values[baseline] -= shift
        return values


def _kind(likelihood: Likelihood, regression: Regression) -> str:
    return likelihood.structure.parameters[regression.baseline].role.rpartition(".")[2]


def _is_open(likelihood: Likelihood, regression: Regression) -> bool:
    structure, effects = likelihood.structure, list(regression.effects)
    is_given = structure.values[effects].any() or structure.fixed[effects].any()
    is_blank = bool(np.isnan(structure.values[regression.baseline]))
    return _kind(likelihood, regression) in _SIGNS and is_blank and not is_given


def _without_trend(
    likelihood: Likelihood, regression: Regression, y: Floats, sample: Ints
) -> tuple[Floats, Floats] | None:
    """The outcomes at the mean covariates, and the effects; or `None` if those are weak."""
    (x, used), spread = likelihood.covariates[regression.part], likelihood.spreads[regression.part]
    outcome, kind = (
        likelihood.outcomes[regression.part - FIRST_OUTCOME][0],
        _kind(likelihood, regression),
    )
    is_additive = kind == "mean" and likelihood.structure.on_scale["linear"][regression.baseline]
    y = y if used is None else np.where(used, y, np.nan)
    with np.errstate(all="ignore"):
        z = y[sample] if is_additive else np.log(y[sample] + 0.5 * outcome.discrete)
        rows, z = sample[np.isfinite(z)], z[np.isfinite(z)]
        ranges = np.where(spread.high > spread.low, spread.high - spread.low, 1.0)
        if len(rows) < 10 * (1 + len(ranges)):
            return None
        design, z = (x[rows] - x[rows].mean(axis=0)) / ranges, z - z.mean()
        solution = np.linalg.lstsq(design, z)[0]
        if not (design @ solution).var() > _STRONG * z.var():
            return None
        trend = (x - spread.mean) @ (solution / ranges)
        level = y - trend if is_additive else y * np.exp(-trend)
    level = np.where(np.isfinite(level), level.round() if outcome.discrete else level, np.nan)
    return level, _SIGNS[kind] * solution / ranges
