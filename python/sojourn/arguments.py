"""Plain arguments, as every layer reads them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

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


def as_list(given: Any) -> list[Any]:
    """The items of an option that takes none, one or several."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def as_number(value: object, name: str) -> float:
    """A finite float, or NaN for `None`."""
    if value is None:
        return math.nan
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ModelError(f"{name} must be a number, not {value!r}.") from None
    if not math.isfinite(number):
        raise ModelError(f"{name} must be finite, not {number}.")
    return number
