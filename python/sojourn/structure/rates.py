"""Rates that are not each a parameter of their own."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn._typing import Floats, Scale
from sojourn.arguments import as_number
from sojourn.errors import ModelError, listed
from sojourn.scales import link


@dataclass(frozen=True)
class Rate:
    """A named rate that several moves share, each as a multiple of it.

    Examples
    --------
    >>> lam = sj.Rate("lam", 0.5)
    >>> sj.CTMC({2: {1: 2 * lam}, 1: {0: lam}}).mean_sojourn()
    array([ 1.,  2., inf])
    """

    name: str
    value: float | None = None
    multiple: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ModelError(f"A Rate needs a name, not {self.name!r}.")
        if as_number(self.value, f"The value of {self.name}") <= 0:
            raise ModelError(f"The value of {self.name} must be positive.")
        if not as_number(self.multiple, f"The multiple of {self.name}") >= 0:
            raise ModelError(
                f"The multiple of {self.name} must not be negative. Leave a generator's diagonal 0."
            )

    def __mul__(self, factor: float) -> Rate:
        return replace(self, multiple=self.multiple * as_number(factor, "A Rate's multiple"))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Rate:
        return self * (1 / divisor)

    def __add__(self, other: object) -> Rate:
        if not isinstance(other, Rate) or (other.name, other.value) != (self.name, self.value):
            raise ModelError(
                f"A move's rate is a multiple of one Rate, so {self.name} cannot be in a sum. "
                "For other formulas, use CTMC.from_function."
            )
        return replace(self, multiple=self.multiple + other.multiple)

    __radd__ = __add__


class RateFunction:
    """A user's generator A(θ)."""

    def __init__(self, function: Callable[..., Any], start: Any) -> None:
        start = start.to_dict() if hasattr(start, "to_dict") else start
        self.function, self._named = function, isinstance(start, Mapping)
        self._scalar = not self._named and np.ndim(start) == 0
        if not self._named:
            values, required = np.ravel(start), _required_arguments(function)
            self._named = len(values) == len(required) > 1
            names = required if self._named else [f"theta[{k}]" for k in range(len(values))]
            start = dict(zip(names, values, strict=True))
        self.names = tuple(map(str, start))
        self.start = np.array([as_number(value, name) for name, value in start.items()])
        if not len(self.start) or np.isnan(self.start).any():
            raise ModelError("start needs a number for each parameter of the function.")
        try:
            self._keywords = self._named and bool(inspect.signature(function).bind(**start))
        except TypeError:
            self._keywords = False
        try:
            self(self.start)
        except (TypeError, ValueError, LookupError) as error:
            form = "keywords" if self._keywords else "one dict" if self._named else "one argument"
            raise ModelError(
                f"The function must return a square matrix of numbers, but with {listed(start)} "
                f"as {form} it led to {error!r}."
            ) from error

    def __call__(self, theta: Floats) -> Floats:
        if not self._named:
            return np.asarray(self.function(theta[0] if self._scalar else theta.copy()), float)
        named = dict(zip(self.names, theta.tolist(), strict=True))
        return np.asarray(self.function(**named) if self._keywords else self.function(named), float)

    @cached_property
    def scales(self) -> tuple[Scale, ...]:
        """A parameter is positive, or a probability, if the generator ends at 0, or at 0 and 1.

        On its own scale it can then reach that bound, as a plain rate can.
        """
        return tuple(map(self._scale, range(len(self.start))))

    def _scale(self, k: int) -> Scale:
        start = self.start[k]
        if start <= 0 or not self._ends_at(k, 0.0, -1e-3 * start):
            return "linear"
        return "logit" if start < 1 and self._ends_at(k, 1.0, 1.001) else "log"

    def _ends_at(self, k: int, bound: float, beyond: float) -> bool:
        """Whether a rate is 0 or undefined at the bound, and negative or undefined beyond it."""
        at_start, at_bound, outside = (self._with(k, v) for v in (self.start[k], bound, beyond))
        ends = (at_bound == 0) | ~np.isfinite(at_bound)
        return bool(((at_start > 0) & ends & ~(outside >= 0)).any())

    def _with(self, k: int, value: float) -> Floats:
        """The generator with one parameter moved from its start; NaN if there is none."""
        theta = self.start.copy()
        theta[k] = value
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return self(theta)
        except (ArithmeticError, AssertionError, TypeError, ValueError):
            return np.array(np.nan)

    def slopes(self, theta: Floats) -> Floats:
        """The derivative of each parameter on its own scale."""
        return np.array([link(scale).slope(t) for scale, t in zip(self.scales, theta, strict=True)])

    def derivatives(self, theta: Floats) -> Floats:
        """[parameter, from, to], by central differences that stay within the bounds."""
        sizes = np.maximum(np.abs(theta), 1e-2 * np.abs(self.start))
        steps = 1e-5 * np.where(sizes > 0, sizes, 1e-2)
        scales = np.array(self.scales)
        down = np.where(scales == "linear", steps, np.minimum(steps, theta / 2))
        up = np.where(scales == "logit", np.minimum(steps, (1 - theta) / 2), steps)
        shifts = zip(np.diag(up), np.diag(down), up + down, strict=True)
        return np.array([(self(theta + u) - self(theta - d)) / h for u, d, h in shifts])

    def support(self) -> Any:
        """The entries that are not identically zero."""
        irregular = 1e-3 * np.sqrt(math.pi + np.arange(len(self.start)))
        nearby = np.where(self.start == 0, irregular, self.start)
        return (self(self.start) != 0) | (self(nearby) != 0) | self.derivatives(nearby).any(axis=0)


def _required_arguments(function: Callable[..., Any]) -> list[str]:
    if not callable(function):
        raise ModelError(f"from_function takes a function first, not {function!r}.")
    arguments = inspect.signature(function).parameters.values()
    return [a.name for a in arguments if a.default is a.empty and a.kind is a.POSITIONAL_OR_KEYWORD]
