"""The multinomial logit: a law over categories that depends on covariates."""

import numpy as np

from sojourn._typing import Floats


def log_probabilities(baseline: Floats, effects: Floats, reference: int, x: Floats) -> Floats:
    """[row, category]. `effects` is [category, covariate], without the reference category."""
    slopes = np.insert(effects, reference, 0.0, axis=0)
    with np.errstate(divide="ignore"):
        predictor = np.log(baseline) + x @ slopes.T
    predictor -= predictor.max(axis=-1, keepdims=True)
    normalised: Floats = predictor - np.log(np.exp(predictor).sum(axis=-1, keepdims=True))
    return normalised


def score(
    baseline: Floats, reference: int, x: Floats, probabilities: Floats, counts: Floats
) -> tuple[Floats, Floats, Floats]:
    """The gradient of Σ counts · log probabilities in the baseline and in the effects, and the
    expected count of each category."""
    expected = counts.sum(axis=1, keepdims=True) * probabilities
    residuals = counts - expected
    in_baseline = np.divide(
        residuals.sum(axis=0), baseline, out=np.zeros_like(baseline), where=baseline > 0
    )
    return in_baseline, np.delete(residuals.T @ x, reference, axis=0), expected.sum(axis=0)
