"""Why the likelihood is flat in some directions, and which parameters that leaves undetermined."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sojourn._typing import Bools, Floats, Label
from sojourn.errors import listed
from sojourn.fitting.coordinates import Coordinates
from sojourn.likelihood.objective import Objective
from sojourn.scales import link
from sojourn.structure.structure import INITIAL, MOVES

Status = Literal["fixed", "boundary", "not identified", "no data", "collapsed"]

_HELD = "On the boundary, and held there for the intervals"
_MOVED = 0.05
"""A parameter takes part in a flat direction if a unit step moves it this much."""
_FEW_EVENTS = 0.05
_EMPTY = 1e-2
"""Expected rows in a state."""
_INSTANT = 10.0
"""Jumps expected in a typical gap, past which a rate cannot be told from infinity."""
_DECISIVE = 8.0
"""The change in a log-rate over a covariate's range, past which an effect is all or nothing."""


@dataclass(frozen=True, eq=False)
class Flatness:
    """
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
    """

    status: dict[int, Status]
    undetermined: Floats
    unseen: Floats
    combinations: tuple[tuple[int, ...], ...] = ()


def classify(
    likelihood: Objective,
    space: Coordinates,
    values: Floats,
    information: Floats,
    flat: Floats,
    collapsed: Bools,
) -> Flatness:
    status: dict[int, Status] = dict.fromkeys(np.flatnonzero(space.held).tolist(), "boundary")
    status |= dict.fromkeys(np.flatnonzero(likelihood.structure.fixed).tolist(), "fixed")
    status |= dict.fromkeys(np.flatnonzero(collapsed).tolist(), "collapsed")
    if not flat.size:
        return Flatness(status, flat, flat)

    flat = np.linalg.qr(flat)[0]
    loadings = _standardised_jacobian(likelihood, space, values) @ flat
    involved = np.linalg.norm(loadings, axis=1) > _MOVED
    few = involved & (information * space.units**2 < _FEW_EVENTS)
    unseen = few & _of_empty_states(likelihood, values, few)
    extreme = involved & ~unseen & (few | _runs_to_infinity(likelihood, values))

    undetermined = _split(loadings[extreme])[1]
    free = loadings @ undetermined
    unidentified = (np.linalg.norm(free, axis=1) > _MOVED) & ~extreme
    status |= dict.fromkeys(np.flatnonzero(involved).tolist(), "boundary")
    status |= dict.fromkeys(np.flatnonzero(unidentified).tolist(), "not identified")
    status |= dict.fromkeys(np.flatnonzero(unseen).tolist(), "no data")
    directions = flat @ undetermined
    combinations = _combinations(free, np.flatnonzero(unidentified & ~unseen).tolist())
    return Flatness(status, directions, directions @ _split(free[unseen])[0], combinations)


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
        running[rates] = values[rates] * likelihood.typical_gap > _INSTANT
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
    for k in places:
        unit = loadings[k] / np.linalg.norm(loadings[k])
        linked = [g for g in groups if (np.abs(loadings[g] @ unit) > _MOVED).any()]
        groups = [g for g in groups if g not in linked] + [[*(m for g in linked for m in g), k]]
    return tuple(tuple(sorted(group)) for group in groups)


def advice(flatness: Flatness, names: list[str], states: dict[int, Label]) -> list[str]:
    """What is wrong and what to change. `states` has the state that each parameter belongs to."""
    notes = []

    def having(status: Status) -> list[int]:
        return [k for k, own in sorted(flatness.status.items()) if own == status]

    def states_of(places: list[int]) -> str:
        return listed(map(repr, dict.fromkeys(states[k] for k in places)))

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
            "move or the effect, fix it, or fit with penalty=."
        )
    for group in flatness.combinations:
        together = " They can change together without changing the likelihood." * (len(group) > 1)
        notes.append(
            f"Not identified: {listed(names[k] for k in group)}.{together} Fix or tie some, or "
            "use fewer states."
        )
    if unseen := having("no data"):
        notes.append(
            f"The state {states_of(unseen)} is empty: there are no data for "
            f"{listed(names[k] for k in unseen)}. Remove the state, or fix these."
        )
    if collapsed := having("collapsed"):
        notes.append(collapse_advice(states_of(collapsed)))
    return notes


def collapse_advice(states: str) -> str:
    return (
        f"The state {states} has collapsed onto single outcomes, where the likelihood has no "
        "bound. Use fewer states, look for outliers, or tie the spreads."
    )
