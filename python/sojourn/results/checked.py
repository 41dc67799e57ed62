"""The methods by which a fit is checked against its data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, cast

from numpy.typing import ArrayLike

from sojourn._typing import Floats
from sojourn.checks.one_step import OneStep
from sojourn.checks.prevalence import prevalence
from sojourn.checks.residuals import residuals
from sojourn.likelihood.likelihood import Likelihood
from sojourn.randomness import Seed, generator

if TYPE_CHECKING:
    import pandas as pd

    from sojourn.results.fit import Fit


class Checked:
    """Part of `Fit`. Each method takes `data=`, the fitted panel, which a loaded fit lacks."""

    def _on(self, data: Any) -> tuple[Likelihood, Floats]:
        """The likelihood of the fitted data, and the estimates."""
        fit = cast("Fit", self)
        return fit.model.bound(fit.fitted_data(data))

    def _one_step(self, data: Any) -> OneStep:
        likelihood, values = self._on(data)
        return OneStep(Likelihood(likelihood.structure, likelihood.panel, decoding=True), values)

    def prevalence(
        self,
        times: ArrayLike | None = None,
        *,
        method: Literal["fair", "msm"] = "fair",
        data: Any = None,
    ) -> pd.DataFrame:
        """The `observed` and `expected` share of subjects in each state, and the number `at_risk`.

        The rows are indexed by time and state. A subject's state is the last one recorded, or for
        a hidden chain the filtered law at its last look.

        Parameters
        ----------
        times
            Since each subject's first look. By default eleven, over the longest follow-up.
        method
            With "fair", both columns allow for drop-out, for exactly timed deaths and for the
            delay until a change is seen, so they agree if the model is right. "msm" gives the
            table of R's msm, which keeps the dead but not the drop-outs, and so overstates deaths.

        Examples
        --------
        >>> fit = sj.DTMC({"well": ["ill"]}).fit([["well", "ill"], ["well", "well", "well", "ill"]])
        >>> fit.prevalence([2]).round(2).to_dict("list")
        {'observed': [0.5, 0.5], 'expected': [0.25, 0.75], 'at_risk': [1.0, 1.0]}
        """
        return prevalence(self._one_step(data), times, method)

    def residuals(self, *, seed: Seed = 0, data: Any = None) -> pd.DataFrame:
        """Pseudo-residuals, which under the model are standard Normal and independent over rows.

        Each is the Normal quantile of the outcome's place in its law given the earlier rows. There
        is a column for each outcome, and the rows are those of the input. A discrete outcome gets
        a random place within its own probability, from `seed`. Under continuous observation the
        residual is that of the time to the next move. It is NaN for a missed or censored look, for
        an exactly timed death, and for the first state of a chain seen directly.

        Examples
        --------
        >>> fit = sj.HMM(sj.DTMC(1), sj.Normal()).fit([1.0, 3.0, 1.0, 3.0])
        >>> fit.residuals()["y"].round(3).tolist()
        [-1.0, 1.0, -1.0, 1.0]
        """
        return residuals(self._one_step(data), generator(seed))
