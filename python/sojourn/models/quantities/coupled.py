"""The state and its signal, taken together as one process."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sojourn import limits
from sojourn._typing import Covariates, Floats, Initial, Label, Signal
from sojourn.errors import ModelError
from sojourn.markov.coupling import redrawn, with_held_signal
from sojourn.markov.dynamics import Dynamics
from sojourn.models.quantities.base import Outcomes, QuantityBase
from sojourn.states import position


class CoupledQuantities(QuantityBase):
    """The quantities of the pair (state, outcome). `signal=` overrides the model's own kind."""

    def coupled_states(
        self, *, covariates: Covariates | None = None
    ) -> list[tuple[Label, Label | None]]:
        """The pairs (state, outcome), in the order of the coupled matrices.

        The outcome None stands for no emission.

        Examples
        --------
        >>> alarm = sj.Categorical(probs=[[0.9, 0.1], [0.2, 0.8]], categories=["off", "on"])
        >>> sj.HMM(sj.CTMC({1: {2: 1}, 2: {1: 4}}), alarm).coupled_states()
        [(1, 'off'), (1, 'on'), (2, 'off'), (2, 'on')]
        """
        outcomes, _ = self._emission_matrix(covariates)
        return [(state, outcome) for state in self.states for outcome in outcomes]

    def coupled_generator(
        self,
        *,
        signal: Signal | None = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The generator on `coupled_states`, for a held signal with finitely many outcomes.

        Examples
        --------
        >>> alarm = sj.Categorical(probs=[[0.9, 0.1], [0.2, 0.8]])
        >>> sj.HMM(sj.CTMC({1: {2: 1}, 2: {1: 4}}), alarm, signal="held").coupled_generator()[0]
        array([-1. ,  0. ,  0.2,  0.8])
        """
        dynamics = self._jumping_dynamics(signal, covariates, since)
        return with_held_signal(dynamics, self._emission_matrix(covariates)[1]).matrices[0]

    def apply_generator(
        self,
        f: Callable[[Label, Any], float],
        state: Label,
        outcome: Any,
        *,
        signal: Signal | None = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> float:
        """How fast the mean of `f(state, outcome)` changes, for a held signal of any kind.

        This is Σ_j a_ij (E[f(j, Y) | j] - f(i, y)), over the states j other than i.

        Examples
        --------
        >>> heat = sj.Normal(mean=[20, 50], sd=[1, 5])
        >>> model = sj.HMM(sj.CTMC({1: {2: 0.1}, 2: {1: 4}}), heat, signal="held")
        >>> round(model.apply_generator(lambda state, y: y, 1, 21.0), 6)
        2.9
        """
        dynamics = self._jumping_dynamics(signal, covariates, since)
        rates = dynamics.rates[0][position(state, self.states)]
        now, laws = f(state, outcome), self._outcome_laws(covariates)
        return float(
            sum(
                rate * ((f(to, None) if law is None else law.expect(partial(f, to))) - now)
                for to, rate, law in zip(self.states, rates, laws, strict=True)
                if rate > 0
            )
        )

    def coupled_transition_matrix(
        self,
        t: ArrayLike,
        *,
        within: Outcomes | None = None,
        signal: Signal | None = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The transition function on `coupled_states`.

        With `within`, a set of outcomes or an interval `(low, high)`, it is instead the chance of
        being in each state (column) with such an outcome, from each state (row). That form serves
        continuous outcomes too, and is the same for both kinds of signal.

        Examples
        --------
        >>> model = sj.HMM(sj.CTMC({1: {2: 1}, 2: {1: 4}}), sj.Normal(mean=[0, 9], sd=[1, 1]))
        >>> model.coupled_transition_matrix(0.1, within=(0, np.inf)).round(3)
        array([[0.461, 0.079],
               [0.157, 0.685]])
        """
        dynamics, kind = self._dynamics(covariates, since), self._signal_kind(signal)
        if within is not None:
            return dynamics.transition_matrix(t) * self._chance_of(within, covariates, silent=0.0)
        _, emission = self._emission_matrix(covariates)
        if kind == "held":
            return with_held_signal(dynamics, emission).transition_matrix(t)
        return redrawn(dynamics.transition_matrix(t), emission)

    def coupled_stationary(
        self,
        *,
        within: Outcomes | None = None,
        initial: Initial = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The long-run law on `coupled_states`, for either kind of signal.

        With `within`, it is the long-run chance of each state with an outcome in that set.

        Examples
        --------
        >>> alarm = sj.Categorical(probs=[[0.9, 0.1], [0.2, 0.8]])
        >>> sj.HMM(sj.CTMC({1: {2: 1}, 2: {1: 4}}), alarm).coupled_stationary()
        array([0.72, 0.08, 0.04, 0.16])
        """
        law = self._long_run(self._dynamics(covariates, since), initial, covariates, since)
        if within is not None:
            return law * self._chance_of(within, covariates, silent=0.0)
        return (law[:, None] * self._emission_matrix(covariates)[1]).ravel()

    def _emission_matrix(self, covariates: Covariates | None) -> tuple[list[Label | None], Floats]:
        """The outcomes, and the chance of each (column) in each state (row)."""
        self._signal_kind(None)
        rows: list[dict[Any, float]] = []
        for state, law in zip(self.states, self._outcome_laws(covariates), strict=True):
            chances: dict[Any, float] | None = {None: 1.0} if law is None else law.outcomes
            if chances is None:
                raise ModelError(
                    f"State {state!r} has infinitely many outcomes, so the pairs make no matrix. "
                    "Use within= for a set of outcomes, or apply_generator for the generator."
                )
            rows.append(chances)
        outcomes = list(dict.fromkeys(outcome for row in rows for outcome in row))
        limits.require_within(len(rows) * len(outcomes), limits.STATES, "coupled states")
        return outcomes, np.array([[row.get(outcome, 0.0) for outcome in outcomes] for row in rows])

    def _jumping_dynamics(
        self, signal: Signal | None, covariates: Covariates | None, since: float
    ) -> Dynamics:
        """The dynamics, provided that the pair (state, outcome) has a generator."""
        dynamics = self._dynamics(covariates, since)
        if self._signal_kind(signal) != "held":
            raise ModelError(
                'A fresh signal changes at every look and has no generator; give signal="held".'
            )
        if dynamics.step is not None:
            raise ModelError("A DTMC's pairs have no generator; use coupled_transition_matrix.")
        return dynamics
