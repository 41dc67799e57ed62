"""A model's parts and constraints, and the one vector of parameters that they make."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Bools, Floats, Ints, Scale
from sojourn.arguments import as_number
from sojourn.data.design import Design, Learn
from sojourn.data.grid import first_rows, last_rows
from sojourn.data.panel import Panel
from sojourn.emissions.base import Outcome
from sojourn.emissions.table import EmissionTable
from sojourn.errors import ModelError, listed, unknown
from sojourn.parameters import SUM_TOLERANCE, Parameter, require_in_range
from sojourn.states import by_state
from sojourn.structure.initial import InitialLaw
from sojourn.structure.moves import Moves

MOVES, INITIAL, FIRST_OUTCOME = 0, 1, 2
"""The places of the parts in `Structure.slices`."""

_BY_COLUMN = re.compile(r"[^\[]*\.|corr\b")
"""Names that only a model of several outcome columns has."""


class Regression(NamedTuple):
    """The effects on one target, as places among the parameters."""

    part: int
    baseline: int
    """-1 if no one parameter is the baseline."""
    effects: tuple[int, ...]
    columns: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Structure:
    """Parameters depend on the data's columns and levels, so most of this needs `learnt` first."""

    moves: Moves
    initial: InitialLaw
    emissions: EmissionTable | None = None
    held_signal: bool = False
    assignments: tuple[Mapping[str, float], ...] = ()
    """Values given by name after construction, oldest first."""
    fixed_names: tuple[str, ...] = ()
    ties: tuple[tuple[str, ...], ...] = ()
    _learnt: dict[tuple[str, ...], Structure] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def needs_data(self) -> bool:
        return any(part.needs_data for part in (self.moves, self.initial, self.emissions) if part)

    @property
    def mentioned(self) -> list[str]:
        """The names of parameters and groups that were given values, fixed or tied."""
        return [*chain(*self.assignments, self.fixed_names, *self.ties)]

    @property
    def can_be_checked(self) -> bool:
        """Whether the names of the parameters are known without data."""
        undecided = self.emissions and not self.emissions.names
        return not (self.needs_data or (undecided and any(map(_BY_COLUMN.match, self.mentioned))))

    def numbers(self, values: Mapping[str, Any]) -> dict[str, float]:
        """By name. A list or a dict of values is spread over the states: mean[0], mean[1], ..."""
        numbers, states = {}, self.moves.states
        for name, given in values.items():
            if isinstance(given, str) or not np.iterable(given):
                numbers[name] = as_number(given, name)
                continue
            entries = by_state(given, states, name)
            for k, (state, entry) in enumerate(zip(states, entries, strict=True)):
                is_structural = name == "initial" and entry == 0 and k not in self.initial.possible
                if entry is not None and not is_structural:
                    numbers[f"{name}[{state}]"] = as_number(entry, f"{name}[{state}]")
        return numbers

    def learnt(self, panel: Panel | None, learn: Learn | None = None) -> Structure:
        """With the columns, categories and codings of the panel, or codings from `learn`."""
        if self.needs_data:
            return self._learnt_afresh(panel, learn)
        if self.emissions is None or self.emissions.names:
            return self
        names = () if panel is None else tuple(panel.outcomes)
        if names not in self._learnt:
            self._learnt[names] = self._learnt_afresh(panel, learn)
        return self._learnt[names]

    def _learnt_afresh(self, panel: Panel | None, learn: Learn | None) -> Structure:
        learn = learn or partial(_learn_design, panel)
        moves, initial = self.moves, self.initial
        if moves.needs_data:
            moves = moves.learnt(learn, None if panel is None else self.rate_rows(panel))
        if initial.formula and initial.needs_data:
            design = learn(initial.formula, None if panel is None else first_rows(panel))
            initial = replace(initial, design=design)
        emissions = self.emissions and self.emissions.learnt(panel, learn)
        return replace(self, moves=moves, initial=initial, emissions=emissions)

    def rate_rows(self, panel: Panel) -> Bools:
        """The rows whose covariates set rates."""
        starts_interval = ~last_rows(panel)
        sets_initial = self.initial.stationary and self.initial.estimated
        return starts_interval | first_rows(panel) if sets_initial else starts_interval

    @property
    def formulas(self) -> list[str]:
        cells = self.emissions.cells if self.emissions else ()
        every = [formula for _, formula in self.moves.formulas] + [self.initial.formula or ""]
        every += [cell.emission.covariates or "" for cell in cells if cell.emission]
        return [formula for formula in dict.fromkeys(every) if formula]

    def describe(self) -> str:
        moves = self.moves
        facts = [f"states {listed(moves.states, 12)}"]
        facts += [f"step {moves.step:g}"] if moves.step not in (None, 1) else []
        facts += [f"breaks at {listed(f'{b:g}' for b in moves.breaks)}"] if moves.breaks else []
        facts += [f"covariates {' and '.join(self.formulas)}"] if self.formulas else []
        chain = f"{'CTMC' if moves.step is None else 'DTMC'}({'; '.join(facts)})"
        if self.emissions is None:
            return chain
        families = [type(cell.emission).__name__ for cell in self.emissions.cells if cell.emission]
        held = ", held signal" if self.held_signal else ""
        return f"HMM({chain}, {' and '.join(dict.fromkeys(families))}{held})"

    @cached_property
    def designs(self) -> list[Design]:
        others = [self.initial.design, *(outcome.design for outcome in self.outcomes)]
        return [*self.moves.designs, *filter(None, others)]

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        return self.emissions.outcomes if self.emissions else ()

    @cached_property
    def _parts(self) -> list[list[Parameter]]:
        of_outcomes = [outcome.parameters for outcome in self.outcomes]
        return [self.moves.parameters, self.initial.parameters, *of_outcomes]

    @cached_property
    def parameters(self) -> list[Parameter]:
        limits.require_within(sum(map(len, self._parts)), limits.PARAMETERS, "parameters")
        return [parameter for part in self._parts for parameter in part]

    @cached_property
    def slices(self) -> list[slice]:
        """Where the values of the moves, of the initial law and of each outcome are."""
        ends = np.cumsum([len(part) for part in self._parts]).tolist()
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def emission_slice(self) -> slice:
        return slice(self.slices[INITIAL].stop, None)

    @cached_property
    def places(self) -> dict[str, int]:
        places = {parameter.name: k for k, parameter in enumerate(self.parameters)}
        if len(places) < len(self.parameters):
            twice = [p.name for k, p in enumerate(self.parameters) if places[p.name] != k]
            raise ModelError(f"Two parameters have the name {listed(twice)}; rename one.")
        return places

    @cached_property
    def on_scale(self) -> dict[Scale, Bools]:
        scales = np.array([parameter.scale for parameter in self.parameters], dtype=str)
        every: tuple[Scale, ...] = ("linear", "log", "logit", "correlation")
        return {scale: scales == scale for scale in every}

    @cached_property
    def laws(self) -> list[Ints]:
        """The places of each set of probabilities that sum to 1."""
        members: dict[str, list[int]] = {}
        for k, parameter in enumerate(self.parameters):
            if parameter.law:
                members.setdefault(parameter.law, []).append(k)
        return [np.array(places) for places in members.values()]

    @cached_property
    def regressions(self) -> list[Regression]:
        found: dict[str, Regression] = {}
        for part, (parameters, own) in enumerate(zip(self._parts, self.slices, strict=True)):
            for k, effect in enumerate((p.effect for p in parameters), own.start):
                if effect:
                    baseline = self.places.get(effect.baseline or "", -1)
                    old = found.get(effect.target, Regression(part, baseline, (), ()))
                    found[effect.target] = old._replace(
                        effects=(*old.effects, k), columns=(*old.columns, effect.column)
                    )
        return list(found.values())

    def matching(self, name: str) -> list[int]:
        """The place of the parameter, or those of the group, with this name."""
        if name in self.places:
            return [self.places[name]]
        group = [k for k, parameter in enumerate(self.parameters) if name in parameter.groups]
        if not group and not (
            name == "initial" and (self.initial.given or self.initial.stationary)
        ):
            groups = dict.fromkeys(group for p in self.parameters for group in p.groups)
            raise ModelError(unknown("parameter or group", name, [*self.places, *groups]))
        return group

    @cached_property
    def leaders(self) -> Ints:
        """For each parameter, the first of those that it is tied to."""
        leaders = np.arange(len(self.parameters))
        for names in self.ties:
            members = [k for name in names for k in self.matching(name)]
            kinds = {(self.parameters[k].scale, not self.parameters[k].law) for k in members}
            if len(kinds) > 1:
                raise ModelError(f"{listed(names)} have different ranges, so cannot be tied.")
            if len(set(members)) < 2:
                raise ModelError(f"A tie needs two or more parameters, not just {listed(names)}.")
            leaders[np.isin(leaders, leaders[members])] = leaders[members].min()
        return leaders

    @cached_property
    def _fixed_outright(self) -> Bools:
        fixed = np.array(
            [p.value == 0 and p.scale in ("log", "logit") and not p.law for p in self.parameters],
            dtype=bool,
        )
        for name in self.fixed_names:
            fixed[self.matching(name)] = True
        return fixed

    @cached_property
    def fixed(self) -> Bools:
        if not self.ties:
            return self._fixed_outright
        return np.isin(self.leaders, self.leaders[self._fixed_outright])

    @cached_property
    def values(self) -> Floats:
        """What was given, with NaN for the rest. Effects that were not given are 0."""
        values = np.array([0.0 if p.effect else p.value for p in self.parameters])
        stated = ~np.isnan([p.value for p in self.parameters])
        values, turns = self.balanced(values, stated), np.zeros(len(values), dtype=np.int64)
        for turn, assignment in enumerate(self.assignments, 1):
            for name, value in assignment.items():
                places = self.matching(name)
                values[places], turns[places] = value, turn
            values = self.balanced(values, turns == turn, self._fixed_outright & stated)
            stated |= turns == turn
        if self.ties:
            values = self._tied(values, turns)
        for parameter, value in zip(self.parameters, values.tolist(), strict=True):
            require_in_range(parameter, value)
        values.flags.writeable = False
        return values

    def _tied(self, values: Floats, turns: Ints) -> Floats:
        """Tied parameters take the value given last: that of a fixed one, or else the mean."""
        tied = np.zeros(len(values), dtype=bool)
        for leader in np.flatnonzero(np.bincount(self.leaders) > 1):
            members = self.leaders == leader
            known = members & ~np.isnan(values)
            known &= turns == turns[known].max(initial=0)
            decisive = known & self._fixed_outright
            if len(set(values[decisive])) > 1:
                names = listed(self.parameters[k].name for k in np.flatnonzero(decisive))
                raise ModelError(f"{names} are tied, but fixed at different values.")
            if known.any():
                values[members] = values[decisive if decisive.any() else known].mean()
                tied |= members
        return self.balanced(values, tied, self.fixed)

    def balanced(self, values: Floats, kept: Bools, spared: Bools | None = None) -> Floats:
        """Make each law sum to 1, by scaling the entries that are not `kept` or `spared`."""
        for law in self.laws:
            loose = law[~kept[law]]
            if spared is not None and not spared[loose].all():
                loose = loose[~spared[loose] | np.isnan(values[loose])]
            current = values[loose]
            values[loose] = 0.0
            rest = 1 - values[law].sum()
            if rest < -SUM_TOLERANCE or (rest > SUM_TOLERANCE and not len(loose)):
                names = listed(self.parameters[k].name for k in law if k not in loose)
                raise ModelError(f"{names} sum to {1 - rest:.8g}, but their law must sum to 1.")
            if len(loose) == 1 or not current.any():
                current = np.ones(len(loose))
            values[loose] = current * (max(rest, 0.0) / (current.sum() or 1.0))
        return values

    def require_valid(self) -> None:
        """Raise whatever is wrong with the names, constraints and values."""
        _ = self.places, self.fixed, self.values

    def require_values(self, values: Floats, part: slice = slice(None)) -> None:
        if np.isnan(values[part]).any():
            places = np.arange(len(values))[part][np.isnan(values[part])]
            raise ModelError(
                f"The model has no value for {listed(self.parameters[k].name for k in places)}. "
                "Fit it first, or give the values."
            )

    def units(self, values: Floats) -> Floats:
        """For each parameter, a change on its own scale that matters.

        For an effect, that is the change in what it acts on.
        """
        units = np.ones(len(values))
        units[self.slices[MOVES]] = self.moves.units(values[self.slices[MOVES]])
        for outcome, own in zip(self.outcomes, self.slices[FIRST_OUTCOME:], strict=True):
            units[own] = outcome.units(values[own])
        for regression in self.regressions:
            if regression.baseline >= 0:
                units[list(regression.effects)] = units[regression.baseline]
        return units

    def holding(self, values: Floats) -> Structure:
        """The same, with these as the given values."""
        return replace(self, assignments=(dict(zip(self.places, values.tolist(), strict=True)),))


def _learn_design(panel: Panel | None, formula: str, used: Bools | None) -> Design:
    if panel is None:
        raise ModelError(
            f"The parameters of the formula {formula!r} depend on data. Fit the model first."
        )
    return Design.learn(formula, panel, used)
