"""Each subject's log-likelihood under a fit to other subjects."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any
from warnings import warn

import numpy as np

from sojourn._typing import Floats, Ints
from sojourn.errors import DataError, FitWarning
from sojourn.fitting.penalty import USUAL_STRENGTH
from sojourn.likelihood.likelihood import Likelihood
from sojourn.results.footing import FirstStates
from sojourn.results.refits import Refitter, attempt_all, recounted, whole_counts


@dataclass(frozen=True, eq=False)
class Candidate:
    name: Any
    refitter: Refitter
    first_states: FirstStates | None

    def held_out(self, part: Ints) -> Floats:
        """The scores of the subjects in `part`, after a fit to the rest."""
        refitter, panel = self.refitter, self.refitter.panel
        structure = refitter.model.resolved()[0]
        if not (refitter.options.penalty or structure.moves.function):
            # Otherwise a move that only the held-out subjects make would have no chance at all.
            refitter = replace(refitter, options=replace(refitter.options, penalty=USUAL_STRENGTH))
        values = refitter.refit(recounted(panel, whole_counts(panel) - part))
        scores = Likelihood(structure, recounted(panel, part)).subject_logliks(values)
        if self.first_states is None:
            return scores
        return scores + self.first_states.held_out(part, USUAL_STRENGTH)[part > 0]


def cross_validate(
    candidates: list[Candidate], folds: int, rng: np.random.Generator, executor: Executor | None
) -> tuple[Floats, Floats]:
    """Each candidate's total score, and the standard error of its difference from the best."""
    parts = _split(whole_counts(candidates[0].refitter.panel), folds, rng)
    scores, counts = _scores(candidates, parts, executor), parts[parts > 0]
    totals, size = scores @ counts, counts.sum()
    with np.errstate(invalid="ignore"):
        gaps = scores - scores[np.nan_to_num(totals, nan=-np.inf).argmax()]
        gaps -= (gaps @ counts / size)[:, None]
    return totals, np.sqrt(gaps**2 @ counts * size / (size - 1))


def _split(counts: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """[fold, subject]: how many of the subjects that each one stands for are held out."""
    if folds > counts.sum():
        raise DataError(
            f"Cross-validation holds out whole subjects, and {counts.sum():,} cannot make "
            f"{folds:,} folds. Use fewer, or folds=0 and BIC."
        )
    parts, left = [], counts
    for remaining in range(folds, 0, -1):
        parts.append(rng.multivariate_hypergeometric(left, int(left.sum()) // remaining))
        left = left - parts[-1]
    return np.array(parts)


def _scores(candidates: list[Candidate], parts: Ints, executor: Executor | None) -> Floats:
    """[candidate, subject of each fold in turn]; NaN for a candidate with a fold that failed."""
    tasks = [(candidate, part) for candidate in candidates for part in parts]
    results = iter(
        attempt_all(lambda task: Candidate.held_out(*task), tasks, "Cross-validating", executor)
    )
    scores = np.full((len(candidates), np.count_nonzero(parts)), np.nan)
    for candidate, row in zip(candidates, scores, strict=True):
        own = [next(results) for _ in parts]
        if failures := [result for result in own if isinstance(result, str)]:
            note = f"{len(failures)} of {len(parts)} folds failed for {candidate.name}"
            warn(f"{note}: {failures[0]}", FitWarning, stacklevel=4)
        else:
            row[:] = np.hstack(own)
    return scores
