"""A quantity with its uncertainty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sojourn._typing import Floats, Scale
from sojourn.arguments import require_level
from sojourn.results import html
from sojourn.results.summary import number
from sojourn.scales import link

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes as Canvas

_NOTEBOOK_ROWS = 60
_ALMOST_ONE = 1 - 1e-12
"""Above this, a probability's distance from 1 and its error are both mostly rounding."""

Axes: TypeAlias = Mapping[str, Sequence[Any]]
"""The name and the labels of each axis of an array, in order."""


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches on each side."""
    require_level(level)
    return NormalDist().inv_cdf((1 + level) / 2)


def wald_limits(value: Floats, se: Floats, scale: Scale, level: float) -> tuple[Floats, Floats]:
    """Limits that are symmetric on `scale`. A value with no error is its own interval."""
    forward, inverse, slope = link(scale)
    with np.errstate(all="ignore"):
        # A negative value, such as the diagonal of a generator, mirrors its magnitude.
        sign = np.where(value < 0, -1.0, 1.0) if scale == "log" else 1.0
        size = np.clip(value, 0, 1) if scale == "logit" else sign * value
        centre, reach = forward(size), normal_quantile(level) * se / slope(size)
        ends = sign * inverse(centre - reach), sign * inverse(centre + reach)
    at_end = np.isinf(centre) | ((scale == "logit") & (value > _ALMOST_ONE))
    certain = (se == 0) | (at_end & ~np.isnan(se))
    lower, upper = np.minimum(*ends), np.maximum(*ends)
    return np.where(certain, value, lower), np.where(certain, value, upper)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A number or an array, with standard errors and confidence limits of the same shape.

    Attributes
    ----------
    value, se, lower, upper
        Floats or arrays. The last three are NaN where the data do not determine the value.
    level
        The confidence level of the limits.
    name
        What was estimated.
    axes
        The name and the labels of each axis.
    notes
        What else a reader of this estimate must know.

    Examples
    --------
    >>> sj.Estimate.from_se(2.0, 0.5, scale="log", name="mttf")
    mttf: 2 (se 0.5, 95% interval 1.22526 to 3.2646)
    """

    value: Any
    se: Any
    lower: Any
    upper: Any
    level: float = 0.95
    name: str = "estimate"
    axes: Axes = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for part in ("value", "se", "lower", "upper"):
            array = np.asarray(getattr(self, part), dtype=float)
            object.__setattr__(self, part, array if array.ndim else float(array))

    @classmethod
    def from_se(
        cls,
        value: ArrayLike,
        se: ArrayLike,
        *,
        scale: Scale = "linear",
        level: float = 0.95,
        name: str = "estimate",
        axes: Axes | None = None,
        notes: Sequence[str] = (),
    ) -> Estimate:
        """An estimate whose interval is the normal one on `scale`, so that it stays in range."""
        value, se = np.asarray(value, dtype=float), np.asarray(se, dtype=float)
        lower, upper = wald_limits(value, se, scale, level)
        return cls(value, se, lower, upper, level, name, axes or {}, tuple(notes))

    @property
    def labelled_axes(self) -> Axes:
        """`axes`, or numbered ones if it is empty."""
        shape = np.shape(self.value)
        return self.axes or {f"axis {k}": range(size) for k, size in enumerate(shape)}

    def to_frame(self) -> pd.DataFrame:
        """One row for each element, with `estimate`, `se`, `lower` and `upper`."""
        import pandas as pd

        shape, axes = np.shape(self.value), self.labelled_axes
        index = pd.Index([self.name])
        if shape:
            index = pd.MultiIndex.from_product([list(a) for a in axes.values()], names=list(axes))
        parts = {"estimate": self.value, "se": self.se, "lower": self.lower, "upper": self.upper}
        return pd.DataFrame(
            {column: np.ravel(part) for column, part in parts.items()},
            index=index.get_level_values(0) if len(shape) == 1 else index,
        )

    def plot(
        self, ax: Canvas | None = None, *, label: str | None = None, **selection: Any
    ) -> Canvas:
        """Curves with their bands if there is an axis of time, and else points with their bars.

        Parameters
        ----------
        ax
            The matplotlib axes to draw on; new ones by default. They are returned.
        label
            Names this estimate in the legend, when several share the axes.
        **selection
            For any of `axes`, the label or the list of labels to keep. Write `from_=` for "from".

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> len(fit.transition_matrix(range(6)).plot(from_=0).lines)
        2
        """
        from sojourn.plots.estimates import estimate  # It draws estimates, so it comes later.

        return estimate(self, ax, label=label, **selection)

    def _repr_html_(self) -> str:
        frame = self.to_frame()
        depth = frame.index.nlevels
        shown = frame.head(_NOTEBOOK_ROWS).reset_index(allow_duplicates=True)
        rows = [
            [*map(str, row[:depth]), *(number(x) for x in row[depth:])]
            for row in shown.astype(object).itertuples(index=False)
        ]
        header = [*(str(name or "") for name in frame.index.names), *frame.columns]
        caption = f"{self.name}, with {100 * self.level:g}% intervals"
        rest = len(frame) - len(rows)
        more = [f"{rest:,} more rows are in to_frame()."] if rest else []
        return html.page([html.table(rows, header, range(depth), caption)], [*more, *self.notes])

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.array(self.value, dtype=dtype)

    def __repr__(self) -> str:
        level = f"{100 * self.level:g}%"
        if np.ndim(self.value):
            text = f"{self.name}, with {level} intervals\n{self.to_frame()}"
        else:
            interval = f"{level} interval {self.lower:.6g} to {self.upper:.6g}"
            text = f"{self.name}: {self.value:.6g} (se {self.se:.3g}, {interval})"
        return "\n".join([text, *self.notes])
