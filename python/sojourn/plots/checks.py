"""A fit against its data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sojourn._scipy import special
from sojourn._typing import Floats
from sojourn.data.panel import Panel
from sojourn.errors import DataError, ModelError, unknown
from sojourn.plots.canvas import (
    BAND,
    GUIDE,
    canvas,
    clock_label,
    colour,
    dots,
    legend,
    literal,
    outcome_name,
    require_fit,
)
from sojourn.randomness import Seed
from sojourn.results.estimate import normal_quantile
from sojourn.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL = 0.95
_LAGS = 20
_BAND_POINTS = 400


def prevalence(
    fit: Fit,
    times: ArrayLike | None = None,
    *,
    method: Literal["fair", "msm"] = "fair",
    data: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each state's observed share as points, and its expected share as a line.

    The arguments are those of `Fit.prevalence`. Points shrink as fewer subjects are at risk.

    Examples
    --------
    >>> truth = sj.CTMC({"well": {"ill": 0.3}})
    >>> ax = sj.plots.prevalence(truth.fit(truth.sample(6, n=50, seed=1)))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['well', 'ill', 'observed', 'expected']
    """
    require_fit(fit)
    table = fit.prevalence(times, method=method, data=data)
    ax = canvas(ax)
    from matplotlib.lines import Line2D

    states = fit.model.states
    for k, state in enumerate(states):
        rows = table.iloc[k :: len(states)].droplevel("state").sort_index()
        areas = 8 + 32 * rows["at_risk"] / max(rows["at_risk"].max(), 1e-300)
        ax.plot(rows.index, rows["expected"], color=colour(k), label=literal(state))
        ax.scatter(rows.index, rows["observed"], areas, color=colour(k), linewidths=0, zorder=3)
    unit = fit.record.time_unit
    ax.set(xlabel=literal(f"{unit or 'time'} since the first look"), ylabel="share of subjects")
    ax.set_ylim(-0.03, 1.03)
    observed = Line2D([], [], color="0.4", marker="o", linestyle="none", label="observed")
    legend(ax, "state", [observed, Line2D([], [], color="0.4", label="expected")])
    return ax


def residuals(
    fit: Fit,
    kind: Literal["qq", "time", "acf"] = "qq",
    *,
    outcome: str | None = None,
    seed: Seed = 0,
    data: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Pseudo-residuals, with a band that should hold each point 95% of the time.

    Parameters
    ----------
    kind
        "qq" sets them against Normal quantiles, which tests the outcome's law. "time" shows drift
        and outliers. "acf" is their autocorrelation within subjects, which shows dependence that
        the states do not explain.
    outcome
        Which outcome column; by default the first.
    seed, data
        As for `Fit.residuals`.

    Examples
    --------
    >>> fit = sj.HMM(sj.DTMC(1), sj.Normal()).fit([1.0, 3.0, 2.0, 2.5])
    >>> sj.plots.residuals(fit, "acf").get_ylabel()
    'autocorrelation of residuals'
    """
    require_fit(fit)
    kinds = {"qq": _against_normal, "time": _over_time, "acf": _autocorrelation}
    if kind not in kinds:
        raise ModelError(unknown("kind", kind, kinds))
    panel = fit.fitted_data(data)
    scores = np.empty(panel.n_rows)
    rows = np.asarray(panel.restore(np.arange(panel.n_rows), "row"))
    scores[rows] = fit.residuals(seed=seed, data=data)[outcome_name(panel, outcome)]
    if np.isnan(scores).all():
        raise DataError("No row has a residual.")
    ax = canvas(ax, (4.4, 4.2) if kind == "qq" else (6.8, 3.2))
    kinds[kind](ax, scores, panel)
    return ax


def _against_normal(ax: Axes, scores: Floats, panel: Panel) -> None:
    ordered = np.sort(scores[~np.isnan(scores)])
    n, quantile = len(ordered), special().ndtri
    expected = quantile((np.arange(n) + 0.5) / n)
    # The k-th smallest of n uniform numbers is Beta(k, n + 1 - k).
    grid = np.linspace(expected[0], expected[-1], _BAND_POINTS)
    k = 1 + np.unique(np.searchsorted(expected, grid))
    tails = [[(1 - _LEVEL) / 2], [(1 + _LEVEL) / 2]]
    lower, upper = quantile(special().betaincinv(k, n + 1 - k, tails))
    ax.fill_between(expected[k - 1], lower, upper, color=GUIDE["color"], **BAND)
    ax.axline((0, 0), slope=1, **GUIDE)
    ax.plot(expected, ordered, **dots(n, smallest=3.5))
    ax.set(xlabel="Normal quantile", ylabel="residual")


def _over_time(ax: Axes, scores: Floats, panel: Panel) -> None:
    reach = normal_quantile(_LEVEL)
    ax.axhspan(-reach, reach, color=GUIDE["color"], **BAND)
    ax.axhline(0, **GUIDE)
    ax.plot(panel.times, scores, **dots(len(scores)))
    ax.set(xlabel=clock_label(panel), ylabel="residual")


def _autocorrelation(ax: Axes, scores: Floats, panel: Panel) -> None:
    subjects = np.arange(panel.n_subjects).repeat(np.diff(panel.offsets))
    centred = scores - np.nanmean(scores)
    found = []
    for lag in range(1, _LAGS + 1):
        products = (centred[lag:] * centred[:-lag])[subjects[lag:] == subjects[:-lag]]
        if pairs := np.count_nonzero(~np.isnan(products)):
            found.append((lag, np.nanmean(products) / np.nanmean(centred**2), pairs))
    if not found:
        raise DataError("No subject has two residuals, so there is no autocorrelation.")
    lags, correlations, counts = np.array(found).T
    # Long lags rest on few pairs, and their wide band would hide the short ones.
    kept = counts >= counts.max() / 10
    lags, reach = lags[kept], normal_quantile(_LEVEL) / np.sqrt(counts[kept])
    ax.bar(lags, 2 * reach, 1, -reach, color=GUIDE["color"], **BAND)
    ax.use_sticky_edges = False
    ax.axhline(0, **GUIDE)
    ax.stem(lags, correlations[kept], basefmt=" ")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="lag (rows)", ylabel="autocorrelation of residuals")
