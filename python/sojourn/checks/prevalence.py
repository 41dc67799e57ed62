"""The share of subjects in each state over time, as observed and as the model expects."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Floats, Ints
from sojourn.checks.one_step import OneStep, normalised
from sojourn.data.grid import STEP_TOLERANCE
from sojourn.emissions.categorical import CategoricalOutcome
from sojourn.errors import DataError, ModelError, unknown
from sojourn.markov.dynamics import as_times
from sojourn.structure.structure import INITIAL
from sojourn.tasks import progress

if TYPE_CHECKING:
    import pandas as pd

_USUAL_TIMES = 11
_FEW_LEFT = 0.1
_UPDATES = 60
"""How often, besides the times asked for, the subjects at risk are counted again."""


class _Shares(NamedTuple):
    observed: Floats
    """[time, state], as is `expected`."""
    expected: Floats
    at_risk: Floats


class _Cohort:
    """The subjects that were ever seen, each on a clock that starts at its first seen row."""

    def __init__(self, steps: OneStep) -> None:
        self.steps, (self.subjects, self.firsts) = steps, steps.first_sights
        self.lasts = steps.latest[steps.panel.offsets[self.subjects + 1] - 1]
        self.weights = steps.weights[self.firsts]
        self.follow_up = steps.elapsed[self.lasts]
        # Times that differ from a row's only by the rounding of a subtraction count as equal.
        self.slack = 4 * float(np.spacing(np.abs(steps.panel.times).max())) * (not steps.moves.step)

    @property
    def usual_end(self) -> float:
        """Later than this, the few subjects that are left make the shares mostly noise."""
        order = np.argsort(-self.follow_up)
        left = np.cumsum(self.weights[order] * (self.follow_up[order] > 0))
        return float(self.follow_up[order[np.searchsorted(left, _FEW_LEFT * left[-1])]])

    def rows_at(self, span: float, since: Ints) -> Ints:
        """Each subject's last row up to `span`, by bisection from the rows `since`."""
        low, high = since, self.lasts
        while (low < high).any():
            middle = (low + high + 1) // 2
            reached = self.steps.elapsed[middle] <= span + self.slack
            low, high = np.where(reached, middle, low), np.where(reached, high, middle - 1)
        return low


def prevalence(steps: OneStep, times: ArrayLike | None, method: str) -> pd.DataFrame:
    import pandas as pd

    methods = {"fair": _fair, "msm": _as_msm}
    if method not in methods:
        raise ModelError(unknown("method", method, methods))
    cohort, step = _Cohort(steps), steps.moves.step
    if times is None:
        spans = np.linspace(0, cohort.usual_end, _USUAL_TIMES)
        times = np.unique(np.rint(spans) * step if step else spans)
    times = np.ravel(as_times(times, "times"))
    if not len(times) or np.isinf(times).any():
        raise ModelError("times must hold one or more finite times.")
    spans = np.floor(times / step + STEP_TOLERANCE) if step else times
    distinct, places = np.unique(spans, return_inverse=True)
    observed, expected, at_risk = (part[places] for part in methods[method](cohort, distinct))
    states = steps.moves.states
    columns = {
        "observed": observed.ravel(),
        "expected": expected.ravel(),
        "at_risk": at_risk.repeat(len(states)),
    }
    index = pd.MultiIndex.from_product([times.tolist(), list(states)], names=["time", "state"])
    return pd.DataFrame(columns, index)


