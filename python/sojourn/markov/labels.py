"""Arguments that name states, as arrays in the order of the states."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Bools, Floats, Label
from sojourn.errors import ModelError, unknown

StateSet: TypeAlias = Label | Iterable[Label]
"""One state, or several."""

ByState: TypeAlias = Mapping[Label, float] | ArrayLike
"""A number for each state: a list in their order, or a dict in which the rest are 0."""


def position(states: Sequence[Label], state: object) -> int:
    if isinstance(state, bool | np.bool_) or state not in states:
        raise ModelError(unknown("state", state, states))
    return states.index(state)


def members(states: Sequence[Label], chosen: StateSet, name: str) -> Bools:
    """Which of the states are among those that the argument `name` has chosen."""
    labels = (
        list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    )
    if not labels:
        raise ModelError(f"{name}= must name at least one state.")
    mask = np.zeros(len(states), dtype=bool)
    mask[[position(states, label) for label in labels]] = True
    return mask


def by_state(states: Sequence[Label], values: ByState, name: str) -> Floats:
    """The argument `name` as one finite number for each state."""
    if isinstance(values, Mapping):
        vector = np.zeros(len(states))
        vector[[position(states, state) for state in values]] = list(values.values())
    else:
        vector = np.asarray(values, dtype=float)
    if vector.shape != (len(states),) or not np.isfinite(vector).all():
        raise ModelError(f"{name}= must give a finite number for each of the {len(states)} states.")
    return vector
