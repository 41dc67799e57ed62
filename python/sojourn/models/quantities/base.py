"""What the quantities need to know of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from sojourn._typing import Covariates, Floats, Label
from sojourn._typing import Initial as Initial
from sojourn.errors import ModelError, unknown
from sojourn.markov.dynamics import Dynamics

if TYPE_CHECKING:
    from sojourn.emissions.law import OutcomeLaw


Signal: TypeAlias = Literal["fresh", "held"]
"""Whether the outcome is drawn anew at each look, or on entering a state and then kept."""

Outcomes: TypeAlias = Collection[Any]
"""A set or a list of outcomes, or an interval as the tuple (low, high)."""


class QuantityBase(ABC):
    """A model, as far as its quantities are concerned."""

    @property
    @abstractmethod
    def states(self) -> tuple[Label, ...]:
        """The labels of the states, in order."""

    @property
    @abstractmethod
    def signal(self) -> Signal | None:
        """How the outcome behaves between looks; None for a chain that is seen directly."""

    @abstractmethod
    def _dynamics(self, covariates: Covariates | None, since: float) -> Dynamics:
        """The law of motion from the clock time `since`."""

    @abstractmethod
    def _start(self, initial: Initial, covariates: Covariates | None, since: float) -> Floats:
        """The law of the state now."""

    @abstractmethod
    def _outcome_laws(self, covariates: Covariates | None) -> Sequence[OutcomeLaw | None]:
        """The law of the outcome in each state; None where nothing is emitted."""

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
