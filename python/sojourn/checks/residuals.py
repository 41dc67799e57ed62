"""Forecast pseudo-residuals: each outcome's place in its predicted law, as a Normal quantile."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sojourn._scipy import special
from sojourn._typing import Floats, Ints
from sojourn.checks.one_step import OneStep, normalised
from sojourn.data.column import Column
from sojourn.data.values import label_order
from sojourn.emissions.base import Outcome
from sojourn.emissions.categorical import CategoricalOutcome
from sojourn.emissions.constant import ConstantOutcome
from sojourn.emissions.family import FamilyOutcome
from sojourn.emissions.multivariate import MultivariateOutcome
from sojourn.errors import ModelError
from sojourn.structure.structure import FIRST_OUTCOME

if TYPE_CHECKING:
    import pandas as pd

# Throughout, a split is [row, 3]: the chances of an outcome below, equal to and above the one seen.


def residuals(steps: OneStep, rng: np.random.Generator) -> pd.DataFrame:
    import pandas as pd

    panel, structure = steps.panel, steps.likelihood.structure
    if structure.held_signal:
        raise ModelError("A held signal has no residuals. Use prevalence or transition_test.")
    if structure.emissions is None:
        splits = {name: _of_states(steps) for name in panel.outcomes}
    else:
        columns = enumerate(structure.emissions.columns(panel))
        splits = {column.name: _of_outcomes(steps, k, column) for k, column in columns}
    scores = np.column_stack([_normal_scores(splits[name], rng) for name in panel.outcomes])
    return pd.DataFrame(panel.restore(scores, list(panel.outcomes)), columns=list(panel.outcomes))


def _normal_scores(splits: Floats, rng: np.random.Generator) -> Floats:
    below, equal, above = normalised(splits, np.nan).T
    share = rng.random(len(equal))
    below, above = below + share * equal, above + (1 - share) * equal
    # Each tail is accurate only from its own side.
    size: Floats = special().ndtri(np.maximum(np.minimum(below, above), 1e-300))
    return np.where(below < above, size, -size)


def _finite_split(chances: Floats, ranks: Floats | Ints, shown: Floats | Ints) -> Floats:
    """From each row's `chances` of the outcomes that have these `ranks`."""
    side = np.sign(ranks - shown[:, None])
    return np.column_stack([(chances * (side == sign)).sum(axis=1) for sign in (-1, 0, 1)])


def _of_states(steps: OneStep) -> Floats:
    """For a look, the place of the state; under continuous watch, that of the time to a move."""
    forced, rows = steps.likelihood.facts.forced, steps.followed
    splits = np.zeros((len(forced), 3))
    looks = rows[steps.snapshot[rows] & (forced[rows] >= 0)]
    order = np.arange(len(steps.moves.states))
    splits[looks] = _finite_split(steps.predicted[looks], order, forced[looks])

    rows = rows[steps.continuous[rows]]
    spans, moved = steps.gaps[rows], (steps.filtered[rows] * steps.filtered[rows - 1]).sum(1) < 0.5
    hazard = steps.timed_arrivals(rows, spans).sum(axis=1)
    if steps.moves.step is None:
        waited = longer = np.exp(-hazard)
    else:
        stay = 1 - hazard / np.maximum(spans, 1)
        waited, longer = stay ** np.maximum(spans - moved, 0), stay**spans
    # A wait that was cut short could have ended at any later time.
    longer = longer * moved
    splits[rows] = np.column_stack([1 - waited, waited - longer, longer])
    return splits


def _of_outcomes(steps: OneStep, index: int, column: Column) -> Floats:
    likelihood, panel, present = steps.likelihood, steps.panel, column.present()
    rows = np.flatnonzero(steps.snapshot if present is None else steps.snapshot & present)
    laws, splits = steps.predicted[rows], np.zeros((panel.n_rows, 3))
    if panel.evidence is not None:
        known = likelihood.facts.state_sets(panel.evidence.codes, panel.evidence.sets)
        laws = laws * known.sets[known.codes[rows]]
    for part, (outcome, _, own) in enumerate(likelihood.outcomes, FIRST_OUTCOME):
        if index in outcome.placement.columns:
            x = likelihood.covariates[part][0][rows] if outcome.design else None
            for k, state in enumerate(outcome.states):
                split = _in_state(outcome, steps.values[own], k, x, index, column, rows)
                splits[rows] += laws[:, state, None] * split
    return splits


def _in_state(
    outcome: Outcome,
    values: Floats,
    state: int,
    x: Floats | None,
    index: int,
    column: Column,
    rows: Ints,
) -> Floats:
    states = np.full(len(rows), state)
    if isinstance(outcome, CategoricalOutcome | ConstantOutcome):
        if isinstance(outcome, ConstantOutcome):
            own, chances = [outcome.value], np.ones((len(rows), 1))
        else:
            own, chances = list(outcome.categories), outcome.probabilities(values, states, x)
        if column.is_numeric and not any(isinstance(label, str) for label in own):
            return _finite_split(chances, np.array(own), column.numbers()[rows])
        codes, labels = column.coded()
        ordered = sorted({*map(str, own), *map(str, labels)}, key=label_order)
        rank = {label: k for k, label in enumerate(ordered)}
        ranks, shown = (np.array([rank[str(y)] for y in some]) for some in (own, labels))
        return _finite_split(chances, ranks, shown[codes[rows]])

    y = column.numbers()[rows]
    if isinstance(outcome, MultivariateOutcome):
        mean, cov = outcome.moments(values, state, x)
        k = outcome.placement.columns.index(index)
        z = (y - mean[..., k]) / cov[k, k] ** 0.5
        return np.column_stack([special().ndtr(z), np.zeros(len(z)), special().ndtr(-z)])
    assert isinstance(outcome, FamilyOutcome)
    law = outcome.distribution(values, states, x)
    if outcome.discrete:
        return np.column_stack([law.cdf(np.ceil(y) - 1), law.pmf(y), law.sf(y)])
    return np.column_stack([law.cdf(y), np.zeros(len(y)), law.sf(y)])
