"""A generator from a discrete-time fit, for looks that were regular or came at Poisson times."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn._typing import Covariates, Floats
from sojourn.data.panel import Panel
from sojourn.errors import DataError, ModelError, unknown
from sojourn.likelihood.record import Looks
from sojourn.markov import embedding
from sojourn.markov.elimination import off_diagonal, with_row_sums
from sojourn.models.model import Model
from sojourn.results.estimate import Estimate
from sojourn.results.intervals import BY_REFITTING, METHODS
from sojourn.structure.moves import Moves
from sojourn.structure.structure import MOVES

if TYPE_CHECKING:
    from sojourn.results.fit import Fit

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
    if method in METHODS:
        method, options = None, {**options, "method": method}
    elif "interval" in options:
        options["method"] = options.pop("interval")
    if method not in (None, *_REGULAR, *_POISSON):
        raise ModelError(unknown("method", method, [*_REGULAR, *_POISSON, *METHODS]))
    panel = None if data is None and poisson_span is None else fit.fitted_data(data)
    if refits := options.get("method") in BY_REFITTING:
        options["data"] = data
    step, given = fit.model.resolved()[0].moves.step, {"covariates": covariates, "since": since}
    if step is None:
        if poisson_span is not None or method is not None:
            raise ModelError(
                "A CTMC is fitted with its generator, by maximum likelihood. Give poisson_span= "
                "to its Panel, or fit a DTMC to use another method."
            )
        return fit._estimate_target(fit._target("generator", **given), **options)

    if panel is not None and poisson_span is not None:
        panel = _with_span(panel, poisson_span, step)
    looks = fit.findings.looks if panel is None else Looks.of(panel)
    rate = inspection_rate(looks).value if looks.poisson else None
    formulas = _REGULAR if rate is None else _POISSON
    method = method or next(iter(formulas))
    if method not in formulas:
        need = "needs poisson_span=" if rate is None else "is for regular looks, not Poisson ones"
        raise ModelError(f"method={method!r} {need}.")

    if refits and rate is not None:
        raise ModelError("For this interval with Poisson looks, fit a CTMC to the same Panel.")

    def closed_form(model: Model) -> Floats:
        matrix = model.transition_matrix(covariates=covariates, since=since)
        return formulas[method](matrix, rate or step)

    target = fit._target("generator", method=method, **given)
    if not embedding.is_generator(closed_form(fit.model)):
        if rate is None:
            return fit._estimate_target(target, **options)  # The model explains why there is none.
        best = _refit_in_continuous_time(fit, fit.data if panel is None else panel, rate)
        estimate = best._estimate_target(best._target("generator", **given), **options)
        note = "The resolvent has a negative rate; this is the most likely valid generator."
        return replace(estimate, notes=(note, *estimate.notes))

    def valid(model: Model) -> Floats:
        # Near the estimates, or in a draw, a rate may cross 0.
        return with_row_sums(np.maximum(closed_form(model), 0.0), 0.0)

    estimate = fit._estimate_target(target._replace(function=valid), **options)
    if rate is None:
        return estimate
    # The error in N/T scales every rate. It adds to the error in Q if the looks make the jumps.
    # If they are independent of the chain, long gaps lower N/T but show more changes.
    sign = 1.0 if method == "uniformized" else -1.0
    variance = estimate.se**2 + sign * estimate.value**2 / looks.effective_gaps
    return Estimate.from_se(
        estimate.value,
        np.sqrt(np.maximum(variance, 0.0)),
        scale=options.get("scale", "log"),
        level=estimate.level,
        name=estimate.name,
        axes=estimate.axes,
        notes=estimate.notes,
    )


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
