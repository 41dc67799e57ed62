"""States drawn from a model: first states, whole paths, and states at looks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn import _core, limits
from sojourn._typing import Codes, Floats, Initial, Ints
from sojourn.data.grid import STEP_TOLERANCE, first_rows, last_rows
from sojourn.data.panel import Panel
from sojourn.errors import ModelError
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.elimination import stationary_law
from sojourn.randomness import core_seed, require_rows
from sojourn.structure.initial import is_stationary, read_law
from sojourn.structure.moves import Moves
from sojourn.structure.structure import INITIAL, MOVES, Structure

_JUMPS_FOR_A_MATRIX = 50
"""With more jumps than this between looks, it is quicker to compute transition matrices."""


class Jumps(NamedTuple):
    """Paths end to end, with a row for each start and each jump."""

    offsets: Ints
    ticks: Floats
    states: Codes


class Stretches(NamedTuple):
    """Each subject's consecutive spans of ticks, and the covariate columns that hold in each."""

    offsets: Ints
    begins: Floats
    ends: Floats
    x: Floats

    def merged(self) -> Stretches:
        """With neighbours of equal covariates joined."""
        starts = np.append(True, (self.x[1:] != self.x[:-1]).any(axis=1))
        starts[self.offsets[:-1]] = True
        kept = np.flatnonzero(starts)
        ends = self.ends[np.append(kept[1:], len(starts)) - 1]
        return Stretches(np.searchsorted(kept, self.offsets), self.begins[kept], ends, self.x[kept])

    def split(self, moments: Floats) -> tuple[Stretches, Ints]:
        """Cut at each subject's moment, with a column that is 1 from then on.

        Also returns where each of the old stretches now begins.
        """
        moments = moments.repeat(np.diff(self.offsets))
        pieces = 1 + ((self.begins < moments) & (moments < self.ends))
        places = np.append(0, np.cumsum(pieces))
        begins, ends, x = (part.repeat(pieces, axis=0) for part in self[1:])
        cut = np.flatnonzero(pieces > 1)
        ends[places[cut]] = begins[places[cut] + 1] = moments[cut]
        x = np.column_stack([x, begins >= moments.repeat(pieces)])
        return Stretches(places[self.offsets], begins, ends, x), places[:-1]


def distinct_rows(x: Floats) -> tuple[Floats, Codes]:
    """The distinct rows, and the place of each row among them."""
    if (x == x[0]).all():
        return x[:1], np.zeros(len(x), np.int32)
    order = np.lexsort(x.T)
    ordered, places = x[order], np.empty(len(x), np.int32)
    is_new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    places[order] = np.cumsum(is_new) - 1
    return ordered[is_new], places


