"""A table that compares models of the same data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from warnings import warn

import numpy as np

from sojourn._typing import Floats, Ints
from sojourn.data.panel import Panel, as_panel
from sojourn.errors import DataError, FitWarning, ModelError
from sojourn.fitting.penalty import USUAL_STRENGTH
from sojourn.likelihood.likelihood import Likelihood, weighted_subjects
from sojourn.models.model import Model
from sojourn.randomness import generator, whole_number
from sojourn.results.fit import Fit
from sojourn.results.nested import require_comparable
from sojourn.results.refits import Refitter, attempt_all, recounted, whole_counts
from sojourn.tasks import progress

if TYPE_CHECKING:
    import pandas as pd

_USUAL_FOLDS = 5


def compare(
    candidates: Mapping[Any, Model | Fit] | Iterable[Model | Fit],
    data: Any = None,
    *,
    folds: int | None = None,
    seed: int | None = 0,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Models side by side, by AIC, BIC and cross-validation over subjects.

    Parameters
    ----------
    candidates
        Models, which are fitted to `data`, or fits. The keys of a dict name the rows.
    data
        By default, that of the first fit.
    folds
        How many parts the subjects are split into, or 0 for no cross-validation. By default 5, or
        0 with fewer subjects than that.
    seed
        Seeds the split, and the starts of the models.
    executor
        Runs the starts and the folds, with the same result as here.

    Returns
    -------
    pandas.DataFrame
        A row for each candidate. Lower is better for `aic` and `bic`, and higher for `cv_loglik`,
        the sum of each subject's log-likelihood under a fit to the other parts. `cv_se` is the
        standard error of its difference from the best. `sound` is false if the fit did not
        converge or a state collapsed.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(np.repeat([0, 4, 0, 4], 50))
    >>> table = sj.compare({k: sj.HMM(sj.DTMC(k), sj.Normal()) for k in (1, 2, 3)}, y)
    >>> int(table["bic"].idxmin())
    2
    """
    import pandas as pd

    named = _named(candidates)
    if data is not None:
        data = as_panel(data)
    elif not all(isinstance(c, Fit) for c in named.values()):
        data = _first_data(named.values())
    fits = [
        c if isinstance(c, Fit) else c.fit(data, seed=seed, executor=executor)
        for c in progress(named.values(), "Fitting models", len(named))
    ]
    require_comparable(*fits)
    rows = [
        (len(fit.model.states), fit.n_params, fit.loglik, fit.aic, fit.bic, _is_sound(fit))
        for fit in fits
    ]
    columns = ["states", "n_params", "loglik", "aic", "bic", "sound"]
    table = pd.DataFrame(rows, pd.Index(named, name="model", tupleize_cols=False), columns)
    if folds is None:
        panel = weighted_subjects(fits[0].data if data is None else data)
        many = panel.n_subjects if panel.counts is None else panel.counts.sum()
        folds = _USUAL_FOLDS if many >= _USUAL_FOLDS else 0
    if folds != 0:
        refitters = [fit._refitter(data) for fit in fits]
        counts = whole_counts(refitters[0].panel)
        parts = _split(counts, whole_number(folds, "folds", 2), generator(seed))
        scores = _held_out(dict(zip(named, refitters, strict=True)), parts, executor)
        weights = parts[parts > 0]
        totals = scores @ weights
        with np.errstate(invalid="ignore"):
            gaps = scores - scores[np.nan_to_num(totals, nan=-np.inf).argmax()]
            gaps -= (gaps @ weights / weights.sum())[:, None]
        table.insert(5, "cv_loglik", totals)
        table.insert(6, "cv_se", np.sqrt(gaps**2 @ weights * weights.sum() / (weights.sum() - 1)))
    return table


def _named(candidates: Any) -> dict[Any, Model | Fit]:
    if not isinstance(candidates, Iterable):
        raise ModelError("compare takes a list or a dict of models or fits.")
    given = list(candidates.values() if isinstance(candidates, Mapping) else candidates)
    if not given or not all(isinstance(candidate, Model | Fit) for candidate in given):
        raise ModelError("compare takes a list or a dict of models or fits.")
    if isinstance(candidates, Mapping):
        return dict(candidates)
    names = [repr(c.model if isinstance(c, Fit) else c) for c in given]
    uses = Counter(names)
    names = [name if uses[name] == 1 else f"{k}: {name}" for k, name in enumerate(names)]
    return dict(zip(names, given, strict=True))


def _first_data(candidates: Iterable[Model | Fit]) -> Panel:
    for candidate in candidates:
        if isinstance(candidate, Fit):
            return candidate.data
    raise DataError("Give the data to which the models are to be fitted, as data=.")


def _is_sound(fit: Fit) -> bool:
    return fit.converged and "collapsed" not in fit.status.values()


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


def _held_out(refitters: dict[Any, Refitter], parts: Ints, executor: Executor | None) -> Floats:
    """[model, subject of each fold in turn]: log-likelihoods under the fit to the other folds."""
    tasks = [(refitter, part) for refitter in refitters.values() for part in parts]
    results = iter(attempt_all(_score_fold, tasks, "Cross-validating", executor))
    scores = np.full((len(refitters), np.count_nonzero(parts)), np.nan)
    for name, row in zip(refitters, scores, strict=True):
        own = [next(results) for _ in parts]
        if failures := [result for result in own if isinstance(result, str)]:
            note = f"{len(failures)} of {len(parts)} folds failed for {name}: {failures[0]}"
            warn(note, FitWarning, stacklevel=3)
        else:
            row[:] = np.hstack(own)
    return scores


def _score_fold(task: tuple[Refitter, Ints]) -> Floats:
    refitter, part = task
    structure, panel = refitter.model.resolved()[0], refitter.panel
    if not (refitter.options.penalty or structure.moves.function):
        # Otherwise a move that only the held-out subjects make would have no chance at all.
        refitter = replace(refitter, options=replace(refitter.options, penalty=USUAL_STRENGTH))
    values = refitter.refit(recounted(panel, whole_counts(panel) - part))
    return Likelihood(structure, recounted(panel, part)).subject_logliks(values)
