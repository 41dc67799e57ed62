"""A table that compares models of the same data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sojourn.arguments import whole_number
from sojourn.data.derived import weighted_subjects
from sojourn.data.panel import Panel, as_panel
from sojourn.errors import DataError, ModelError
from sojourn.models.model import Model
from sojourn.randomness import as_rng
from sojourn.results.cross_validation import Candidate, cross_validate
from sojourn.results.fit import Fit
from sojourn.results.footing import on_one_footing
from sojourn.results.refits import whole_counts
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
        0 with fewer subjects than that or with no data at hand.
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
        converge or a state collapsed. Beside a hidden model, a chain seen directly is charged for
        the first states too, so that all rows are of the same data.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(np.repeat([0, 4, 0, 4], 50))
    >>> table = sj.compare({k: sj.HMM(sj.DTMC(k), sj.Normal()) for k in (1, 2, 3)}, y)
    >>> int(table["bic"].idxmin())
    2
    """
    import pandas as pd

    named = _named(candidates)
    data = _data_of(named.values()) if data is None else data
    if data is None and not all(isinstance(c, Fit) for c in named.values()):
        raise DataError("Give the data to which the models are to be fitted, as data=.")
    if folds is None:
        folds = _usual_folds(data)
    elif folds:
        folds = whole_number(folds, "folds", 2)
    fits = [
        c if isinstance(c, Fit) else c.fit(data, seed=seed, executor=executor)
        for c in progress(named.values(), "Fitting models", len(named))
    ]
    footings = on_one_footing(fits, data)
    table = pd.DataFrame(index=pd.Index(named, name="model", tupleize_cols=False))
    table["states"] = [len(fit.model.states) for fit in fits]
    for column in ("n_params", "loglik", "aic", "bic"):
        table[column] = [getattr(footing.criteria, column) for footing in footings]
    if folds:
        entered = [
            Candidate(name, fit._refitter(data), footing.first_states)
            for name, fit, footing in zip(named, fits, footings, strict=True)
        ]
        table["cv_loglik"], table["cv_se"] = cross_validate(entered, folds, as_rng(seed), executor)
    table["sound"] = [fit.converged and "collapsed" not in fit.status.values() for fit in fits]
    return table


def _named(candidates: Any) -> dict[Any, Model | Fit]:
    given = candidates.values() if isinstance(candidates, Mapping) else candidates
    given = list(given) if isinstance(given, Iterable) else []
    if not given or not all(isinstance(candidate, Model | Fit) for candidate in given):
        raise ModelError("compare takes a list or a dict of models or fits.")
    if isinstance(candidates, Mapping):
        return dict(candidates)
    names = [repr(c.model if isinstance(c, Fit) else c) for c in given]
    uses = Counter(names)
    names = [name if uses[name] == 1 else f"{k}: {name}" for k, name in enumerate(names)]
    return dict(zip(names, given, strict=True))


def _data_of(candidates: Iterable[Model | Fit]) -> Panel | None:
    """That of the first fit which has its data in memory."""
    for candidate in candidates:
        if isinstance(candidate, Fit):
            with suppress(DataError):
                return candidate.data
    return None


def _usual_folds(data: Any) -> int:
    """0 if the subjects are too few, on a cluster, or counted in fractions."""
    with suppress(DataError):
        size = 0 if data is None else whole_counts(weighted_subjects(as_panel(data))).sum()
        return _USUAL_FOLDS if size >= _USUAL_FOLDS else 0
    return 0
