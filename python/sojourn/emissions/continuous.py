"""Families for a continuous outcome."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from sojourn import _core
from sojourn._scipy import special, stats
from sojourn._typing import Bools, Floats, Scale
from sojourn.emissions.base import weighted_moments
from sojourn.emissions.family import Family, Named


class Normal(Family):
    """`Normal(mean=, sd=, covariates=)`. Several outcome columns are independent given the state.

    Examples
    --------
    >>> model = sj.HMM(sj.DTMC([[1.0]], initial=[1]), sj.Normal(mean=0, sd=1))
    >>> round(model.loglik([0.0]), 4)
    -0.9189
    """

    parameters: ClassVar[dict[str, Scale]] = {"mean": "linear", "sd": "log"}
    spread = "sd"
    term = _core.Term.normal
    sampler = _core.draw_normal

    def distribution(self, mean: Any, sd: Any) -> Any:
        return stats().norm(mean, sd)

    def start(self, y: Floats, weights: Floats) -> Named:
        mean, variance = weighted_moments(y, weights)
        return {"mean": mean, "sd": variance**0.5}


class StudentT(Family):
    """`StudentT(mean=, scale=, df=, covariates=)`: a Normal with heavy tails."""

    parameters: ClassVar[dict[str, Scale]] = {"mean": "linear", "scale": "log", "df": "log"}
    spread = "scale"

    def distribution(self, mean: Any, scale: Any, df: Any) -> Any:
        return stats().t(df, mean, scale)

    def start(self, y: Floats, weights: Floats) -> Named:
        mean, variance = weighted_moments(y, weights)
        return {"mean": mean, "scale": 0.8 * variance**0.5, "df": 6.0}

    def log_density(self, y: Floats, mean: Any, scale: Any, df: Any) -> Any:
        # poch keeps the ratio of gamma functions accurate as df runs to infinity.
        height = np.log(special().poch(df / 2, 0.5) / (scale * np.sqrt(np.pi * df)))
        return height - (df + 1) / 2 * np.log1p(((y - mean) / scale) ** 2 / df)

    def score(self, y: Floats, mean: Any, scale: Any, df: Any) -> Sequence[Any]:
        z, psi = (y - mean) / scale, special().psi
        pull = (df + 1) / (df + z * z)
        # The difference of digammas cancels for large df, where its series is exact enough.
        height = np.where(df > 1e4, 0.5 / df**2, psi((df + 1) / 2) - psi(df / 2) - 1 / df)
        in_df = (height - np.log1p(z * z / df) + pull * z * z / df) / 2
        return pull * z / scale, (pull * z * z - 1) / scale, in_df


class _Positive(Family):
    support = "positive numbers"

    def supports(self, y: Floats) -> Bools:
        return y > 0

    def feature(self, y: Floats) -> Floats:
        return np.log(y)


class LogNormal(_Positive):
    """`LogNormal(meanlog=, sdlog=, covariates=)`: the logarithm of the outcome is Normal."""

    parameters: ClassVar[dict[str, Scale]] = {"meanlog": "linear", "sdlog": "log"}
    spread = "sdlog"

    def distribution(self, meanlog: Any, sdlog: Any) -> Any:
        return stats().lognorm(sdlog, scale=np.exp(meanlog))

    def start(self, y: Floats, weights: Floats) -> Named:
        mean, variance = weighted_moments(np.log(y), weights)
        return {"meanlog": mean, "sdlog": variance**0.5}

    def log_density(self, y: Floats, meanlog: Any, sdlog: Any) -> Any:
        z = (np.log(y) - meanlog) / sdlog
        return -(z * z + np.log(2 * np.pi)) / 2 - np.log(sdlog) - np.log(y)

    def score(self, y: Floats, meanlog: Any, sdlog: Any) -> Sequence[Any]:
        z = (np.log(y) - meanlog) / sdlog
        return z / sdlog, (z * z - 1) / sdlog


class Gamma(_Positive):
    """`Gamma(shape=, rate=, covariates=)`, with mean shape / rate. Covariates act on the rate."""

    parameters: ClassVar[dict[str, Scale]] = {"rate": "log", "shape": "log"}

    def __init__(self, shape: Any = None, rate: Any = None, *, covariates: str | None = None):
        super().__init__(rate, shape, covariates=covariates)

    def distribution(self, rate: Any, shape: Any) -> Any:
        return stats().gamma(shape, scale=1 / rate)

    def start(self, y: Floats, weights: Floats) -> Named:
        mean, variance = weighted_moments(y, weights)
        shape = min(mean * mean / variance, 1e8)
        return {"rate": shape / mean, "shape": shape}

    def log_density(self, y: Floats, rate: Any, shape: Any) -> Any:
        return shape * np.log(rate) - special().gammaln(shape) + (shape - 1) * np.log(y) - rate * y

    def score(self, y: Floats, rate: Any, shape: Any) -> Sequence[Any]:
        return shape / rate - y, np.log(rate) + np.log(y) - special().psi(shape)


class Weibull(_Positive):
    """`Weibull(shape=, scale=, covariates=)`. Covariates act on the scale."""

    parameters: ClassVar[dict[str, Scale]] = {"scale": "log", "shape": "log"}

    def __init__(self, shape: Any = None, scale: Any = None, *, covariates: str | None = None):
        super().__init__(scale, shape, covariates=covariates)

    def distribution(self, scale: Any, shape: Any) -> Any:
        return stats().weibull_min(shape, scale=scale)

    def start(self, y: Floats, weights: Floats) -> Named:
        mean, variance = weighted_moments(np.log(y), weights)
        shape = min(np.pi / (6 * variance) ** 0.5, 50.0)
        return {"scale": np.exp(mean + np.euler_gamma / shape), "shape": shape}

    def log_density(self, y: Floats, scale: Any, shape: Any) -> Any:
        z = shape * (np.log(y) - np.log(scale))
        return np.log(shape) - np.log(y) + z - np.exp(z)

    def score(self, y: Floats, scale: Any, shape: Any) -> Sequence[Any]:
        z = shape * (np.log(y) - np.log(scale))
        excess = np.expm1(z)
        return excess * shape / scale, (1 - z * excess) / shape


class Exponential(Family):
    """`Exponential(rate=, covariates=)`."""

    parameters: ClassVar[dict[str, Scale]] = {"rate": "log"}
    support = "numbers from 0"

    def supports(self, y: Floats) -> Bools:
        return y >= 0

    def feature(self, y: Floats) -> Floats:
        return np.cbrt(y)

    def distribution(self, rate: Any) -> Any:
        return stats().expon(scale=1 / rate)

    def start(self, y: Floats, weights: Floats) -> Named:
        return {"rate": 1 / (weighted_moments(y, weights)[0] or 1.0)}

    def log_density(self, y: Floats, rate: Any) -> Any:
        return np.log(rate) - rate * y

    def score(self, y: Floats, rate: Any) -> Sequence[Any]:
        return (1 / rate - y,)


class Beta(Family):
    """`Beta(a=, b=, covariates=)`, with mean a / (a + b). Covariates act on a."""

    parameters: ClassVar[dict[str, Scale]] = {"a": "log", "b": "log"}
    support = "numbers strictly between 0 and 1"

    def supports(self, y: Floats) -> Bools:
        return (y > 0) & (y < 1)

    def distribution(self, a: Any, b: Any) -> Any:
        return stats().beta(a, b)

    def start(self, y: Floats, weights: Floats) -> Named:
        mean, variance = weighted_moments(y, weights)
        size = np.clip(mean * (1 - mean) / variance - 1, 0.1, 1e8)
        return {"a": mean * size, "b": (1 - mean) * size}

    def log_density(self, y: Floats, a: Any, b: Any) -> Any:
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special().betaln(a, b)

    def score(self, y: Floats, a: Any, b: Any) -> Sequence[Any]:
        psi = special().psi
        return np.log(y) + (psi(a + b) - psi(a)), np.log1p(-y) + (psi(a + b) - psi(b))
