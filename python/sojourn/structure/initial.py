"""The law of the state at a subject's first row."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn import logit
from sojourn._typing import Floats, Ints, Label
from sojourn.arguments import as_number
from sojourn.data.design import Design, column_names
from sojourn.errors import ModelError
from sojourn.parameters import Parameter, effects_on, require_laws
from sojourn.states import by_state, find

_MANY_SUBJECTS = 5


def is_stationary(given: Any, states: tuple[Label, ...]) -> bool:
    return isinstance(given, str) and given == "stationary" and given not in states


def read_law(given: Any, states: tuple[Label, ...]) -> Floats:
    """From one state, a dict in which the other states have 0, or a list."""
    if isinstance(given, str) or not np.iterable(given):
        given = {given: 1.0}
    entries = by_state(given, states, "initial=")
    named = zip(entries, states, strict=True)
    law = np.array([as_number(0 if p is None else p, f"initial[{state}]") for p, state in named])
    require_laws(law[None], ["The initial law"])
    normalised: Floats = law / law.sum()
    return normalised


@dataclass(frozen=True, eq=False)
class InitialLaw:
    """Values: the probability of each possible state, then the effects on all but the first."""

    states: tuple[Label, ...]
    given: tuple[float, ...] | None = None
    stationary: bool = False
    estimated: bool = False
    """False for a chain seen directly, whose likelihood is conditional on the first state."""
    formula: str | None = None
    design: Design | None = None
    learnt_from: int = 0
    """The number of subjects from which it was estimated."""

    @classmethod
    def of(cls, given: Any, states: tuple[Label, ...]) -> InitialLaw:
        if given is None or is_stationary(given, states):
            return cls(states, stationary=given is not None)
        if (
            isinstance(given, str)
            and given.lstrip().startswith("~")
            and find(given, states) is None
        ):
            raise ModelError("For covariates on the initial law, use HMM(initial_covariates=...).")
        return cls(states, tuple(read_law(given, states).tolist()))

    @property
    def needs_data(self) -> bool:
        return self.formula is not None and self.design is None

    @property
    def rests_on_few(self) -> bool:
        """Whether it says only where the fitted subjects began, and not where others will."""
        return 0 < self.learnt_from < _MANY_SUBJECTS

    @cached_property
    def possible(self) -> Ints:
        return np.arange(len(self.states)) if self.given is None else np.flatnonzero(self.given)

    @cached_property
    def parameters(self) -> list[Parameter]:
        if self.stationary or not self.estimated:
            return []
        given = self.given or (math.nan,) * len(self.states)
        own = [
            Parameter(
                f"initial[{self.states[k]}]",
                "logit",
                given[k],
                ("initial",),
                (k,),
                "initial",
                "initial",
            )
            for k in self.possible.tolist()
        ]
        columns = list(enumerate(column_names(self.design)))
        return own + [effect for p in own[1:] for effect in effects_on(p, columns, p.name)]

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        """The baseline, and the effects [state, covariate]."""
        size, width = len(self.possible), len(column_names(self.design))
        return values[:size], values[size:].reshape(size - 1, width)

    def law(self, values: Floats, x: Floats | None = None) -> Floats:
        """The law at covariates equal to 0, or at each row of `x`."""
        if x is None and len(values) == len(self.states) == len(self.possible):
            return values
        baseline, effects = self.split(values)
        some = baseline if x is None else np.exp(logit.log_probabilities(baseline, effects, 0, x))
        law = np.zeros((*some.shape[:-1], len(self.states)))
        law[..., self.possible] = some
        return law
