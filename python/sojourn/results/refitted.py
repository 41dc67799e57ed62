"""The methods of a fit whose intervals come from fitting again, not from the normal law."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from sojourn._typing import Floats, Scale
from sojourn.data.evidence import as_list
from sojourn.errors import FitWarning, ModelError
from sojourn.models.model import Model
from sojourn.randomness import Seed
from sojourn.results.bootstrap import Bootstrap, bootstrap
from sojourn.results.estimate import Estimate, normal_quantile
from sojourn.results.intervals import refuse_options
from sojourn.results.profile import Limits, profile_limits
from sojourn.results.quantities import Target
from sojourn.results.refits import Refitter

if TYPE_CHECKING:
    import pandas as pd

    from sojourn.results.fit import Fit


def _parameters(places: list[int], model: Model) -> Floats:
    return model.resolved()[1][places]


class Refitted:
    """Part of `Fit`. Each method takes `data=`, the fitted panel, which a loaded fit lacks."""

    def bootstrap(
        self,
        n: int = 1_000,
        *,
        method: Literal["bootstrap", "parametric"] = "bootstrap",
        seed: Seed = 0,
        executor: Executor | None = None,
        data: Any = None,
    ) -> Bootstrap:
        """Fit `n` replicates of the data, for intervals on the parameters or on any quantity.

        Parameters
        ----------
        method
            "bootstrap" draws whole subjects with replacement. "parametric" simulates the same
            study from the fitted model, and so works for a single sequence too.
        seed
            The same seed gives the same replicates.
        executor
            Runs the refits, with the same result as here.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([[0, 0, 1, 1], [0, 1, 0, 0], [1, 1, 0, 1]] * 10)
        >>> replicates = fit.bootstrap(200)
        >>> replicates.params.loc["prob[0->1]"].round(2).to_dict()
        {'estimate': 0.6, 'se': 0.03, 'lower': 0.55, 'upper': 0.67}
        >>> replicates.mean_sojourn().se.round(1)
        array([0.1, 0.4])
        """
        return bootstrap(cast("Fit", self), self._refitter(data), method, n, seed, executor)

    def profile(
        self,
        names: str | Iterable[str] | None = None,
        level: float = 0.95,
        *,
        executor: Executor | None = None,
        data: Any = None,
    ) -> pd.DataFrame:
        """The rows of `params` for these parameters or groups, with profile-likelihood limits.

        The limits hold every value that a likelihood-ratio test at `level` would not reject. For a
        parameter on the boundary, one of them is the end of its range.

        Examples
        --------
        >>> sj.DTMC(2).fit([0] * 20 + [1] * 20).profile("prob[1->0]").round(3).to_dict("list")
        {'estimate': [0.0], 'se': [nan], 'lower': [0.0], 'upper': [0.096]}
        """
        fit = cast("Fit", self)
        structure, places = fit.model.resolved()[0], fit._shown
        if names is not None:
            wanted = dict.fromkeys(k for name in as_list(names) for k in structure.matching(name))
            places = [k for k in wanted if k in places]
        table = fit.parameter_table(level).loc[[structure.parameters[k].name for k in places]]
        scales = [structure.parameters[k].scale for k in places]
        found = self._profile(partial(_parameters, places), scales, level, executor, data)
        for note in found.notes:
            warnings.warn(note, FitWarning, stacklevel=2)
        return table.assign(lower=found.lower, upper=found.upper)

    def _refitter(self, data: Any) -> Refitter:
        fit = cast("Fit", self)
        return Refitter.of(fit.model, fit.model.bound(fit.fitted_data(data))[0], fit._options)

    def _profile(
        self,
        f: Callable[[Any], Any],
        scales: list[Scale] | Scale,
        level: float,
        executor: Executor | None = None,
        data: Any = None,
    ) -> Limits:
        fit = cast("Fit", self)
        if fit.sandwich or fit.record.has_sampling_weights:
            raise ModelError(
                "A profile takes the likelihood as true, which sampling weights and sandwich "
                "errors do not. Use method='bootstrap'."
            )
        likelihood, goal = fit.model.bound(fit.fitted_data(data))[0], normal_quantile(level)
        return profile_limits(fit.model, f, scales, likelihood, fit.penalty, goal, executor)

    def _by_refitting(
        self, target: Target, level: float, method: Any, options: dict[str, Any]
    ) -> Estimate:
        f, scale, name, axes = target
        own = {"executor", "data"} | (set() if method == "profile" else {"n", "seed"})
        refuse_options(method, sorted(options.keys() - own))
        # It also shows any mistake in the arguments before the long work begins.
        usual = cast("Fit", self).estimate(f, scale=scale, level=level, name=name, axes=axes)
        if method != "profile":
            replicates = self.bootstrap(method=method, **options)
            return replicates.estimate(f, level=level, name=name, axes=axes)
        lower, upper, notes = self._profile(f, scale, level, **options)
        shape = np.shape(usual.value)
        return replace(usual, lower=lower.reshape(shape), upper=upper.reshape(shape), notes=notes)
