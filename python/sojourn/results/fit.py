"""A fitted model."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from sojourn._typing import Covariates, PathLike
from sojourn.errors import FitWarning, ModelError, unknown
from sojourn.likelihood.record import DataRecord, Looks
from sojourn.results.checked import Checked
from sojourn.results.estimate import Estimate
from sojourn.results.findings import Computed, Findings
from sojourn.results.generators import estimate_generator, inspection_rate
from sojourn.results.quantities import Target
from sojourn.results.summary import Summary, summarise


class Fit(Checked):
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
        super().__init__(findings)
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

    def hazard_ratios(
        self, level: float = 0.95, *, method: str = "delta", **options: Any
    ) -> Estimate:
        """The factor by which a unit of each covariate multiplies each rate.

        For a `DTMC` it multiplies the odds of the move against staying put. `method` and
        `options` are those of `estimate`.

        Examples
        --------
        >>> table = {"y": [0, 0, 1, 0, 1, 0, 0, 0, 1], "x": [0] * 5 + [1] * 4}
        >>> panel = sj.Panel(table, outcome="y")
        >>> fit = sj.DTMC({0: [1], 1: [0]}, covariates={(0, 1): "~ x"}).fit(panel)
        >>> fit.hazard_ratios().value.round(2)
        array([0.25])
        """
        moves = self.model.resolved()[0].moves
        if not moves.effects:
            raise ModelError("The chain has no covariates or breaks, and so no hazard ratios.")
        places = slice(len(moves.baselines), len(moves.parameters))
        axes = {"parameter": self._names[places]}
        if method != "delta" or options:
            ratios = Target(lambda m: np.exp(m.resolved()[1][places]), "log", "hazard ratio", axes)
            with np.errstate(over="ignore", invalid="ignore"):
                return self._estimate_target(ratios, level=level, method=method, **options)
        with np.errstate(over="ignore", invalid="ignore"):
            table = self._table(level)[places]
            ratio, _, lower, upper = np.exp(table).T
            se = ratio * table[:, 1]
        return Estimate(ratio, se, lower, upper, level, "hazard ratio", axes, self._caveats)

    @property
    def diagnosis(self) -> tuple[str, ...]:
        """What should temper trust in this fit, and what to change. Empty if all is well."""
        return self.findings.diagnosis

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

    def _repr_html_(self) -> str:
        return self.summary().html

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Fit({self.model!r}, loglik={self.loglik:.4f}, {state})"
