"""From a likelihood to its best optimum: many short runs, pruned, then a precise finish."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Floats
from sojourn.errors import ModelError, listed
from sojourn.fitting import em
from sojourn.fitting.barrier import climb_function
from sojourn.fitting.coordinates import count_roughly_free
from sojourn.fitting.dead_ends import degenerate_states, is_stranded, require_baselines_in_range
from sojourn.fitting.options import Method, Options
from sojourn.fitting.order import in_order
from sojourn.fitting.penalty import climb_penalised
from sojourn.fitting.plan import (
    enough_starts,
    has_several_roots,
    has_starting_values,
    lacks_values,
    starts_for,
    states_are_exchangeable,
    usual_number_of_starts,
)
from sojourn.fitting.quasi_newton import climb
from sojourn.fitting.race import (
    FINALISTS,
    ROUGH,
    ROUNDS,
    SAME_OPTIMUM,
    at_even_gaps,
    explore,
    on_fewer_subjects,
    race,
    ranked,
    same,
)
from sojourn.fitting.runs import Run
from sojourn.fitting.starts import Starts
from sojourn.likelihood.likelihood import Likelihood
from sojourn.likelihood.objective import Objective
from sojourn.tasks import run_all

_NEAR_TIE = 2.0
"""The shortfall in log-likelihood within which another optimum is reported."""
_EVENED_REACH = 25.0
"""How far behind at equal gaps an optimum can be, and yet come first at the true times."""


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
    if options.is_plain_em and not options.n_starts:
        given = structure.values
        if not likelihood.has_rows_after_the_end and not np.isnan(given.sum()):
            return Optimum(em.iterate(likelihood, Run(given), options.max_iter, 0.0))

    likelihood.require_estimable()
    first, others, count = _viable_starts(likelihood, options)
    if options.method == "auto" and (counted := _from_counts(likelihood, first)) is not None:
        return Optimum(Run(counted, likelihood.loglik(counted), 0, True), closed_form=True)
    optimum = _best_of(likelihood, chain([first], others), count, options)
    if not options.n_starts and has_starting_values(structure):
        optimum = _rescued(likelihood, optimum, options)
    if not options.n_starts and lacks_values(structure) and has_several_roots(local):
        optimum = _over_roots(likelihood, optimum, options)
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
    rough = maximise(likelihood, replace(options, penalty=0.0, tol=max(options.tol, ROUGH)))
    finished = [
        climb_penalised(likelihood, options.penalty, run.values, options.max_iter, options.tol)
        for run in (rough.run, *rough.rivals)
    ]
    best, *others = ranked(likelihood, finished)
    kept = [best, *_rivals(likelihood, best, others)]
    best, *rivals = (run._replace(loglik=likelihood.loglik(run.values)) for run in kept)
    return Optimum(best, rough.n_starts, rough.n_reached, tuple(rivals))


def _viable_starts(likelihood: Objective, options: Options) -> tuple[Floats, Iterator[Floats], int]:
    """The first start, the others, and the number of all; or a refusal of impossible data.

    Given values may rule the data out by accident, through an underflow or a leftover chance of 0.
    """
    local, count = likelihood.local, options.n_starts or usual_number_of_starts(likelihood.local)
    starts = Starts(local, options.seed).take(count)
    first = next(starts)
    if likelihood.has_rows_after_the_end:
        raise likelihood.refusal(first)
    if likelihood.loglik(first) == -np.inf:
        count = options.n_starts or enough_starts(local)
        starts = Starts(local, options.seed).afresh(count)
        first = next(starts)
        if likelihood.loglik(first) == -np.inf:
            raise likelihood.refusal(first)
    return first, starts, count


def _rescued(likelihood: Objective, optimum: Optimum, options: Options) -> Optimum:
    """If the given values led nowhere, as rates in the wrong unit do, start from the data too."""
    run = optimum.run
    if run.n_iter >= options.max_iter or (
        run.converged and not is_stranded(likelihood, run.values)
    ):
        return optimum
    count = enough_starts(likelihood.local)
    starts = Starts(likelihood.local, options.seed).afresh(count)
    return _better(likelihood, optimum, _best_of(likelihood, starts, count, options))


def _over_roots(likelihood: Objective, optimum: Optimum, options: Options) -> Optimum:
    count = starts_for(len(likelihood.structure.moves.states))
    starts = Starts(likelihood.local, options.seed).restless(optimum.run.values, count)
    return _better(likelihood, optimum, _best_of(likelihood, starts, count, options))


def _better(likelihood: Objective, first: Optimum, second: Optimum) -> Optimum:
    """The result of two searches, of which the first wins a tie."""
    is_tie = same(first.run, second.run)
    best = (
        first if is_tie or ranked(likelihood, [first.run, second.run])[0] is first.run else second
    )
    runs = ranked(likelihood, [first.run, second.run, *first.rivals, *second.rivals])
    return best._replace(
        n_starts=first.n_starts + second.n_starts,
        n_reached=best.n_reached + is_tie * second.n_reached,
        rivals=_rivals(likelihood, best.run, runs),
    )


def _from_counts(likelihood: Objective, start: Floats) -> Floats | None:
    """Counts over their totals, if every step of an unconstrained discrete chain was seen."""
    structure, moves = likelihood.structure, likelihood.structure.moves
    plain = not (structure.emissions or moves.effects or structure.fixed_names or structure.ties)
    if moves.step is None or not plain or (counts := likelihood.transition_counts()) is None:
        return None
    totals = counts.sum(axis=1)[moves.ends[0]]
    values: Floats = np.divide(counts[moves.ends], totals, out=start.copy(), where=totals > 0)
    return values


def _best_of(
    likelihood: Objective, starts: Iterator[Floats], count: int, options: Options
) -> Optimum:
    local = likelihood.local
    _finishes_by_em(likelihood, options.method)  # A refusal should not wait for the search.
    if count == 1:
        run = Run(next(starts))
        if _em_leads_the_way(local):
            run = explore(likelihood, options, ROUNDS[-1], run)
        return Optimum(_finish(likelihood, options, run))

    smaller = on_fewer_subjects(local, options.seed)
    guide = smaller if options.is_plain_em else at_even_gaps(smaller)
    runs, tried = race(guide, starts, count, options)
    distinct = [run for k, run in enumerate(runs) if not any(same(run, r) for r in runs[:k])]
    reach = 2 * _NEAR_TIE if guide is smaller else _EVENED_REACH
    if smaller is not likelihood or em.em_obstacle(local):
        reach = np.inf  # The race left out subjects, or parts of the model.
    finalists = [run for run in distinct if run.height > distinct[0].height - reach][:FINALISTS]
    # Subjects that lie on a cluster are worked on there, by passes that start from here.
    executor = options.executor if local is likelihood else None
    finished = run_all(partial(_finish, likelihood, options), finalists, "Fitting", executor)
    best, *others = ranked(likelihood, finished)
    winners = [start for start, end in zip(finalists, finished, strict=True) if same(end, best)]
    reached = sum(any(same(run, winner) for winner in winners) for run in runs)
    return Optimum(best, tried, min(reached, tried), _rivals(likelihood, best, others))


def _em_leads_the_way(likelihood: Likelihood) -> bool:
    """Whether EM nears the optimum sooner than BFGS, as where one matrix serves every hidden step.

    EM that sets a part of the model aside would lead away from good starting values.
    """
    is_regular = isinstance(likelihood.grid.gaps, float)
    return is_regular and bool(likelihood.structure.emissions) and not em.em_obstacle(likelihood)


def _rivals(likelihood: Objective, best: Run, others: list[Run]) -> tuple[Run, ...]:
    """The distinct, proper optima that nearly tie with the best."""
    return tuple(
        run
        for k, run in enumerate(others)
        if run.converged
        and SAME_OPTIMUM < best.height - run.height < _NEAR_TIE
        and not any(same(run, earlier) for earlier in others[:k])
        and not degenerate_states(likelihood, run.values)
    )


def _finishes_by_em(likelihood: Objective, method: Method) -> bool:
    """BFGS needs a square matrix, so past a size only EM is left."""
    size = count_roughly_free(likelihood.structure)
    if method == "em" or size <= limits.CURVATURE_PARAMETERS:
        return method == "em"
    if method == "bfgs" or em.em_obstacle(likelihood.local):
        limits.require_within(size, limits.CURVATURE_PARAMETERS, "free parameters without EM")
    return True


def _finish(likelihood: Objective, options: Options, run: Run) -> Run:
    """Continue a run to the full precision."""
    if _finishes_by_em(likelihood, options.method):
        return em.iterate(likelihood, run, options.max_iter, options.tol)
    ascend = climb_function if likelihood.structure.moves.function else climb
    return ascend(likelihood, run._replace(loglik=None), options.max_iter, options.tol)
