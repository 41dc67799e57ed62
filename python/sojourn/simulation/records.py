"""What a study records of simulated states: its rows, and the outcomes on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn import _core
from sojourn._typing import Bools, Codes, Floats, Ints, Label
from sojourn.arguments import as_list
from sojourn.data import derived
from sojourn.data.column import blanked
from sojourn.data.evidence import CONTINUOUS, ENTRY, SNAPSHOT, Evidence
from sojourn.data.grid import first_rows
from sojourn.data.panel import Panel
from sojourn.data.values import Factor, Values, to_values
from sojourn.errors import ModelError
from sojourn.simulation.simulator import Jumps, Simulator
from sojourn.states import position
from sojourn.structure.moves import Moves


def state_values(codes: Codes, labels: Sequence[Label]) -> Values:
    if any(isinstance(label, str) for label in labels):
        return Factor(codes, list(labels))
    return codes if labels == tuple(range(len(labels))) else np.take(labels, codes)


def state_column(taken: Sequence[str]) -> str:
    return "true_state" if "state" in taken else "state"


@dataclass(frozen=True)
class Timing:
    """Which jumps are seen as they happen."""

    exact: Bools
    """For each state, whether entry to it is."""
    watched: Bools
    """For each look, whether every jump since the look before is."""

    @classmethod
    def read(cls, exact: Any, moves: Moves, looks: int) -> Timing | None:
        timed = np.zeros(len(moves.states), bool)
        if isinstance(exact, bool | np.bool_):
            return cls(timed, np.ones(looks, bool)) if exact else None
        labels = as_list(exact)
        moves.require_absorbing(labels)
        timed[[position(label, moves.states) for label in labels]] = True
        return cls(timed, np.zeros(looks, bool)) if timed.any() else None


@dataclass(frozen=True)
class Record:
    """The rows of a study, with their true states and no outcomes yet."""

    panel: Panel
    states: Codes
    sojourns: Ints | None = None
    """The row of the paths that each one falls in."""
    looks: Ints | None = None
    """The look that each one is, or -1 for a jump. None if the rows are just the looks."""
    kinds: Codes | None = None
    exact: tuple[Label, ...] = ()
    entries: Bools | None = None

    @classmethod
    def of(
        cls, simulator: Simulator, jumps: Jumps, looks: Panel, ticks: Floats, timing: Timing | None
    ) -> Record:
        """The looks, which are at `ticks`, and the jumps between them that are timed exactly."""
        at_looks = _core.locate(*jumps[:2], looks.offsets, ticks)
        if timing is None:
            return cls(looks, jumps.states[at_looks], at_looks)

        # A jump's interval ends at the first look to see its sojourn or a later one.
        firsts, ending = first_rows(looks), np.searchsorted(at_looks, np.arange(len(jumps.ticks)))
        seen = np.flatnonzero(~np.append(firsts, True)[ending])
        seen = seen[timing.watched[ending[seen]] | timing.exact[jumps.states[seen]]]
        ending = ending[seen]
        on_look = jumps.ticks[seen] == ticks[ending]
        step = simulator.moves.step
        before = (ticks[ending] - jumps.ticks[seen]) * (step or 0.0)
        jump_times = jumps.ticks[seen] if step is None else looks.times[ending] - before

        # A jump replaces a look at the same time. An exactly timed end replaces all later ones.
        final = simulator.moves.absorbing()
        ended = (final & timing.exact)[jumps.states[at_looks]]
        ended |= final[jumps.states[at_looks]] & timing.watched
        kept = firsts | ~ended
        kept[ending[on_look]] = False
        everything = np.arange(looks.n_rows)
        kept = np.insert(kept, ending, True)

        def merged(of_looks: NDArray[Any], of_jumps: Any) -> NDArray[Any]:
            return np.asarray(np.insert(of_looks, ending, of_jumps)[kept])

        which, watched = merged(everything, -1), merged(timing.watched, timing.watched[ending])
        offsets = np.append(np.flatnonzero(merged(firsts, False)), len(which))
        sources = merged(everything, np.where(on_look, ending, ending - 1))
        panel = derived.rearranged(looks, sources, offsets, merged(looks.times, jump_times))
        sojourns, entries = merged(at_looks, seen), (which < 0) & ~watched
        if not timing.watched.any() and final[timing.exact].all():
            labels = tuple(simulator.moves.states[k] for k in np.flatnonzero(timing.exact))
            return cls(panel, jumps.states[sojourns], sojourns, which, None, labels, entries)
        # exact= would take every later look in such a state for an entry too.
        kinds = np.select([watched, entries], [CONTINUOUS, ENTRY], SNAPSHOT).astype(np.int32)
        return cls(panel, jumps.states[sojourns], sojourns, which, kinds, (), entries)

    def finished(
        self, simulator: Simulator, outcomes: Mapping[str, Values], evidence: Evidence | None = None
    ) -> Panel:
        """The panel with these outcomes. A hidden state is known where its entry was timed."""
        labels, others = simulator.moves.states, {}
        if simulator.structure.emissions is not None:
            others[state_column([*self.panel.columns, *outcomes])] = state_values(
                self.states, labels
            )
            if self.entries is not None:
                said = evidence or Evidence(np.full(len(self.states), -1, np.int32), ())
                codes = np.where(self.entries, len(said.sets) + self.states, said.codes)
                evidence = Evidence.of(codes, [*said.sets, *([label] for label in labels)])
        exact = self.exact if evidence or not others else ()
        return derived.observed(self.panel, outcomes, others, evidence, exact, self.kinds)

    def observed(self, simulator: Simulator, rng: np.random.Generator) -> Panel:
        """The panel with every look seen."""
        outcomes = self.outcomes(simulator, rng)
        for name in outcomes.keys() & self.panel.columns:
            raise ModelError(f"A covariate cannot be called {name!r}; the result has that column.")
        return self.finished(simulator, outcomes)

    def outcomes(
        self, simulator: Simulator, rng: np.random.Generator, seen: Sequence[Bools] | None = None
    ) -> dict[str, Values]:
        """`seen` says, for each outcome column, which rows have a value."""
        if simulator.structure.emissions is None:
            states = state_values(self.states, simulator.moves.states)
            return {"state": states if seen is None else blanked(states, ~seen[0])}
        held = self.sojourns if simulator.structure.held_signal else None
        return draw_outcomes(simulator, self.panel, self.states, rng, seen, held)


def draw_outcomes(
    simulator: Simulator,
    panel: Panel,
    states: Codes,
    rng: np.random.Generator,
    seen: Sequence[Bools] | None = None,
    sojourns: Ints | None = None,
) -> dict[str, Values]:
    """An outcome for each row and column. Rows in the same one of `sojourns` share theirs."""
    structure, emissions = simulator.structure, simulator.structure.emissions
    assert emissions
    structure.require_values(simulator.values, structure.emission_slice)
    values = simulator.values[structure.emission_slice]
    columns: dict[int, NDArray[Any]] = {}
    for outcome, own in zip(emissions.outcomes, emissions.slices, strict=True):
        places = outcome.placement.columns
        used = None if seen is None else np.any([seen[k] for k in places], axis=0)
        local = states
        if len(outcome.states) < len(simulator.moves.states):
            (state,) = outcome.states
            used, local = (states == state) & (True if used is None else used), states * 0
        rows: Any = slice(None) if used is None else np.flatnonzero(used)
        drawing = rows
        shared: Any = slice(None)
        if sojourns is not None:
            _, firsts, shared = np.unique(sojourns[rows], return_index=True, return_inverse=True)
            drawing = np.arange(len(states))[rows][firsts]
        x = None if outcome.design is None else outcome.design.matrix(panel, used)[drawing]
        drawn = outcome.draw(values[own], local[drawing], x, rng)[shared]
        for place, column in zip(places, drawn.reshape(-1, len(places)).T, strict=True):
            if used is None:
                columns[place] = np.ascontiguousarray(column)
                continue
            whole = columns.get(place, np.full(len(states), np.nan))
            columns[place] = whole.astype(np.result_type(whole, column), copy=False)
            columns[place][rows] = column
    result = {}
    for place, name in enumerate(emissions.names):
        found = to_values(
            columns[place] if place in columns else np.full(len(states), np.nan), name
        )
        result[name] = found if seen is None else blanked(found, ~seen[place])
    return result
