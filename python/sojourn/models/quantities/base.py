"""What the quantities need to know of a model."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from sojourn._typing import Covariates, Floats, Initial, Signal
from sojourn.arguments import as_number
from sojourn.data.design import Design, variables_in
from sojourn.emissions.law import OutcomeLaw
from sojourn.errors import ModelError, listed, unknown
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.elimination import stationary_law
from sojourn.models.base import ModelBase, refuse_other_covariates, require_covariates
from sojourn.structure.initial import is_stationary, read_law
from sojourn.structure.structure import INITIAL, MOVES, Structure

Outcomes: TypeAlias = Collection[Any]
"""A set or a list of outcomes, or an interval as the tuple (low, high)."""


class QuantityBase(ModelBase):
    """A model's dynamics, start and outcomes at one value of each covariate."""

    def _predicting(self, covariates: Covariates | None) -> tuple[Structure, Floats]:
        covariates = covariate_values(covariates)
        if self._structure.needs_data and not covariates and self._structure.formulas:
            raise ModelError(
                f"Give covariates= for {listed(map(repr, self._structure.formulas))}, as a dict."
            )
        structure, values = self.resolved(covariates=covariates)
        refuse_other_covariates(structure, covariates)
        return structure, values

    def _dynamics(self, covariates: Covariates | None, since: float) -> Dynamics:
        """The law of motion from the clock time `since`."""
        structure, values = self._predicting(covariates)
        moves, own = structure.moves, structure.slices[MOVES]
        structure.require_values(values, own)
        since = as_number(since, "since")
        if math.isnan(since):
            raise ModelError("since must be a number, the reading of the time column now.")
        given = _required(moves.designs, covariates)
        x = np.concatenate([[], *(design.row(given) for design in moves.designs)])
        return moves.dynamics(values[own], x, since)

    def _start(self, initial: Initial, covariates: Covariates | None, since: float) -> Floats:
        """The law of the state now."""
        structure, values = self._predicting(covariates)
        law = structure.initial
        if is_stationary(initial, self.states) or (initial is None and law.stationary):
            return stationary_law(self._dynamics(covariates, since).matrices[0])
        if initial is not None:
            return read_law(initial, self.states)
        own = values[structure.slices[INITIAL]]
        stated = law.given or structure.fixed[structure.slices[INITIAL]].all()
        if law.estimated and not np.isnan(own).any():
            if stated or not law.rests_on_few:
                return law.law(own, _row(law.design, covariates))
            raise ModelError(
                "Say where to start with initial=, a state or a law: the fitted initial law rests "
                f"on just {law.learnt_from} sequence(s)."
            )
        if law.given is None:
            raise ModelError("Say where to start with initial=, a state or a law.")
        return np.array(law.given)

    def _outcome_laws(self, covariates: Covariates | None) -> Sequence[OutcomeLaw | None]:
        """The law of the outcome in each state; None where nothing is emitted."""
        structure, values = self._predicting(covariates)
        emissions, own = structure.emissions, values[structure.emission_slice]
        if emissions is None or len(emissions.names) > 1:
            raise ModelError("This needs a hidden model with exactly one outcome column.")
        structure.require_values(values, structure.emission_slice)
        laws: list[OutcomeLaw | None] = [None] * len(self.states)
        for outcome, part in zip(emissions.outcomes, emissions.slices, strict=True):
            x = _row(outcome.design, covariates)
            for k, state in enumerate(outcome.states):
                laws[state] = outcome.law(own[part], k, x)
        return laws

    def _long_run(
        self, dynamics: Dynamics, initial: Initial, covariates: Covariates | None, since: float
    ) -> Floats:
        """The long-run law. A start that was given is checked, even if it does not matter."""
        start = partial(self._start, initial, covariates, since)
        return dynamics.long_run(start) if initial is None else dynamics.propagate(start(), np.inf)

    def _signal_kind(self, signal: Signal | None) -> Signal:
        """The kind of signal that was asked for, or else the model's."""
        if self.signal is None:
            raise ModelError("This chain is seen directly and has no signal; use an HMM.")
        if signal not in (None, "fresh", "held"):
            raise ModelError(unknown("signal", signal, ["fresh", "held"]))
        return signal or self.signal

    def _chance_of(
        self, outcomes: Outcomes, covariates: Covariates | None, silent: float
    ) -> Floats:
        """G(i, outcomes) for each state i, and `silent` for a state that emits nothing."""
        self._signal_kind(None)
        laws = self._outcome_laws(covariates)
        if isinstance(outcomes, str) or not isinstance(outcomes, Collection):
            outcomes = [outcomes]
        finite = [law.outcomes for law in laws if law is not None]
        if not isinstance(outcomes, tuple) and None not in finite:
            known = dict.fromkeys(outcome for chances in finite for outcome in chances or ())
            for outcome in outcomes:
                if outcome not in known:
                    raise ModelError(unknown("outcome", outcome, known))
        chances = [silent if law is None else law.probability(outcomes) for law in laws]
        return np.clip(chances, 0.0, 1.0)


def covariate_values(given: Covariates | None) -> Covariates:
    """`covariates=` as a dict. A row of a pandas table serves too."""
    if given is None:
        return {}
    if not hasattr(given, "keys") or hasattr(given, "columns"):
        raise ModelError("Give covariates= as a dict with one value each, such as {'sex': 1}.")
    return dict(given)


def _required(designs: Iterable[Design], covariates: Covariates | None) -> Covariates:
    given = covariate_values(covariates)
    require_covariates(variables_in(designs), given)
    return given


def _row(design: Design | None, covariates: Covariates | None) -> Floats | None:
    return design.row(_required([design], covariates)) if design else None
