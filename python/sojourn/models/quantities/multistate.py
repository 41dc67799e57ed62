"""Where the chain goes, how long it stays, and what that is worth."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import ByState, Covariates, Floats, Initial, Label
from sojourn.arguments import as_number
from sojourn.errors import ModelError, unknown
from sojourn.markov import embedding
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.elimination import off_diagonal
from sojourn.markov.labels import StateSet, amounts, members
from sojourn.markov.system import System
from sojourn.models.quantities.base import QuantityBase
from sojourn.states import position

GeneratorMethod: TypeAlias = Literal["logarithm", "euler"]
PerMove: TypeAlias = Mapping[tuple[Label, Label], float]


class MultistateQuantities(QuantityBase):
    """The quantities of the chain alone. `Quantities` describes their shared arguments."""

    def generator(
        self,
        *,
        method: GeneratorMethod | None = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The matrix of rates in force at the time `since`.

        For a `DTMC` with one-step matrix Q and step h it is log(Q)/h, the generator of the chain
        in continuous time that looks the same at each step. `method="euler"` gives (Q - I)/h,
        which is biased unless two jumps in a step are rare.

        Examples
        --------
        >>> sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}).generator()
        array([[-1.,  1.],
               [ 4., -4.]])
        """
        dynamics = self._dynamics(covariates, since)
        matrix = dynamics.matrices[int(dynamics.piece_at(0))]
        if dynamics.step is None:
            if method is not None:
                raise ModelError(f"method={method!r} is for a DTMC; a CTMC has its own generator.")
            return matrix.copy()
        if method == "euler":
            return embedding.euler(matrix, dynamics.step)
        if method not in (None, "logarithm"):
            raise ModelError(unknown("method", method, ["logarithm", "euler"]))
        rates = embedding.logarithm(matrix, dynamics.step)
        if not embedding.is_generator(rates):
            raise ModelError(
                "The logarithm of this transition matrix is not a valid generator. Fit a CTMC to "
                "the data, or find the nearest one with sojourn.generator_from_matrix."
            )
        return rates

    def transition_matrix(
        self,
        t: ArrayLike | None = None,
        *,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The chance of being in each state (column) after `t`, from each state (row).

        For a `DTMC`, `t` defaults to one step.

        Examples
        --------
        >>> sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}).transition_matrix(0.1).round(3)
        array([[0.921, 0.079],
               [0.315, 0.685]])
        """
        dynamics = self._dynamics(covariates, since)
        t = dynamics.step if t is None else t
        if t is None:
            raise ModelError("In continuous time, say over how long: transition_matrix(t).")
        return dynamics.transition_matrix(t)

    def stationary(
        self, *, initial: Initial = None, covariates: Covariates | None = None, since: float = 0.0
    ) -> Floats:
        """The long-run share of time in each state, under the rates after the last break.

        `initial` matters only if the chain has several closed sets of states.

        Examples
        --------
        >>> sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}).stationary()
        array([0.8, 0.2])
        """
        return self._long_run(self._dynamics(covariates, since), initial, covariates, since)

    def occupancy(
        self,
        t: ArrayLike,
        *,
        initial: Initial = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The chance of being in each state after `t`.

        Examples
        --------
        >>> sj.CTMC({"up": {"down": 1}}).occupancy([0, 1], initial="up").round(3)
        array([[1.   , 0.   ],
               [0.368, 0.632]])
        """
        start = self._start(initial, covariates, since)
        return self._dynamics(covariates, since).propagate(start, t)

    def mean_sojourn(self, *, covariates: Covariates | None = None, since: float = 0.0) -> Floats:
        """The expected time from now until each state is left; infinite if it absorbs.

        Examples
        --------
        >>> sj.CTMC({"new": {"worn": 0.5}, "worn": {"failed": 2}}).mean_sojourn()
        array([2. , 0.5, inf])
        """
        dynamics, start = _until_first_move(self._dynamics(covariates, since))
        return np.diagonal(dynamics.time_spent(start, np.inf)).copy()

    def next_state(self, *, covariates: Covariates | None = None, since: float = 0.0) -> Floats:
        """The chance that the next move from each state (row) is to each other (column).

        Examples
        --------
        >>> sj.CTMC({"well": {"ill": 3, "dead": 1}}).next_state()[0]
        array([0.  , 0.75, 0.25])
        """
        dynamics, start = _until_first_move(self._dynamics(covariates, since))
        return dynamics.propagate(start, np.inf)[:, len(start) :]

    def absorption(self, *, covariates: Covariates | None = None, since: float = 0.0) -> Floats:
        """The chance of ending for good in each state (column), from each state (row).

        Examples
        --------
        >>> sj.CTMC({"open": {"repaid": 9, "default": 1}}).absorption()[0]
        array([0. , 0.9, 0.1])
        """
        dynamics = self._dynamics(covariates, since)
        return np.where(dynamics.rates[-1].any(axis=1), 0.0, dynamics.transition_matrix(np.inf))

    def time_in_state(
        self,
        t: ArrayLike = math.inf,
        *,
        discount: float = 0.0,
        initial: Initial = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The expected time in each state up to `t`, discounted at a continuous rate.

        A step of a `DTMC` counts for the state in which it starts.

        Examples
        --------
        >>> sj.CTMC({"new": {"worn": 0.5}, "worn": {"failed": 2}}).time_in_state(initial="new")
        array([2. , 0.5, inf])
        """
        start = self._start(initial, covariates, since)
        return self._dynamics(covariates, since).time_spent(start, t, discount)

    def visits(
        self,
        t: ArrayLike = math.inf,
        *,
        discount: float = 0.0,
        initial: Initial = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The expected number of entries to each state up to `t`; the start is not one.

        Examples
        --------
        >>> sj.CTMC({"well": {"ill": 1}, "ill": {"well": 3, "dead": 1}}).visits(initial="well")
        array([3., 4., 1.])
        """
        dynamics = self._dynamics(covariates, since)
        entries = dynamics.discounted_rates(discount)
        return dynamics.accumulate(self._start(initial, covariates, since), t, entries, discount)

    def present_value(
        self,
        t: ArrayLike = math.inf,
        *,
        per_time: ByState | None = None,
        per_move: PerMove | None = None,
        discount: float = 0.0,
        initial: Initial = None,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The expected total of rewards or costs up to `t`, discounted at a continuous rate.

        Parameters
        ----------
        per_time
            What a unit of time in each state brings. A `DTMC` pays it at the start of a step.
        per_move
            What each move `(from, to)` brings. A `DTMC` pays it at the end of the step.

        Examples
        --------
        >>> pump = sj.CTMC({"up": {"down": 0.2}}, initial={"up": 1})
        >>> income, repair = {"up": 10}, {("up", "down"): -5}
        >>> print(pump.present_value(per_time=income, per_move=repair, discount=0.05).round(2))
        36.0
        """
        if per_time is None and per_move is None:
            raise ModelError("Say what is earned, with per_time=, per_move= or both.")
        flows = amounts(self.states, {} if per_time is None else per_time, "per_time")
        lumps = _amounts_on_moves(self.states, {} if per_move is None else per_move)
        dynamics = self._dynamics(covariates, since)
        moves = dynamics.discounted_rates(discount)
        rewards = [(flows + np.vecdot(rates, lumps))[:, None] for rates in moves]
        start = self._start(initial, covariates, since)
        return dynamics.accumulate(start, t, rewards, discount).squeeze(axis=-1)[()]

    def passage_probability(
        self,
        t: ArrayLike = math.inf,
        *,
        to: StateSet,
        covariates: Covariates | None = None,
        since: float = 0.0,
    ) -> Floats:
        """The chance of having been in any of the states `to` by `t`, from each state.

        Examples
        --------
        >>> sj.CTMC({"well": {"ill": 3, "dead": 1}}).passage_probability(to="ill")
        array([0.75, 1.  , 0.  ])
        """
        return self._passage(to, covariates, since).until_failure().unavailability(t)

    def passage_time(
        self, *, to: StateSet, covariates: Covariates | None = None, since: float = 0.0
    ) -> Floats:
        """The expected time to reach any of the states `to`, from each state.

        It is infinite from where they may never be reached.

        Examples
        --------
        >>> sj.CTMC({"new": {"worn": 0.5}, "worn": {"failed": 2}}).passage_time(to="worn")
        array([ 2.,  0., inf])
        """
        return self._passage(to, covariates, since).mean_time_to_failure()

    def _passage(self, to: StateSet, covariates: Covariates | None, since: float) -> System:
        elsewhere = ~members(self.states, to, "to")
        return System(self._dynamics(covariates, since), elsewhere, np.eye(len(elsewhere)))


def _until_first_move(dynamics: Dynamics) -> tuple[Dynamics, Floats]:
    """A chain in which each move leads to an absorbing copy of its target, and its starts."""
    size = len(dynamics.states)

    def moves(matrix: Floats) -> Floats:
        leaving = np.hstack([np.diag(np.diag(matrix)), off_diagonal(matrix)])
        return np.vstack([leaving, np.zeros_like(leaving)])

    return dynamics.rewired(2 * size, moves), np.eye(size, 2 * size)


def _amounts_on_moves(states: Sequence[Label], per_move: PerMove) -> Floats:
    """The amount for each move, as a matrix."""
    if not isinstance(per_move, Mapping):
        raise ModelError("Give per_move= as a dict, such as {('up', 'down'): 100}.")
    lumps = np.zeros((len(states), len(states)))
    for move, given in per_move.items():
        if not isinstance(move, tuple) or len(move) != 2 or move[0] == move[1] or given is None:
            raise ModelError(
                "per_move= maps pairs (from, to) of different states to amounts, but it has "
                f"{move!r}: {given}."
            )
        amount = as_number(given, f"per_move[{move!r}]")
        lumps[position(move[0], states), position(move[1], states)] = amount
    return lumps
