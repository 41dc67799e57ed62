"""Places from which a climb cannot go on: a law that has collapsed, or the edge of a model."""

import math

import numpy as np

from sojourn._typing import Bools, Floats
from sojourn.likelihood.objective import Objective

_NEAR = 1e-2
"""The distance to an edge, in a parameter's own unit, within which it is there."""


def degenerate_states(likelihood: Objective, values: Floats) -> list[int]:
    """States whose law has shrunk onto single outcomes, where the likelihood has no bound."""
    return sorted({state for _, states in _collapses(likelihood, values) for state in states})


def collapsed_parameters(likelihood: Objective, values: Floats) -> Bools:
    """The free parameters that belong to collapsed laws alone."""
    structure, collapsed = likelihood.structure, np.zeros(len(values), dtype=bool)
    for own, states in _collapses(likelihood, values):
        collapsed[own] = [p.states[0] in states for p in structure.parameters[own]]
    if collapsed.any():
        collapsed &= ~np.isin(structure.leaders, structure.leaders[~collapsed]) & ~structure.fixed
    return collapsed


def _collapses(likelihood: Objective, values: Floats) -> list[tuple[slice, list[int]]]:
    """The place of each outcome that has collapsed in some states, and those states."""
    found = []
    for outcome, columns, own in likelihood.local.outcomes:
        if not outcome.discrete and not likelihood.structure.fixed[own].all():
            typical = _at_mean_covariates(likelihood, values)[own]
            flags = outcome.collapsed(typical, columns, likelihood.floors[own])
            if flags.any():
                found.append((own, [outcome.states[k] for k in np.flatnonzero(flags)]))
    return found


def _at_mean_covariates(likelihood: Objective, values: Floats) -> Floats:
    """With each positive baseline moved from covariates of 0, which may be far from the data."""
    structure = likelihood.structure
    if not structure.regressions:
        return values
    moved, shifts = values.copy(), mean_effects(likelihood, values)
    for (_, baseline, _, _), shift in zip(structure.regressions, shifts, strict=True):
        if baseline >= 0 and structure.on_scale["log"][baseline]:
            with np.errstate(all="ignore"):
                moved[baseline] = np.exp(np.log(values[baseline]) + shift)
    return moved


def mean_effects(likelihood: Objective, values: Floats) -> list[float]:
    """For each regression, what the mean covariates add to its baseline, on that one's scale."""
    return [
        float(likelihood.spreads[part].mean[list(columns)] @ values[list(effects)])
        for part, _, effects, columns in likelihood.structure.regressions
    ]


def edge_parameters(likelihood: Objective, values: Floats) -> Bools:
    """Parameters of a generator's function that could improve only by making a rate negative."""
    structure, edge = likelihood.structure, np.zeros(len(values), dtype=bool)
    if structure.moves.function:
        steps = _NEAR * structure.units(values) * np.sign(likelihood.score(values).gradient)
        for k in np.flatnonzero(~structure.fixed[: len(structure.moves.baselines)]):
            beyond = values + steps[k] * (structure.leaders == structure.leaders[k])
            edge[k] = likelihood.loglik(beyond) == -math.inf
    return edge
