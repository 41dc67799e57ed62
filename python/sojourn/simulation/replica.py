"""A study run again: the same subjects and plan of looks, with everything else drawn anew."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sojourn import _core
from sojourn._typing import Bools, Codes, Floats, Ints, Label
from sojourn.data import derived
from sojourn.data.evidence import Evidence
from sojourn.data.grid import first_rows, last_rows
from sojourn.data.panel import Panel
from sojourn.data.rows import offsets_of
from sojourn.errors import DataError
from sojourn.likelihood.likelihood import Likelihood
from sojourn.likelihood.rows import RowFacts
from sojourn.randomness import core_seed, require_rows
from sojourn.simulation.paths import uniform_times
from sojourn.simulation.records import Record, Timing
from sojourn.simulation.simulator import Simulator
from sojourn.states import position

_LONGEST_FOLLOW_UP = 3.0
"""As a multiple of the longest in the data, where those say only that it would have gone on."""


class Plan(NamedTuple):
    """The looks that would be made at subjects who were never absorbed."""

    looks: Panel
    patterns: Ints
    """For each look, the row of the data whose missed outcomes and evidence it copies."""
    timing: Timing | None


def one_for_each_subject(panel: Panel) -> Panel:
    """With a subject that stands for several repeated, as each has its own fate."""
    if panel.counts is None:
        return panel
    if (np.floor(panel.counts) != panel.counts).any():
        raise DataError("To simulate these subjects again, each count must be a whole number.")
    require_rows(float(panel.counts @ np.diff(panel.offsets)))
    result = panel.select(np.arange(panel.n_subjects).repeat(panel.counts.astype(np.int64)))
    assert result.weights is not None
    assert result.counts is not None
    result.weights = result.weights / result.counts if result.has_sampling_weights else None
    result.counts = None
    return result


def replicate(simulator: Simulator, panel: Panel, rng: np.random.Generator) -> Panel:
    structure = simulator.structure
    facts = RowFacts(structure, panel)
    first = _first_states(simulator, facts, rng)
    looks, patterns, timing = _plan(simulator, facts, rng)
    if timing is None and not structure.held_signal:
        # Unrecorded times serve only to draw the states.
        record = Record(panel, simulator.states_at(looks, first, rng))
    else:
        jumps = simulator.jumps_over(looks, first, rng)
        record = Record.of(simulator, jumps, looks, simulator.ticks(looks), timing)
        record = Record(panel, record.states, record.sojourns) if timing is None else record

    rows = patterns if record.looks is None else np.append(patterns, -1)[record.looks]
    columns = structure.emissions.columns(panel) if structure.emissions else panel.outcomes.values()
    timed = np.zeros(panel.n_rows, bool) | (facts.kinds == _core.ENTRY)
    seen = []
    for column in columns:
        present = column.present()
        present = np.ones(panel.n_rows, bool) if present is None else present
        at_jumps = structure.emissions is None or present[timed].any() or not timed.any()
        seen.append(np.append(present, at_jumps)[rows])
    drawn = record.outcomes(simulator, rng, seen).values()
    outcomes = {column.name: values for column, values in zip(columns, drawn, strict=True)}
    evidence = panel.evidence and _evidence(panel.evidence, rows, record.states, facts.states)
    return record.finished(simulator, outcomes, evidence)


def _first_states(simulator: Simulator, facts: RowFacts, rng: np.random.Generator) -> Codes:
    """A chain seen directly starts as it did, as far as that is known."""
    panel = facts.panel
    if simulator.structure.emissions is not None:
        return simulator.first_states(panel, None, rng)
    first = facts.forced[panel.offsets[:-1]]
    if (first >= 0).all():
        return first
    likelihood = Likelihood(simulator.structure, panel, True)
    laws = likelihood.decode(simulator.values, "smooth")[panel.offsets[:-1]]
    if np.isnan(laws).any():
        raise likelihood.refusal(simulator.values)
    return _core.draw_categorical(np.arange(len(laws), dtype=np.int32), laws, core_seed(rng))


def _evidence(
    old: Evidence, rows: Ints, states: Codes, labels: tuple[Label, ...]
) -> Evidence | None:
    """A state that was known is known again; of a set, it is known whether the state is in it."""
    sets: list[list[Label]] = [[label] for label in labels]
    table = np.full((len(old.sets) + 1, len(labels)), -1, np.int32)
    for code, members in enumerate(old.sets):
        if len(members) == 1:
            table[code] = np.arange(len(labels))
            continue
        inside = np.isin(np.arange(len(labels)), [position(label, labels) for label in members])
        table[code] = len(sets) + inside
        sets += [[labels[k] for k in np.flatnonzero(side)] for side in (~inside, inside)]
    return Evidence.of(table[np.append(old.codes, -1)[rows], states], sets)


def _plan(simulator: Simulator, facts: RowFacts, rng: np.random.Generator) -> Plan:
    panel, moves = facts.panel, simulator.moves
    rows = np.arange(panel.n_rows)
    if panel.poisson_span is not None:
        if moves.breaks:
            raise DataError("breaks= needs the times of the looks, but only their span is known.")
        times = uniform_times(panel.offsets, panel.poisson_span, rng)
        times = times if moves.step is None else panel.times * moves.step
        return Plan(derived.rearranged(panel, rows, panel.offsets, times), rows, None)
    if isinstance(facts.kinds, int):
        return Plan(panel, rows, None)

    later, last = ~first_rows(panel), last_rows(panel)
    entries = later & (facts.kinds == _core.ENTRY)
    watched = later & np.isin(facts.kinds, (_core.CONTINUOUS, _core.UNCHANGED))
    exact = np.isin(np.arange(len(moves.states)), facts.forced[entries])
    exact[[position(label, moves.states) for label in panel.exact]] = True
    ended = last & (entries | watched) & np.append(moves.absorbing(), False)[facts.forced]

    # Rows that were there only because the chain jumped are no part of the plan.
    dropped = ended.copy()
    if simulator.structure.emissions is None:
        jumped = watched & np.roll(watched, -1) & (facts.forced != np.roll(facts.forced, 1))
        for design in moves.designs:
            x = design.matrix(panel, ~last)
            jumped &= (x == np.roll(x, 1, axis=0)).all(axis=1)
        dropped |= jumped
    kept = np.flatnonzero(~dropped)
    visits = np.flatnonzero(later & ~entries & ~dropped & (panel.gaps > 0))
    before, times, patterns = _further_looks(panel, ended, watched, visits, rng)
    places = np.searchsorted(kept, before, side="right")
    sources = np.insert(kept, places, before)
    lengths = np.diff(np.searchsorted(sources, panel.offsets))
    times = np.insert(panel.times[kept], places, times)
    looks = derived.rearranged(panel, sources, offsets_of(lengths), times)
    timing = Timing(exact, np.insert(watched[kept], places, watched[before + 1]))
    return Plan(looks, np.insert(kept, places, patterns), timing)


def _further_looks(
    panel: Panel, ended: Bools, watched: Bools, visits: Ints, rng: np.random.Generator
) -> tuple[Ints, Floats, Ints]:
    """The looks that absorbed subjects would have had: the row before each, its time, its pattern.

    Their gaps are those of `visits` taken at random, and the last is at the end of follow-up.
    """
    lasts = panel.offsets[1:] - 1
    starts = panel.times[panel.offsets[:-1]]
    absorbed = ended[lasts]
    stops = starts[absorbed] + _follow_up(panel.times[lasts] - starts, absorbed, rng)
    before = lasts[absorbed] - 1
    closing = np.intersect1d(visits, lasts)
    patterns = rng.choice(closing, len(before)) if len(closing) else before
    found = [(before, stops, patterns)]
    going = ~watched[before + 1] & (len(visits) > 0)
    before, now, stops = before[going], panel.times[before[going]], stops[going]
    while len(before):
        patterns = rng.choice(visits, len(before))
        gaps = panel.gaps[patterns]
        # The margin keeps a sum of regular gaps from falling just short of the stop.
        going = now + gaps * (1 + 1e-6) < stops
        before, now, stops = before[going], (now + gaps)[going], stops[going]
        found.append((before, now, patterns[going]))
    before, times, patterns = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.lexsort((times, before))
    return before[order], times[order], patterns[order]


def _follow_up(spans: Floats, absorbed: Bools, rng: np.random.Generator) -> Floats:
    """How long each absorbed subject would have been followed, given that it was that long.

    The draw is from the Kaplan-Meier estimate of the law of censoring.
    """
    ends, counts = np.unique(spans[~absorbed], return_counts=True)
    at_risk = len(spans) - np.searchsorted(np.sort(spans), ends)
    beyond = np.append(1.0, np.cumprod(1 - counts / at_risk))
    own = spans[absorbed]
    level = beyond[np.searchsorted(ends, own)] * (1 - rng.random(len(own)))
    choices = np.append(ends, _LONGEST_FOLLOW_UP * spans.max())
    return np.asarray(choices[np.searchsorted(-beyond[1:], -level, side="right")])
