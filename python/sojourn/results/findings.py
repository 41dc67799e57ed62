"""All that a fit takes from its data: computed when first needed, or read from a file."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, TypeAlias

from sojourn._typing import Floats
from sojourn.data.calendar import Calendar
from sojourn.data.design import variables_in
from sojourn.data.panel import NEEDS_MEMORY, Panel
from sojourn.errors import DataError, ModelError, listed
from sojourn.fitting.dead_ends import degenerate_states
from sojourn.fitting.options import Options
from sojourn.fitting.penalty import penalised
from sojourn.fitting.search import Optimum
from sojourn.likelihood.objective import Objective
from sojourn.likelihood.record import DataRecord, Looks
from sojourn.models.model import Model
from sojourn.results import diagnosis
from sojourn.results.uncertainty import Uncertainty, measure


class Search(NamedTuple):
    """How a fit was asked for, and how its search went."""

    options: Options
    sandwich: bool
    converged: bool
    n_iter: int
    n_starts: int
    n_reached: int


class Computed:
    """Findings that still have their data. Making them costs next to nothing."""

    def __init__(
        self,
        given: Model,
        likelihood: Objective,
        optimum: Optimum,
        options: Options,
        sandwich: bool,
    ) -> None:
        self._given, self._likelihood, self._optimum = given, likelihood, optimum
        self.values, _, n_iter, converged = optimum.run
        options = replace(options, executor=None) if options.executor else options
        self.search = Search(
            options, sandwich, converged, n_iter, optimum.n_starts, optimum.n_reached
        )

    @cached_property
    def model(self) -> Model:
        structure = self._likelihood.structure
        if structure.initial.parameters:
            initial = replace(structure.initial, learnt_from=math.ceil(self._likelihood.n_subjects))
            structure = replace(structure, initial=initial)
        model = self._given.at(structure, self.values)
        covariates = variables_in(structure.designs)
        panel = self._likelihood.local.panel
        model._calendar = Calendar.of(panel, bool(structure.moves.breaks), covariates)
        return model

    @property
    def panel(self) -> Panel:
        if self._likelihood.local is not self._likelihood:
            raise DataError(NEEDS_MEMORY)
        return self._likelihood.local.panel

    @cached_property
    def loglik(self) -> float:
        known, likelihood = self._optimum.run.loglik, self._likelihood
        return (likelihood.loglik(self.values) if known is None else known) * likelihood.weight_unit

    @cached_property
    def record(self) -> DataRecord:
        return self._likelihood.record

    @cached_property
    def looks(self) -> Looks:
        return self._likelihood.looks()

    @cached_property
    def fingerprint(self) -> str:
        return self._likelihood.fingerprint()

    @property
    def rivals(self) -> list[tuple[float, Floats]]:
        unit = self._likelihood.weight_unit
        return [(run.height * unit, run.values) for run in self._optimum.rivals]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        complete = self._optimum.closed_form
        objective = penalised(self._likelihood, self.search.options.penalty)
        return measure(objective, self.values, self.search.sandwich, complete)

    @cached_property
    def urgent_notes(self) -> list[str]:
        """The part of the diagnosis that needs no covariance."""
        notes, search = [], self.search
        if not search.converged:
            notes.append(
                f"The fit did not converge in {search.n_iter} iterations. Raise max_iter, or "
                "continue with fit.model.fit(data)."
                if search.n_iter >= search.options.max_iter
                else "The fit did not converge: it stopped at the edge of the values that the "
                "model allows. Try other starting values, or a simpler model."
            )
        if collapsed := degenerate_states(self._likelihood, self.values):
            labels = self._likelihood.structure.moves.states
            notes.append(diagnosis.collapse_advice([labels[k] for k in collapsed]))
        if unseen := self._states_without_steps():
            notes.append(
                f"No step from the state {listed(unseen)} was seen, so its moves have no estimate."
            )
        return notes

    def _states_without_steps(self) -> list[str]:
        counts = self._likelihood.transition_counts() if self._optimum.closed_form else None
        if counts is None:
            return []
        moves = self._likelihood.structure.moves
        unseen = ~counts.any(axis=1) & ~moves.absorbing()
        return [repr(label) for label in compress(moves.states, unseen)]

    @cached_property
    def diagnosis(self) -> tuple[str, ...]:
        structure, labels = self._likelihood.structure, self.model.states
        states = {k: labels[p.states[0]] for k, p in enumerate(structure.parameters) if p.states}
        notes = self.urgent_notes + diagnosis.advice(
            self.uncertainty.flatness, list(structure.places), states
        )
        notes += [
            f"A different optimum is nearly as good, with log-likelihood {loglik:.3f}; "
            "see fit.rivals."
            for loglik, _ in self.rivals
        ]
        return tuple(dict.fromkeys(notes))


@dataclass(frozen=True, eq=False)
class Recorded:
    """Findings without their data."""

    model: Model
    values: Floats
    search: Search
    loglik: float
    record: DataRecord
    looks: Looks
    fingerprint: str
    rivals: list[tuple[float, Floats]]
    diagnosis: tuple[str, ...]
    measured: Uncertainty | None

    @property
    def panel(self) -> Panel:
        raise DataError(
            "This fit was loaded from a file, which holds no data. Pass the Panel that was "
            "fitted as data=."
        )

    @property
    def uncertainty(self) -> Uncertainty:
        if self.measured is None:
            raise ModelError("This fit has too many free parameters for standard errors.")
        return self.measured


Findings: TypeAlias = Computed | Recorded
