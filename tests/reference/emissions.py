"""The density of a row's outcomes in a state, from parameters known by their public names.

An emission is a dict from each outcome column to a dict from each state to a `Law`, or to None if
the state emits nothing. A tuple of columns is multivariate Normal.
"""

import math
from typing import Any, NamedTuple

from scipy import special, stats

from reference.trellis import log

LINKS = {
    "linear": lambda value, shift: value + shift,
    "log": lambda value, shift: value * math.exp(shift),
    "logit": lambda value, shift: special.expit(special.logit(value) + shift),
}

# The scale of the first parameter, on which covariates act; the parameters; the log-density.
FAMILIES = {
    "Normal": ("linear", "mean sd", stats.norm.logpdf),
    "StudentT": ("linear", "mean scale df", lambda y, m, s, df: stats.t.logpdf(y, df, m, s)),
    "LogNormal": (
        "linear",
        "meanlog sdlog",
        lambda y, m, s: stats.lognorm.logpdf(y, s, scale=math.exp(m)),
    ),
    "Gamma": ("log", "rate shape", lambda y, r, k: stats.gamma.logpdf(y, k, scale=1 / r)),
    "Weibull": ("log", "scale shape", lambda y, s, k: stats.weibull_min.logpdf(y, k, scale=s)),
    "Exponential": ("log", "rate", lambda y, r: stats.expon.logpdf(y, scale=1 / r)),
    "Beta": ("log", "a b", stats.beta.logpdf),
    "Gumbel": ("linear", "mode width", stats.gumbel_r.logpdf),
    "Poisson": ("log", "mean", stats.poisson.logpmf),
    "NegativeBinomial": (
        "log",
        "mean size",
        lambda y, m, n: stats.nbinom.logpmf(y, n, n / (n + m)),
    ),
    "Binomial": ("logit", "p", lambda y, p, trials: stats.binom.logpmf(y, trials, p)),
}
COUNTS = ("Poisson", "NegativeBinomial", "Binomial")


class Law(NamedTuple):
    family: str
    setting: Any = None
    """The value of a Constant, the trials of a Binomial, or the categories of a Categorical."""


def shift(values, name, x):
    """The linear predictor of a parameter, at the covariates `x`."""
    effects = ((values.get(f"{name}:{column}"), column) for column in x)
    return sum(effect * x[column] for effect, column in effects if effect is not None)


def softmax(values, names, x):
    """The multinomial logit. A name that has no value has no chance."""
    weights = [values.get(name, 0.0) * math.exp(shift(values, name, x)) for name in names]
    return [weight / sum(weights) for weight in weights]


def chances(values, prefix, state, law, x):
    """The chance of each outcome, where there are finitely many."""
    if law is None or law.family == "Constant":
        return {law and law.setting: 1.0}
    names = [f"{prefix}emit[{state}->{y}]" for y in law.setting]
    return dict(zip(law.setting, softmax(values, names, x), strict=True))


def log_density(emission, values, state, row):
    """A blank outcome is None, and says nothing."""
    total = 0.0
    for column, laws in emission.items():
        if isinstance(column, tuple):
            total += _multivariate(column, laws[state], values, state, row)
        elif row[column] is not None:
            prefix = f"{column}." if len(emission) > 1 else ""
            total += _univariate(laws, values, prefix, state, row[column], row)
    return total


def _univariate(laws, values, prefix, state, y, x):
    law = laws[state]
    if law is None or law.family in ("Categorical", "Constant"):
        return log(chances(values, prefix, state, law, x).get(y, 0.0))
    if law.family not in COUNTS and Law("Constant", y) in laws.values():
        return -math.inf
    scale, parameters, density = FAMILIES[law.family]
    first, *others = (f"{prefix}{name}[{state}]" for name in parameters.split())
    location = LINKS[scale](values[first], shift(values, first, x))
    settings = [] if law.setting is None else [law.setting]
    return float(density(y, location, *(values[name] for name in others), *settings))


def _multivariate(columns, law, values, state, row):
    seen = [column for column in columns if row[column] is not None]
    if not seen or law is None:
        return log(not seen)

    def covariance(a, b):
        first, second = sorted((a, b), key=columns.index)
        correlation = 1.0 if a == b else values[f"corr[{state}]({first},{second})"]
        return correlation * values[f"{a}.sd[{state}]"] * values[f"{b}.sd[{state}]"]

    names = [f"{column}.mean[{state}]" for column in seen]
    mean = [values[name] + shift(values, name, row) for name in names]
    matrix = [[covariance(a, b) for b in seen] for a in seen]
    return float(stats.multivariate_normal.logpdf([row[column] for column in seen], mean, matrix))