@dataclass(frozen=True, eq=False)
class Simulator:
    """A learnt structure with its values.

    Ticks are times for a continuous chain. For a discrete one they count the steps since the
    subject's first row, so that they compare exactly.
    """

    structure: Structure
    values: Floats

    def __post_init__(self) -> None:
        self.structure.require_values(self.values, self.structure.slices[MOVES])

    @property
    def moves(self) -> Moves:
        return self.structure.moves

    def ticks(self, panel: Panel) -> Floats:
        if self.moves.step is None:
            return panel.times
        origins = panel.times[panel.offsets[:-1]].repeat(np.diff(panel.offsets))
        return self.in_steps(panel.times - origins)

    def in_steps(self, spans: Floats) -> Floats:
        step = self.moves.step
        if step is None:
            return spans
        whole = np.rint(spans / step)
        between = ~np.isclose(spans / step, whole, rtol=1e-14, atol=STEP_TOLERANCE)
        if between.any():
            raise ModelError(
                f"Looks must be whole steps of {step:g} from the start, not {spans[between][0]:g}."
            )
        return whole

    @cached_property
    def _engine_values(self) -> Floats:
        return self.moves.to_engine(self.values[self.structure.slices[MOVES]])

    def _sizes(self, patterns: Floats) -> Floats:
        """[pattern, pair]"""
        sizes = self.moves.sizes_at(self._engine_values, patterns)
        if not ((sizes >= 0) & (sizes < np.inf)).all():
            raise ModelError("The rates are negative, or overflow at these covariates.")
        return sizes

    def _rate_columns(self, panel: Panel, everywhere: bool = False) -> Floats:
        """The covariates of each row. A last row starts no interval, so it takes the one before."""
        if not self.moves.designs:
            return np.empty((panel.n_rows, 0))
        used = None if everywhere else self.structure.rate_rows(panel)
        x = np.hstack([design.matrix(panel, used) for design in self.moves.designs])
        if used is not None:
            unused = np.flatnonzero(~used & ~first_rows(panel))
            x[unused] = x[unused - 1]
        return x

    def first_states(self, panel: Panel, initial: Initial, rng: np.random.Generator) -> Codes:
        """From `initial`, or else the model's law, or else the first state."""
        law, states = self.structure.initial, self.moves.states
        own = self.values[self.structure.slices[INITIAL]]
        firsts, choices = panel.offsets[:-1], np.zeros(panel.n_subjects, np.int32)
        if is_stationary(initial, states) or (initial is None and law.stationary):
            x = [design.matrix(panel, first_rows(panel))[firsts] for design in self.moves.designs]
            x.append(np.greater_equal(panel.times[firsts, None], self.moves.breaks).astype(float))
            patterns, choices = distinct_rows(np.hstack(x))
            laws = np.array([stationary_law(m) for m in self.moves.matrix(self._sizes(patterns))])
        elif initial is not None:
            laws = read_law(initial, states)
        elif law.estimated and not np.isnan(own).all():
            self.structure.require_values(self.values, self.structure.slices[INITIAL])
            laws = law.law(own)
            if law.design is not None:
                laws = law.law(own, law.design.matrix(panel, first_rows(panel))[firsts])
                choices = np.arange(len(firsts), dtype=np.int32)
        else:
            laws = np.eye(1, len(states)) if law.given is None else np.array(law.given)
        laws = np.ascontiguousarray(laws).reshape(-1, len(states))
        return _core.draw_categorical(choices, laws, core_seed(rng))

    def following(self, subjects: Panel, ends: Floats) -> Stretches:
        """From the one row of each subject up to the tick in `ends`."""
        x = self._rate_columns(subjects, everywhere=True)
        stretches = Stretches(subjects.offsets, self.ticks(subjects), ends, x)
        return self._at_breaks(stretches, subjects)[0]

    def _between(self, looks: Panel) -> Stretches:
        """From each look to the next, and for no time from the last."""
        ticks = self.ticks(looks)
        ends = np.where(last_rows(looks), ticks, np.roll(ticks, -1))
        return Stretches(looks.offsets, ticks, ends, self._rate_columns(looks))

    def _at_breaks(self, stretches: Stretches, panel: Panel) -> tuple[Stretches, Ints]:
        places, step = np.arange(len(stretches.ends)), self.moves.step
        for moment in self.moves.breaks:
            moments = np.full(panel.n_subjects, moment)
            if step is not None:
                origins = panel.times[panel.offsets[:-1]]
                moments = np.ceil((moment - origins) / step - STEP_TOLERANCE)
            stretches, moved = stretches.split(moments)
            places = moved[places]
        return stretches, places

    def jumps(
        self, stretches: Stretches, first: Codes, rng: np.random.Generator, most: int | None = None
    ) -> Jumps:
        jumps = self._jumps_within(limits.SIMULATED_ROWS, stretches, first, rng, most)
        if jumps is None:
            raise ModelError(
                f"These paths have more than {limits.SIMULATED_ROWS:,} jumps, which is the limit. "
                "Simulate fewer or shorter paths, or only the looks, with sample()."
            )
        return jumps

    def _jumps_within(
        self,
        limit: int,
        stretches: Stretches,
        first: Codes,
        rng: np.random.Generator,
        most: int | None = None,
    ) -> Jumps | None:
        sources, targets = self.moves.ends
        moving = np.flatnonzero(sources != targets)
        sources, targets = sources[moving], targets[moving]
        slots = np.arange(len(moving)) - np.searchsorted(sources, sources)
        shape = len(self.moves.states), slots.max(initial=0) + 1
        patterns, regimes = distinct_rows(stretches.x)
        require_rows(len(patterns) * shape[0] * shape[1])
        table, sizes = np.zeros(shape, np.int32), np.zeros((len(patterns), *shape))
        table[sources, slots], sizes[:, sources, slots] = targets, self._sizes(patterns)[:, moving]
        found = _core.simulate_paths(
            sizes=sizes,
            targets=table,
            discrete=self.moves.step is not None,
            first=first,
            starts=stretches.begins[stretches.offsets[:-1]],
            stretches=stretches.offsets,
            ends=stretches.ends,
            regimes=regimes,
            most_jumps=limit if most is None else min(most, limit),
            limit=limit,
            seed=core_seed(rng),
        )
        if found is None:
            return None
        offsets, ticks, states = found
        # A view would hold on to the spare rows, which matters only if they are many.
        rows, copy = offsets[-1], True if len(ticks) > 2 * offsets[-1] else None
        return Jumps(offsets, np.array(ticks[:rows], copy=copy), np.array(states[:rows], copy=copy))

    def jumps_over(self, looks: Panel, first: Codes, rng: np.random.Generator) -> Jumps:
        """Paths from each subject's first look to its last."""
        return self.jumps(self._at_breaks(self._between(looks).merged(), looks)[0], first, rng)

    def states_at(self, looks: Panel, first: Codes, rng: np.random.Generator) -> Codes:
        """The state at each look, by the quickest way that applies."""
        if not self.moves.column_names and looks.step is not None:
            (sizes,) = self._sizes(np.empty((1, 0)))
            matrix = self._matrices(sizes, self.in_steps(np.array([_gap(looks, self.moves)])))
            return _core.walk(matrix, None, first, looks.offsets, core_seed(rng))
        between = self._between(looks)
        limit = min(10**6 + _JUMPS_FOR_A_MATRIX * looks.n_rows, limits.SIMULATED_ROWS)
        jumps = self._jumps_within(limit, self._at_breaks(between.merged(), looks)[0], first, rng)
        if jumps is not None:
            return jumps.states[_core.locate(*jumps[:2], looks.offsets, between.begins)]

        stretches, places = self._at_breaks(between, looks)
        # With the span as the first column, the cases of one pattern come together.
        cases, choices = distinct_rows(
            np.column_stack([stretches.ends - stretches.begins, stretches.x])
        )
        require_rows(len(cases) * len(self.moves.states) ** 2)
        changes = np.flatnonzero((cases[1:, 1:] != cases[:-1, 1:]).any(axis=1)) + 1
        matrices = [
            self._matrices(self._sizes(alike[:1, 1:])[0], alike[:, 0])
            for alike in np.split(cases, changes)
        ]
        walked = _core.walk(
            np.concatenate(matrices), choices, first, stretches.offsets, core_seed(rng)
        )
        return walked[places]

    def _matrices(self, sizes: Floats, ticks: Floats) -> Floats:
        step = None if self.moves.step is None else 1.0
        dynamics = Dynamics(self.moves.states, (self.moves.matrix(sizes),), step=step)
        return np.ascontiguousarray(dynamics.transition_matrix(ticks))


def _gap(looks: Panel, moves: Moves) -> float:
    """The regular gap. With one look at each subject there is none, and any will do."""
    return (looks.step if looks.n_rows > looks.n_subjects else moves.step) or 0.0
