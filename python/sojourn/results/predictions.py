"""A fit's predictions for subjects, with the uncertainty that comes from its estimates."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from sojourn._typing import Covariates, Scale
from sojourn.data.panel import Panel, as_panel
from sojourn.markov.labels import StateSet, members
from sojourn.models.model import Model
from sojourn.models.online import OnlineFilter
from sojourn.models.prediction import RemainingLife, cases_of
from sojourn.results.estimate import Axes, Estimate
from sojourn.results.quantities import EstimatedQuantities, Target, time_axes

if TYPE_CHECKING:
    import pandas as pd


class EstimatedPredictions(EstimatedQuantities):
    """Each subject's history is filtered anew as the parameters vary."""

    @property
    @abstractmethod
    def model(self) -> Model:
        """The model at the estimates."""

    def forecast(
        self,
        data: Any,
        horizon: ArrayLike,
        *,
        last: bool = False,
        covariates: Covariates | None = None,
        **options: Any,
    ) -> Estimate:
        """The model's `forecast` as an `Estimate`. `options` are those of `estimate`.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> fit.forecast([1, 0], 1, last=True).se.round(3)
        array([[0.219, 0.219]])
        """
        panel = as_panel(data)
        states = self.model.states
        axes = {**_case_axis(panel, last), **time_axes(horizon, "horizon"), "state": states}

        def forecast(model: Model) -> Any:
            return model.outlook(panel, last=last, covariates=covariates).forecast(horizon)

        return self._estimate_target(Target(forecast, "logit", "forecast", axes), **options)

    def remaining_life(
        self, data: Any, *, up: StateSet, last: bool = True, covariates: Covariates | None = None
    ) -> EstimatedLife:
        """The model's `remaining_life`, whose methods then each give an `Estimate`.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> fit.remaining_life([1, 0], up=[0]).mean().value.round(3)
        array([2.5])
        """
        panel = as_panel(data)
        up = list(compress(self.model.states, members(self.model.states, up, "up")))

        def life(model: Model) -> RemainingLife:
            return RemainingLife(model.outlook(panel, last=last, covariates=covariates), up)

        return EstimatedLife(self, life, _case_axis(panel, last))

    def online(self, *columns: Any, **options: Any) -> OnlineFilter:
        """The fitted model's `online` filter. It takes the estimates as known.

        Examples
        --------
        >>> live = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1]).online()
        >>> [live.update(y).round(2).tolist() for y in (0, None)]
        [[1.0, 0.0], [0.6, 0.4]]
        """
        return self.model.online(*columns, **options)


@dataclass(frozen=True, eq=False)
class EstimatedLife:
    """The methods of `RemainingLife`, with the options of `Fit.estimate`.

    These intervals say how well the data determine a mean or a quantile. For one that holds the
    life itself, take two quantiles.
    """

    _fit: EstimatedPredictions
    _life: Callable[[Model], RemainingLife]
    _cases: Axes

    def mean(self, **options: Any) -> Estimate:
        """The expected remaining life."""
        return self._estimate(RemainingLife.mean, "log", "mean remaining life", {}, options)

    def sf(self, t: ArrayLike, **options: Any) -> Estimate:
        """The chance of lasting longer than `t`."""
        return self._estimate(lambda life: life.sf(t), "logit", "sf", time_axes(t), options)

    def cdf(self, t: ArrayLike, **options: Any) -> Estimate:
        """The chance of failing within `t`."""
        return self._estimate(lambda life: life.cdf(t), "logit", "cdf", time_axes(t), options)

    def quantile(self, q: ArrayLike, **options: Any) -> Estimate:
        """The time within which failure has the chance `q`.

        In discrete time it moves in whole steps and has no derivative, so it is simulated.
        """
        if self._fit.model.resolved()[0].moves.step is not None:
            options.setdefault("method", "simulation")
        axes = time_axes(q, "q")
        return self._estimate(lambda life: life.quantile(q), "log", "quantile", axes, options)

    def to_frame(self, level: float = 0.9) -> pd.DataFrame:
        """`RemainingLife.to_frame` at the estimates; its interval holds the life itself."""
        return self._life(self._fit.model).to_frame(level)

    def __repr__(self) -> str:
        return repr(self._life(self._fit.model))

    def _estimate(
        self,
        f: Callable[[RemainingLife], Any],
        scale: Scale,
        name: str,
        axes: Axes,
        options: dict[str, Any],
    ) -> Estimate:
        target = Target(lambda model: f(self._life(model)), scale, name, {**self._cases, **axes})
        return self._fit._estimate_target(target, **options)


def _case_axis(panel: Panel, last: bool) -> dict[str, Sequence[Any]]:
    rows, index = cases_of(panel, last)
    return {"subject" if last else "row": range(len(rows)) if index is None else index.tolist()}
