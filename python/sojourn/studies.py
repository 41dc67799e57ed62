"""Simulation studies: how an estimator's bias, error and coverage change with the sample size."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sojourn import progressive
from sojourn._typing import Floats
from sojourn.arguments import as_list, whole_number
from sojourn.errors import DataError, FitWarning, ModelError, unknown
from sojourn.models.model import Model
from sojourn.progressive import TwoState
from sojourn.progressive.two_state import read_misses
from sojourn.randomness import Seed, as_rng, core_seed
from sojourn.results.estimate import Estimate
from sojourn.results.fit import Fit
from sojourn.tasks import run_all

if TYPE_CHECKING:
    import pandas as pd

Estimator: TypeAlias = str | Model | Callable[[Any], Estimate | Fit]
Draw: TypeAlias = Callable[[int, np.random.Generator], Any]
Found: TypeAlias = dict[str, Floats] | ValueError
"""By parameter: its truth, estimate, standard error and limits. Or why there are none."""

_BATCH = 10
"""Replications in one task, so that quick ones repay being sent to an executor."""
_LIMITS, _LOOKS = ("until", "jumps", "censoring"), ("times", "rate", "exact")
_DESIGN = (*_LIMITS, *_LOOKS, "initial", "covariates")
_FIGURES = ["truth", "mean", "bias", "sd", "rmse", "se", "coverage", "used", "failed"]


@dataclass(frozen=True)
class _Trial:
    """One replication, in a form that pickles."""

    model: Model | TwoState
    estimators: Mapping[str, Estimator]
    draw: Draw | None
    design: Mapping[str, Any]
    truth: Any
    level: float
    seed: int

    def __call__(self, batch: tuple[int, range]) -> list[dict[str, Found]]:
        n, replications = batch
        found = []
        # What a fit would warn of is counted in the result.
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            for replication in replications:
                data = self._data(n, np.random.default_rng([self.seed, n, replication]))
                found.append({name: self._attempt(name, data) for name in self.estimators})
        return found

    def _data(self, n: int, rng: np.random.Generator) -> Any:
        if self.draw is not None:
            return self.draw(n, rng)
        if isinstance(self.model, TwoState):
            return progressive.blocks(self.model.simulate(n, rng))
        design = dict(self.design)
        if callable(design.get("covariates")):
            design["covariates"] = design["covariates"](n, rng)
        if not design.keys() & _LIMITS and "times" in design:
            return self.model.sample(n=n, seed=rng, **design)
        looks = {name: design.pop(name) for name in _LOOKS if name in design}
        return self.model.simulate(n, seed=rng, **design).observe(**looks)

    def _attempt(self, name: str, data: Any) -> Found:
        try:
            result = self._apply(self.estimators[name], data)
        except (DataError, ModelError) as error:
            return error
        if isinstance(result, Fit):
            return self._parameters(result) if result.converged else DataError("No convergence.")
        if not isinstance(result, Estimate):
            raise ModelError(f"The estimator {name!r} must return an Estimate or a Fit.")
        if result.level != self.level:
            raise ModelError(f"The estimator {name!r} has level {result.level}, not {self.level}.")
        truth = self.truth.get(name) if isinstance(self.truth, Mapping) else self.truth
        if truth is None and isinstance(self.model, TwoState) and result.name == "p":
            truth = self.model.p
        if truth is None or np.shape(truth) != np.shape(result.value):
            raise ModelError(f"Give truth= for the estimator {name!r}, in the shape of its value.")
        frame = result.to_frame()
        names = [result.name]
        if np.ndim(truth):
            names = [f"{result.name}[{', '.join(map(str, as_list(at)))}]" for at in frame.index]
        return dict(zip(names, np.column_stack([np.ravel(truth), frame]), strict=True))

    def _apply(self, estimator: Any, data: Any) -> Any:
        if isinstance(estimator, Model):
            return estimator.fit(data)
        if not isinstance(estimator, str):
            return estimator(data)
        method: Any = estimator
        if isinstance(self.model, Model):
            return self.model.fit(data, method)
        q: Any = None if len(set(read_misses(self.model.q))) == 1 else "by_state"
        return progressive.estimate(data, method, q, self.model.censoring, level=self.level)

    def _parameters(self, fit: Fit) -> dict[str, Floats]:
        structure = fit.model.resolved()[0]
        truth = dict(self.truth) if isinstance(self.truth, Mapping) else {}
        if isinstance(self.model, Model):
            own, values = self.model.resolved(fit.data)
            truth = dict(zip(own.places, values.tolist(), strict=True)) | truth
        table = fit.parameter_table(self.level)[["estimate", "se", "lower", "upper"]]
        return {
            name: np.append(truth.get(name, np.nan), row)
            for name, row in zip(table.index, table.to_numpy(), strict=True)
            if not structure.fixed[structure.places[name]]
        }


def study(
    model: Model | TwoState,
    sizes: int | Iterable[int],
    estimators: Estimator | Iterable[str] | Mapping[str, Estimator] | None = None,
    *,
    replications: int = 200,
    truth: Any = None,
    draw: Draw | None = None,
    level: float = 0.95,
    seed: Seed = 0,
    executor: Executor | None = None,
    **design: Any,
) -> pd.DataFrame:
    """Simulate many data sets from a model, and see how well its parameters are estimated.

    Parameters
    ----------
    model : CTMC, DTMC, HMM or progressive.TwoState
        The truth.
    sizes : int or list of int
        The numbers of subjects.
    estimators : optional
        One of these, a list of methods, or a dict of them by name: a method of `model.fit` or of
        `progressive.estimate`; another model to fit; or a function from the data to an `Estimate`
        or a `Fit`. By default maximum likelihood. All see the same data sets.
    replications : int
        The number of data sets of each size.
    truth : float, array or dict, optional
        What a function's `Estimate` estimates. A dict gives that for each estimator by name, and
        the true value of any fitted parameter that `model` does not have.
    draw : function, optional
        ``draw(n, rng)`` makes a data set, in place of `design`.
    level : float
        The confidence level of the intervals.
    seed : int
        Each data set has a stream of its own, so an executor does not change the result.
    executor : concurrent.futures.Executor, optional
        Runs the replications. With processes, the functions given must pickle.
    **design
        The arguments of `model.sample`, or of `model.simulate` and `Paths.observe`, such as
        `times`, `until`, `censoring`, `rate` and `exact`. `covariates` may be a function of
        ``(n, rng)``.

    Returns
    -------
    pandas.DataFrame
        A row for each `estimator`, `parameter` and `n`, with the `truth`; the `mean`, `bias`, `sd`
        and `rmse` of the estimates; their mean `se`; and the `coverage` of the intervals, where a
        missing one counts as a miss. These rest on the `used` replications. The others `failed`:
        the data were refused, the fit did not converge, or it gave no estimate.

    Examples
    --------
    >>> model = sj.progressive.TwoState(p=0.7, q=0.3, censoring=10)
    >>> found = sj.study(model, [100, 10_000], replications=50)
    >>> found["rmse"].round(2).tolist()
    [0.03, 0.0]
    """
    import pandas as pd

    if not isinstance(model, Model | TwoState):
        raise ModelError(f"A study needs a model with values, not {type(model).__name__}.")
    if design and (draw is not None or isinstance(model, TwoState)):
        raise ModelError(f"{', '.join(design)} would not be used with draw= or a TwoState.")
    for name in design.keys() - _DESIGN:
        raise ModelError(unknown("argument", name, _DESIGN))
    sizes = list(dict.fromkeys(whole_number(n, "Each size") for n in as_list(sizes)))
    replications = whole_number(replications, "replications=")
    named = _named(estimators, "mle" if isinstance(model, TwoState) else "auto")
    if not sizes or not named:
        raise ModelError("A study needs at least one size and one estimator.")
    trial = _Trial(model, named, draw, design, truth, level, core_seed(as_rng(seed)))
    starts = range(0, replications, _BATCH)
    batches = [(n, range(k, min(k + _BATCH, replications))) for n in sizes for k in starts]
    # Threads share the filters, and could otherwise leave one of theirs behind.
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        done = run_all(trial, batches, "replications", executor)
    results = [result for batch in done for result in batch]

    rows = []
    for name in named:
        attempts = [result[name] for result in results]
        estimates = [{} if isinstance(found, ValueError) else found for found in attempts]
        if not any(estimates):
            raise ModelError(f"The estimator {name!r} never gave an estimate: {attempts[-1]}")
        for parameter in dict.fromkeys(key for found in estimates for key in found):
            table = np.array([found.get(parameter, np.full(5, np.nan)) for found in estimates])
            by_size = zip(sizes, np.split(table, len(sizes)), strict=True)
            rows += [(name, parameter, n, *_figures(part)) for n, part in by_size]
    return pd.DataFrame(rows, columns=["estimator", "parameter", "n", *_FIGURES])


def _named(estimators: Any, default: str) -> dict[str, Estimator]:
    if isinstance(estimators, Mapping):
        return dict(estimators)
    if estimators is None:
        return {"mle": default}
    given = as_list(estimators)
    if len(given) > 1 and not all(isinstance(one, str) for one in given):
        raise ModelError("Give several models or functions as a dict, so that each has a name.")
    return {one if isinstance(one, str) else "estimator": one for one in given}


def _figures(table: Floats) -> tuple[float, ...]:
    truth = np.fmax.reduce(table[:, 0])
    value, se, lower, upper = table[np.isfinite(table[:, 1]), 1:].T
    counts = len(value), len(table) - len(value)
    if not len(value):
        return truth, *[np.nan] * (len(_FIGURES) - 3), *counts
    errors, ses = value - truth, se[np.isfinite(se)]
    return (
        truth,
        value.mean(),
        errors.mean(),
        value.std(ddof=1) if len(value) > 1 else np.nan,
        np.sqrt(np.mean(errors**2)),
        ses.mean() if len(ses) else np.nan,
        np.nan if np.isnan(truth) else np.mean((lower <= truth) & (truth <= upper)),
        *counts,
    )
