"""What all plots share: their axes, colours, legends and text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.data.panel import Panel
from sojourn.errors import DataError, ModelError, unknown
from sojourn.extras import require_extra
from sojourn.models.model import Model
from sojourn.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

GUIDE: dict[str, Any] = {"color": "0.4", "linewidth": 0.9, "linestyle": "--", "zorder": 1}
"""A line to compare with."""
BAND: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}

_LEGEND_ROWS = 14
_LONGEST_LEGEND = 2 * _LEGEND_ROWS


def canvas(ax: Axes | None, size: tuple[float, float] = (6.8, 3.8)) -> Axes:
    """The given axes in their own style, or else new ones of this size in inches."""
    if ax is not None:
        return ax
    pyplot = require_extra("matplotlib.pyplot", "plot", "Plotting")
    new: Axes = pyplot.subplots(figsize=size, layout="constrained")[1]
    new.spines[["top", "right"]].set_visible(False)
    return new


def literal(label: object) -> str:
    """Text that matplotlib shows as it is: no mathematics from $, and no hiding after _."""
    text = str(label).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def colour(place: int) -> str:
    """A state has the same colour in every plot: the one at its place in the style's cycle."""
    return f"C{place}"


def dots(count: int, smallest: float = 1.5) -> dict[str, Any]:
    """The style for this many points. Very many go into a vector file as one image."""
    size = min(max(60 / max(count, 1) ** 0.5, smallest), 6)
    shape = {"linestyle": "none", "marker": "o", "markersize": size, "markeredgewidth": 0}
    return shape | {"rasterized": count > 5_000}


def legend(ax: Axes, title: str | None = None, more: Sequence[Any] = (), **options: Any) -> None:
    """Beside the axes, where it hides nothing. `more` are artists that only explain."""
    handles = [*ax.get_legend_handles_labels()[0], *more]
    if 0 < len(handles) <= _LONGEST_LEGEND:
        ax.legend(
            handles=handles,
            title=title and literal(title),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            alignment="left",
            ncols=1 + (len(handles) > _LEGEND_ROWS),
            **options,
        )


def plain_ticks(axis: Axis, limits: tuple[float, float]) -> None:
    """Enough ticks, written without exponents, for a logarithmic axis."""
    from matplotlib.ticker import AutoLocator, LogLocator, NullLocator

    decades = abs(math.log10(limits[1] / limits[0]))
    steps = (1, 2, 5) if decades < 3 else (1,)
    axis.set_major_locator(AutoLocator() if decades < 1 else LogLocator(subs=steps))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_locator(NullLocator())


def time_label(unit: str | None) -> str:
    return literal(f"time ({unit})" if unit else "time")


def outcome_name(panel: Panel, outcome: str | None) -> str:
    if outcome is not None and outcome not in panel.outcomes:
        raise DataError(unknown("outcome", outcome, panel.outcomes))
    return next(iter(panel.outcomes)) if outcome is None else outcome


def clock_label(panel: Panel) -> str:
    if panel.time_origin is None:
        return time_label(panel.time_unit)
    return f"{panel.time_unit} since {np.datetime_as_string(panel.time_origin, 'auto')}"


def model_of(source: Fit | Model) -> Model:
    if not isinstance(source, Fit | Model):
        raise ModelError(f"This plot takes a fit or a model, not a {type(source).__name__}.")
    return source.model if isinstance(source, Fit) else source


def require_fit(source: object) -> None:
    if not isinstance(source, Fit):
        raise ModelError(f"This plot takes a fit, not a {type(source).__name__}.")
