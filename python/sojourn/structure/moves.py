"""A chain's allowed moves, and how their rates or probabilities follow from parameters."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sojourn._typing import Bools, Floats, Ints, Label
from sojourn.data.design import Design, Learn
from sojourn.errors import ModelError, listed
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.elimination import with_row_sums
from sojourn.parameters import Parameter, effects_on, totals_by
from sojourn.states import position
from sojourn.structure.rates import Rate, RateFunction


@dataclass(frozen=True, eq=False)
class Moves:
    """Values: the baseline parameters, then the covariates' effects.

    The engine takes a base for each of `pairs` and then the same effects. Its covariate columns
    are those of each design, and then one indicator for each break.
    """

    states: tuple[Label, ...]
    pairs: tuple[tuple[int, int], ...]
    """In row order. In discrete time they include staying put."""
    sizes: tuple[float | Rate, ...]
    """What the user gave for each pair; NaN for nothing."""
    step: float | None = None
    function: RateFunction | None = None
    formulas: tuple[tuple[int, str], ...] = ()
    """(place in `pairs`, formula)."""
    breaks: tuple[float, ...] = ()
    designs: tuple[Design, ...] = ()

    @property
    def needs_data(self) -> bool:
        return bool(self.formulas) and not self.designs

    def learnt(self, learn: Learn, used: Bools | None) -> Moves:
        distinct = dict.fromkeys(formula for _, formula in self.formulas)
        return replace(self, designs=tuple(learn(formula, used) for formula in distinct))

    @cached_property
    def ends(self) -> tuple[Ints, Ints]:
        """The source and the target of each pair."""
        sources, targets = np.array(self.pairs, dtype=np.int64).reshape(-1, 2).T
        return sources, targets

    @cached_property
    def column_names(self) -> list[str]:
        names = [name for design in self.designs for name in design.names]
        return names + [f"after[{moment:.15g}]" for moment in self.breaks]

    @cached_property
    def _of_pairs(self) -> list[Parameter]:
        """The parameter that each pair has, or would have if it were free."""
        result = []
        for (i, j), size in zip(self.pairs, self.sizes, strict=True):
            move = f"[{self.states[i]}->{self.states[j]}]"
            value = math.nan if isinstance(size, Rate) else size
            if self.step is None:
                result.append(Parameter("rate" + move, "log", value, ("rate",), (i, j), "rate"))
            else:
                law = f"prob[{self.states[i]}]"
                result.append(
                    Parameter("prob" + move, "logit", value, ("prob",), (i, j), "prob", law)
                )
        return result

    @cached_property
    def baselines(self) -> list[Parameter]:
        if self.function:
            function = self.function
            named = zip(function.names, function.scales, function.start.tolist(), strict=True)
            return [Parameter(name, scale, value, ("rate",)) for name, scale, value in named]
        found: dict[str, Parameter] = {}
        for own, size in zip(self._of_pairs, self.sizes, strict=True):
            if not isinstance(size, Rate):
                found[own.name] = own
                continue
            shared = found.setdefault(size.name, Parameter(size.name, "log", groups=("rate",)))
            if size.value is not None:
                if not math.isnan(shared.value) and shared.value != size.value:
                    raise ModelError(f"The rate {size.name} is given two different values.")
                found[size.name] = shared._replace(value=float(size.value))
        return list(found.values())

    @cached_property
    def is_plain(self) -> bool:
        """Whether each pair's base is a parameter of its own."""
        return not self.function and not any(isinstance(size, Rate) for size in self.sizes)

    @cached_property
    def owners(self) -> Ints:
        """For each pair, its place in `baselines`; -1 under a function."""
        places = {parameter.name: k for k, parameter in enumerate(self.baselines)}
        pairs = zip(self._of_pairs, self.sizes, strict=True)
        names = [size.name if isinstance(size, Rate) else own.name for own, size in pairs]
        return np.array([places.get(name, -1) for name in names], dtype=np.int64)

    @cached_property
    def _multiples(self) -> Floats:
        return np.array([size.multiple if isinstance(size, Rate) else 1.0 for size in self.sizes])

    @cached_property
    def effects(self) -> list[tuple[int, int]]:
        """(pair, column) for each effect."""
        columns, first = {}, 0
        for design in self.designs:
            columns[design.formula] = range(first, first + len(design.names))
            first += len(design.names)
        formulas, effects = dict(self.formulas), []
        for pair in self.regressed_pairs:
            own = columns.get(formulas.get(pair, ""), ())
            effects += [(pair, column) for column in (*own, *range(first, len(self.column_names)))]
        return effects

    @cached_property
    def regressed_pairs(self) -> list[int]:
        """The pairs that covariates can act on.

        In discrete time each state has one to compare with: staying put, or else its first move.
        """
        if self.step is None:
            return list(range(len(self.pairs)))
        references = {i: k for k, (i, _) in reversed(list(enumerate(self.pairs)))}
        references |= {i: k for k, (i, j) in enumerate(self.pairs) if i == j}
        return [k for k, (i, _) in enumerate(self.pairs) if references[i] != k]

    @cached_property
    def parameters(self) -> list[Parameter]:
        parameters = list(self.baselines)
        for pair, column in self.effects:
            baseline = None if self.function else self.baselines[self.owners[pair]].name
            columns = [(column, self.column_names[column])]
            parameters += effects_on(self._of_pairs[pair], columns, baseline)
        return parameters

    @cached_property
    def effect_ends(self) -> tuple[Ints, Ints]:
        pairs, columns = np.array(self.effects, dtype=np.int64).reshape(-1, 2).T
        return pairs, columns

    def to_engine(self, values: Floats) -> Floats:
        if self.is_plain:
            return values
        own, effects = values[: len(self.baselines)], values[len(self.baselines) :]
        if self.function is None:
            return np.concatenate([own[self.owners] * self._multiples, effects])
        matrix = self.function(own)
        bases = matrix[self.ends]
        if np.count_nonzero(matrix) - np.count_nonzero(matrix.diagonal()) > np.count_nonzero(bases):
            raise ModelError(
                "The function gives a rate to a move that it ruled out at the starting values. "
                "Start where every possible move has a positive rate."
            )
        return np.concatenate([bases, effects])

    def from_engine(self, engine: Floats, values: Floats) -> Floats:
        """The values that give these bases; a function's parameters stay as they are."""
        if self.is_plain:
            return engine
        values = values.copy()
        if self.function is None:
            values[self.owners] = engine[: len(self.pairs)] / self._multiples
        return values

    def pull_back(
        self, values: Floats, gradient: Floats, information: Floats
    ) -> tuple[Floats, Floats]:
        """The engine's gradient and information, in terms of the parameters.

        An effect's information is given for each squared unit of its covariate.
        """
        if self.is_plain and not self.effects:
            return gradient, information
        size = len(self.pairs)
        own, counts = gradient[:size], information[:size]
        of_effects = counts[self.effect_ends[0]]
        if self.function:
            derivatives, relative = self._derivatives(values)
            own, counts = derivatives @ own, relative**2 @ counts
        elif not self.is_plain:
            own = totals_by(self.owners, own * self._multiples)
            counts = totals_by(self.owners, counts)
        return np.concatenate([own, gradient[size:]]), np.concatenate([counts, of_effects])

    def _derivatives(self, values: Floats) -> tuple[Floats, Floats]:
        """[parameter, pair]: the derivatives of the bases, and of their logarithms.

        The second are on each parameter's own scale.
        """
        assert self.function
        own = values[: len(self.baselines)]
        derivatives = self.function.derivatives(own)[:, self.ends[0], self.ends[1]]
        bases = self.function(own)[self.ends]
        # An unbounded parameter can take a rate through 0, where its logarithm has no slope.
        least = np.where(self._unbounded, 1e-6 * bases.max(), 0.0)[:, None] + 1e-300
        slopes = self.function.slopes(own)[:, None]
        return derivatives, derivatives * slopes / np.maximum(bases, least)

    @cached_property
    def _unbounded(self) -> Bools:
        return np.array([parameter.scale == "linear" for parameter in self.baselines])

    def units(self, values: Floats) -> Floats:
        """For each parameter, a change on its own scale that matters."""
        units = np.ones(len(values))
        if self.function:
            steepest = np.abs(self._derivatives(values)[1]).max(axis=1)
            np.divide(
                1, steepest, out=units[: len(steepest)], where=self._unbounded & (steepest > 0)
            )
        return units

    def sizes_at(self, engine: Floats, x: Floats) -> Floats:
        """Each pair's rate or probability, for one row of covariate columns or for several."""
        bases = engine[: len(self.pairs)]
        if not self.effects:
            return np.broadcast_to(bases, (*x.shape[:-1], len(bases)))
        slopes = np.zeros((len(self.pairs), x.shape[-1]))
        slopes[self.effect_ends] = engine[len(self.pairs) :]
        with np.errstate(divide="ignore", over="ignore"):
            logs = np.log(bases) + x @ slopes.T
            if self.step is not None:
                firsts = np.searchsorted(self.ends[0], np.arange(len(self.states)))
                logs -= np.logaddexp.reduceat(logs, firsts, axis=-1)[..., self.ends[0]]
            sizes: Floats = np.exp(logs)
        return sizes

    def matrix(self, sizes: Floats) -> Floats:
        """The generator, or the one-step matrix, that has these sizes."""
        matrix = np.zeros((*sizes.shape[:-1], len(self.states), len(self.states)))
        matrix[..., *self.ends] = sizes
        return with_row_sums(matrix, 0.0) if self.step is None else matrix

    def dynamics(self, values: Floats, x: Floats, since: float) -> Dynamics:
        """From the time `since` on, at one row of the designs' columns, or stacked for several."""
        engine, later = self.to_engine(values), [b for b in self.breaks if b > since]
        columns = np.empty((len(later) + 1, *x.shape[:-1], x.shape[-1] + len(self.breaks)))
        for piece, time in zip(columns, (since, *later), strict=True):
            piece[..., : x.shape[-1]] = x
            piece[..., x.shape[-1] :] = np.greater_equal(time, self.breaks)
        sizes = self.sizes_at(engine, columns)
        if not ((sizes >= 0) & (sizes < np.inf)).all():
            raise ModelError("The rates are negative, or overflow at these covariates.")
        breaks = tuple(moment - since for moment in later)
        return Dynamics(self.states, tuple(self.matrix(sizes)), breaks, self.step)

    def crude(self, changes: Floats, exposure: Floats, values: Floats) -> Floats:
        """Rough values from the `changes` [from, to] seen and the time or steps in each state."""
        (sources, targets), size = self.ends, len(self.states)
        moving = sources != targets
        shares = np.where(moving, changes[sources, targets] + 0.5, 0.0)
        totals = np.bincount(sources, shares, size)
        leaving = (changes.sum(axis=1) - changes.diagonal() + 0.5) / exposure
        if self.step is not None:
            can_stay = np.bincount(sources, ~moving, size) > 0
            leaving = np.where(can_stay, np.minimum(leaving, 0.9), 1.0) * (totals > 0)
        shares /= np.maximum(totals, 0.5)[sources]
        bases = np.where(moving, leaving[sources] * shares, 1 - leaving[sources])
        return self.from_engine(np.pad(bases, (0, len(self.effects))), values)

    def require_absorbing(self, exact: Iterable[Label]) -> None:
        """Between rows the likelihood allows unrecorded visits to a state that can be left.

        If every entry is in fact recorded, the estimates are biased, or run to infinity.
        """
        absorbing = self.absorbing()
        if left := [label for label in exact if not absorbing[position(label, self.states)]]:
            raise ModelError(
                f"exact= is for states that are never left, but the model has moves out of "
                f"{listed(map(repr, left))}. List the allowed moves without those; after a repair "
                "or a recovery, begin a new subject. If every change is timed, use exact=True."
            )

    def absorbing(self) -> Bools:
        sources, targets = self.ends
        return np.equal(np.bincount(sources, sources != targets, len(self.states)), 0)
