"""Profile-likelihood limits for any function of the parameters.

Maximising the likelihood, less a quadratic that draws the function towards a target, lands exactly
on the profile and gives its slope there. Newton's method then moves the target until the profile
has fallen by the critical amount. So no parameter has to be solved for, and the ordinary optimiser
deals with constraints and boundaries.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Bools, Floats, Scale
from sojourn.errors import ModelError
from sojourn.fitting.dead_ends import degenerate_states
from sojourn.fitting.options import Options
from sojourn.fitting.penalty import penalised, with_term
from sojourn.fitting.quasi_newton import climb
from sojourn.fitting.runs import Run
from sojourn.likelihood.likelihood import Likelihood
from sojourn.likelihood.objective import Score
from sojourn.models.model import Model
from sojourn.results.refits import NUDGE, TOLERANCE, attempt_all, off_the_boundary, successes
from sojourn.results.uncertainty import Uncertainty, measure
from sojourn.scales import link
from sojourn.structure.structure import Structure
from sojourn.tasks import run_all

_PULL = 4.0
"""The curvature of the quadratic, as a multiple of the profile's own near its top."""
_STIFFER = 16.0
_STIFFEST = 1e4
_STEP = 1e-6
_CLOSE = 3e-3
"""How near the root of the deviance must be to its goal for one last Newton step to do."""
_SEARCHES = 60
_LEVELLED = 1e-4
"""A profile that falls by less than this while the target doubles has levelled off."""
_FAR = 25.0
"""On a log or logit scale, as good as infinite."""
_HIGHER = 0.01


class Limits(NamedTuple):
    """For the flattened elements."""

    lower: Floats
    upper: Floats
    notes: tuple[str, ...]


class _Limit(NamedTuple):
    value: float
    """NaN if the search failed."""
    gain: float = 0.0
    """How far above the fit's own the best log-likelihood on the way was."""


class _End(NamedTuple):
    """One limit to find: that of an element, on the `side` -1 or 1."""

    element: int
    side: int
    scale: Scale
    error: float
    """A rough standard error of the element at the start."""
    inputs: Bools
    """The free parameters on which the element may depend."""


class _Point(NamedTuple):
    """Positions count rough standard errors outwards from the start."""

    target: float
    position: float
    drop: float
    values: Floats

    def stiffened(self) -> _Point:
        """With the target that draws a stiffer quadratic to the same place."""
        return self._replace(target=self.position + (self.target - self.position) / _STIFFER)


@dataclass(frozen=True, eq=False)
class _Profile:
    model: Model
    f: Callable[[Any], Any]
    likelihood: Likelihood
    penalty: float
    start: Floats
    goal: float
    """The root of the deviance at a limit."""

    def at(self, values: Floats) -> Floats:
        model = self.model.at(self.likelihood.structure, values)
        return np.asarray(self.f(model), dtype=float).ravel()

    def limit(self, end: _End) -> _Limit:
        search = _Search(self, end)
        return _Limit(search.run(), search.gain)


