"""A fitted model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn._typing import Covariates, Floats, Scale
from sojourn.data.panel import Panel
from sojourn.errors import DataError, FitWarning, ModelError, listed, unknown
from sojourn.files.atomic import PathLike
from sojourn.fitting.coordinates import count_free
from sojourn.likelihood.record import DataRecord, Looks
from sojourn.models.model import Model
from sojourn.results import diagnosis
from sojourn.results.checked import Checked
from sojourn.results.estimate import Axes, Estimate, wald_limits
from sojourn.results.findings import Computed, Findings
from sojourn.results.generators import estimate_generator, inspection_rate
from sojourn.results.intervals import BY_REFITTING, normal_interval
from sojourn.results.predictions import EstimatedPredictions
from sojourn.results.quantities import Target
from sojourn.results.refitted import Refitted
from sojourn.results.summary import Summary, summarise
from sojourn.results.uncertainty import Uncertainty

if TYPE_CHECKING:
    import pandas as pd


class Fit(EstimatedPredictions, Checked, Refitted):
    """The result of `model.fit`, or of `sojourn.load`.

    Each quantity of a model, such as `transition_matrix` or `mttf`, is also a method here, and
    returns an `Estimate`. The covariance is computed when it is first needed.

    Attributes
    ----------
    converged
        Whether the optimum was reached to the tolerance.
    n_iter
        The iterations that the best start took.
    penalty
        The strength of the penalty, or 0. `loglik`, and so `aic` and `bic`, never include it.
    n_starts, n_reached
        How many starts were tried, and how many of those that were not dropped early ended here.

    Examples
    --------
    >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
    >>> fit.params.loc["prob[0->1]"].round(3).to_dict()
    {'estimate': 0.4, 'se': 0.219, 'lower': 0.1, 'upper': 0.8}
    """

    def __init__(self, findings: Findings) -> None:
        self.findings, self._values = findings, findings.values
        self._options, self.sandwich, self.converged, self.n_iter, self.n_starts, self.n_reached = (
            findings.search
        )
        self.penalty = self._options.penalty
        if self._options.tol > 0 and isinstance(findings, Computed):
            for note in findings.urgent_notes:
                warnings.warn(note, FitWarning, stacklevel=3)

    @staticmethod
    def wants_sandwich(covariance: str | None, data: DataRecord) -> bool:
        if covariance not in (None, "information", "sandwich"):
            raise ModelError(unknown("covariance", covariance, ["information", "sandwich"]))
        sandwich = data.has_sampling_weights if covariance is None else covariance == "sandwich"
        if sandwich and data.n_subjects < 2:
            raise ModelError("Sandwich standard errors need many subjects, but there is one.")
        return sandwich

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
        return self._criterion("AIC", 2.0)

    @property
    def bic(self) -> float:
        return self._criterion("BIC", math.log(max(self.record.n_observations, 1)))

    def _criterion(self, name: str, price: float) -> float:
        if self.record.has_sampling_weights:
            raise ModelError(
                f"With sampling weights there is no true likelihood, and so no {name}."
            )
        return price * self.n_params - 2 * self.loglik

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

    @cached_property
    def _spread(self) -> Floats:
        spread = self._uncertainty.spread.copy()
        spread[[k for k, why in self._uncertainty.flatness.status.items() if why != "fixed"]] = (
            np.nan
        )
        return spread

    def _table(self, level: float) -> Floats:
        """[parameter, (estimate, se, lower, upper)]."""
        structure, status = self.model.resolved()[0], self._uncertainty.flatness.status
        table = np.empty((len(self._values), 4))
        table[:, 0], table[:, 1] = self._values, np.linalg.norm(self._spread, axis=1)
        table[[k for k, why in status.items() if why != "fixed"], 1] = np.nan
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

    def generator(  # type: ignore[override]  # `method` has a second meaning here.
        self,
        *,
        method: str | None = None,
        poisson_span: Any = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
        data: Any = None,
        **options: Any,
    ) -> Estimate:
        """The matrix of rates. `options` are those of `estimate`.

        Parameters
        ----------
        method
            For a `DTMC` with regular looks, "logarithm" (the default) or "euler", which is biased
            unless two jumps in a step are rare. With Poisson looks, "resolvent" (the default) or
            "uniformized", which assumes that the chain jumps only at looks. It may instead name
            the kind of interval; to name both, give that as `interval=`.
        poisson_span
            For a `DTMC`: the looks came at Poisson times over this span, as for a `Panel`.
        data
            The fitted data, which a loaded fit needs for `poisson_span`.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> fit.generator(poisson_span=4).value.round(3)
        array([[-3. ,  3. ],
               [ 2.5, -2.5]])
        """
        return estimate_generator(self, method, poisson_span, covariates, since, data, options)

    def inspection_rate(
        self, poisson_span: Any = None, level: float = 0.95, *, data: Any = None
    ) -> Estimate:
        """The rate of the looks, taken as a Poisson process, over their recorded or given span.

        Examples
        --------
        >>> sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1]).inspection_rate(poisson_span=4).value
        2.0
        """
        if poisson_span is None and data is None:
            return inspection_rate(self.findings.looks, level)
        panel = self.fitted_data(data)
        panel = panel if poisson_span is None else panel.with_poisson_span(poisson_span)
        return inspection_rate(Looks.of(panel), level)

    def hazard_ratios(self, level: float = 0.95) -> Estimate:
        """The factor by which a unit of each covariate multiplies each rate.

        For a `DTMC` it multiplies the odds of the move against staying put.
        """
        moves = self.model.resolved()[0].moves
        if not moves.effects:
            raise ModelError("The chain has no covariates or breaks, and so no hazard ratios.")
        places = slice(len(moves.baselines), len(moves.parameters))
        with np.errstate(over="ignore", invalid="ignore"):
            table = self._table(level)[places]
            ratio, _, lower, upper = np.exp(table).T
            se = ratio * table[:, 1]
        axes = {"parameter": self._names[places]}
        return Estimate(ratio, se, lower, upper, level, "hazard ratio", axes, self._caveats)

    @property
    def diagnosis(self) -> tuple[str, ...]:
        """What should temper trust in this fit, and what to change. Empty if all is well."""
        return self.findings.diagnosis

    @cached_property
    def _caveats(self) -> tuple[str, ...]:
        """What an interval from the covariance leaves out."""
        held = [name for name, why in self.status.items() if why in ("boundary", "collapsed")]
        held = [
            name for name in held if not name.startswith("initial[") or self.record.n_subjects > 1
        ]
        return (f"Held on the boundary: {listed(held)}.",) if held else ()

    def summary(self) -> Summary:
        """The model, the data, the estimates and the diagnosis, as text."""
        return summarise(self, self.diagnosis)

    def save(self, path: PathLike) -> None:
        """Write the fit, without its data, as a JSON file that `sojourn.load` reads.

        A model that holds your own function or family is refused, since a file must not hold code.

        Examples
        --------
        >>> sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1]).save("fit.json")
        >>> sj.load("fit.json")
        Fit(DTMC(states 0, 1), loglik=-5.2746, converged)
        """
        from sojourn.files.saved import write_saved  # It makes fits, so it is the later module.

        write_saved(self, path)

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
        """Any function of the model, with its uncertainty.

        Parameters
        ----------
        f
            Takes a model, and returns a number or an array.
        scale
            "linear", "log" for a positive quantity, or "logit" for a probability. The delta
            method's interval is symmetric on this scale, and so stays in range.
        method
            "delta", or "simulation" from the estimates' normal law, which takes `n=` draws and a
            `seed=`. These do not rest on that law, and take `executor=` and `data=`: "profile", as
            in `profile`; and "bootstrap" or "parametric", with the `n=` and `seed=` of `bootstrap`.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> round(fit.estimate(lambda m: m.mean_sojourn()[0], scale="log").se, 3)
        1.369
        """
        if method in BY_REFITTING:
            return self._by_refitting(Target(f, scale, name, axes or {}), level, method, options)

        def at(values: Floats) -> Floats:
            return np.asarray(f(self._model_at(values)), dtype=float)

        seen_directly = self.model.signal is None
        parts = normal_interval(
            self._uncertainty, at, self._values, scale, level, method, seen_directly, **options
        )
        return Estimate(*parts, level, name, axes or {}, self._caveats)

    def _repr_html_(self) -> str:
        return self.summary().html

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Fit({self.model!r}, loglik={self.loglik:.4f}, {state})"
