"""Intervals that rest on the estimates' normal law."""

from collections.abc import Callable, Iterable

import numpy as np

from sojourn._typing import Floats, Scale
from sojourn.arguments import require_level, whole_number
from sojourn.errors import ModelError, listed, unknown
from sojourn.randomness import Seed, as_rng
from sojourn.results.estimate import wald_limits
from sojourn.results.uncertainty import Uncertainty
from sojourn.tasks import progress

BY_REFITTING = ("profile", "bootstrap", "parametric")
METHODS = ("delta", "simulation", *BY_REFITTING)


def normal_interval(
    uncertainty: Uncertainty,
    f: Callable[[Floats], Floats],
    estimates: Floats,
    scale: Scale,
    level: float,
    method: str,
    seen_directly: bool,
    n: int | None = None,
    seed: Seed = 0,
    **others: object,
) -> tuple[Floats, Floats, Floats, Floats]:
    """The value, standard error and limits of a function of the parameter vector."""
    if method not in METHODS:
        raise ModelError(unknown("method", method, METHODS))
    refuse_options(method, others)
    if method == "delta" and n is not None:
        raise ModelError("n= counts draws, and the delta method takes none.")
    require_level(level)
    value = f(estimates)
    if method == "delta":
        se = uncertainty.delta(f, value)
        lower, upper = wald_limits(value, se, scale, level)
    else:
        draws = _draws(uncertainty, f, 1_000 if n is None else whole_number(n, "n", 2), seed)
        se, lower, upper = spread_of(draws, value, level)
    return where_determined(uncertainty, f, seen_directly, value, se, lower, upper)


def refuse_options(method: str, options: Iterable[str]) -> None:
    if names := [f"{name}=" for name in options]:
        raise ModelError(f"Neither the quantity nor method={method!r} takes {listed(names)}.")


def where_determined(
    uncertainty: Uncertainty,
    f: Callable[[Floats], Floats],
    seen_directly: bool,
    value: Floats,
    se: Floats,
    lower: Floats,
    upper: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Elements that the data do not determine get no error and, if they rest on a state of which a
    chain seen directly has no data, no value."""
    flatness = uncertainty.flatness
    unknowable = uncertainty.moved(f, value, se, flatness.undetermined)
    if seen_directly:
        value = np.where(uncertainty.moved(f, value, se, flatness.unseen), np.nan, value)
    se, lower, upper = (np.where(unknowable, np.nan, part) for part in (se, lower, upper))
    return value, se, lower, upper


def _draws(uncertainty: Uncertainty, f: Callable[[Floats], Floats], n: int, seed: Seed) -> Floats:
    axes, space = uncertainty.axes, uncertainty.space
    points = as_rng(seed).standard_normal((n, axes.shape[1])) @ axes.T
    return np.array([f(space.values(point)) for point in progress(points, "Drawing", n)])


def spread_of(draws: Floats, value: Floats, level: float) -> tuple[Floats, Floats, Floats]:
    """The standard deviation and the central limits of draws along the first axis."""
    with np.errstate(invalid="ignore"):
        se = np.where((draws == value).all(axis=0), 0.0, draws.std(axis=0, ddof=1))
    tails = [(1 - level) / 2, (1 + level) / 2]
    lower, upper = np.quantile(draws, tails, axis=0, method="inverted_cdf")
    return se, lower, upper
