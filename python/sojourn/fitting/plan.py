"""What a model and its data leave open, and so how many starts a search needs."""

import numpy as np

from sojourn.likelihood.likelihood import Likelihood
from sojourn.structure.structure import INITIAL, Structure


def states_are_exchangeable(likelihood: Likelihood) -> bool:
    """Whether nothing in the model or the data tells one state from another."""
    structure, moves = likelihood.structure, likelihood.structure.moves
    size, emissions = len(moves.states), structure.emissions
    if emissions is None or not emissions.treats_states_alike or likelihood.facts.possible:
        return False
    complete = len(moves.pairs) == size * (size - (moves.step is None)) and moves.is_plain
    alike = len({formula for _, formula in moves.formulas}) <= 1
    alike &= len(moves.formulas) in (0, len(moves.regressed_pairs))
    valued = any(not p.effect and not np.isnan(p.value) for p in structure.parameters)
    constrained = structure.assignments or structure.fixed_names or structure.ties
    return (
        complete
        and alike
        and not valued
        and not constrained
        and not outcomes_name_states(likelihood)
    )


def states_are_open(likelihood: Likelihood) -> bool:
    """Whether it is left to the data which hidden state shows which outcomes."""
    structure = likelihood.structure
    own = structure.emission_slice
    is_blank = np.isnan(structure.values[own]) | (structure.values[own] == 0)
    return bool(
        structure.emissions and is_blank.size and is_blank.all()
    ) and not outcomes_name_states(likelihood)


def has_several_roots(likelihood: Likelihood) -> bool:
    """Whether a discrete chain is seen mostly at gaps of several steps.

    The data then show a power of its matrix, which a restless chain can share with a sticky one.
    """
    moves, panel = likelihood.structure.moves, likelihood.panel
    sources, targets = moves.ends
    if moves.step is None or panel.poisson_span is not None:
        return False
    if (sources <= targets).all() or (sources >= targets).all():
        return False
    single = np.abs(panel.gaps / moves.step - 1) < 0.5
    seen = np.ones(panel.n_rows, dtype=bool)
    if likelihood.structure.emissions is None:
        seen = likelihood.facts.forced >= 0
    return bool(2 * (single & seen & np.roll(seen, 1)).sum() < seen.sum() - panel.n_subjects)


def outcomes_name_states(likelihood: Likelihood) -> bool:
    none = np.empty(0, dtype=np.int64)
    return any(o.apparent_states(c, none) is not None for o, c, _ in likelihood.outcomes)


def lacks_values(structure: Structure) -> bool:
    """Whether any value but the initial law's was left to the data."""
    missing = np.isnan(structure.values)
    missing[structure.slices[INITIAL]] = False
    return bool(missing.any())


def has_starting_values(structure: Structure) -> bool:
    """Whether a value was given to any free rate, probability or parameter of an emission."""
    given = ~(np.isnan(structure.values) | structure.fixed) & (structure.values != 0)
    given[structure.slices[INITIAL]] = False
    return bool(given.any())


def usual_number_of_starts(likelihood: Likelihood) -> int:
    return enough_starts(likelihood) if lacks_values(likelihood.structure) else 1


def enough_starts(likelihood: Likelihood) -> int:
    size = len(likelihood.structure.moves.states)
    if likelihood.structure.emissions is None or size == 1:
        return 1
    return 3 if outcomes_name_states(likelihood) else starts_for(size)


def starts_for(states: int) -> int:
    return min(4 + 2 * states, 20)
