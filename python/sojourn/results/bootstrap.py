"""The bootstrap, over subjects or from the fitted model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn._typing import Floats, Scale
from sojourn.arguments import require_level
from sojourn.errors import DataError, ModelError, listed, unknown
from sojourn.models.model import Model
from sojourn.randomness import Seed
from sojourn.results.estimate import Axes, Estimate
from sojourn.results.fitted import Fitted
from sojourn.results.intervals import spread_of, where_determined
from sojourn.results.quantities import EstimatedQuantities
from sojourn.results.refits import (
    Refitter,
    attempt_all,
    failure_notes,
    seeds_for,
    successes,
    whole_counts,
)

if TYPE_CHECKING:
    import pandas as pd


def _replicate(refitter: Refitter, parametric: bool, seed: int) -> Floats:
    return refitter.refit(refitter.simulated(seed) if parametric else refitter.resampled(seed))


def bootstrap(
    fit: Fitted, refitter: Refitter, method: str, n: int, seed: Seed, executor: Executor | None
) -> Bootstrap:
    if method not in ("bootstrap", "parametric"):
        raise ModelError(unknown("method", method, ["bootstrap", "parametric"]))
    if method == "bootstrap" and whole_counts(refitter.panel).sum() < 2:
        raise DataError(
            "The bootstrap draws whole subjects, and there is only one. Use method='parametric'."
        )
    task = partial(_replicate, refitter, method == "parametric")
    return Bootstrap(fit, attempt_all(task, seeds_for(n, seed), "Bootstrap", executor))


class Bootstrap(EstimatedQuantities):
    """Refits to replicate data, from `Fit.bootstrap`.

    `estimate` and each quantity, such as `transition_matrix`, give percentile intervals from the
    same replicates, with no further fitting.

    Attributes
    ----------
    n
        The number of replicates that were tried.
    failures
        How many of them failed, by reason.
    notes
        What a reader of the intervals must know.
    """

    def __init__(self, fit: Fitted, results: Sequence[Floats | str]) -> None:
        self._fit, self.n = fit, len(results)
        self._values = {k: r for k, r in enumerate(results) if not isinstance(r, str)}
        self.failures = dict(Counter(result for result in results if isinstance(result, str)))
        self.notes = failure_notes(results)
        if edge := [name for name, why in fit.status.items() if why == "boundary"]:
            self.notes += (
                f"On the boundary, where a bootstrap interval is too short: {listed(edge)}. "
                "Use method='profile'.",
            )

    @property
    def model(self) -> Model:
        """The model at the estimates."""
        return self._fit.model

    @property
    def n_failed(self) -> int:
        return self.n - len(self._values)

    @property
    def replicates(self) -> pd.DataFrame:
        """A row of estimates for each replicate that did not fail."""
        import pandas as pd

        values = np.array(list(self._values.values()))[:, self._fit._shown]
        return pd.DataFrame(values, pd.Index(self._values, name="replicate"), self._fit._index())

    @property
    def params(self) -> pd.DataFrame:
        """Each parameter's `estimate`, `se`, and 95% limits `lower` and `upper`."""
        return self.parameter_table()

    def parameter_table(self, level: float = 0.95) -> pd.DataFrame:
        """`params` at any confidence level."""
        shown, axes = self._fit._shown, {"parameter": self._fit._index().tolist()}
        return self.estimate(lambda m: m.resolved()[1][shown], level=level, axes=axes).to_frame()

    def estimate(
        self,
        f: Callable[[Any], Any],
        *,
        scale: Scale = "linear",
        level: float = 0.95,
        method: Any = None,
        name: str = "estimate",
        axes: Axes | None = None,
        **options: Any,
    ) -> Estimate:
        """Any function of the model. Percentile intervals are the same on every `scale`."""
        if method is not None or options:
            given = listed(f"{option}=" for option in options or ["method"])
            raise ModelError(f"These replicates are already made, so {given} cannot apply.")
        require_level(level)
        fit, at = self._fit, self._fit._at_values(f)
        value = at(fit._values)
        draws = attempt_all(at, list(self._values.values()), "Replicates", None)
        notes = self.notes + failure_notes(draws)
        spread = spread_of(np.array(successes(draws)), value, level)
        parts = where_determined(fit._uncertainty, at, fit.model.signal is None, value, *spread)
        return Estimate(*parts, level, name, axes or {}, notes)

    def __repr__(self) -> str:
        heading = f"Bootstrap of {self.n:,} replicates"
        return "\n".join([heading, self.params.to_string(), *self.notes])
