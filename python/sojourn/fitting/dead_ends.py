"""Where a climb can end without a proper optimum: a collapsed law, an edge, or a plateau."""

import math
from itertools import combinations

import numpy as np

from sojourn._typing import Bools, Floats
from sojourn.errors import DataError, listed
from sojourn.likelihood.objective import Objective
from sojourn.structure.structure import INITIAL, MOVES, Structure

_NEAR = 1e-2
"""The distance to an edge, in a parameter's own unit, within which it is there."""
_NARROW = 0.05
"""The share of the widest state's spread that serves as the floor for a state with few rows."""
_FEW_ROWS = 3.5
"""Rows, beyond one for each outcome column, that may well lie close together by chance."""
_WIDEST = 1e150
"""The spread of an empty state may drift past this, where its square would overflow."""
INSTANT = 10.0
"""Jumps expected in a typical gap, past which a rate cannot be told from infinity."""
_UNREACHED = 1e-6
"""The chance of entering a state in a typical gap, or of starting there."""
_ALIKE = 1e-4
"""The difference between two parameters, in their own unit, within which they are one."""
_FAR = 20.0
"""Standard deviations between a covariate's mean and 0."""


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
    found, fixed = [], likelihood.structure.fixed
    for outcome, columns, own in likelihood.local.outcomes:
        if outcome.discrete or fixed[own].all():
            continue
        typical = np.minimum(_at_mean_covariates(likelihood, values)[own], _WIDEST)
        floors = likelihood.floors[own] * ~fixed[own]
        spreads = np.where(floors > 0, typical, 0.0).reshape(-1, len(outcome.states))
        thin = (spreads > 0) * spreads.max(axis=1, keepdims=True) * _NARROW
        narrow = outcome.collapsed(typical, columns, np.maximum(floors, thin.ravel()))
        if narrow.any():
            rows = likelihood.occupancy(values)[1][list(outcome.states)]
            by_chance = narrow & (rows > 0.5) & (rows < len(columns) + _FEW_ROWS)
            flags = by_chance | outcome.collapsed(typical, columns, floors)
            found.append((own, [outcome.states[k] for k in np.flatnonzero(flags)]))
    return found


def _at_mean_covariates(likelihood: Objective, values: Floats) -> Floats:
    """With each positive baseline moved from covariates of 0, which may be far from the data."""
    structure = likelihood.structure
    if not structure.regressions:
        return values
    moved = values.copy()
    for part, baseline, effects, columns in structure.regressions:
        if baseline >= 0 and structure.on_scale["log"][baseline]:
            shift = likelihood.spreads[part].mean[list(columns)] @ values[list(effects)]
            with np.errstate(all="ignore"):
                moved[baseline] = np.exp(np.log(values[baseline]) + shift)
    return moved


def edge_parameters(likelihood: Objective, values: Floats) -> Bools:
    """Parameters of a generator's function that could improve only by making a rate negative."""
    structure, edge = likelihood.structure, np.zeros(len(values), dtype=bool)
    if structure.moves.function:
        steps = _NEAR * structure.units(values) * np.sign(likelihood.score(values).gradient)
        size = len(structure.moves.baselines)
        steps[:size] *= structure.moves.function.slopes(values[:size])
        for k in np.flatnonzero(~structure.fixed[:size]):
            beyond = values + steps[k] * (structure.leaders == structure.leaders[k])
            edge[k] = likelihood.loglik(beyond) == -math.inf
    return edge


def is_stranded(likelihood: Objective, values: Floats) -> bool:
    """Whether the likelihood is flat here only for a lack of any pull, as after a wild start.

    That is so where a state is left at once, is never reached, or is the twin of another.
    """
    structure, moves = likelihood.structure, likelihood.structure.moves
    x = likelihood.spreads[MOVES].mean if moves.effects else np.empty(0)
    sizes = moves.sizes_at(moves.to_engine(values[structure.slices[MOVES]]), x)
    jumps = sizes * likelihood.typical_gap
    if moves.step is None and jumps.max(initial=0.0) > INSTANT:
        return True
    if structure.emissions is None:
        return False
    sources, targets = moves.ends
    arrivals = np.bincount(targets, jumps * (sources != targets), len(moves.states)).astype(float)
    if structure.initial.parameters:
        possible = structure.initial.possible
        arrivals[possible] += values[structure.slices[INITIAL]][: len(possible)]
    elif structure.initial.given:
        arrivals += structure.initial.given
    return arrivals.min() < _UNREACHED or bool(twins(structure, values))


def twins(structure: Structure, values: Floats) -> list[list[int]]:
    """For each two states that are free to emit differently but do not, the places that agree."""
    laws: dict[int, dict[object, int]] = {}
    for k in range(structure.emission_slice.start, len(values)):
        parameter = structure.parameters[k]
        if not parameter.effect:
            laws.setdefault(parameter.states[0], {})[parameter.role, parameter.states[1:]] = k
    if len(laws) < 2:
        return []
    units = np.where(structure.on_scale["log"], values, structure.units(values))
    numbers, widths, found = values.tolist(), (_ALIKE * units).tolist(), []
    leaders, fixed = structure.leaders, structure.fixed
    for one, other in combinations(laws.values(), 2):
        if one.keys() == other.keys() and all(
            abs(numbers[k] - numbers[other[role]]) <= widths[k] for role, k in one.items()
        ):
            pairs = [(k, other[role]) for role, k in one.items()]
            untied = [k for a, b in pairs if leaders[a] != leaders[b] for k in (a, b)]
            # The chance of a state's only outcome is 1, and no more free than a fixed value.
            if free := [k for k in untied if not fixed[k] and numbers[k] != 1]:
                found.append(sorted(free))
    return found


def require_baselines_in_range(likelihood: Objective, values: Floats) -> None:
    """Refuse covariates so far from 0 that the model's value there is beyond floating point."""
    structure = likelihood.structure
    for part, baseline, effects, columns in structure.regressions:
        if baseline < 0 or structure.fixed[baseline] or _is_in_range(structure, values, baseline):
            continue
        moments, chosen = likelihood.moments[part], np.add(columns, 1)
        means = moments[0, chosen]
        far = means**2 > _FAR**2 * (moments[chosen, chosen] - means**2)
        far &= np.abs(means * values[list(effects)]) > _FAR
        if far.any():
            names = [structure.parameters[k].groups[-1] for k in np.compress(far, effects)]
            raise DataError(
                f"{structure.parameters[baseline].name} is the value at covariates of 0, but "
                f"{listed(map(repr, names))} lies so far from 0 that it is out of floating-point "
                f"range. Write center({names[0]}) in the formula, or subtract a typical value."
            )


def _is_in_range(structure: Structure, values: Floats, place: int) -> bool:
    parameter = structure.parameters[place]
    if parameter.law:
        return all(values[law].min() > 1e-280 for law in structure.laws if place in law)
    largest = 1 - 1e-12 if parameter.scale == "logit" else 1e280
    return parameter.scale == "linear" or bool(1e-280 < values[place] < largest)
