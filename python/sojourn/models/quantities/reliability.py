"""Reliability, availability and the mean times of a system that fails and may be repaired."""

import math
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Covariates, Floats, Initial, Signal
from sojourn.arguments import as_number
from sojourn.data.grid import STEP_TOLERANCE
from sojourn.errors import ModelError, unknown
from sojourn.markov.coupling import with_fresh_signal, with_held_signal
from sojourn.markov.dynamics import as_times
from sojourn.markov.labels import StateSet, members
from sojourn.markov.system import System, ratio
from sojourn.models.quantities.base import Outcomes, QuantityBase


class Conditions(TypedDict, total=False):
    """What counts as working, and where the system starts; `reliability` describes each."""

    up: StateSet | None
    safe: Outcomes | None
    signal: Signal | None
    every: float | None
    initial: Initial
    covariates: Covariates | None
    since: float


class ReliabilityQuantities(QuantityBase):
    """The quantities of a system that works while its state is up and its signal is safe."""

    def reliability(self, t: ArrayLike, **conditions: Unpack[Conditions]) -> Floats:
        """The chance of working without a break from now until `t`.

        Parameters
        ----------
        up
            The states in which the system works. With `safe`, the default is all of them.
        safe
            The outcomes with which it works: a set or a list, or an interval `(low, high)`. The
            first outcome must be safe too. A state that emits nothing raises no alarm.
        signal
            "held" or "fresh", in place of the model's own. A fresh signal exists only at looks,
            so with `safe` it needs `every`.
        every
            Count only what inspections find, made now and then once in each `every`.
        initial, covariates, since
            The state or law now, the value of each covariate, and the clock time now.

        Examples
        --------
        >>> pump = sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}, initial={"up": 1})
        >>> pump.reliability([0.5, 1], up=["up"]).round(3)
        array([0.607, 0.368])
        >>> pump.reliability([0.5, 1], up=["up"], every=0.5).round(3)
        array([0.816, 0.667])
        """
        return self._system(conditions).until_failure().availability(_last_look(t, conditions))

    def failure_probability(self, t: ArrayLike, **conditions: Unpack[Conditions]) -> Floats:
        """1 - `reliability`, with the same arguments, in full precision however small it is.

        Examples
        --------
        >>> valve = sj.CTMC({"up": {"down": 1e-20}}, initial={"up": 1})
        >>> print(f"{valve.failure_probability(3, up='up'):.3g}")
        3e-20
        """
        return self._system(conditions).until_failure().unavailability(_last_look(t, conditions))

    def failure_rate(self, t: ArrayLike, **conditions: Unpack[Conditions]) -> Floats:
        """The hazard of the first failure at `t`, with the arguments of `reliability`.

        In discrete time it is the chance of failing in the next step, over the step's length.
        It is NaN where the reliability is 0.

        Examples
        --------
        >>> wear = sj.CTMC({"new": {"worn": 1}, "worn": {"failed": 1}}, initial={"new": 1})
        >>> wear.failure_rate([0, 1, 3], up=["new", "worn"])
        array([0.  , 0.5 , 0.75])
        """
        return self._system(conditions).failure_rate(_last_look(t, conditions))

    def mttf(self, **conditions: Unpack[Conditions]) -> Floats:
        """The mean time to the first failure, with the arguments of `reliability`.

        It is infinite if the system may never fail.

        Examples
        --------
        >>> wear = sj.CTMC({"new": {"worn": 0.5}, "worn": {"failed": 2}}, initial={"new": 1})
        >>> print(wear.mttf(up=["new", "worn"]))
        2.5
        """
        return self._system(conditions).mean_time_to_failure()

    def availability(self, t: ArrayLike, **conditions: Unpack[Conditions]) -> Floats:
        """The chance of working at `t`, whatever came before, with the arguments of `reliability`.

        It is the same for a fresh signal and a held one.

        Examples
        --------
        >>> pump = sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}, initial={"up": 1})
        >>> pump.availability([0, 0.5, np.inf], up=["up"]).round(3)
        array([1.   , 0.816, 0.8  ])
        """
        system = self._system(conditions, pointwise=True)
        return system.availability(_last_look(t, conditions))

    def interval_availability(self, t: ArrayLike, **conditions: Unpack[Conditions]) -> Floats:
        """The expected share of the time up to `t` spent working; see `reliability`.

        Examples
        --------
        >>> pump = sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}, initial={"up": 1})
        >>> pump.interval_availability([0, 0.5, np.inf], up=["up"]).round(3)
        array([1.   , 0.873, 0.8  ])
        """
        system, times = self._system(conditions, pointwise=True), as_times(t)
        looked = _last_look(times, conditions)
        now = system.availability(looked)
        with np.errstate(invalid="ignore"):
            working = system.time_up(looked) + (times - looked) * now
        return np.where((times > 0) & (times < math.inf), ratio(working, times), now)[()]

    def steady_availability(self, **conditions: Unpack[Conditions]) -> Floats:
        """The long-run share of time spent working, with the arguments of `reliability`.

        Examples
        --------
        >>> pump = sj.CTMC({"up": {"down": 1}, "down": {"up": 4}})
        >>> print(pump.steady_availability(up=["up"]).round(3))
        0.8
        """
        return self._system(conditions, pointwise=True, settled=True).availability(math.inf)

    def failure_frequency(
        self, t: ArrayLike = math.inf, **conditions: Unpack[Conditions]
    ) -> Floats:
        """The expected failures, first or not, in a unit of time at `t`; see `reliability`.

        Examples
        --------
        >>> pump = sj.CTMC({"up": {"down": 1}, "down": {"up": 4}})
        >>> print(pump.failure_frequency(up=["up"]).round(3))
        0.8
        """
        times = _last_look(t, conditions)
        return self._system(conditions, settled=np.isinf(times).all()).failure_frequency(times)[()]

    def mttr(self, **conditions: Unpack[Conditions]) -> Floats:
        """The mean length of an outage in the long run, with the arguments of `reliability`.

        It is infinite if the system ends down for good, and NaN if it ends up for good.

        Examples
        --------
        >>> print(sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}).mttr(up=["up"]).round(3))
        0.25
        """
        return self._system(conditions, settled=True).mean_time_to_repair()

    def mtbf(self, **conditions: Unpack[Conditions]) -> Floats:
        """The long-run mean time from one failure to the next, the outage included.

        It takes the arguments of `reliability`. The mean time up is `mtbf` less `mttr`.

        Examples
        --------
        >>> print(sj.CTMC({"up": {"down": 1}, "down": {"up": 4}}).mtbf(up=["up"]).round(3))
        1.25
        """
        return self._system(conditions, settled=True).mean_time_between_failures()

    def _system(
        self, conditions: Conditions, *, pointwise: bool = False, settled: bool | np.bool_ = False
    ) -> System:
        """The chain on which working is a matter of the state alone.

        With `safe`, its states are pairs of a state and whether the signal is safe. A `pointwise`
        quantity is the same for both kinds of signal, and a `settled` one concerns the long run.
        """
        for name in conditions.keys() - Conditions.__optional_keys__:
            raise TypeError(unknown("argument", name, Conditions.__annotations__))
        up, safe, every = conditions.get("up"), conditions.get("safe"), _every(conditions)
        initial, covariates = conditions.get("initial"), conditions.get("covariates")
        if up is None and safe is None:
            raise ModelError("Say which states work, with up=[...].")
        working = members(self.states, self.states if up is None else up, "up")
        since = conditions.get("since", 0.0)
        dynamics = self._dynamics(covariates, since)
        if settled:
            start = self._long_run(dynamics, initial, covariates, since)
            dynamics = dynamics.after(max(dynamics.breaks, default=0.0))
        else:
            start = self._start(initial, covariates, since)

        asked = conditions.get("signal")
        signal = None if safe is None and asked is None else self._signal_kind(asked)
        if safe is None:
            return System(dynamics if every is None else dynamics.inspected(every), working, start)

        chance = self._chance_of(safe, covariates, silent=1.0)
        verdicts = np.column_stack([chance, 1 - chance])
        if signal == "held" or pointwise:
            pairs = with_held_signal(dynamics, verdicts)
            pairs = pairs if every is None else pairs.inspected(every)
        elif every is not None:
            pairs = with_fresh_signal(dynamics.inspected(every), verdicts)
        else:
            raise ModelError(
                "safe= depends on how the signal behaves between looks, and this model draws it "
                'afresh at each. Give every=h for inspections h apart, or signal="held" for a '
                "signal that changes only when the state does."
            )
        up_and_safe = np.outer(working, [True, False]).ravel()
        return System(pairs, up_and_safe, (start[:, None] * verdicts).ravel())


def _every(conditions: Conditions) -> float | None:
    if conditions.get("every") is None:
        return None
    every = as_number(conditions["every"], "every")
    if every <= 0:
        raise ModelError(f"every must be a positive time between inspections; it is {every:g}.")
    return every


def _last_look(t: ArrayLike, conditions: Conditions) -> Floats:
    """The time of the last inspection up to each time."""
    times, every = as_times(t), _every(conditions)
    return times if every is None else np.floor(times / every + STEP_TOLERANCE) * every
