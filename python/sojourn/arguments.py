"""Checks of the plain arguments that every layer takes."""

from __future__ import annotations

import numpy as np

from sojourn.errors import ModelError


def whole_number(value: object, name: str, least: int = 1) -> int:
    """The argument `name` as an integer. It may be written as 1e6."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ModelError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise ModelError(f"level must lie between 0 and 1, such as 0.95; it is {level}.")