def _fair(cohort: _Cohort, spans: Floats) -> _Shares:
    """The Aalen-Johansen estimator of the last recorded state, applied once to the changes that
    were recorded and once to those that the model expected of the same subjects and looks."""
    steps, longest = cohort.steps, cohort.follow_up.max()
    recorded = steps.filtered[steps.latest]
    grid = np.linspace(0, min(spans[-1], longest), _UPDATES + 1)
    edges = np.union1d(np.rint(grid) if steps.moves.step else grid, spans)

    def timed_change(rows: Ints, parts: Floats) -> Floats:
        arrivals = steps.timed_arrivals(rows, parts)
        change: Floats = arrivals - arrivals.sum(axis=1, keepdims=True) * recorded[rows - 1]
        return change

    rows, changes = steps.followed, np.zeros(recorded.shape)
    changes[rows] = timed_change(rows, steps.gaps[rows])
    looks = rows[(steps.snapshot & steps.seen)[rows]]
    changes[looks] += steps.predicted[looks] - recorded[looks - 1]
    totals = changes.cumsum(axis=0)

    rows = cohort.firsts
    before = recorded[rows], totals[rows]
    shares = [normalised(cohort.weights @ recorded[rows])] * 2
    found = []
    for edge in progress(edges, "Prevalence", len(edges)):
        origins = before[0] * (cohort.weights * (rows < cohort.lasts))[:, None]
        rows = cohort.rows_at(edge, rows)
        now, staying = (recorded[rows], totals[rows]), rows < cohort.lasts
        parts = np.maximum(edge - steps.elapsed[rows[staying]], 0.0)
        now[1][staying] += timed_change(rows[staying] + 1, parts)
        means = normalised(origins.T)
        shares = [
            normalised(np.maximum(share + share @ (means @ (new - old)), 0.0))
            for share, new, old in zip(shares, now, before, strict=True)
        ]
        found.append(shares)
        before = now

    observed, expected = np.array(found)[np.searchsorted(edges, spans)].transpose(1, 0, 2)
    unseen = spans > longest + cohort.slack
    observed[unseen] = expected[unseen] = np.nan
    at_risk = [cohort.weights @ (cohort.follow_up + cohort.slack >= span) for span in spans]
    return _Shares(observed, expected, np.array(at_risk))


def _as_msm(cohort: _Cohort, spans: Floats) -> _Shares:
    """The last recorded states of those still followed or dead, against their laws from time 0."""
    steps, likelihood = cohort.steps, cohort.steps.likelihood
    states, errors = _shown_states(steps)
    recorded = np.eye(len(errors))[states]
    start = recorded[cohort.firsts]
    if likelihood.structure.emissions is not None:
        initial = steps.values[likelihood.structure.slices[INITIAL]]
        common, own = likelihood.first_row.laws(steps.chain, initial)
        start = np.broadcast_to(common, start.shape) if own is None else own[cohort.subjects]
    dead = steps.moves.absorbing()[states[cohort.lasts]]
    moving = cohort.firsts < cohort.lasts
    found = []
    for span in spans:
        weights = cohort.weights * (dead | (cohort.follow_up + cohort.slack >= span))
        laws, seconds = start.copy(), cohort.firsts[moving] + 1
        laws[moving] = steps.advance(start[moving], seconds, np.full(len(seconds), span))
        counts = weights @ recorded[cohort.rows_at(span, cohort.firsts)], weights @ laws @ errors
        found.append((*(normalised(count, np.nan) for count in counts), weights.sum()))
    return _Shares(*map(np.array, zip(*found, strict=True)))


def _shown_states(steps: OneStep) -> tuple[Ints, Floats]:
    """The state that each row is taken to show, and the chance [true, shown] of showing it."""
    likelihood, everywhere = steps.likelihood, np.arange(steps.panel.n_rows)
    states, errors = likelihood.decode(steps.values, "viterbi"), np.eye(len(steps.moves.states))
    for outcome, columns, own in likelihood.outcomes[:1]:
        apparent = outcome.apparent_states(columns, everywhere)
        if apparent is not None and isinstance(outcome, CategoricalOutcome):
            if outcome.design:
                raise DataError("method='msm' does not take covariates on the misclassification.")
            states = np.where(apparent < 0, states, apparent)
            errors[list(outcome.states)] = outcome.table(steps.values[own])
    return states[steps.latest], errors
