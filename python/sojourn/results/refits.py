"""A fitted model fitted again to other data, as the bootstrap and cross-validation need."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from sojourn._typing import Floats, Ints
from sojourn.arguments import whole_number
from sojourn.data.panel import Panel
from sojourn.data.values import frozen
from sojourn.errors import DataError, FitWarning, ModelError
from sojourn.fitting.dead_ends import degenerate_states
from sojourn.fitting.options import Options
from sojourn.fitting.penalty import climb_penalised
from sojourn.fitting.search import maximise
from sojourn.likelihood.likelihood import Likelihood
from sojourn.models.model import Model
from sojourn.randomness import Seed, as_rng
from sojourn.tasks import run_all

Item = TypeVar("Item")
Result = TypeVar("Result")

NUDGE = 0.05
"""The strength of a penalty that moves estimates off the boundary, and hardly otherwise."""
TOLERANCE = 1e-7
_MANY_FAILURES = 0.1
_BATCHES = 100
"""Each task carries the data, so an executor gets no more than this many."""


def off_the_boundary(likelihood: Likelihood, estimates: Floats, penalty: float) -> Floats:
    """Values next to the estimates, from which a search can leave in any direction."""
    if penalty:
        return estimates
    return climb_penalised(likelihood, NUDGE, estimates, Options.max_iter, 1e-4).values


@dataclass(frozen=True, eq=False)
class Refitter:
    """Every refit has one start, next to the estimates, so the states keep their meaning."""

    model: Model
    """At the estimates."""
    panel: Panel
    start: Model
    options: Options

    @classmethod
    def of(cls, model: Model, likelihood: Likelihood, options: Options) -> Refitter:
        structure, estimates = model.resolved()
        start = off_the_boundary(likelihood, estimates, options.penalty)
        most = max(options.max_iter, Options.max_iter)
        own = Options(n_starts=1, max_iter=most, tol=TOLERANCE, penalty=options.penalty)
        return cls(model, likelihood.panel, model.at(structure.holding(start), None), own)

    def refit(self, panel: Panel) -> Floats:
        """The estimates from `panel`. Raises if there are none to trust."""
        likelihood = self.start.bound(panel)[0]
        run = maximise(likelihood, self.options).run
        if not run.converged:
            raise ModelError("The refit did not converge.")
        if degenerate_states(likelihood, run.values):
            raise ModelError("A state collapsed onto single outcomes.")
        return run.values

    def resampled(self, seed: int) -> Panel:
        """As many subjects, drawn with replacement."""
        counts = whole_counts(self.panel)
        return recounted(self.panel, as_rng(seed).multinomial(counts.sum(), counts / counts.sum()))

    def simulated(self, seed: int) -> Panel:
        return self.model.sample_like(self.panel, seed=seed)


def whole_counts(panel: Panel) -> Ints:
    """How many subjects each one stands for."""
    if panel.counts is None:
        return np.ones(panel.n_subjects, dtype=np.int64)
    if (panel.counts % 1).any():
        raise DataError("Subjects can be resampled only if every count is a whole number.")
    return panel.counts.astype(np.int64)


def recounted(panel: Panel, counts: Ints) -> Panel:
    """The panel in which each subject stands for this many, with its sampling weight kept."""
    kept = np.flatnonzero(counts)
    chosen = panel.select(kept)
    sampling = 1.0 if chosen.weights is None else chosen.weights / whole_counts(chosen)
    chosen.counts = frozen(counts[kept].astype(float))
    chosen.weights = frozen(chosen.counts * sampling)
    return chosen


def seeds_for(n: int, seed: Seed) -> list[int]:
    """A seed for each replicate, so that it does not matter where each is run."""
    seeds: list[int] = as_rng(seed).integers(2**63, size=whole_number(n, "n", 2)).tolist()
    return seeds


def attempt_all(
    task: Callable[[Item], Result], items: Sequence[Item], what: str, executor: Executor | None
) -> list[Result | str]:
    """For each item, the task's result or else the message with which it failed."""
    size = 1 if executor is None else -(-len(items) // _BATCHES)
    batches = [items[first : first + size] for first in range(0, len(items), size)]
    done = run_all(partial(_attempt, task), batches, what, executor)
    return [result for batch in done for result in batch]


def _attempt(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result | str]:
    results: list[Result | str] = []
    for item in items:
        try:
            results.append(task(item))
        except (DataError, ModelError) as error:
            results.append(str(error))
    return results


def successes(results: Sequence[Result | str]) -> list[Result]:
    return [result for result in results if not isinstance(result, str)]


def failure_notes(results: Sequence[object]) -> tuple[str, ...]:
    """A report of the results that are messages. Many of them also warn, and nearly all raise."""
    reasons = Counter(result for result in results if isinstance(result, str))
    if not reasons:
        return ()
    note = (
        f"{reasons.total():,} of {len(results):,} replicates failed and are left out. "
        f"The commonest reason: {reasons.most_common(1)[0][0]}"
    )
    if len(results) - reasons.total() < 2:
        raise ModelError(note)
    if reasons.total() > _MANY_FAILURES * len(results):
        warnings.warn(note, FitWarning, stacklevel=5)
    return (note,)
