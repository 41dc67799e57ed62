"""The likelihood-ratio test."""

from typing import Any, NamedTuple

from sojourn._scipy import special
from sojourn.errors import ModelError
from sojourn.results.fit import Fit
from sojourn.results.footing import on_one_footing

_SLACK = 1e-4


class LikelihoodRatio(NamedTuple):
    statistic: float
    df: int
    p_value: float


def likelihood_ratio_test(first: Fit, second: Fit, *, data: Any = None) -> LikelihoodRatio:
    """Test the fit with fewer parameters against the other, in which it must be nested.

    The chi-squared law does not hold for a number of hidden states, and is conservative where the
    smaller model sets a rate to 0. Loaded fits need `data` if just one of them is hidden.

    Examples
    --------
    >>> y = [0, 0, 1, 1, 1, 0, 0, 0, 1]
    >>> free = sj.DTMC(2)
    >>> sj.likelihood_ratio_test(free.tie("prob[0->1]", "prob[1->0]").fit(y), free.fit(y)).df
    1
    """
    footings = on_one_footing((first, second), data)
    if first.penalty or second.penalty:
        raise ModelError("The test compares maxima of the likelihood, so fit without penalty=.")
    smaller, larger = sorted((footing.criteria for footing in footings), key=lambda c: c.n_params)
    df, statistic = larger.n_params - smaller.n_params, 2 * (larger.loglik - smaller.loglik)
    if df == 0:
        raise ModelError("The fits have equally many parameters, so are not nested. Compare AIC.")
    if statistic < -_SLACK:
        raise ModelError(
            "The fit with more parameters has the lower likelihood: the models are not nested, or "
            "it missed its optimum."
        )
    statistic = max(statistic, 0.0)
    return LikelihoodRatio(statistic, df, float(special().chdtrc(df, statistic)))
