"""A simulation study against the sample size."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from sojourn.errors import DataError, ModelError, unknown
from sojourn.plots.canvas import BAND, GUIDE, canvas, legend, literal, plain_ticks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_TITLES = {
    "mean": "mean estimate ± sd",
    "bias": "bias ± 2 simulation errors",
    "rmse": "root mean square error",
    "coverage": "coverage",
}
_COLUMNS = ("estimator", "parameter", "n", "truth", "sd", "used")


def convergence(
    study: pd.DataFrame,
    show: Literal["mean", "bias", "rmse", "coverage"] = "mean",
    *,
    parameter: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A column of the table from `sojourn.study`, with a curve for each estimator and parameter.

    Parameters
    ----------
    show
        The dashed line is the aim: the truth for "mean", 0 for "bias", a fall as 1/√n for "rmse",
        and `level` for "coverage", with the band that chance alone explains.
    parameter
        Show only this one.

    Examples
    --------
    >>> found = sj.study(sj.progressive.TwoState(p=0.7, q=0.3), [100, 1_000], replications=20)
    >>> sj.plots.convergence(found, "rmse").get_yscale()
    'log'
    """
    if show not in _TITLES:
        raise ModelError(unknown("figure", show, _TITLES))
    if not {*_COLUMNS, show} <= set(getattr(study, "columns", ())) or study.empty:
        raise DataError("This plot takes the table that sojourn.study returns.")
    if parameter is not None:
        if parameter not in set(study["parameter"]):
            raise ModelError(unknown("parameter", parameter, study["parameter"].unique()))
        study = study[study["parameter"] == parameter]

    ax = canvas(ax)
    keys = [key for key in ("estimator", "parameter") if study[key].nunique() > 1] or ["estimator"]
    for key, rows in study.sort_values("n", kind="stable").groupby(keys, sort=False):
        n, y = rows["n"], rows[show]
        (line,) = ax.plot(n, y, marker="o", markersize=4, label=literal(", ".join(map(str, key))))
        if show in ("mean", "bias"):
            reach = rows["sd"] * (1 if show == "mean" else 2 / np.sqrt(rows["used"]))
            ax.fill_between(n, y - reach, y + reach, color=line.get_color(), **BAND)

    if show == "rmse":
        ends = study["n"].agg(["min", "max"]).to_numpy()
        start = study.loc[study["n"] == ends[0], "rmse"].min()
        ax.plot(ends, start * np.sqrt(ends[0] / ends), label="1/√n", **GUIDE)
        ax.set_yscale("log")
        plain_ticks(ax.yaxis, ax.get_ylim())
    else:
        aims = {"mean": study["truth"].dropna().unique(), "bias": [0], "coverage": [level]}
        for aim in aims[show]:
            ax.axhline(aim, **GUIDE)
    if show == "coverage":
        chance = 2 * np.sqrt(level * (1 - level) / max(study["used"].median(), 1))
        ax.axhspan(level - chance, min(level + chance, 1), color=GUIDE["color"], **BAND)
    ax.set(xscale="log", xlabel="subjects", ylabel=_TITLES[show])
    plain_ticks(ax.xaxis, ax.get_xlim())
    if study["n"].nunique() <= 8:
        ax.set_xticks(study["n"].unique())
    legend(ax, ", ".join(keys))
    return ax
