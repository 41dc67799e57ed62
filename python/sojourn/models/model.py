"""What all models can do: fitting and scoring here, and the rest by topic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Literal

from sojourn.fitting.options import Method, Options
from sojourn.fitting.penalty import read_strength
from sojourn.fitting.search import maximise
from sojourn.models.forecasting import Forecasting
from sojourn.models.online import OnlineFilter
from sojourn.models.partitioned import objective
from sojourn.models.quantities import Quantities
from sojourn.models.simulation import Simulation

if TYPE_CHECKING:
    import pandas as pd

    from sojourn.results.fit import Fit


class Model(Forecasting, Quantities, Simulation):
    """A chain seen directly, or an `HMM`. Models are immutable.

    Every number given to a model is a starting value for `fit`, and every zero is structural.
    """

    def fit(
        self,
        data: Any,
        method: Method = "auto",
        n_starts: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        seed: int | None = 0,
        *,
        covariance: Literal["information", "sandwich"] | None = None,
        penalty: bool | float = False,
        executor: Executor | None = None,
    ) -> Fit:
        """Maximise the likelihood.

        Parameters
        ----------
        data
            A `Panel`, an array, or a list of arrays.
        method
            "auto" explores with EM and finishes with BFGS. "em" and "bfgs" use only that method.
            With `method="em", max_iter=n, tol=0`, exactly n plain EM iterations are run.
        n_starts
            How many starts to try. By default one if all values are given or the states are seen
            directly, and otherwise more with more states.
        max_iter
            The most iterations for any one start; 1,000 by default.
        tol
            Stop when the log-likelihood is judged to be this near its maximum; 1e-9 by default.
        seed
            Seeds the starts.
        covariance
            The inverse observed information, or the sandwich over subjects, which is the default
            with sampling weights.
        penalty
            For sparse data, imagined events that keep each rate, probability and effect off the
            boundary: this many, or 0.5 for `True`. `loglik` leaves them out.
        executor
            Runs the starts, with the same result as here.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> fit.model.transition_matrix(1).round(2)
        array([[0.6 , 0.4 ],
               [0.33, 0.67]])
        """
        # A fit holds a model, so these are the later modules.
        from sojourn.results.findings import Computed
        from sojourn.results.fit import Fit

        given = {"max_iter": max_iter, "tol": tol, "penalty": read_strength(penalty)}
        chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        options = Options(method, n_starts, seed=seed, executor=executor, **chosen)
        start = self if self._vector is None else self.at(self._assigning({}), None)
        likelihood = objective(start, data)[0]
        sandwich = Fit.wants_sandwich(covariance, likelihood.record)
        return Fit(Computed(self, likelihood, maximise(likelihood, options), options, sandwich))

    def loglik(self, data: Any) -> float:
        """The log-likelihood. For a chain seen directly it is conditional on the first states.

        Examples
        --------
        >>> round(sj.CTMC({0: {1: 2}}).loglik(sj.Panel.from_arrays([0, 0], times=[0, 1.5])), 9)
        -3.0
        """
        likelihood, values = objective(self, data)
        likelihood.require_scorable(values)
        loglik = likelihood.loglik(values)
        if loglik == -math.inf:
            raise likelihood.refusal(values)
        return loglik * likelihood.weight_unit

    def subject_logliks(self, data: Any) -> pd.Series[float]:
        """Each subject's log-likelihood, by its id; -inf for one that the model rules out.

        Counts and weights are not applied, and subjects of weight 0 are left out.

        Examples
        --------
        >>> sj.DTMC([[0.5, 0.5], [0.0, 1.0]]).subject_logliks([[0, 0, 1], [1, 0]]).round(3).tolist()
        [-1.386, -inf]
        """
        import pandas as pd

        likelihood, values = self.bound(data)
        likelihood.require_scorable(values)
        index = pd.Index(likelihood.panel.subjects.tolist(), name="subject", tupleize_cols=False)
        return pd.Series(likelihood.subject_logliks(values), index, name="loglik")

    def online(
        self,
        subject: str | Sequence[str] | None = None,
        time: str | None = None,
        outcome: str | Sequence[str] | None = None,
        **options: Any,
    ) -> OnlineFilter:
        """A filter for live readings, which are rows with these columns. See `OnlineFilter`.

        Examples
        --------
        >>> chain = sj.DTMC([[0.9, 0.1], [0.2, 0.8]], initial=[0.5, 0.5])
        >>> live = sj.HMM(chain, sj.Normal([0, 2], 1)).online()
        >>> [live.update(y).round(2).tolist() for y in (1.0, 3.0)]
        [[0.5, 0.5], [0.02, 0.98]]
        """
        return OnlineFilter(self, subject, time, outcome, **options)
