"""The engine's EM loop, in terms of a model's parameters."""

import sys

import numpy as np

from sojourn import _core
from sojourn._typing import Floats, Ints
from sojourn.fitting.runs import Run
from sojourn.likelihood.first_row import GivenFirstRow
from sojourn.likelihood.likelihood import Likelihood
from sojourn.likelihood.objective import Objective
from sojourn.structure.structure import FIRST_OUTCOME, INITIAL, MOVES, Structure


def em_is_available(likelihood: Likelihood) -> bool:
    """Whether EM can run at all, if need be with some constraints and effects set aside."""
    native = isinstance(likelihood.engine, _core.Engine) and not likelihood.densities
    if not native or isinstance(likelihood.first_row, GivenFirstRow):
        return False
    fixed = likelihood.structure.fixed
    joint = [own for outcome, _, own in likelihood.outcomes if outcome.emission.joint]
    return not any(fixed[own].any() for own in joint)


def em_obstacle(likelihood: Likelihood) -> str | None:
    """What keeps the M-step from having a closed form, if anything does."""
    structure, moves = likelihood.structure, likelihood.structure.moves
    if not em_is_available(likelihood):
        return "this emission or first-row law"
    if structure.initial.stationary and structure.initial.estimated:
        return "a stationary initial law"
    if structure.initial.design or any(
        not structure.fixed[k] for regression in structure.regressions for k in regression.effects
    ):
        return "covariates or breaks"
    if moves.function:
        return "a generator given as a function"
    if structure.ties:
        tied = np.flatnonzero(structure.leaders != np.arange(len(structure.leaders)))
        if moves.step is not None or tied.max(initial=-1) >= len(moves.baselines):
            return "ties between anything but rates"
    return None


def bends_emissions(structure: Structure) -> bool:
    """Whether EM would ignore ties or free effects of the emissions, and so rank starts wrongly."""
    own = structure.emission_slice
    is_tied = structure.leaders[own] != np.arange(len(structure.leaders))[own]
    effects = [k for r in structure.regressions if r.part >= FIRST_OUTCOME for k in r.effects]
    return bool(is_tied.any()) or not structure.fixed[effects].all()


def constraints(likelihood: Likelihood) -> tuple[Ints, Floats]:
    """The engine's group and floor for each of its values."""
    structure, moves = likelihood.structure, likelihood.structure.moves
    groups = np.where(structure.fixed, -1, structure.leaders)
    size = len(moves.pairs) + len(moves.effects)
    first = np.full(size + len(moves.states), -1)
    if not moves.function:
        first[: len(moves.pairs)] = groups[moves.owners]
    if structure.initial.parameters:
        possible = structure.initial.possible
        first[size:][possible] = groups[structure.slices[INITIAL]][: len(possible)]
    floors = likelihood.floors
    return (
        np.concatenate([first, *[groups[own] for own in likelihood.native]]),
        np.concatenate([np.zeros(len(first)), *[floors[own] for own in likelihood.native]]),
    )


def from_engine(likelihood: Likelihood, engine: Floats, old: Floats) -> Floats:
    """The parameters that give the engine's values, taking from `old` what they leave open."""
    structure, moves, values = likelihood.structure, likelihood.structure.moves, old.copy()
    size, own = len(moves.pairs) + len(moves.effects), structure.slices[MOVES]
    values[own] = moves.from_engine(engine[:size], old[own])
    if structure.initial.parameters:
        possible = structure.initial.possible
        values[structure.slices[INITIAL]][: len(possible)] = engine[size:][possible]
    likelihood.scatter_terms(engine, values)
    return values


def iterate(likelihood: Objective, run: Run, max_iter: int, tol: float) -> Run:
    """Continue `run` to `max_iter` iterations in all; plain ones if `tol` is 0."""
    local, budget = likelihood.local, min(max_iter - run.n_iter, sys.maxsize)
    values, loglik, steps, converged = likelihood.em(run.values, *constraints(local), budget, tol)
    return Run(from_engine(local, values, run.values), loglik, run.n_iter + steps, converged)
