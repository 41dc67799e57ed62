"""Fits of the same data, with their likelihoods put on one footing.

A hidden model scores each subject's first outcome, but a chain seen directly takes it as given. So
beside a hidden model, such a chain is charged for a free law of its first states.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn._scipy import special
from sojourn._typing import Floats, Ints
from sojourn.checks.one_step import OneStep
from sojourn.errors import DataError, ModelError
from sojourn.results.fitted import Criteria, Fitted


class FirstStates(NamedTuple):
    """For each subject, the first state that was seen, or -1, and how many it stands for."""

    states: Ints
    counts: Floats

    @classmethod
    def of(cls, fit: Fitted, data: Any) -> FirstStates:
        steps = OneStep(*fit.model.bound(fit.fitted_data(data), decoding=True))
        subjects, rows = steps.first_sights
        states = np.full(steps.panel.n_subjects, -1)
        states[subjects] = steps.likelihood.facts.forced[rows]
        if (censored := rows[states[subjects] < 0]).size:
            raise DataError(
                "A chain seen directly can be compared with a hidden one only if first states are "
                f"known, but {steps.panel.describe_rows(censored)} is censored."
            )
        return cls(states, steps.weights[steps.panel.offsets[:-1]])

    def totals(self, counts: Floats | Ints) -> Floats:
        seen = self.states >= 0
        return np.bincount(self.states[seen], counts[seen]).astype(float)

    def held_out(self, part: Ints, imagined: float) -> Floats:
        """Each subject's log-chance of its first state, from all but `part` of the subjects."""
        totals = self.totals(self.counts - part) + imagined * (self.totals(self.counts) > 0)
        chances: Floats = np.append(totals / totals.sum(), 1.0)
        return np.log(chances[self.states])


class Footing(NamedTuple):
    criteria: Criteria
    first_states: FirstStates | None = None
    """Those for which the fit was charged."""


def on_one_footing(fits: Sequence[Fitted], data: Any) -> list[Footing]:
    """Refuses fits whose log-likelihoods are not of the same rows."""
    if any(fit.record.has_sampling_weights for fit in fits):
        raise ModelError("With sampling weights there is no true likelihood to compare.")
    if len({fit.fingerprint for fit in fits}) > 1:
        rows = ", ".join(f"{fit.record.n_rows:,}" for fit in fits)
        raise DataError(
            f"The fits were made on different rows ({rows} of them), or with different options "
            "for those rows. Fit every model to the same Panel."
        )
    any_hidden = any(fit.model.signal for fit in fits)
    return [
        _charged(fit, data) if any_hidden and not fit.model.signal else Footing(fit._criteria)
        for fit in fits
    ]


def _charged(fit: Fitted, data: Any) -> Footing:
    first = FirstStates.of(fit, data)
    totals = first.totals(first.counts)
    criteria = Criteria(
        fit.loglik + float(special().xlogy(totals, totals / totals.sum()).sum()),
        fit.n_params + int(np.count_nonzero(totals)) - 1,
        fit.record.n_observations + totals.sum(),
    )
    return Footing(criteria, first)
