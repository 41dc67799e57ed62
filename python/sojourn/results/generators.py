"""A generator from a discrete-time fit, for looks that were regular or came at Poisson times."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sojourn._typing import Covariates, Floats
from sojourn.data.panel import Panel
from sojourn.errors import DataError, ModelError, unknown
from sojourn.likelihood.record import Looks
from sojourn.markov import embedding
from sojourn.markov.elimination import off_diagonal, with_row_sums
from sojourn.models.model import Model
from sojourn.results.estimate import Estimate, wald_limits
from sojourn.results.intervals import BY_REFITTING, METHODS
from sojourn.results.quantities import QUANTITIES
from sojourn.structure.moves import Moves
from sojourn.structure.structure import MOVES

if TYPE_CHECKING:
    from sojourn.results.fit import Fit

_GENERATOR = QUANTITIES["generator"]
_REGULAR = {"logarithm": embedding.logarithm, "euler": embedding.euler}
_POISSON = {"resolvent": embedding.resolvent, "uniformized": embedding.uniformized}


def inspection_rate(looks: Looks, level: float = 0.95) -> Estimate:
    if not looks.rate:
        raise DataError("The rate of looks needs time to pass between them, and a Panel in memory.")
    se = looks.rate / np.sqrt(looks.effective_gaps)
    return Estimate.from_se(looks.rate, se, scale="log", level=level, name="inspection rate")


def estimate_generator(
    fit: Fit,
    method: str | None,
    poisson_span: Any,
    covariates: Covariates | None,
    since: float,
    data: Any,
    options: dict[str, Any],
) -> Estimate:
    """What `Fit.generator` gives."""
    formula, options = _formula_and_options(method, options)
    panel = None if data is None and poisson_span is None else fit.fitted_data(data)
    if options.get("method") in BY_REFITTING:
        options["data"] = data
    given: dict[str, Any] = {"covariates": covariates, "since": since}
    step = fit.model.resolved()[0].moves.step
    if step is None:
        if poisson_span is not None or formula is not None:
            raise ModelError(
                "A CTMC is fitted with its generator, by maximum likelihood. Give poisson_span= "
                "to its Panel, or fit a DTMC to use another method."
            )
        return fit._estimate_target(_GENERATOR.target(fit.model, **given), **options)

    if panel is not None and poisson_span is not None:
        panel = _with_span(panel, poisson_span, step)
    looks = fit.findings.looks if panel is None else Looks.of(panel)
    if looks.poisson:
        return _from_poisson_looks(fit, formula or "resolvent", looks, panel, given, options)
    if formula in _POISSON:
        raise ModelError(f"method={formula!r} needs poisson_span=.")
    fit.model.generator(method=formula, **given)  # The model explains why if there is none.
    closed_form = _ClosedForm(_REGULAR[formula or "logarithm"], step, given)
    return closed_form.estimate(fit, options)


def _formula_and_options(method: str | None, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """`method` names either a formula or a kind of interval, which may also come as `interval`."""
    if method in METHODS:
        return None, {**options, "method": method}
    if method not in (None, *_REGULAR, *_POISSON):
        raise ModelError(unknown("method", method, [*_REGULAR, *_POISSON, *METHODS]))
    return method, {"method" if key == "interval" else key: x for key, x in options.items()}


class _ClosedForm(NamedTuple):
    """A formula in the one-step matrix, and in the step or the rate of the looks."""

    formula: Callable[[Floats, float], Floats]
    pace: float
    given: dict[str, Any]

    def rates(self, model: Model) -> Floats:
        return self.formula(model.transition_matrix(**self.given), self.pace)

    def valid_rates(self, model: Model) -> Floats:
        # Near the estimates, or in a draw, a rate may cross 0.
        return with_row_sums(np.maximum(self.rates(model), 0.0), 0.0)

    def estimate(self, fit: Fit, options: dict[str, Any]) -> Estimate:
        target = _GENERATOR.target(fit.model)._replace(function=self.valid_rates)
        return fit._estimate_target(target, **options)


def _from_poisson_looks(
    fit: Fit,
    formula: str,
    looks: Looks,
    panel: Panel | None,
    given: dict[str, Any],
    options: dict[str, Any],
) -> Estimate:
    if formula in _REGULAR:
        raise ModelError(f"method={formula!r} is for regular looks, not Poisson ones.")
    if options.get("method") in BY_REFITTING:
        raise ModelError("For this interval with Poisson looks, fit a CTMC to the same Panel.")
    closed_form = _ClosedForm(_POISSON[formula], inspection_rate(looks).value, given)
    if not embedding.is_generator(closed_form.rates(fit.model)):
        best = _refit_in_continuous_time(fit, fit.data if panel is None else panel, looks.rate)
        estimate = best._estimate_target(_GENERATOR.target(best.model, **given), **options)
        note = "The resolvent has a negative rate; this is the most likely valid generator."
        return replace(estimate, notes=(note, *estimate.notes))

    estimate = closed_form.estimate(fit, options)
    # The error in N/T scales every rate. It adds to the error in Q if the looks make the jumps.
    # If they are independent of the chain, long gaps lower N/T but show more changes.
    sign = 1.0 if formula == "uniformized" else -1.0
    variance = estimate.se**2 + sign * estimate.value**2 / looks.effective_gaps
    se = np.sqrt(np.maximum(variance, 0.0))
    lower, upper = wald_limits(estimate.value, se, options.get("scale", "log"), estimate.level)
    return replace(estimate, se=se, lower=lower, upper=upper)


def _with_span(panel: Panel, span: Any, step: float) -> Panel:
    if panel.poisson_span is None and not np.isclose(panel.step or 0.0, step):
        raise ModelError("poisson_span= needs a fit in which each look is one step after the last.")
    return panel.with_poisson_span(span)


def _refit_in_continuous_time(fit: Fit, panel: Panel, rate: float) -> Fit:
    """The same moves and emissions as a `CTMC`, whose likelihood keeps every rate valid."""
    structure = fit.model.resolved()[0]
    moves, own = structure.moves, structure.slices[MOVES]
    tied = np.bincount(structure.leaders)[structure.leaders] > 1
    if moves.effects or (structure.fixed | tied)[own].any():
        raise ModelError(
            "The resolvent of this transition matrix is not a valid generator. Fit a CTMC to a "
            "Panel with poisson_span=."
        )
    matrix = fit.model.transition_matrix()
    start = np.fmax(embedding.resolvent(matrix, rate), rate * off_diagonal(matrix) / 10)
    pairs = tuple((i, j) for i, j in moves.pairs if i != j)
    sizes = tuple(max(float(start[pair]), 1e-6 * rate) for pair in pairs)
    others = dict(list(fit.model.values.items())[own.stop :])
    twin = replace(structure, moves=Moves(moves.states, pairs, sizes), assignments=(others,))
    return fit.model.at(twin, None).fit(
        panel, covariance="sandwich" if fit.sandwich else "information"
    )
