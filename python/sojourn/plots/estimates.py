"""An `Estimate` as curves with bands, or as points with bars."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle, product
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sojourn._typing import Floats
from sojourn.errors import ModelError, listed, unknown
from sojourn.plots.canvas import BAND, GUIDE, canvas, legend, literal, plain_ticks, require_fit
from sojourn.results.estimate import Estimate
from sojourn.results.fit import Fit
from sojourn.states import find

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SERIES = 100
"""More curves or points than this cannot be told apart."""

_CATEGORIES = ("from", "to", "state", "subject", "row", "parameter")
_MEANINGS = {"transition_matrix": "transition probability", "generator": "rate"}
_POINTS = "estimate"
_SHORT_AXIS = 20
"""An axis without a name is drawn as points if it is shorter than this."""
_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))


class _Series(NamedTuple):
    """One curve or one point."""

    key: tuple[Any, ...]
    """Its label on each axis that tells it from the others."""
    numbers: Floats
    """The value, the lower limit and the upper limit, on the first axis."""


def estimate(
    found: Estimate, ax: Axes | None = None, *, label: str | None = None, **selection: Any
) -> Axes:
    """Draw an estimate. `Estimate.plot` is the same, and describes the arguments.

    Examples
    --------
    >>> ax = sj.plots.estimate(sj.Estimate.from_se(2.0, 0.5, name="mttf"))
    >>> ax.get_xlabel()
    'mttf, with 95% intervals'
    """
    axes, numbers = _selected(found, selection)
    along = next((name for name, labels in axes.items() if _is_continuous(name, labels)), None)
    others = {name: labels for name, labels in axes.items() if name != along}
    if along is not None:
        numbers = np.moveaxis(numbers, 1 + list(axes).index(along), -1)
    shape = [len(labels) for labels in others.values()]
    series = [
        _Series(key, numbers[:, *place])
        for key, place in zip(product(*others.values()), np.ndindex(*shape), strict=True)
    ]
    if len(others) > 1:  # A matrix's impossible and certain moves would only crowd the rest.
        series = [x for x in series if not _is_structural(x.numbers)] or series
    if not 0 < len(series) <= MOST_SERIES:
        raise ModelError(
            f"A plot shows from 1 to {MOST_SERIES} curves or points, not {len(series):,}. "
            f"Choose among the labels of {listed(f'{_keyword(name)}=' for name in others)}."
        )
    what = _MEANINGS.get(found.name, found.name)
    what = literal(what.replace("_", " ") if hasattr(Fit, what) else what)
    if along is None:
        ax = canvas(ax, (6.8, 1.2 + 0.28 * len(series)))
        _points(ax, series, list(others), label, is_ratio=found.name == "hazard ratio")
        ax.set_xlabel(f"{what}, with {100 * found.level:g}% intervals")
    else:
        ax = canvas(ax)
        _curves(ax, np.array(axes[along], dtype=float), series, list(others), label)
        ax.set_xlabel(literal({"t": "time"}.get(along, along)))
        ax.set_ylabel(f"{what}, with {100 * found.level:g}% band")
    return ax


def hazard_ratios(fit: Fit, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Each covariate's factor on each rate, with its interval, on a logarithmic scale.

    Examples
    --------
    >>> truth = sj.CTMC({0: {1: 0.3}}, covariates="~ dose").with_values({"dose": 0.5})
    >>> panel = truth.sample(5, n=100, covariates={"dose": np.arange(100) % 2}, seed=1)
    >>> sj.plots.hazard_ratios(truth.fit(panel)).get_xscale()
    'log'
    """
    require_fit(fit)
    return estimate(fit.hazard_ratios(level), ax)


def _keyword(axis: str) -> str:
    return "from_" if axis == "from" else axis.replace(" ", "_")


def _selected(
    found: Estimate, selection: Mapping[str, Any]
) -> tuple[dict[str, Sequence[Any]], Floats]:
    axes, numbers = dict(found.labelled_axes), np.array([found.value, found.lower, found.upper])
    names = {word: name for name in axes for word in (name, _keyword(name))}
    for word, chosen in selection.items():
        if word not in names:
            raise ModelError(unknown("axis", word, map(_keyword, axes)))
        name, places = names[word], []
        for label in chosen if isinstance(chosen, list | range | np.ndarray) else [chosen]:
            if (place := find(label, axes[name])) is None:
                raise ModelError(unknown(f"{name!r} label", label, axes[name]))
            places.append(place)
        numbers = numbers.take(places, axis=1 + list(axes).index(name))
        axes[name] = [axes[name][place] for place in places]
    return axes, numbers


