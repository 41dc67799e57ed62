"""The law of one outcome in one state, as reliability and the coupled process need it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn._typing import Label
from sojourn.errors import ModelError


def _interval(safe: Collection[Any]) -> tuple[float, float] | None:
    if not (isinstance(safe, tuple) and len(safe) == 2) or any(isinstance(s, str) for s in safe):
        return None
    low, high = -np.inf if safe[0] is None else safe[0], np.inf if safe[1] is None else safe[1]
    if not low <= high:
        raise ModelError(f"The interval safe={safe} must run from low to high.")
    return low, high


class OutcomeLaw(ABC):
    @property
    @abstractmethod
    def outcomes(self) -> dict[Label, float] | None:
        """The probability of each outcome, if there are finitely many."""

    @abstractmethod
    def probability(self, safe: Collection[Any]) -> float:
        """The chance of a set or list of outcomes, or of a closed interval `(low, high)`."""

    @abstractmethod
    def expect(self, f: Callable[[Any], float]) -> float: ...


@dataclass(frozen=True)
class FiniteLaw(OutcomeLaw):
    probabilities: dict[Any, float]

    @property
    def outcomes(self) -> dict[Label, float]:
        return self.probabilities

    def probability(self, safe: Collection[Any]) -> float:
        interval = _interval(safe)
        if interval is None:
            return self.expect(lambda y: y in safe)
        if any(isinstance(y, str) for y in self.probabilities):
            raise ModelError("These outcomes are text: give safe= as a set, not as an interval.")
        return self.expect(lambda y: interval[0] <= y <= interval[1])

    def expect(self, f: Callable[[Any], float]) -> float:
        return float(sum(chance * f(y) for y, chance in self.probabilities.items() if chance > 0))


@dataclass(frozen=True)
class DistributionLaw(OutcomeLaw):
    """The law of a frozen SciPy distribution."""

    distribution: Any
    discrete: bool

    @property
    def outcomes(self) -> dict[Label, float] | None:
        low, high = self.distribution.support()
        if not self.discrete or not np.isfinite(high - low):
            return None
        return {y: float(self.distribution.pmf(y)) for y in range(int(low), int(high) + 1)}

    def probability(self, safe: Collection[Any]) -> float:
        law, interval = self.distribution, _interval(safe)
        if interval is None:
            if not self.discrete:
                raise ModelError("The outcome is continuous: give safe= as a tuple (low, high).")
            return float(law.pmf(list(set(safe))).sum())
        low, high = interval
        low = np.ceil(low) - 1 if self.discrete else low
        # Each tail is accurate only through its own function.
        upper_tail = law.cdf(low) > 0.5
        return float(law.sf(low) - law.sf(high) if upper_tail else law.cdf(high) - law.cdf(low))

    def expect(self, f: Callable[[Any], float]) -> float:
        return float(self.distribution.expect(np.vectorize(f, otypes=[float])))
