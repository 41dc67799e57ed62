"""Why the likelihood is flat in some directions, and which parameters that leaves undetermined."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sojourn._typing import Bools, Floats, Label
from sojourn.errors import listed
from sojourn.fitting.coordinates import Coordinates
from sojourn.fitting.dead_ends import INSTANT, twins
from sojourn.likelihood.objective import Objective
from sojourn.scales import link
from sojourn.structure.structure import INITIAL, MOVES

Status = Literal["fixed", "boundary", "not identified", "no data", "collapsed"]

_HELD = "On the boundary, and held there for the intervals"
_MOVED = 0.05
"""A parameter takes part in a flat direction if a unit step moves it this much."""
_SLIGHT = 2e-3
_FEW_EVENTS = 0.05
_EMPTY = 1e-2
"""Expected rows in a state."""
_DECISIVE = 8.0
"""The change in a log-rate over a covariate's range, past which an effect is all or nothing."""


@dataclass(frozen=True, eq=False)
class Flatness:
    """What the data leave undetermined.

    Attributes
    ----------
    status
        By place, each parameter that has no ordinary standard error.
    undetermined
        Unit directions along which the data say nothing. Those to a boundary are not among them.
    unseen
        The part of `undetermined` that is due to states without data.
    combinations
        The places of parameters that can change together without changing the likelihood.
    twins
        For each two states that emit alike, the places of their emissions' parameters.
    """

    status: dict[int, Status]
    undetermined: Floats
    unseen: Floats
    combinations: tuple[tuple[int, ...], ...] = ()
    twins: tuple[tuple[int, ...], ...] = ()


def classify(
    likelihood: Objective,
    space: Coordinates,
    values: Floats,
    information: Floats,
    axes: Floats,
    flat: Floats,
    collapsed: Bools,
) -> Flatness:
    """`axes` and `flat` are the covariance's ordinary and flat axes, each a standard error long."""
    status: dict[int, Status] = dict.fromkeys(np.flatnonzero(space.held).tolist(), "boundary")
    status |= dict.fromkeys(np.flatnonzero(likelihood.structure.fixed).tolist(), "fixed")
    status |= dict.fromkeys(np.flatnonzero(collapsed).tolist(), "collapsed")
    alike = [
        [k for k in places if k not in status] for places in twins(likelihood.structure, values)
    ]
    if not flat.size and not any(alike):
        return Flatness(status, flat, flat)

    flat, lengths = np.linalg.qr(flat)
    jacobian = _standardised_jacobian(likelihood, space, values)
    loadings = jacobian @ flat
    involved = np.linalg.norm(loadings, axis=1) > _MOVED
    few = involved & (information * space.units**2 < _FEW_EVENTS)
    unseen = few & _of_empty_states(likelihood, values, few)
    extreme = involved & ~unseen & (few | _runs_to_infinity(likelihood, values))

    undetermined = _split(loadings[extreme])[1]
    free = loadings @ undetermined
    # Flat axes are long, so that even a slight part in one can outweigh a parameter's own error.
    part = np.linalg.norm(free, axis=1)
    neglected = np.linalg.norm(free @ undetermined.T @ lengths, axis=1)
    spoilt = (part > _SLIGHT) & (3 * neglected > np.linalg.norm(jacobian @ axes, axis=1))
    unidentified = ((part > _MOVED) | spoilt) & ~extreme
    status |= dict.fromkeys(np.flatnonzero(involved).tolist(), "boundary")
    status |= dict.fromkeys(np.flatnonzero(unidentified).tolist(), "not identified")
    status |= dict.fromkeys(np.flatnonzero(unseen).tolist(), "no data")
    combinations = _combinations(free, np.flatnonzero(unidentified & ~unseen).tolist())
    # Where two states coincide the likelihood is not quadratic, whatever its curvature.
    groups = [tuple(k for k in places if not (extreme[k] or unseen[k])) for places in alike]
    status |= dict.fromkeys((k for group in groups for k in group), "not identified")
    directions = flat @ undetermined
    unseen_directions = directions @ _split(free[unseen])[0]
    return Flatness(status, directions, unseen_directions, combinations, (*filter(None, groups),))


def _standardised_jacobian(likelihood: Objective, space: Coordinates, values: Floats) -> Floats:
    """How each parameter moves with each coordinate, on its own scale and in its own unit."""
    structure, slopes = likelihood.structure, space.units.copy()
    for scale, chosen in structure.on_scale.items():
        slopes[chosen] *= link(scale).slope(values[chosen])
    for part, _, effects, columns in structure.regressions:
        moments = likelihood.moments[part]
        variances = (moments.diagonal() - moments[0] ** 2)[1:][list(columns)]
        slopes[list(effects)] /= np.sqrt(np.where(variances > 0, variances, 1.0))
    # A probability within rounding of 1 has no usable slope; the rest of its law speaks for it.
    jacobian: Floats = space.jacobian(values) / np.where(slopes > 0, slopes, np.inf)[:, None]
    return jacobian