class _Search:
    def __init__(self, profile: _Profile, end: _End) -> None:
        self.profile, self.end, self.link = profile, end, link(end.scale)
        self.objective = penalised(profile.likelihood, profile.penalty)
        self.top, self.gain = self.objective.loglik(profile.model.resolved()[1]), 0.0
        self.pull, first = _PULL, profile.at(profile.start)[end.element]
        # A negative value, such as the diagonal of a generator, mirrors its magnitude.
        self.sign = -1.0 if end.scale == "log" and first < 0 else 1.0
        self.origin = float(self.link.forward(self.sign * first))
        self.unit = self.sign * end.side * end.error / float(self.link.slope(self.sign * first))

    def position(self, values: Floats) -> float:
        try:
            value = self.profile.at(values)[self.end.element]
        except ModelError:
            return math.nan
        with np.errstate(all="ignore"):
            return (float(self.link.forward(self.sign * value)) - self.origin) / self.unit

    def is_far(self, position: float) -> bool:
        return self.end.scale != "linear" and position * abs(self.unit) > _FAR

    def value(self, position: float) -> float:
        position = math.inf if self.is_far(position) else position
        with np.errstate(over="ignore"):
            return self.sign * float(
                self.link.inverse(np.array(self.origin + self.unit * position))
            )

    @cached_property
    def _widths(self) -> Floats:
        """1, or for an effect the root mean square of its covariate."""
        widths = np.ones(len(self.profile.start))
        for part, _, effects, columns in self.objective.structure.regressions:
            widths[list(effects)] = (
                self.objective.moments[part].diagonal()[1:][list(columns)] ** 0.5
            )
        return np.where(widths > 0, widths, 1.0)

    def _attraction(self, target: float) -> Callable[[Floats], Score]:
        structure = self.objective.structure
        law_of = {int(k): law for law in structure.laws for k in law}
        plain = np.array([not parameter.effect for parameter in structure.parameters])

        def term(values: Floats) -> Score:
            here, scales = self.position(values), np.ones(len(values))
            if not math.isfinite(here):
                return Score(-math.inf, scales, scales)
            for scale, chosen in structure.on_scale.items():
                scales[chosen] = link(scale).slope(values[chosen])
            scales[list(law_of)] = values[list(law_of)]
            steps, slopes = _STEP * scales * structure.units(values) / self._widths, 0 * values
            for k in np.flatnonzero(self.end.inputs & (steps > 0)).tolist():
                moved = values.copy()
                moved[k] += max(steps[k], 1e3 * np.spacing(abs(values[k])))
                step = moved[k] - values[k]
                if k in law_of:
                    moved[law_of[k]] /= 1 + step
                slopes[k] = (self.position(moved) - here) / step
            force, slopes = self.pull * (target - here), np.nan_to_num(slopes, posinf=0, neginf=0)
            information = self.pull * plain * (slopes * scales) ** 2
            return Score(-force * (target - here) / 2, force * slopes, information)

        return term

    def towards(self, target: float, start: Floats) -> _Point:
        drawn = with_term(self.objective, self._attraction(target))
        values = climb(drawn, Run(start), Options.max_iter, TOLERANCE).values
        drop = self.top - self.objective.loglik(values)
        if not degenerate_states(self.objective, values):
            self.gain = max(self.gain, -drop)
        return _Point(target, self.position(values), drop, values)

    def run(self) -> float:
        goal = self.profile.goal
        inside, outside = _Point(-math.inf, 0.0, 0.0, self.profile.start), None
        target = goal * (1 + 1 / _PULL)
        for _ in range(_SEARCHES):
            point = self.towards(target, inside.values)
            if not math.isfinite(point.position + point.drop):
                break
            root, guess = math.sqrt(2 * max(point.drop, 1e-12)), math.inf
            if (slope := self.pull * (target - point.position) / root) > 0:
                position = point.position + (goal - root) / slope
                if abs(root - goal) < _CLOSE:
                    return self.value(position)
                guess = position + goal * slope / self.pull
            if root > goal:
                outside = point
            elif outside is None and (last := self._end_of_range(inside, point)) is not None:
                return last
            else:
                inside = point
            if outside is None:
                target = min(guess, 2 * abs(target) + 1)
                continue
            width = outside.position - inside.position
            if width > 1.5 * (outside.target - inside.target) and self.pull < _STIFFEST:
                # The profile bends upwards here more than the quadratic bends down.
                self.pull, guess = self.pull * _STIFFER, math.inf
                inside, outside = inside.stiffened(), outside.stiffened()
            if outside.target - inside.target < 1e-4:
                return self.value(outside.position)  # The profile jumps here; take the far side.
            # Where the profile is level, Newton's step is far too long.
            least = max(inside.target, outside.target - 2 * abs(outside.target) - 2)
            target = guess if least < guess < outside.target else (least + outside.target) / 2
        return math.nan

    def _end_of_range(self, before: _Point, point: _Point) -> float | None:
        """The limit, if the profile will never fall far enough."""
        far = self.is_far(point.position)
        doubled = point.target >= 2 * before.target > 8
        if not (far or (doubled and point.drop - before.drop < _LEVELLED)):
            return None
        followed = point.position - before.position > (point.target - before.target) / 2
        if far or followed:
            return self.value(math.inf)
        value = self.value(point.position)
        return 0.0 if abs(value) < 1e-5 * self.end.error else value


