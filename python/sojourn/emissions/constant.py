"""A state that always shows the same outcome."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn._typing import Bools, Codes, Floats, Ints, Label
from sojourn.arguments import as_number
from sojourn.data.column import Column
from sojourn.data.grid import Grid
from sojourn.data.panel import Panel
from sojourn.data.values import number_or_nan
from sojourn.emissions.base import Emission, Outcome, Placement
from sojourn.emissions.law import FiniteLaw
from sojourn.errors import ModelError
from sojourn.states import find


class Constant(Emission):
    """Always this outcome, such as a code for death. No continuous family shows it.

    Examples
    --------
    >>> signal = {"alive": sj.Normal(), "dead": sj.Constant(999)}
    >>> sj.HMM(sj.CTMC({"alive": ["dead"]}), signal).parameter_names[-2:]
    ('mean[alive]', 'sd[alive]')
    """

    def __init__(self, value: float | str) -> None:
        if not isinstance(value, str):
            if value is None:
                raise ModelError("For a state that emits nothing, write None in place of Constant.")
            number = as_number(value, "The value of a Constant")
            value = int(number) if number.is_integer() else number
        super().__init__(value=value)
        self.value = value

    def place(self, placement: Placement, seen: Sequence[Label] | None) -> ConstantOutcome:
        return ConstantOutcome(self, placement)


class ConstantOutcome(Outcome):
    discrete = True

    def __init__(self, emission: Constant, placement: Placement) -> None:
        super().__init__(emission, placement)
        self.value, self.parameters = emission.value, []
        self.support = f"only {self.value!r}"

    def can_show(self, panel: Panel, column: Column) -> Bools:
        if column.is_numeric:
            shown: Bools = column.numbers() == number_or_nan(self.value)
            return shown
        codes, labels = column.coded()
        code = find(self.value, labels)
        return np.equal(codes, len(labels) if code is None else code)

    def bind(
        self, grid: Grid, columns: Sequence[Column], usable: Bools | None, x: Floats | None
    ) -> None:
        """`can_show` already says all there is to say."""

    def features(self, columns: Sequence[Column], sample: Ints) -> Floats:
        return np.empty((len(sample), 0))

    def start(self, columns: Sequence[Column], sample: Ints, weights: Floats) -> Floats:
        return np.empty(0)

    def locations(self, values: Floats) -> Floats:
        return np.full(len(self.states), np.nan)

    def draw(
        self, values: Floats, states: Codes, x: Floats | None, rng: np.random.Generator
    ) -> NDArray[Any]:
        return np.full(len(states), self.value, object if isinstance(self.value, str) else float)

    def law(self, values: Floats, state: int, x: Floats | None) -> FiniteLaw:
        return FiniteLaw({self.value: 1.0})
