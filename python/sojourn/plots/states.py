"""Which state holds when: for a population, and for one subject."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Covariates, Floats, Initial
from sojourn.data.column import Column
from sojourn.data.panel import as_panel
from sojourn.errors import DataError, ModelError, unknown
from sojourn.markov.dynamics import as_times
from sojourn.models.model import Model
from sojourn.plots.canvas import (
    canvas,
    clock_label,
    colour,
    dots,
    legend,
    literal,
    model_of,
    outcome_name,
    time_label,
)
from sojourn.results.fit import Fit
from sojourn.states import find

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def occupancy(
    source: Fit | Model,
    t: ArrayLike,
    *,
    initial: Initial = None,
    covariates: Covariates | None = None,
    since: float = 0.0,
    ax: Axes | None = None,
) -> Axes:
    """The chances of the states at the times `t`, stacked. The keywords are those of `occupancy`.

    Examples
    --------
    >>> wear = sj.CTMC({"new": {"worn": 0.1}, "worn": {"failed": 0.5}})
    >>> sj.plots.occupancy(wear, np.linspace(0, 30, 61), initial="new").get_ylabel()
    'probability'
    """
    model, times = model_of(source), np.unique(as_times(t, "t"))
    if len(times) < 2 or np.isinf(times).any():
        raise ModelError("t must hold two or more finite times, such as np.linspace(0, 10, 101).")
    chances = model.occupancy(times, initial=initial, covariates=covariates, since=since)
    ax = canvas(ax)
    ax.stackplot(
        times,
        chances.T,
        labels=[*map(literal, model.states)],
        colors=[*map(colour, range(len(model.states)))],
        alpha=0.85,
        edgecolor=ax.get_facecolor(),
        linewidth=0.6,
    )
    unit = source.record.time_unit if isinstance(source, Fit) else None
    ax.set(xlim=times[[0, -1]], ylim=(0, 1), xlabel=time_label(unit), ylabel="probability")
    legend(ax, "state", reverse=True)
    return ax


def decoded(
    source: Fit | Model,
    data: Any = None,
    *,
    subject: Any = None,
    outcome: str | None = None,
    method: Literal["viterbi", "smooth", "filter"] = "viterbi",
    ax: Axes | None = None,
) -> Axes:
    """One subject's signal, coloured by its decoded state. A missed look is a tick on the axis.

    Parameters
    ----------
    data
        A `Panel` or arrays; by default those that were fitted.
    subject, outcome
        Which subject and which outcome column; by default the first.
    method
        The most probable path, or the most probable state at each row by `smooth` or `filter`.

    Examples
    --------
    >>> model = sj.HMM(sj.DTMC([[0.9, 0.1], [0.2, 0.8]], initial=0), sj.Normal([0, 4], 1))
    >>> ax = sj.plots.decoded(model, [0.2, -0.4, 3.5, 4.1])
    >>> {line.get_label(): line.get_xdata().tolist() for line in ax.get_lines()[1:3]}
    {'0': [0.0, 1.0], '1': [2.0, 3.0]}
    """
    model = model_of(source)
    if method not in ("viterbi", "smooth", "filter"):
        raise ModelError(unknown("method", method, ["viterbi", "smooth", "filter"]))
    if data is None and not isinstance(source, Fit):
        raise DataError("Give the data to decode.")
    everyone = as_panel(source.data if data is None and isinstance(source, Fit) else data)
    place = 0 if subject is None else find(subject, everyone.subjects.tolist())
    if place is None:
        raise DataError(unknown("subject", subject, everyone.subjects[:1_000].tolist()))
    panel = everyone.select([place])
    column = panel.outcomes[outcome_name(panel, outcome)]
    result = model._decoded(panel, method)[1]
    path = result if method == "viterbi" else result.argmax(axis=1)

    ax = canvas(ax, (8, 3.2))
    times, y = panel.times, _heights(ax, column)
    seen, style = ~np.isnan(y), dots(len(y))
    ax.plot(times[seen], y[seen], color="0.75", linewidth=0.6, rasterized=style["rasterized"])
    for k, state in enumerate(model.states):
        here = (path == k) & seen
        ax.plot(times[here], y[here], color=colour(k), label=literal(state), **style)
    for k in np.unique(path[~seen]):
        missed, along = times[(path == k) & ~seen], ax.get_xaxis_transform()
        ax.plot(missed, np.full(len(missed), 0.025), "|", color=colour(k), transform=along)
    ax.margins(x=0.01)
    ax.set(xlabel=clock_label(panel), ylabel=literal(column.name))
    if everyone.n_subjects > 1:
        ax.set_title(literal(f"subject {everyone.subjects[place]}"), loc="left", size="medium")
    legend(ax, "state", markerscale=6 / style["markersize"])
    return ax


def _heights(ax: Axes, column: Column) -> Floats:
    """Numbers as they are, and labels at ticks of their own."""
    if column.is_numeric:
        return column.numbers()
    codes, labels = column.coded()
    ax.set_yticks(range(len(labels)), [*map(literal, labels)])
    return np.where(codes < 0, np.nan, codes)
