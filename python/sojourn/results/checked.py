"""The methods by which a fit is checked against its data."""

from __future__ import annotations

from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sojourn.arguments import whole_number
from sojourn.checks.one_step import OneStep
from sojourn.checks.prevalence import prevalence
from sojourn.checks.residuals import residuals
from sojourn.checks.transitions import Bands, Counts, TransitionTest
from sojourn.errors import ModelError
from sojourn.likelihood.likelihood import Likelihood
from sojourn.randomness import Seed, as_rng
from sojourn.results.refits import Refitter, attempt_all, failure_notes, seeds_for, successes
from sojourn.results.refitted import Refitted

if TYPE_CHECKING:
    import pandas as pd


def _simulated_statistic(refitter: Refitter, bands: Bands, seed: int) -> float:
    panel, structure = refitter.simulated(seed), refitter.model.resolved()[0]
    steps = OneStep(Likelihood(structure, panel, decoding=True), refitter.refit(panel))
    return float(Counts.of(steps, bands).discrepancies.sum())


class Checked(Refitted):
    """A layer of `Fit`. Each method takes `data=`, the fitted panel, which a loaded fit lacks."""

    def _one_step(self, data: Any) -> OneStep:
        return OneStep(*self.model.bound(self.fitted_data(data), decoding=True))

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
            Since each subject's first look. By default eleven, until a tenth are still followed.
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
        return residuals(self._one_step(data), as_rng(seed))

    def transition_test(
        self,
        n: int = 199,
        *,
        groups: int = 3,
        seed: Seed = 0,
        executor: Executor | None = None,
        data: Any = None,
    ) -> TransitionTest:
        """Observed against expected moves between looks, with a p-value by simulation.

        A small p-value says that rates change over time, or depend on the time in a state or on
        something that the model lacks. For a hidden chain the states are the filtered laws.

        Parameters
        ----------
        n
            How many studies to simulate from the fit, and fit again.
        groups
            Into how many periods of follow-up, and lengths of gap, the intervals are divided.
        seed, executor
            As for `bootstrap`.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 1] * 30 + [0] * 30 + [1] * 30)
        >>> fit.transition_test(19).p_value
        0.05
        """
        steps = self._one_step(data)
        if self.record.has_sampling_weights:
            raise ModelError("With sampling weights the design of the study cannot be simulated.")
        bands = Bands.of(steps, whole_number(groups, "groups"))
        counts = Counts.of(steps, bands)
        task = partial(_simulated_statistic, self._refitter(data), bands)
        results = attempt_all(task, seeds_for(n, seed), "Simulating", executor)
        notes, statistic = failure_notes(results), float(counts.discrepancies.sum())
        simulated = np.array(successes(results))
        # Equal statistics differ by the tolerance of their fits.
        p_value = (1 + int((simulated >= statistic - 1e-3).sum())) / (1 + len(simulated))
        table = counts.to_frame(bands, steps.moves.states, steps.moves.step)
        failed = len(results) - len(simulated)
        return TransitionTest(table, statistic, p_value, simulated, failed, notes)

    def subject_logliks(self, data: Any = None) -> pd.Series[float]:
        """Each fitted subject's log-likelihood. For other subjects, use that of `model`.

        Examples
        --------
        >>> sj.DTMC(2).fit([[0, 0, 1], [1, 1]]).subject_logliks().round(3).tolist()
        [-1.386, 0.0]
        """
        return self.model.subject_logliks(self.fitted_data(data))
