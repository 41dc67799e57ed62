"""What a fit says about its data, without holding them."""

from typing import NamedTuple


class DataRecord(NamedTuple):
    n_subjects: int
    n_rows: int
    n_observations: float
    """The rows that enter the likelihood, with counts: for a chain seen directly, not the first."""
    time_unit: str | None
    has_sampling_weights: bool
