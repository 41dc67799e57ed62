"""A fitted model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn._typing import Covariates, Floats, Scale
from sojourn.data.panel import Panel
from sojourn.errors import DataError, FitWarning, ModelError, listed, unknown
from sojourn.fitting.coordinates import count_free
from sojourn.fitting.search import Optimum, Options, degenerate_states
from sojourn.likelihood.objective import Objective
from sojourn.likelihood.record import DataRecord
from sojourn.models.model import Model
from sojourn.results import diagnosis
from sojourn.results.checked import Checked
from sojourn.results.estimate import Axes, Estimate, wald_limits
from sojourn.results.generators import estimate_generator, inspection_rate
from sojourn.results.intervals import normal_interval
from sojourn.results.predictions import EstimatedPredictions
from sojourn.results.summary import Summary, summarise
from sojourn.results.uncertainty import Uncertainty, measure

if TYPE_CHECKING:
    import pandas as pd


class Fit(EstimatedPredictions, Checked):
    """The result of `model.fit`.

    Each quantity of a model, such as `transition_matrix` or `mttf`, is also a method here, and
    returns an `Estimate`. The covariance is computed when it is first needed.

    Attributes
    ----------
    converged
        Whether the optimum was reached to the tolerance.
    n_iter
        The iterations that the best start took.
    n_starts, n_reached
        How many starts were tried, and how many of those that were not dropped early ended here.

    Examples
    --------
    >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
    >>> fit.params.loc["prob[0->1]"].round(3).to_dict()
    {'estimate': 0.4, 'se': 0.219, 'lower': 0.1, 'upper': 0.8}
    """

    def __init__(
        self,
        model: Model,
        likelihood: Objective,
        optimum: Optimum,
        options: Options,
        sandwich: bool,
    ) -> None:
        self._given, self._likelihood, self._optimum = model, likelihood, optimum
        self._options, self.sandwich = (
            replace(options, executor=None) if options.executor else options,
            sandwich,
        )
        self._values, _, self.n_iter, self.converged = optimum.run
        self.n_starts, self.n_reached = optimum.n_starts, optimum.n_reached
        if options.tol > 0:
            for note in self._urgent_notes:
                warnings.warn(note, FitWarning, stacklevel=3)

    @staticmethod
    def wants_sandwich(covariance: str | None, data: DataRecord) -> bool:
        if covariance not in (None, "information", "sandwich"):
            raise ModelError(unknown("covariance", covariance, ["information", "sandwich"]))
        sandwich = data.has_sampling_weights if covariance is None else covariance == "sandwich"
        if sandwich and data.n_subjects < 2:
            raise ModelError("Sandwich standard errors need many subjects, but there is one.")
        return sandwich

    @cached_property
    def model(self) -> Model:
        """The model at the estimates."""
        structure = self._likelihood.structure
        if structure.initial.parameters:
            initial = replace(structure.initial, learnt_from=math.ceil(self._likelihood.n_subjects))
            structure = replace(structure, initial=initial)
        return self._given.at(structure, self._values)

    def _model_at(self, values: Floats) -> Model:
        return self.model.at(self.model.resolved()[0], values)

    @property
    def data(self) -> Panel:
        """The panel that was fitted, without subjects of weight 0."""
        if self._likelihood.local is not self._likelihood:
            raise DataError(
                "This needs the fitted rows in memory, but they lie on a Dask cluster. Make a "
                "Panel of some subjects from frame[...].compute(), and use that with fit.model."
            )
        return self._likelihood.local.panel

    @cached_property
    def loglik(self) -> float:
        known, likelihood = self._optimum.run.loglik, self._likelihood
        return (
            likelihood.loglik(self._values) if known is None else known
        ) * likelihood.weight_unit

    @cached_property
    def n_params(self) -> int:
        """The number of free parameters."""
        return count_free(self._likelihood.structure, self._values)

    @cached_property
    def record(self) -> DataRecord:
        """The size of the data that were fitted."""
        return self._likelihood.record

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the rows that were fitted, by which tests refuse fits of different data."""
        return self._likelihood.fingerprint()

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
        unit = self._likelihood.weight_unit
        return [(run.height * unit, self._model_at(run.values)) for run in self._optimum.rivals]

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return measure(self._likelihood, self._values, self.sandwich, self._optimum.closed_form)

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

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> fit.generator(poisson_span=4).value.round(3)
        array([[-3. ,  3. ],
               [ 2.5, -2.5]])
        """
        return estimate_generator(self, method, poisson_span, covariates, since, options)

    def inspection_rate(self, poisson_span: Any = None, level: float = 0.95) -> Estimate:
        """The rate of the looks, taken as a Poisson process, over their recorded or given span.

        Examples
        --------
        >>> sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1]).inspection_rate(poisson_span=4).value
        2.0
        """
        panel = self.data if poisson_span is None else self.data.with_poisson_span(poisson_span)
        return inspection_rate(panel, level)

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

    @cached_property
    def _urgent_notes(self) -> list[str]:
        notes = []
        if not self.converged:
            stopped = self.n_iter >= self._options.max_iter
            notes.append(
                f"The fit did not converge in {self.n_iter} iterations. Raise max_iter, or "
                "continue with fit.model.fit(data)."
                if stopped
                else "The fit did not converge: it stopped at the edge of the values that the "
                "model allows. Try other starting values, or a simpler model."
            )
        if collapsed := degenerate_states(self._likelihood, self._values):
            labels = self._likelihood.structure.moves.states
            notes.append(diagnosis.collapse_advice(listed(repr(labels[k]) for k in collapsed)))
        return notes

    @cached_property
    def diagnosis(self) -> tuple[str, ...]:
        """What should temper trust in this fit, and what to change. Empty if all is well."""
        parameters, labels = self.model.resolved()[0].parameters, self.model.states
        states = {k: labels[p.states[0]] for k, p in enumerate(parameters) if p.states}
        notes = self._urgent_notes + diagnosis.advice(
            self._uncertainty.flatness, self._names, states
        )
        notes += [
            f"A different optimum is nearly as good, with log-likelihood {loglik:.3f}; "
            "see fit.rivals."
            for loglik, _ in self.rivals
        ]
        return tuple(dict.fromkeys(notes))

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
        return summarise(self)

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
            `seed=`.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> round(fit.estimate(lambda m: m.mean_sojourn()[0], scale="log").se, 3)
        1.369
        """

        def at(values: Floats) -> Floats:
            return np.asarray(f(self._model_at(values)), dtype=float)

        seen_directly = self.model.signal is None
        parts = normal_interval(
            self._uncertainty, at, self._values, scale, level, method, seen_directly, **options
        )
        return Estimate(*parts, level, name, axes or {}, self._caveats)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Fit({self.model!r}, loglik={self.loglik:.4f}, {state})"
