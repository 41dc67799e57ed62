"""From a likelihood to its best optimum: many short runs, pruned, then a precise finish."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Floats
from sojourn.errors import ModelError, listed, unknown
from sojourn.fitting import em
from sojourn.fitting.dead_ends import degenerate_states, is_stranded, require_baselines_in_range
from sojourn.fitting.order import in_order
from sojourn.fitting.penalty import climb_penalised
from sojourn.fitting.quasi_newton import climb
from sojourn.fitting.runs import Run
from sojourn.fitting.starts import (
    Starts,
    has_starting_values,
    states_are_exchangeable,
    usual_number_of_starts,
)
from sojourn.likelihood.likelihood import Likelihood
from sojourn.likelihood.objective import Objective
from sojourn.structure.structure import MOVES
from sojourn.tasks import run_all

Method = Literal["auto", "em", "bfgs"]

_ROUNDS = (12, 36, 120)
"""Iterations by the end of each round; the worse half of the runs is dropped after each."""
_SMALL = 4_000
"""Rows times states below which every start can run to its end."""
_ROUGH = 1e-3
_SAME_OPTIMUM = 1e-2
_NEAR_TIE = 2.0
_FINALISTS = 3
_REARRANGEMENTS = 4
_SEARCH_ROWS = 50_000


@dataclass(frozen=True)
class Options:
    method: Method = "auto"
    n_starts: int | None = None
    max_iter: int = 1_000
    tol: float = 1e-9
    seed: int | None = 0
    executor: Executor | None = None
    penalty: float = 0.0

    def __post_init__(self) -> None:
        if self.method not in ("auto", "em", "bfgs"):
            raise ModelError(unknown("method", self.method, ["auto", "em", "bfgs"]))
        for name, count, least in (("n_starts", self.n_starts, 1), ("max_iter", self.max_iter, 0)):
            if count is not None and not (isinstance(count, int | np.integer) and count >= least):
                raise ModelError(f"{name} must be a whole number from {least}, not {count!r}.")
        if not 0 <= self.tol < np.inf:
            raise ModelError(f"tol must be a gain in log-likelihood of 0 or more, not {self.tol}.")

    def __getstate__(self) -> dict[str, object]:
        """An executor cannot travel with the tasks that it runs."""
        return self.__dict__ | {"executor": None}


class Optimum(NamedTuple):
    run: Run
    n_starts: int = 1
    n_reached: int = 1
    """Starts that ended at this optimum. Those dropped early might have too."""
    rivals: tuple[Run, ...] = ()
    """Different optima that are nearly as good."""
    closed_form: bool = False


def maximise(likelihood: Objective, options: Options) -> Optimum:
    structure, local = likelihood.structure, likelihood.local
    if options.penalty:
        return _maximise_penalised(likelihood, options)
    if structure.fixed_names:
        unset = np.flatnonzero(structure.fixed & np.isnan(structure.values))
        if len(unset):
            names = listed(structure.parameters[k].name for k in unset)
            raise ModelError(f"{names} cannot be fixed without a value: use fix({{name: value}}).")
    if options.method == "em" and (obstacle := em.em_obstacle(local)):
        raise ModelError(f"EM has no closed-form step with {obstacle}; use method='auto'.")
    if options.method == "em" and options.tol == 0 and not options.n_starts:
        given = structure.values
        if not likelihood.has_rows_after_the_end and not np.isnan(given.sum()):
            return Optimum(em.iterate(likelihood, Run(given), options.max_iter, 0.0))

    likelihood.require_estimable()
    count = options.n_starts or usual_number_of_starts(local)
    starts = Starts(local, options.seed).take(count)
    if likelihood.has_rows_after_the_end or likelihood.loglik(starts[0]) == -np.inf:
        raise likelihood.refusal(starts[0])
    if options.method == "auto" and (counted := _from_counts(likelihood, starts[0])) is not None:
        return Optimum(Run(counted, likelihood.loglik(counted), 0, True), closed_form=True)
    optimum = _best_of(likelihood, starts, options)
    if not options.n_starts and has_starting_values(structure):
        optimum = _rescued(likelihood, optimum, options)
    require_baselines_in_range(likelihood, optimum.run.values)
    if states_are_exchangeable(local):
        best, *rivals = (
            run._replace(values=in_order(structure, run.values))
            for run in (optimum.run, *optimum.rivals)
        )
        return optimum._replace(run=best, rivals=tuple(rivals))
    return optimum


def _maximise_penalised(likelihood: Objective, options: Options) -> Optimum:
    """The penalty is weak, so a rough search without it finds the optima to finish with it."""
    if options.method == "em":
        raise ModelError("EM has no closed-form step with a penalty; use method='auto'.")
    if likelihood.structure.moves.function:
        raise ModelError("penalty= cannot act on the parameters of a generator's function.")
    rough = maximise(likelihood, replace(options, penalty=0.0, tol=max(options.tol, _ROUGH)))
    finished = [
        climb_penalised(likelihood, options.penalty, run.values, options.max_iter, options.tol)
        for run in (rough.run, *rough.rivals)
    ]
    best, *others = _ranked(likelihood, finished)
    kept = [best, *(run for run in others if _SAME_OPTIMUM < best.height - run.height < _NEAR_TIE)]
    best, *rivals = (run._replace(loglik=likelihood.loglik(run.values)) for run in kept)
    return Optimum(best, rough.n_starts, rough.n_reached, tuple(rivals))


def _rescued(likelihood: Objective, optimum: Optimum, options: Options) -> Optimum:
    """If the given values led nowhere, as rates in the wrong unit do, start from the data too."""
    run = optimum.run
    if run.n_iter >= options.max_iter or not is_stranded(likelihood, run.values):
        return optimum
    fresh = _best_of(likelihood, Starts(likelihood.local, options.seed).afresh(), options)
    is_better = _ranked(likelihood, [run, fresh.run])[0] is fresh.run and not _same(run, fresh.run)
    return (fresh if is_better else optimum)._replace(n_starts=optimum.n_starts + fresh.n_starts)


def _from_counts(likelihood: Objective, start: Floats) -> Floats | None:
    """Counts over their totals, if every step of an unconstrained discrete chain was seen."""
    structure, moves = likelihood.structure, likelihood.structure.moves
    plain = not (structure.emissions or moves.effects or structure.fixed_names or structure.ties)
    if moves.step is None or not plain or (counts := likelihood.transition_counts()) is None:
        return None
    totals = counts.sum(axis=1)[moves.ends[0]]
    values: Floats = np.divide(counts[moves.ends], totals, out=start.copy(), where=totals > 0)
    return values


def _best_of(likelihood: Objective, starts: list[Floats], options: Options) -> Optimum:
    runs, local = [Run(start) for start in starts], likelihood.local
    if len(runs) == 1:
        regular = isinstance(local.grid.gaps, float) and likelihood.structure.emissions
        if regular and not likelihood.structure.slices[MOVES].stop > len(
            likelihood.structure.moves.pairs
        ):
            runs = [_explore(likelihood, options, _ROUNDS[-1], runs[0])]
        return Optimum(finish(likelihood, options, runs[0]))

    smaller = _on_fewer_subjects(local, options.seed)
    runs = _race(smaller, runs, options)
    if states_are_exchangeable(local) and len(likelihood.structure.moves.states) > 2:
        runs = _rearranging(smaller, runs, options)

    distinct = [run for k, run in enumerate(runs) if not any(_same(run, r) for r in runs[:k])]
    exact = em.em_obstacle(likelihood.local) is None and smaller is likelihood
    reach = 2 * _NEAR_TIE if exact else np.inf
    finalists = [run for run in distinct if run.height > distinct[0].height - reach][:_FINALISTS]
    # Subjects that lie on a cluster are worked on there, by passes that start from here.
    executor = options.executor if local is likelihood else None
    finished = run_all(partial(finish, likelihood, options), finalists, "Fitting", executor)
    best, *others = _ranked(likelihood, finished)
    winners = [start for start, end in zip(finalists, finished, strict=True) if _same(end, best)]
    reached = sum(any(_same(run, winner) for winner in winners) for run in runs)
    rivals = [run for run in others if _SAME_OPTIMUM < best.height - run.height < _NEAR_TIE]
    rivals = [
        run for run in rivals if run.converged and not degenerate_states(likelihood, run.values)
    ]
    return Optimum(best, len(starts), reached, tuple(rivals))


def _race(likelihood: Likelihood, runs: list[Run], options: Options) -> list[Run]:
    """The runs that survive every round, best first."""
    prune = likelihood.panel.n_rows * len(likelihood.structure.moves.states) > _SMALL
    for limit in _ROUNDS if prune else _ROUNDS[-1:]:
        if limit != _ROUNDS[0] and prune:
            runs = runs[: max(_FINALISTS, (len(runs) + 1) // 2)]
        explore = partial(_explore, likelihood, options, limit)
        runs = _ranked(likelihood, run_all(explore, runs, "Trying starts", options.executor))
    return runs


def _rearranging(likelihood: Likelihood, runs: list[Run], options: Options) -> list[Run]:
    """Until several runs agree on the best optimum, try to better it by moving one state."""
    starts, size = Starts(likelihood, options.seed), len(likelihood.structure.moves.states)
    for _ in range(_REARRANGEMENTS):
        best = runs[0]
        if sum(_same(run, best) for run in runs) >= _FINALISTS:
            break
        others = [Run(start) for start in starts.rearranged(best.values, min(size, 8))]
        runs = _ranked(likelihood, runs + _race(likelihood, others, options))
        if runs[0].height - best.height < 10 * _SAME_OPTIMUM:
            break
    return runs


def _same(first: Run, second: Run) -> bool:
    return abs(first.height - second.height) <= _SAME_OPTIMUM


def _on_fewer_subjects(likelihood: Likelihood, seed: int | None) -> Likelihood:
    """The likelihood of enough random subjects to tell good starts from bad."""
    panel = likelihood.panel
    rows = max(_SEARCH_ROWS, 200 * len(likelihood.structure.parameters))
    wanted = max(100, panel.n_subjects * rows // panel.n_rows)
    if 2 * wanted > panel.n_subjects:
        return likelihood
    chosen = np.random.default_rng(seed).choice(panel.n_subjects, wanted, replace=False)
    return Likelihood(likelihood.structure, panel.select(np.sort(chosen)))


def _explore(likelihood: Objective, options: Options, limit: int, run: Run) -> Run:
    """Cheap progress towards an optimum, up to `limit` iterations in all."""
    limit, tol = min(limit, options.max_iter), max(_ROUGH, options.tol)
    if run.converged or (options.method == "em" and options.tol == 0 and limit < options.max_iter):
        return run
    if options.method != "bfgs" and em.em_is_available(likelihood.local):
        return em.iterate(likelihood, run, limit, tol)
    return climb(likelihood, run, limit, tol)


def finish(likelihood: Objective, options: Options, run: Run) -> Run:
    """Continue a run to the full precision."""
    size = int((~likelihood.structure.fixed).sum()) - len(likelihood.structure.laws)
    too_many = size > limits.CURVATURE_PARAMETERS and em.em_obstacle(likelihood.local) is None
    if options.method == "em" or (options.method == "auto" and too_many):
        return em.iterate(likelihood, run, options.max_iter, options.tol)
    limits.require_within(size, limits.CURVATURE_PARAMETERS, "free parameters without EM")
    return climb(likelihood, run._replace(loglik=None), options.max_iter, options.tol)


def _ranked(likelihood: Objective, runs: list[Run]) -> list[Run]:
    """Best first. However high its likelihood, a collapsed state ranks below any proper fit."""
    return sorted(
        runs, key=lambda run: (len(degenerate_states(likelihood, run.values)), -run.height)
    )
