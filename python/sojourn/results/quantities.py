"""Each quantity of a model, as a method of its fit that returns an `Estimate`."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter
from operator import methodcaller
from types import MethodType
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from sojourn._typing import Scale
from sojourn.models.quantities import Quantities
from sojourn.models.quantities.reliability import Conditions
from sojourn.results.estimate import Axes, Estimate

_INTERVAL_PARAMETERS = (
    Parameter("level", Parameter.KEYWORD_ONLY, default=0.95),
    Parameter("method", Parameter.KEYWORD_ONLY, default="delta"),
    Parameter("options", Parameter.VAR_KEYWORD),
)


class Target(NamedTuple):
    """A function of a model, with what an interval for it needs to know."""

    function: Callable[[Any], Any]
    scale: Scale
    name: str
    axes: Axes


class EstimateMethod(Protocol):
    """A quantity's own arguments, then those of `Fit.estimate`."""

    def __call__(
        self, *args: Any, level: float = 0.95, method: str = "delta", **kwargs: Any
    ) -> Estimate: ...


class Estimated:
    """A method of a fit that estimates the model's method of the same name.

    `axes` names the axes of the result that follow those of the time `t`, if it takes one.
    """

    def __init__(self, scale: Scale, *axes: str) -> None:
        self.scale, self.axes = scale, axes

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        quantity = getattr(Quantities, name)
        self.signature = _spelt_out(quantity)
        self.keywords = set(self.signature.parameters)

        def estimate(fit: EstimatedQuantities, /, *args: Any, **kwargs: Any) -> Estimate:
            own = {key: kwargs.pop(key) for key in self.keywords & kwargs.keys()}
            return fit._estimate_target(self.target(fit.model, *args, **own), **kwargs)

        summary = (inspect.getdoc(quantity) or "").partition("\n\n")[0]
        estimate.__name__ = estimate.__qualname__ = name
        estimate.__doc__ = (
            f"{summary}\n\nThis is the model's `{name}` as an `Estimate`. `level`, `method` and "
            "the other options of `estimate` choose the interval."
        )
        extra = [option for option in _INTERVAL_PARAMETERS if option.name not in self.keywords]
        shown = [*self.signature.parameters.values(), *extra]
        vars(estimate)["__signature__"] = inspect.Signature(shown, return_annotation="Estimate")
        self.function = estimate

    def __get__(self, fit: object, owner: type | None = None) -> EstimateMethod:
        return cast(
            EstimateMethod, self.function if fit is None else MethodType(self.function, fit)
        )

    def target(self, model: Quantities, /, *args: Any, **kwargs: Any) -> Target:
        # The function is called many times, so an iterator of states must not run dry.
        kwargs = {k: list(v) if isinstance(v, Iterator) else v for k, v in kwargs.items()}
        arguments = self.signature.bind(model, *args, **kwargs).arguments
        axes = time_axes(arguments.get("t"))
        axes.update({axis: _labels(model, axis, arguments) for axis in self.axes})
        return Target(methodcaller(self.name, *args, **kwargs), self.scale, self.name, axes)


def _spelt_out(quantity: Callable[..., Any]) -> inspect.Signature:
    """A quantity's parameters without their annotations, and with each of its `conditions`."""
    parameters = {
        name: parameter.replace(annotation=Parameter.empty)
        for name, parameter in inspect.signature(quantity).parameters.items()
    }
    if parameters.pop("conditions", None):
        for name in Conditions.__annotations__:
            default = 0.0 if name == "since" else None
            parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=default)
    return inspect.Signature(list(parameters.values()))


def time_axes(t: Any, name: str = "t") -> dict[str, Sequence[Any]]:
    """The axes that an array of times gives to a result."""
    if np.ndim(t) == 1:
        return {name: np.asarray(t).tolist()}
    return {f"{name} axis {k}": range(size) for k, size in enumerate(np.shape(t))}


def _labels(model: Quantities, axis: str, arguments: Mapping[str, Any]) -> Sequence[Any]:
    if axis.endswith("pair") and arguments.get("within") is None:
        return model.coupled_states(covariates=arguments.get("covariates"))
    return model.states


class EstimatedQuantities(ABC):
    """The quantities of a fitted model, each with its standard error and interval."""

    @property
    @abstractmethod
    def model(self) -> Quantities:
        """The model at the estimates."""

    @abstractmethod
    def estimate(
        self,
        f: Callable[[Any], Any],
        *,
        scale: Scale = "linear",
        level: float = 0.95,
        method: Any = "delta",
        name: str = "estimate",
        axes: Axes | None = None,
        **options: Any,
    ) -> Estimate:
        """Any function of the model, with its uncertainty."""

    # `Fit.generator` adds the closed forms for a `DTMC`, and with them a second use of `method`.
    generator = Estimated("log", "from", "to")
    transition_matrix = Estimated("logit", "from", "to")
    stationary = Estimated("logit", "state")
    occupancy = Estimated("logit", "state")
    mean_sojourn = Estimated("log", "state")
    next_state = Estimated("logit", "from", "to")
    absorption = Estimated("logit", "from", "to")
    time_in_state = Estimated("log", "state")
    visits = Estimated("log", "state")
    present_value = Estimated("linear")
    passage_probability = Estimated("logit", "from")
    passage_time = Estimated("log", "from")

    reliability = Estimated("logit")
    failure_probability = Estimated("logit")
    failure_rate = Estimated("log")
    failure_frequency = Estimated("log")
    availability = Estimated("logit")
    interval_availability = Estimated("logit")
    steady_availability = Estimated("logit")
    mttf = Estimated("log")
    mttr = Estimated("log")
    mtbf = Estimated("log")

    coupled_generator = Estimated("log", "from pair", "to pair")
    apply_generator = Estimated("linear")
    coupled_transition_matrix = Estimated("logit", "from pair", "to pair")
    coupled_stationary = Estimated("logit", "pair")

    def _estimate_target(self, target: Target, **options: Any) -> Estimate:
        described: dict[str, Any] = {
            "scale": target.scale,
            "name": target.name,
            "axes": target.axes,
        }
        return self.estimate(target.function, **described | options)


QUANTITIES = {
    name: quantity
    for name, quantity in vars(EstimatedQuantities).items()
    if isinstance(quantity, Estimated)
}
