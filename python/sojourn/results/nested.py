"""The likelihood-ratio test."""

from typing import NamedTuple

from sojourn._scipy import special
from sojourn.errors import DataError, ModelError
from sojourn.results.fit import Fit

_SLACK = 1e-4


class LikelihoodRatio(NamedTuple):
    statistic: float
    df: int
    p_value: float


def require_comparable(*fits: Fit) -> None:
    """Refuse fits whose log-likelihoods are not of the same thing."""
    if any(fit.record.has_sampling_weights for fit in fits):
        raise ModelError("With sampling weights there is no true likelihood to compare.")
    if len({fit.fingerprint for fit in fits}) > 1:
        rows = ", ".join(f"{fit.record.n_rows:,}" for fit in fits)
        raise DataError(
            f"The fits were made on different rows ({rows} of them), or with different options "
            "for those rows. Fit every model to the same Panel."
        )


def likelihood_ratio_test(first: Fit, second: Fit) -> LikelihoodRatio:
    """Test the fit with fewer parameters against the other, in which it must be nested.

    The chi-squared law does not hold for a number of hidden states, and is conservative where the
    smaller model sets a rate to 0.

    Examples
    --------
    >>> y = [0, 0, 1, 1, 1, 0, 0, 0, 1]
    >>> free = sj.DTMC(2)
    >>> sj.likelihood_ratio_test(free.tie("prob[0->1]", "prob[1->0]").fit(y), free.fit(y)).df
    1
    """
    require_comparable(first, second)
    if first.penalty or second.penalty:
        raise ModelError("The test compares maxima of the likelihood, so fit without penalty=.")
    smaller, larger = sorted((first, second), key=lambda fit: fit.n_params)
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