def _changes_further_out(profile: _Profile, near: Uncertainty, level: Bools) -> Bools:
    """Which of the elements that are `level` at the start are not constant."""
    if not level.any():
        return level
    shifts = 2 * profile.goal * np.hstack([near.axes, -near.axes]).T
    others = successes(attempt_all(profile.at, [*map(near.space.values, shifts)], "Errors", None))
    first = profile.at(profile.start)
    same = np.isclose(np.reshape(others, (-1, len(first))), first, atol=1e-9, equal_nan=True)
    return level & ~same.all(axis=0)


def _nature(structure: Structure, kind: Scale | int) -> tuple[Scale, Bools]:
    """The scale and the inputs of a function on this scale, or of the parameter at this place."""
    if isinstance(kind, str):
        return kind, ~structure.fixed
    law = next((law for law in structure.laws if kind in law), kind)
    inputs = np.isin(np.arange(len(structure.parameters)), law)
    return structure.parameters[kind].scale, inputs & ~structure.fixed


def profile_limits(
    model: Model,
    f: Callable[[Any], Any],
    kind: Scale | list[int],
    likelihood: Likelihood,
    penalty: float,
    goal: float,
    executor: Executor | None,
) -> Limits:
    """Where the root of the deviance reaches `goal`, for a function of the model.

    `kind` is the function's scale or, if it only picks parameters, their places.
    """
    estimates, notes = model.resolved()[1], []
    start = off_the_boundary(likelihood, estimates, penalty)
    profile = _Profile(model, f, likelihood, penalty, start, goal)
    value, first = profile.at(estimates), profile.at(start)
    near = measure(penalised(likelihood, penalty or NUDGE), start, False, False)
    errors = near.delta(profile.at, first)
    flat = near.moved(profile.at, first, errors, near.flatness.undetermined)
    sloping = errors > 1e-10 * np.abs(first)
    varying = np.flatnonzero(sloping & ~flat).tolist()
    stepped = _changes_further_out(profile, near, ~sloping & ~flat)
    limits.require_within(len(varying), limits.PROFILES, "elements to profile")
    ends = []
    for k in varying:
        scale, inputs = _nature(likelihood.structure, kind[k] if isinstance(kind, list) else kind)
        ends += [_End(k, side, scale, errors[k], inputs) for side in (-1, 1)]

    found = run_all(profile.limit, ends, "Profiling", executor)
    lower, upper = np.where(flat | stepped, np.nan, [value, value])
    lower[varying], upper[varying] = np.reshape([limit.value for limit in found], (-1, 2)).T

    if stepped.any():
        notes.append("A quantity that moves in steps has no profile. Use method='bootstrap'.")
    if failed := sum(math.isnan(limit.value) for limit in found):
        notes.append(f"The search failed for {failed} of the {len(found)} limits.")
    if (gain := max((limit.gain for limit in found), default=0.0)) > _HIGHER:
        notes.append(
            f"The profile met a log-likelihood that is higher by {gain:.3g}, so the fit is not "
            "the best optimum. Fit again with more starts."
        )
    if likelihood.panel.poisson_span is not None and likelihood.structure.moves.step is None:
        notes.append("The profile takes the rate of the looks as known.")
    return Limits(np.minimum(lower, value), np.maximum(upper, value), tuple(notes))
