"""How a model's methods reach a panel that lies on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from sojourn._typing import Floats
from sojourn.cluster.likelihood import DistributedLikelihood
from sojourn.cluster.panel import DistributedPanel
from sojourn.data.panel import Panel
from sojourn.errors import DataError
from sojourn.likelihood.objective import Objective
from sojourn.models.base import ModelBase

Decoder = TypeVar("Decoder", bound=Callable[..., Any])


def objective(model: ModelBase, data: Any) -> tuple[Objective, Floats]:
    """As `Model.bound`, wherever the data are."""
    if not isinstance(data, DistributedPanel):
        return model.bound(data)
    sample = _sample(model, data)
    structure, values = model.resolved(sample)
    return DistributedLikelihood(structure, data, sample), values


def _sample(model: ModelBase, data: DistributedPanel) -> Panel:
    calendar = model._calendar
    calendar.require_unit(data.time_unit)
    if calendar.differs_from(data.time_origin):
        raise DataError(
            f"The model changes with the time since {calendar.origin}, but these dates start from "
            f"{data.time_origin}. On Dask, give the time as {calendar.unit} since the former."
        )
    return data.sample(model._structure)


def by_partition(method: Decoder) -> Decoder:
    """Let a method that gives a result for each row run on each partition of a Dask panel."""
    name = method.__name__

    @wraps(method)
    def anywhere(self: ModelBase, data: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(data, DistributedPanel):
            return method(self, data, *arguments, **options)
        sample = _sample(self, data)
        learnt = self.at(*self.resolved(sample))

        def task(part: Panel) -> Any:
            return getattr(learnt, name)(part, *arguments, **options)

        return data.results(task, sample, by_row=not options.get("last"))

    return cast("Decoder", anywhere)
