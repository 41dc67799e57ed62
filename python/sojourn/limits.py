"""Sizes past which the library refuses at once, rather than run out of memory or time."""

from sojourn.errors import DataError, ModelError

STATES = 500
SEMI_MARKOV_STATES = 64
SYMBOLS = 10_000
FACTOR_LEVELS = 1_000
FORMULA_TERMS = 5_000
"""Products that a formula expands to, before equal ones are merged."""
PARAMETERS = 50_000
CURVATURE_PARAMETERS = 3_000
"""Free parameters for BFGS and for standard errors, which need a square matrix."""
STARTS = 10_000
MAGNITUDE = 1e100
"""Of an outcome or a covariate in a fit, or of its reciprocal: squares must stay in range."""
PROFILES = 1_000
"""Elements of one quantity, or parameters, to profile at once."""
SIMULATED_ROWS = 200_000_000
"""Jumps or observations in one simulation."""
FOLLOW_UP = 1_000_000
"""Looks at one subject, where a law of censoring has to be tabulated."""


def require_within(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise ModelError(f"That is {count:,.0f} {what}; the limit is {limit:,}.")


def require_ordinary_magnitude(largest: float, name: object) -> None:
    if largest > MAGNITUDE or 0 < largest < 1 / MAGNITUDE:
        raise DataError(
            f"The largest value of {name!r} has size {largest:.3g}; the limits are "
            f"{1 / MAGNITUDE:g} and {MAGNITUDE:g}. Rescale it, or blank a code for missing."
        )
