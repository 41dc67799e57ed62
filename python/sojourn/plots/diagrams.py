"""A chain's states and moves."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn._typing import Covariates, Floats, Label
from sojourn.errors import ModelError
from sojourn.models.model import Model
from sojourn.plots.canvas import canvas, colour, literal, model_of
from sojourn.results.fit import Fit
from sojourn.results.summary import number
from sojourn.states import by_state
from sojourn.structure.moves import Moves
from sojourn.structure.rates import Rate
from sojourn.structure.structure import MOVES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_STATES = 30

_Pairs = Sequence[tuple[int, int]]
_ARROW: dict[str, Any] = {"arrowstyle": "-|>", "color": "0.3", "shrinkA": 3, "shrinkB": 3}
_BEND = 0.25
"""How far the arrows of a two-way move bow apart, for neighbours."""
_MARGINS = np.array([0.42, 0.3])
_LINE = 12
"""The characters in a line of a state's label."""
_INCHES = 2.0
"""Between neighbouring states."""


def diagram(
    source: Fit | Model,
    *,
    covariates: Covariates | None = None,
    since: float = 0.0,
    level: float | None = None,
    positions: Mapping[Label, tuple[float, float]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The states, and an arrow for each allowed move with its rate or its chance in one step.

    Absorbing states have square corners. A model without values shows its moves alone.

    Parameters
    ----------
    covariates, since
        The covariates and the clock time at which to give the rates.
    level
        For a fit: also give intervals, at this level.
    positions
        Each state's (x, y). By default the states lie in a row if they can, and else in a ring.

    Examples
    --------
    >>> ax = sj.plots.diagram(sj.CTMC({"up": {"down": 0.01}, "down": {"up": 0.5}}))
    >>> [text.get_text() for text in ax.texts if text.get_text()]
    ['up', 'down', '0.01', '0.5']
    """
    moves = model_of(source)._structure.moves
    if len(moves.states) > MOST_STATES:
        raise ModelError(f"A diagram shows up to {MOST_STATES} states, not {len(moves.states)}.")
    captions = _captions(source, moves, covariates, since, level)
    pairs = [(i, j) for i, j in captions if i != j]
    points = _layout(len(moves.states), pairs) if positions is None else _given(positions, moves)

    low, high = points.min(axis=0) - _MARGINS, points.max(axis=0) + _MARGINS
    width, height = (high - low) * min(_INCHES, 12 / (high - low).max())
    ax = canvas(ax, (width, height))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    leavers = {i for i, _ in pairs}
    boxes = [_node(ax, k, label, points[k], k in leavers) for k, label in enumerate(moves.states)]
    spots: list[Floats] = list(points)
    for i, j in pairs:
        bend = _BEND / max(math.dist(points[i], points[j]), 1) * ((j, i) in captions)
        arrow = _ARROW | {
            "patchA": boxes[i],
            "patchB": boxes[j],
            "connectionstyle": f"arc3,rad={-bend}",
        }
        ax.annotate("", points[j], points[i], arrowprops=arrow, size=14, zorder=3)
        if captions[i, j]:
            spots.append(_clearest(points[i], points[j], bend, spots))
            x, y = spots[-1]
            backing = {"color": ax.get_facecolor(), "boxstyle": "round,pad=0.12"}
            ax.text(x, y, captions[i, j], ha="center", va="center", size=9, bbox=backing, zorder=4)
    return ax


def _captions(
    source: Fit | Model,
    moves: Moves,
    covariates: Covariates | None,
    since: float,
    level: float | None,
) -> dict[tuple[int, int], str]:
    if level is not None and not isinstance(source, Fit):
        raise ModelError("Only a fit has intervals. Leave out level=.")
    model = model_of(source)
    if not _has_values(model, covariates):
        return dict(zip(moves.pairs, map(_as_written, moves.sizes), strict=True))
    quantity = "generator" if moves.step is None else "transition_matrix"
    sizes = getattr(model, quantity)(covariates=covariates, since=since)
    captions = {pair: number(sizes[pair], 3) for pair in moves.pairs}
    if level is not None:
        found = getattr(source, quantity)(covariates=covariates, since=since, level=level)
        for pair in captions:
            if found.lower[pair] < found.upper[pair]:
                captions[pair] += f"\n({found.lower[pair]:.2g}, {found.upper[pair]:.2g})"
    return captions


def _has_values(model: Model, covariates: Covariates | None) -> bool:
    if model._structure.needs_data and covariates is None:
        return False
    structure, values = model.resolved(covariates=covariates)
    return not np.isnan(values[structure.slices[MOVES]]).any()


def _as_written(size: float | Rate) -> str:
    if isinstance(size, Rate):
        return literal(size.name if size.multiple == 1 else f"{size.multiple:g} {size.name}")
    return "" if np.isnan(size) else number(size, 3)


def _layout(count: int, pairs: _Pairs) -> Floats:
    """A row; or a row with the absorbing states beneath; or a ring. Neighbours are 1 apart."""
    everyone = list(range(count))
    for row in (everyone, sorted({i for i, _ in pairs})):
        beneath = [k for k in everyone if k not in row]
        if all(abs(row.index(i) - row.index(j)) == 1 for i, j in pairs if j in row):
            points = np.zeros((count, 2))
            for height, line in ((0, row), (-max(0.85, len(row) / 4), beneath)):
                points[line] = [(k - (len(line) - 1) / 2, height) for k in range(len(line))] or 0
            return points
    angles = np.pi / 2 + np.pi / count - 2 * np.pi * np.arange(count) / count
    radius = (1.4 if len(pairs) > 2 * count else 1) / (2 * np.sin(np.pi / count))
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def _given(positions: Mapping[Label, tuple[float, float]], moves: Moves) -> Floats:
    """The user's positions, scaled so that the nearest two are 1 apart."""
    entries = by_state(positions, moves.states, "positions=")
    if any(np.shape(entry) != (2,) for entry in entries):
        raise ModelError("positions= needs an (x, y) for every state.")
    points = np.array(entries, dtype=float)
    distances = np.linalg.norm(points[:, None] - points, axis=2)[np.triu_indices(len(points), 1)]
    if not (np.isfinite(points).all() and distances.all()):
        raise ModelError("positions= must be finite, and differ from state to state.")
    scaled: Floats = points / (distances.min() if len(distances) else 1)
    return scaled


def _node(ax: Axes, place: int, label: Label, point: Floats, can_leave: bool) -> Any:
    from matplotlib.colors import to_rgb

    tint = 0.2 * np.array(to_rgb(colour(place))) + 0.8 * np.array(to_rgb(ax.get_facecolor()))
    shape = "round,pad=0.6,rounding_size=0.9" if can_leave else "square,pad=0.6"
    box = {"boxstyle": shape, "facecolor": tint, "edgecolor": colour(place), "linewidth": 1.5}
    x, y = point
    text = literal(textwrap.fill(str(label), _LINE))
    # Arrows end at the box, which finds its place only as it is drawn: so it is drawn first.
    node = ax.text(x, y, text, ha="center", va="center", size=11, bbox=box, zorder=2)
    return node.get_bbox_patch()


def _clearest(start: Floats, end: Floats, bend: float, taken: Sequence[Floats]) -> Floats:
    """The point of an arrow for its caption: the middle, unless something else is there."""
    shares = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74])[:, None]
    dx, dy = end - start
    along = start + shares * (end - start) + 2 * shares * (1 - shares) * bend * np.array([-dy, dx])
    clearance = np.linalg.norm(along[:, None] - np.array(taken), axis=2).min(axis=1)
    best: Floats = along[np.argmax(np.minimum(clearance, 0.22))]
    return best
