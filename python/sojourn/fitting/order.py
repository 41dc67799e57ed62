"""A fixed order for states that nothing else tells apart."""

import numpy as np

from sojourn._typing import Floats
from sojourn.structure.structure import INITIAL, Structure


def in_order(structure: Structure, values: Floats) -> Floats:
    """The same model with its exchangeable states sorted by their typical first outcome."""
    assert structure.emissions
    order = np.argsort(
        structure.emissions.locations(values[structure.emission_slice]), kind="stable"
    )
    old = {(p.role, p.states): value for p, value in zip(structure.parameters, values, strict=True)}
    keys = [(p.role, tuple(order[list(p.states)].tolist())) for p in structure.parameters]
    permuted = np.array([old.get(key, 0.0) for key in keys])
    if structure.initial.design:
        # Effects on the initial law are relative to the first state, which may have changed.
        own = structure.slices[INITIAL]
        effects = np.pad(structure.initial.split(values[own])[1], ((1, 0), (0, 0)))[order]
        structure.initial.split(permuted[own])[1][:] = effects[1:] - effects[0]
    return permuted
