"""Families for an outcome that is a count."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from sojourn import _core
from sojourn._scipy import special, stats
from sojourn._typing import Bools, Floats, Scale
from sojourn.arguments import as_number
from sojourn.emissions.base import weighted_moments
from sojourn.emissions.family import Family, Named
from sojourn.errors import ModelError

_SMALLEST_START = 0.05
"""A mean that starts at 0 could never leave it."""
_STIRLING = 1e3
"""Past this, differences of log Γ lose more to rounding than Stirling's series leaves out."""


class _Count(Family):
    discrete = True
    support = "whole numbers from 0"

    def supports(self, y: Floats) -> Bools:
        supported: Bools = (y >= 0) & (y == np.floor(y))
        return supported

    def feature(self, y: Floats) -> Floats:
        return np.sqrt(y)


class Poisson(_Count):
    """`Poisson(mean=, covariates=)`.

    Examples
    --------
    >>> sj.HMM(sj.DTMC([[1.0]], initial=[1]), sj.Poisson(mean=2)).loglik([0])
    -2.0
    """

    parameters: ClassVar[dict[str, Scale]] = {"mean": "log"}
    term = _core.Term.poisson
    sampler = _core.draw_poisson

    def distribution(self, mean: Any) -> Any:
        return stats().poisson(mean)

    def start(self, y: Floats, weights: Floats) -> Named:
        return {"mean": max(weighted_moments(y, weights)[0], _SMALLEST_START)}


class NegativeBinomial(_Count):
    """`NegativeBinomial(mean=, size=, covariates=)`, with variance mean + mean² / size."""

    parameters: ClassVar[dict[str, Scale]] = {"mean": "log", "size": "log"}

    def distribution(self, mean: Any, size: Any) -> Any:
        return stats().nbinom(size, size / (size + mean))

    def start(self, y: Floats, weights: Floats) -> Named:
        mean, variance = weighted_moments(y, weights)
        mean = max(mean, _SMALLEST_START)
        return {"mean": mean, "size": mean * mean / max(variance - mean, mean / 2)}

    def log_density(self, y: Floats, mean: Any, size: Any) -> Any:
        # log Γ(size + y) / (Γ(size) size^y), which tends to 0 as the law tends to Poisson's.
        log_gamma, total = special().gammaln, size + y
        series = (total - 0.5) * np.log1p(y / size) - y - y / size / total / 12
        rising = np.where(
            size > _STIRLING, series, log_gamma(total) - log_gamma(size) - y * np.log(size)
        )
        return rising - log_gamma(y + 1) - total * np.log1p(mean / size) + special().xlogy(y, mean)

    def score(self, y: Floats, mean: Any, size: Any) -> Sequence[Any]:
        psi, total, surplus = special().psi, size + y, (y - mean) / (size + mean)
        series = np.log1p(surplus) + y / size / total * (1 / 2 + (1 / size + 1 / total) / 12)
        direct = psi(total) - psi(size) - np.log1p(mean / size)
        return surplus * size / mean, np.where(size > _STIRLING, series, direct) - surplus


class Binomial(_Count):
    """`Binomial(trials, p=, covariates=)`: successes in a fixed number of trials."""

    parameters: ClassVar[dict[str, Scale]] = {"p": "logit"}

    def __init__(self, trials: int, p: Any = None, *, covariates: str | None = None) -> None:
        super().__init__(p, covariates=covariates)
        count = as_number(trials, "trials")
        if not (count >= 1 and count.is_integer()):
            raise ModelError(f"trials must be a whole number from 1, not {trials!r}.")
        self.trials = self.arguments["trials"] = int(count)
        self.support = f"whole numbers from 0 to {self.trials}"

    def supports(self, y: Floats) -> Bools:
        return super().supports(y) & (y <= self.trials)

    def distribution(self, p: Any) -> Any:
        return stats().binom(self.trials, p)

    def start(self, y: Floats, weights: Floats) -> Named:
        mean = weighted_moments(y, weights)[0]
        return {"p": np.clip(mean, _SMALLEST_START, self.trials - _SMALLEST_START) / self.trials}

    def log_density(self, y: Floats, p: Any) -> Any:
        functions, failures = special(), self.trials - y
        arrangements = -functions.betaln(y + 1, failures + 1) - np.log(self.trials + 1)
        return arrangements + functions.xlogy(y, p) + functions.xlog1py(failures, -p)

    def score(self, y: Floats, p: Any) -> Sequence[Any]:
        return ((y - self.trials * p) / np.maximum(p * (1 - p), 1e-300),)