def _of_empty_states(likelihood: Objective, values: Floats, candidates: Bools) -> Bools:
    structure, empty = likelihood.structure, np.zeros(len(values), dtype=bool)
    places = np.flatnonzero(candidates).tolist()
    initial = range(len(values))[structure.slices[INITIAL]]
    places = [k for k in places if k not in initial and structure.parameters[k].states]
    if places:
        leaving, present = likelihood.occupancy(values)
        for k in places:
            is_step = structure.moves.step is not None and k < structure.slices[MOVES].stop
            empty[k] = (leaving if is_step else present)[structure.parameters[k].states[0]] < _EMPTY
    return empty


def _runs_to_infinity(likelihood: Objective, values: Floats) -> Bools:
    structure = likelihood.structure
    running = structure.on_scale["correlation"] & (np.abs(values) > 0.999)
    if structure.moves.step is None and not structure.moves.function:
        rates = slice(len(structure.moves.baselines))
        running[rates] = values[rates] * likelihood.typical_gap > INSTANT
    for part, _, effects, columns in structure.regressions:
        ranges = likelihood.covariate_ranges[part][list(columns)]
        places = list(effects)
        running[places] = (
            np.abs(values[places]) * ranges > _DECISIVE * structure.units(values)[places]
        )
    return running


def _split(rows: Floats) -> tuple[Floats, Floats]:
    """Orthonormal bases of the directions that move some row, and of those that move none."""
    lengths = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1.0)
    sizes, directions = np.linalg.eigh((rows / lengths).T @ (rows / lengths))
    moving = sizes > _MOVED**2 / 4
    return directions[:, moving], directions[:, ~moving]


def _combinations(loadings: Floats, places: list[int]) -> tuple[tuple[int, ...], ...]:
    """Groups of parameters whose flat directions overlap."""
    groups: list[list[int]] = []
    units = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), _SLIGHT)
    for k in places:
        linked = [g for g in groups if (np.abs(units[g] @ units[k]) > _MOVED).any()]
        groups = [g for g in groups if g not in linked] + [[*(m for g in linked for m in g), k]]
    return tuple(tuple(sorted(group)) for group in groups)


def advice(flatness: Flatness, names: list[str], states: dict[int, Label]) -> list[str]:
    """What is wrong and what to change. `states` has the state that each parameter belongs to."""
    notes = []

    def having(status: Status) -> list[int]:
        return [k for k, own in sorted(flatness.status.items()) if own == status]

    def states_of(places: Iterable[int]) -> list[Label]:
        return list(dict.fromkeys(states[k] for k in places))

    boundary = having("boundary")
    initial = [k for k in boundary if names[k].startswith("initial[") and ":" not in names[k]]
    if initial:
        notes.append(
            f"{_HELD}: {listed(names[k] for k in initial)}. "
            "That is usual for the initial law of few sequences."
        )
    if others := [names[k] for k in boundary if k not in initial]:
        notes.append(
            f"{_HELD}: {listed(others)}. The best value is at an end of the range. Remove the "
            "move or the effect, fix the value, simplify the family, or fit with penalty=True."
        )
    for group in flatness.twins:
        notes.append(
            f"The states {listed(map(repr, states_of(group)))} emit alike, so the data cannot tell "
            "them apart. Use fewer states, or start them from different values."
        )
    for group in flatness.combinations:
        cause = (
            "They can change together without changing the likelihood. Fix, tie or remove some."
            if len(group) > 1
            else "The likelihood hardly depends on it. Fix it, or remove it."
        )
        notes.append(f"Not identified: {listed(names[k] for k in group)}. {cause}")
    if unseen := having("no data"):
        notes.append(
            f"{_subject(states_of(unseen), 'is', 'are')} empty: there are no data for "
            f"{listed(names[k] for k in unseen)}. Use fewer states, or fix these."
        )
    return notes


def collapse_advice(states: list[Label]) -> str:
    return (
        f"{_subject(states, 'has', 'have')} collapsed onto one outcome or a very few, where the "
        "likelihood means nothing. Use fewer states, look for outliers, or tie the spreads."
    )


def _subject(states: list[Label], singular: str, plural: str) -> str:
    names = listed(map(repr, states))
    return f"The state {names} {singular}" if len(states) == 1 else f"The states {names} {plural}"
