"""The estimates of a fit, and their uncertainty by the normal law."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sojourn._typing import Floats
from sojourn.data.panel import Panel
from sojourn.errors import DataError, ModelError, listed
from sojourn.fitting.coordinates import count_free
from sojourn.likelihood.record import DataRecord
from sojourn.models.model import Model
from sojourn.results import diagnosis
from sojourn.results.estimate import Estimate, wald_limits
from sojourn.results.findings import Findings
from sojourn.results.intervals import normal_interval
from sojourn.results.predictions import EstimatedPredictions
from sojourn.results.quantities import Target
from sojourn.results.uncertainty import Uncertainty

if TYPE_CHECKING:
    import pandas as pd


class Criteria(NamedTuple):
    loglik: float
    n_params: int
    n_observations: float

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(max(self.n_observations, 1)) * self.n_params - 2 * self.loglik


class Fitted(EstimatedPredictions):
    """The first layer of `Fit`, on which its refits and its checks are built."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self._values = findings, findings.values
        self._options, self.sandwich, self.converged, self.n_iter, self.n_starts, self.n_reached = (
            findings.search
        )
        self.penalty = self._options.penalty

    @property
    def model(self) -> Model:
        """The model at the estimates."""
        return self.findings.model

    def _model_at(self, values: Floats) -> Model:
        return self.model.at(self.model.resolved()[0], values)

    @property
    def data(self) -> Panel:
        """The panel that was fitted, without subjects of weight 0. A loaded fit has none."""
        return self.findings.panel

    def fitted_data(self, data: Any = None) -> Panel:
        """The fit's own panel, or `data` if they are the very rows that were fitted."""
        if data is None:
            return self.data
        likelihood, values = self.model.bound(data)
        # The fingerprint leaves out covariates, which the log-likelihood does not.
        if likelihood.fingerprint() != self.fingerprint or not math.isclose(
            likelihood.loglik(values) * likelihood.weight_unit, self.loglik, abs_tol=1e-6
        ):
            raise DataError(
                "data= is not the panel that was fitted. Build it from the same table, with the "
                "same options."
            )
        return likelihood.panel

    @property
    def loglik(self) -> float:
        return self.findings.loglik

    @cached_property
    def n_params(self) -> int:
        """The number of free parameters."""
        return count_free(self.model.resolved()[0], self._values)

    @property
    def record(self) -> DataRecord:
        """The size of the data that were fitted."""
        return self.findings.record

    @property
    def fingerprint(self) -> str:
        """A hash of the rows that were fitted, by which tests refuse fits of different data."""
        return self.findings.fingerprint

    @property
    def aic(self) -> float:
        return self._criteria.aic

    @property
    def bic(self) -> float:
        return self._criteria.bic

    @property
    def _criteria(self) -> Criteria:
        if self.record.has_sampling_weights:
            raise ModelError("With sampling weights there is no true likelihood, so no AIC or BIC.")
        return Criteria(self.loglik, self.n_params, self.record.n_observations)

    @property
    def rivals(self) -> list[tuple[float, Model]]:
        """Other optima that are within 2 of the best log-likelihood, as (log-likelihood, model)."""
        return [(loglik, self._model_at(values)) for loglik, values in self.findings.rivals]

    @property
    def _uncertainty(self) -> Uncertainty:
        return self.findings.uncertainty

    @cached_property
    def _shown(self) -> list[int]:
        """The places of all parameters but the probabilities that can only be 1."""
        structure = self.model.resolved()[0]
        certain = {int(law[0]) for law in structure.laws if len(law) == 1}
        return [k for k in range(len(self._values)) if k not in certain]

    @cached_property
    def _names(self) -> list[str]:
        return list(self.model.resolved()[0].places)

    @cached_property
    def status(self) -> dict[str, diagnosis.Status]:
        """By name, the parameters that have no ordinary standard error, and why.

        The reasons are "fixed", "boundary", "not identified", "no data" and "collapsed".
        """
        status = self._uncertainty.flatness.status
        return {self._names[k]: status[k] for k in self._shown if k in status}

    @property
    def _without_error(self) -> list[int]:
        """The places of the free parameters that have no standard error."""
        return [k for k, why in self._uncertainty.flatness.status.items() if why != "fixed"]

    @cached_property
    def _spread(self) -> Floats:
        spread = self._uncertainty.spread.copy()
        spread[self._without_error] = np.nan
        return spread

    def _table(self, level: float) -> Floats:
        """[parameter, (estimate, se, lower, upper)]."""
        structure, status = self.model.resolved()[0], self._uncertainty.flatness.status
        table = np.empty((len(self._values), 4))
        table[:, 0], table[:, 1] = self._values, np.hypot.reduce(self._spread, 1, initial=0.0)
        table[self._without_error, 1] = np.nan
        if structure.emissions is None:
            table[[k for k, why in status.items() if why == "no data"], 0] = np.nan
        for scale, chosen in structure.on_scale.items():
            if chosen.any():
                value, se = table[chosen, :2].T
                table[chosen, 2], table[chosen, 3] = wald_limits(value, se, scale, level)
        return table

    @property
    def params(self) -> pd.DataFrame:
        """Each parameter's `estimate`, `se`, and 95% limits `lower` and `upper`.

        Covariate effects are coefficients. `status` says why an error is 0 or missing.
        """
        return self.parameter_table()

    def parameter_table(self, level: float = 0.95) -> pd.DataFrame:
        """`params` at any confidence level."""
        import pandas as pd

        columns = ["estimate", "se", "lower", "upper"]
        return pd.DataFrame(self._table(level)[self._shown], self._index(), columns)

    def _index(self) -> pd.Index:
        import pandas as pd

        return pd.Index([self._names[k] for k in self._shown], name="parameter")

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the estimates in `params`."""
        import pandas as pd

        spread = self._spread[self._shown]
        return pd.DataFrame(spread @ spread.T, self._index(), self._index())

    @cached_property
    def _caveats(self) -> tuple[str, ...]:
        """What an interval from the covariance leaves out."""
        held = [name for name, why in self.status.items() if why in ("boundary", "collapsed")]
        held = [
            name for name in held if not name.startswith("initial[") or self.record.n_subjects > 1
        ]
        return (f"Held on the boundary: {listed(held)}.",) if held else ()

    def _at_values(self, f: Callable[[Any], Any]) -> Callable[[Floats], Floats]:
        """A function of the model, as one of the parameter vector."""

        def at(values: Floats) -> Floats:
            result = f(self._model_at(values))
            if result is None or isinstance(result, Mapping | str):
                raise ModelError(
                    f"The function must return a number or an array, not {type(result).__name__}."
                )
            return np.asarray(result, dtype=float)

        return at

    def _by_normal_law(self, target: Target, level: float, method: str, **options: Any) -> Estimate:
        f, seen_directly = self._at_values(target.function), self.model.signal is None
        parts = normal_interval(
            self._uncertainty,
            f,
            self._values,
            target.scale,
            level,
            method,
            seen_directly,
            **options,
        )
        return Estimate(*parts, level, target.name, target.axes, self._caveats)
