"""Arguments that name states, as arrays in the order of the states."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from sojourn._typing import Bools, ByState, Floats, Label
from sojourn.arguments import as_number
from sojourn.errors import ModelError
from sojourn.states import by_state, position

StateSet: TypeAlias = Label | Iterable[Label]
"""One state, or several."""


def members(states: Sequence[Label], chosen: StateSet, name: str) -> Bools:
    """Which of the states are among those that the argument `name` has chosen or flagged."""
    labels = (
        list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    )
    if not labels:
        raise ModelError(f"{name}= must name at least one state.")
    if all(isinstance(label, bool | np.bool_) for label in labels):
        if len(labels) == len(states):
            return np.array(labels)
        if len(states) > 2:
            raise ModelError(f"{name}= takes states, or a flag for each of the {len(states)}.")
    mask = np.zeros(len(states), dtype=bool)
    mask[[position(label, states) for label in labels]] = True
    return mask


def amounts(states: Sequence[Label], given: ByState, name: str) -> Floats:
    """The argument `name` as one finite number for each state."""
    entries = by_state(given, states, f"{name}=")
    return np.array([0.0 if entry is None else as_number(entry, name) for entry in entries])
