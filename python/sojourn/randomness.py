"""What every simulation takes: a seed and a size."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from sojourn import limits
from sojourn.errors import ModelError

Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"
"""Whatever `numpy.random.default_rng` takes. None gives new draws every time."""


def as_rng(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise ModelError(f"seed= must be a whole number from 0, not {seed!r}.") from error


def core_seed(rng: np.random.Generator) -> int:
    """The seed for one call into Rust."""
    return int(rng.integers(2**63))


def require_rows(count: float) -> None:
    limits.require_within(count, limits.SIMULATED_ROWS, "rows to simulate")
