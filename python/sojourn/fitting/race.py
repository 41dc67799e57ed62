"""Many short runs, of which the worse half is dropped after each round."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from sojourn._typing import Floats
from sojourn.data import derived
from sojourn.fitting import em
from sojourn.fitting.dead_ends import degenerate_states
from sojourn.fitting.options import Options
from sojourn.fitting.plan import states_are_exchangeable, states_are_open
from sojourn.fitting.quasi_newton import climb
from sojourn.fitting.runs import Run
from sojourn.fitting.starts import Starts
from sojourn.likelihood.likelihood import Likelihood
from sojourn.likelihood.objective import Objective
from sojourn.tasks import run_all

ROUNDS = (12, 36, 120)
"""Iterations by the end of each round."""
ROUGH = 1e-3
"""The tolerance of a short run."""
SAME_OPTIMUM = 1e-2
FINALISTS = 3
_SMALL = 4_000
"""Rows times states below which every start can run to its end."""
_AGREEMENT = 4
"""The fewest of the first half of the starts that must agree, for the rest to be spared."""
_CLOSE = 5.0
"""Runs that are within this after one round may be on their way to one optimum."""
_SCATTERED = 2
"""Random starts for each ordinary one, where they disagree on small data."""
_REARRANGEMENTS = 4
_SEARCH_ROWS = 50_000
_COSTLY_GAPS = 100_000
"""Rows times states squared, past which irregular times are worth evening out."""


def race(
    likelihood: Likelihood, starts: Iterator[Floats], count: int, options: Options
) -> tuple[list[Run], int]:
    """The surviving runs, best first, and how many of the `count` starts were needed."""
    is_sparing = _is_large(likelihood) and not options.n_starts and count >= 2 * _AGREEMENT
    runs = [Run(start) for start in islice(starts, count // 2 if is_sparing else count)]
    if is_sparing:
        runs = _round(likelihood, runs, options, ROUNDS[0])
        most = max(_AGREEMENT, len(runs) * 2 // 3)
        if runs[0].height - runs[most - 1].height < _CLOSE:
            runs[:most] = _round(likelihood, runs[:most], options, ROUNDS[1])
        if not same(runs[0], runs[most - 1]):
            runs += [Run(start) for start in starts]
    tried, runs = len(runs), _rounds(likelihood, runs, options)
    if likelihood.structure.emissions is None or len(likelihood.structure.moves.states) < 3:
        return runs, tried
    if not states_are_exchangeable(likelihood):
        is_open = states_are_open(likelihood)
        return _rearranging(likelihood, runs, options, True) if is_open else runs, tried
    # Few rows have many optima, of which the best may look nothing like a clustering.
    is_cheap = not _is_large(likelihood) and em.em_is_available(likelihood)
    if is_cheap and not options.n_starts and not same(runs[0], runs[-1]):
        more = [*map(Run, Starts(likelihood, options.seed).scattered(_SCATTERED * count))]
        runs = ranked(likelihood, runs + _rounds(likelihood, more, options))
        tried += len(more)
    return _rearranging(likelihood, runs, options, False), tried


def _is_large(likelihood: Likelihood) -> bool:
    return likelihood.panel.n_rows * len(likelihood.structure.moves.states) > _SMALL


def _rounds(likelihood: Likelihood, runs: list[Run], options: Options) -> list[Run]:
    if _is_large(likelihood):
        for limit in ROUNDS[:-1]:
            runs = _round(likelihood, runs, options, limit)[: max(FINALISTS, (len(runs) + 1) // 2)]
    return _round(likelihood, runs, options, ROUNDS[-1])


def _round(likelihood: Likelihood, runs: list[Run], options: Options, limit: int) -> list[Run]:
    advance = partial(explore, likelihood, options, limit)
    return ranked(likelihood, run_all(advance, runs, "Trying starts", options.executor))


def _rearranging(
    likelihood: Likelihood, runs: list[Run], options: Options, always: bool
) -> list[Run]:
    """Try to better the best optimum by moving one state; unless `always`, until runs agree."""
    starts, size = Starts(likelihood, options.seed), len(likelihood.structure.moves.states)
    for _ in range(_REARRANGEMENTS):
        best = runs[0]
        if not always and sum(same(run, best) for run in runs) >= FINALISTS:
            break
        others = [Run(start) for start in starts.rearranged(best.values, min(size, 8))]
        runs = ranked(likelihood, runs + _rounds(likelihood, others, options))
        if runs[0].height - best.height < 10 * SAME_OPTIMUM:
            break
    return runs


def explore(likelihood: Objective, options: Options, limit: int, run: Run) -> Run:
    """Cheap progress towards an optimum, up to `limit` iterations in all."""
    limit, tol = min(limit, options.max_iter), max(ROUGH, options.tol)
    if run.converged or (run.n_iter >= limit and run.loglik is not None):
        return run
    if options.is_plain_em:
        run = em.iterate(likelihood, run, limit, 0.0)
        return run._replace(loglik=likelihood.loglik(run.values))
    if options.method != "bfgs" and em.em_is_available(likelihood.local):
        if not em.bends_emissions(likelihood.structure):
            return em.iterate(likelihood, run, limit, tol)
        if run.n_iter == 0:
            run = em.iterate(likelihood, run, min(limit, ROUNDS[0] // 2), tol)._replace(loglik=None)
    return climb(likelihood, run, limit, tol)


def ranked(likelihood: Objective, runs: list[Run]) -> list[Run]:
    """Best first. However high its likelihood, a collapsed state ranks below any proper fit."""
    return sorted(
        runs, key=lambda run: (len(degenerate_states(likelihood, run.values)), -run.height)
    )


def same(first: Run, second: Run) -> bool:
    return abs(first.height - second.height) <= SAME_OPTIMUM


def on_fewer_subjects(likelihood: Likelihood, seed: int | None) -> Likelihood:
    """The likelihood of enough random subjects to tell good starts from bad."""
    panel = likelihood.panel
    rows = max(_SEARCH_ROWS, 200 * len(likelihood.structure.parameters))
    wanted = max(100, panel.n_subjects * rows // panel.n_rows)
    if 2 * wanted > panel.n_subjects:
        return likelihood
    chosen = np.random.default_rng(seed).choice(panel.n_subjects, wanted, replace=False)
    return Likelihood(likelihood.structure, panel.select(np.sort(chosen)))


def at_even_gaps(likelihood: Likelihood) -> Likelihood:
    """The likelihood of the same outcomes at equal gaps, if that is a fair and far cheaper guide.

    Equal gaps share one transition matrix. Rival optima of exchangeable states differ in how they
    divide up the outcomes, which depends little on the exact times.
    """
    structure, panel, gaps = likelihood.structure, likelihood.panel, likelihood.grid.gaps
    moves, mean = structure.moves, likelihood.typical_gap
    if (
        isinstance(gaps, float)
        or panel.n_rows * len(moves.states) ** 2 < _COSTLY_GAPS
        or moves.step is not None
        or moves.effects
        or panel.kinds is not None
        or not states_are_exchangeable(likelihood)
        or np.count_nonzero(gaps > mean / 3) < 0.6 * (panel.n_rows - panel.n_subjects)
    ):
        return likelihood
    return Likelihood(structure, derived.evenly_spaced(panel, mean))
