"""What the times of a fitted model mean, so that other data can be read in the same way."""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sojourn.data.clock import clock_of
from sojourn.data.panel import Panel
from sojourn.data.values import frozen
from sojourn.errors import DataError


class Calendar(NamedTuple):
    unit: str | None = None
    origin: np.datetime64 | None = None
    """The date at time 0, if the times were dates and the model changes with them."""

    @classmethod
    def of(cls, panel: Panel, has_breaks: bool, covariates: Collection[str]) -> Calendar:
        reads_the_clock = has_breaks or panel._clock.column in covariates
        return cls(panel.time_unit, panel.time_origin if reads_the_clock else None)

    def applied(self, panel: Panel) -> Panel:
        """The panel, with its dates counted from our origin."""
        if self.unit is None:
            return panel
        self.require_unit(panel.time_unit)
        if not self.differs_from(panel.time_origin):
            return panel
        return panel.memo(self, lambda: self._recounted(panel))

    def require_unit(self, unit: str | None) -> None:
        if None not in (unit, self.unit) and unit != self.unit:
            raise DataError(
                f"The model was fitted with time in {self.unit}, but these data count it in "
                f"{unit}. Read them with time_unit={self.unit!r}."
            )

    def differs_from(self, origin: np.datetime64 | None) -> bool:
        return origin is not None and self.origin is not None and bool(origin != self.origin)

    def _recounted(self, panel: Panel) -> Panel:
        result, clock = copy.copy(panel), panel._clock
        (lead,) = clock_of(np.array([clock.origin]), None, self.unit, self.origin).times(
            panel._rows
        )
        result._clock = replace(clock, recorded=frozen(panel.times + lead), origin=self.origin)
        return result
