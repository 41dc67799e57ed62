"""The methods of a fit whose intervals come from fitting again, not from the normal law."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from sojourn._typing import Floats, Scale
from sojourn.arguments import as_list
from sojourn.errors import FitWarning, ModelError
from sojourn.models.model import Model
from sojourn.randomness import Seed
from sojourn.results.bootstrap import Bootstrap, bootstrap
from sojourn.results.estimate import Axes, Estimate, normal_quantile
from sojourn.results.fitted import Fitted
from sojourn.results.intervals import BY_REFITTING, refuse_options
from sojourn.results.profile import Limits, profile_limits
from sojourn.results.quantities import Target
from sojourn.results.refits import Refitter

if TYPE_CHECKING:
    import pandas as pd


def _parameters(places: list[int], model: Model) -> Floats:
    return model.resolved()[1][places]


class Refitted(Fitted):
    """A layer of `Fit`. Each method takes `data=`, the fitted panel, which a loaded fit lacks."""

    def estimate(
        self,
        f: Callable[[Any], Any],
        *,
        scale: Scale = "linear",
        level: float = 0.95,
        method: Any = "delta",
        name: str = "estimate",
        axes: Axes | None = None,
        **options: Any,
    ) -> Estimate:
        """Any function of the model, with its uncertainty.

        Parameters
        ----------
        f
            Takes a model, and returns a number or an array.
        scale
            "linear", "log" for a positive quantity, or "logit" for a probability. The delta
            method's interval is symmetric on this scale, and so stays in range.
        method
            "delta", or "simulation" from the estimates' normal law, which takes `n=` draws and a
            `seed=`. These do not rest on that law, and take `executor=` and `data=`: "profile", as
            in `profile`; and "bootstrap" or "parametric", with the `n=` and `seed=` of `bootstrap`.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> round(fit.estimate(lambda m: m.mean_sojourn()[0], scale="log").se, 3)
        1.369
        """
        target = Target(f, scale, name, axes or {})
        if method not in BY_REFITTING:
            return self._by_normal_law(target, level, method, **options)
        own = {"executor", "data"} | (set() if method == "profile" else {"n", "seed"})
        refuse_options(method, sorted(options.keys() - own))
        # This also shows any mistake in the arguments before the long work begins.
        usual = self._by_normal_law(target, level, "delta")
        if method != "profile":
            replicates = self.bootstrap(method=method, **options)
            return replicates.estimate(f, level=level, name=name, axes=axes)
        lower, upper, notes = self._profile(f, scale, level, **options)
        shape = np.shape(usual.value)
        return replace(usual, lower=lower.reshape(shape), upper=upper.reshape(shape), notes=notes)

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
        >>> replicates = fit.bootstrap(400)
        >>> replicates.params["se"].round(2).tolist()
        [0.03, 0.03, 0.06, 0.06]
        >>> replicates.mean_sojourn().se.round(1)
        array([0.1, 0.2])
        """
        return bootstrap(self, self._refitter(data), method, n, seed, executor)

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
        structure, places = self.model.resolved()[0], self._shown
        if names is not None:
            wanted = dict.fromkeys(k for name in as_list(names) for k in structure.matching(name))
            places = [k for k in wanted if k in places]
        table = self.parameter_table(level).loc[[structure.parameters[k].name for k in places]]
        found = self._profile(partial(_parameters, places), places, level, executor, data)
        for note in found.notes:
            warnings.warn(note, FitWarning, stacklevel=2)
        return table.assign(lower=found.lower, upper=found.upper)

    def _refitter(self, data: Any) -> Refitter:
        return Refitter.of(self.model, self.model.bound(self.fitted_data(data))[0], self._options)

    def _profile(
        self,
        f: Callable[[Any], Any],
        kind: Scale | list[int],
        level: float,
        executor: Executor | None = None,
        data: Any = None,
    ) -> Limits:
        if self.sandwich or self.record.has_sampling_weights:
            raise ModelError(
                "A profile takes the likelihood as true, which sampling weights and sandwich "
                "errors do not. Use method='bootstrap'."
            )
        likelihood, goal = self.model.bound(self.fitted_data(data))[0], normal_quantile(level)
        return profile_limits(self.model, f, kind, likelihood, self.penalty, goal, executor)
