"""Rates that are not each a parameter of their own."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn._typing import Floats
from sojourn.errors import ModelError
from sojourn.parameters import as_number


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
        for what in ("value", "multiple"):
            if as_number(getattr(self, what), f"The {what} of {self.name}") <= 0:
                raise ModelError(f"The {what} of {self.name} must be positive.")

    def __mul__(self, factor: float) -> Rate:
        return replace(self, multiple=self.multiple * as_number(factor, "A Rate's multiple"))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Rate:
        return self * (1 / divisor)


class RateFunction:
    """A user's generator A(θ)."""

    def __init__(self, function: Callable[..., Any], start: Any) -> None:
        self.function, self._named = function, isinstance(start, Mapping)
        if not self._named:
            start = {f"theta[{k}]": value for k, value in enumerate(np.ravel(start))}
        self.names = tuple(map(str, start))
        self.start = np.array([as_number(value, name) for name, value in start.items()])
        if not len(self.start) or np.isnan(self.start).any():
            raise ModelError("start needs a number for each parameter of the function.")
        try:
            self._keywords = self._named and bool(inspect.signature(function).bind(**start))
        except TypeError:
            self._keywords = False

    def __call__(self, theta: Floats) -> Floats:
        named = dict(zip(self.names, theta.tolist(), strict=True))
        if self._keywords:
            return np.asarray(self.function(**named), dtype=float)
        return np.asarray(self.function(named if self._named else theta.copy()), dtype=float)

    def derivatives(self, theta: Floats) -> Floats:
        """[parameter, from, to], by central differences."""
        sizes = np.maximum(np.abs(theta), 1e-2 * np.abs(self.start))
        steps = 1e-5 * np.where(sizes > 0, sizes, 1e-2)
        shifts = zip(np.diag(steps), steps, strict=True)
        return np.array([(self(theta + d) - self(theta - d)) / (2 * h) for d, h in shifts])

    def support(self) -> Any:
        """The entries that are not identically zero."""
        nearby = self.start + 1e-3 * np.sqrt(math.pi + np.arange(len(self.start))) * (
            self.start == 0
        )
        return (self(self.start) != 0) | (self(nearby) != 0) | self.derivatives(nearby).any(axis=0)
