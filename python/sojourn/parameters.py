"""The named numbers that a model is made of."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn._typing import Floats, Ints, Scale
from sojourn.errors import ModelError

SUM_TOLERANCE = 1e-6
"""How far from 1 the probabilities of a law may sum."""

_LEVEL = re.compile(r"\[.*?\]")
"""What tells apart the columns of one factor or spline."""


class Effect(NamedTuple):
    """What a regression coefficient multiplies, and what it acts on."""

    target: str
    baseline: str | None
    """The parameter that holds the target's value at covariates equal to 0, if there is one."""
    column: int


class Parameter(NamedTuple):
    name: str
    scale: Scale
    value: float = math.nan
    groups: tuple[str, ...] = ()
    """Other names by which `fix` finds it."""
    states: tuple[int, ...] = ()
    role: str = ""
    """With `states`, identifies it whatever the states are called."""
    law: str | None = None
    """Parameters of one law sum to 1."""
    effect: Effect | None = None


def effects_on(
    target: Parameter, columns: Sequence[tuple[int, str]], baseline: str | None
) -> list[Parameter]:
    """A coefficient on `target` for each (position, name) of a covariate column."""
    return [
        Parameter(
            f"{target.name}:{name}",
            "linear",
            groups=("effects", _LEVEL.sub("", name), name),
            states=target.states,
            role=f"{target.role}:{name}",
            effect=Effect(target.name, baseline, position),
        )
        for position, name in columns
    ]


def totals_by(groups: Ints, values: Floats, size: int = 0) -> Floats:
    """The sum of the values in each group."""
    return np.bincount(groups, values, size).astype(float, copy=False)


def require_in_range(parameter: Parameter, value: float) -> None:
    # A rate of 0 only switches a move off, but a law with no spread has no density.
    zero_is_valid = "rate" in parameter.groups or parameter.role.endswith("mean")
    if parameter.scale == "log" and (value < 0 or (value == 0 and not zero_is_valid)):
        raise ModelError(f"{parameter.name} must be positive, not {value:g}.")
    if parameter.scale == "logit" and (value < 0 or value > 1):
        raise ModelError(f"{parameter.name} must lie between 0 and 1, not {value:g}.")
    if parameter.scale == "correlation" and abs(value) >= 1:
        raise ModelError(f"{parameter.name} must lie between -1 and 1, not {value:g}.")


def require_laws(rows: Floats, names: Sequence[str]) -> None:
    """Raise unless each row of the matrix is a probability law."""
    totals = rows.sum(axis=1)
    for row, total, name in zip(rows, totals, names, strict=True):
        if not (row >= 0).all():
            raise ModelError(f"{name} has a negative or missing probability: {row.tolist()}.")
        if abs(total - 1) > SUM_TOLERANCE:
            transposed = len(rows) > 1 and np.allclose(
                rows.sum(axis=0), 1, atol=abs(total - 1) / 20
            )
            hint = " The columns do sum to 1: pass the transpose." if transposed else ""
            raise ModelError(f"{name} must sum to 1, but sums to {total:.10g}.{hint}")