def _is_continuous(name: str, labels: Sequence[Any]) -> bool:
    shortest = _SHORT_AXIS if name.startswith("axis ") else 2
    is_numeric = all(isinstance(label, Real) for label in labels)
    return is_numeric and name not in _CATEGORIES and len(labels) >= shortest


def _is_structural(numbers: Floats) -> bool:
    return bool((numbers == 0).all() or np.allclose(numbers, 1, rtol=1e-12, atol=0))


def _joined(names: Sequence[str], parts: Sequence[Any]) -> str:
    """One part for each axis, with an arrow between a move's ends."""
    marks = ["", *(" → " if name.partition(" ")[0] == "to" else ", " for name in names[1:])]
    return "".join(f"{mark}{part}" for mark, part in zip(marks, parts, strict=False))


def _curves(
    ax: Axes, x: Floats, series: Sequence[_Series], names: Sequence[str], label: str | None
) -> None:
    """The last label chooses the colour, and those before it the dashes."""
    order = np.argsort(x)
    colours: dict[Any, Any] = {}
    dashes = dict(zip(dict.fromkeys(key[:-1] for key, _ in series), cycle(_DASHES)))
    for key, numbers in series:
        value, lower, upper = np.ma.masked_invalid(numbers[:, order])
        text = ": ".join(filter(None, [label, _joined(names, key)]))
        style: dict[str, Any] = {"color": colours.get(key[-1:]), "linestyle": dashes[key[:-1]]}
        (line,) = ax.plot(x[order], value, label=literal(text), **style)
        colours[key[-1:]] = line.get_color()
        ax.fill_between(x[order], lower, upper, color=line.get_color(), **BAND)
    ax.margins(x=0)
    legend(ax, _joined(names, names))


def _points(
    ax: Axes, series: Sequence[_Series], names: Sequence[str], label: str | None, is_ratio: bool
) -> None:
    # Rows are categories, so that a second estimate on the same axes finds its rows by name.
    rows = [literal(_joined(names, key) or label or " ") for key, _ in series]
    axis: Any = ax.yaxis
    axis.update_units(rows)
    earlier = sum(line.get_gid() == _POINTS for line in ax.lines) if names else 0
    y = axis.convert_units(rows) + 0.18 * earlier

    numbers = np.transpose([numbers for _, numbers in series])
    drawable = np.isfinite(numbers) & ((numbers > 0) | (not is_ratio))
    # A ratio on the boundary, such as 1e-9, would squeeze all the others into a corner.
    shown = drawable[0] & ~(is_ratio & np.isnan(numbers[1]))
    value, lower, upper = np.where(drawable, numbers, numbers[0])[:, shown]
    text = literal(label) if label and names else None
    (points,) = ax.plot(value, y[shown], "o", markersize=5, label=text, gid=_POINTS)
    colour, across = points.get_color(), ax.get_yaxis_transform()
    ax.hlines(y[shown], lower, upper, color=colour)
    arrow = {"arrowstyle": "->", "color": colour, "linewidth": 1.5}
    for side, row in np.argwhere(shown & ~(drawable | np.isnan(numbers))[1:]):  # Open ends.
        start = numbers[0, row], y[row]
        ax.annotate("", (side, y[row]), start, across, "data", arrow, annotation_clip=False)
    for size, place in zip(numbers[0, ~shown], y[~shown], strict=True):
        words = {"nan": "unknown", "inf": "infinite"}.get(str(size), f"{size:.2g}, no interval")
        x = 0.02 + 0.3 * earlier
        ax.text(x, place, words, va="center", size="small", color=colour, transform=across)

    ax.set_ylim(max(ax.get_yticks()) + 0.7, -0.7)
    if names != ["parameter"]:
        ax.set_ylabel(literal(_joined(names, names)))
    if is_ratio:
        ax.axvline(1, **GUIDE)
        ax.set_xscale("log")
        plain_ticks(ax.xaxis, ax.get_xlim())
    legend(ax)
