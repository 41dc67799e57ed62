"""The engine's filter, taken up where an earlier call left each subject."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn import _core
from sojourn._typing import Bools, Floats, Ints
from sojourn.data.grid import Array, Grid
from sojourn.data.panel import Panel
from sojourn.likelihood.held import HeldEngine
from sojourn.likelihood.likelihood import Likelihood
from sojourn.structure.structure import Structure

_FAINT = 1e-100
"""Not far below this, the engine writes a probability as 0."""


class WideLaw(NamedTuple):
    """The probabilities mantissa · exp(level) of the engine's states, with whole levels.

    A state can be less likely than any double, and yet be the true one after further readings.
    Plain logarithms would keep it, but lose digits at every step.
    """

    mantissas: Floats
    levels: Floats


class _ResumedGrid(Grid):
    """A resumed subject's first row has been counted, and so is blank. After each subject's last
    row comes a blank one, no time later, on which its law can be weighed state by state."""

    def __init__(self, structure: Structure, panel: Panel, resumed: Bools) -> None:
        super().__init__(panel, structure.moves.breaks, structure.moves.step)
        copies = np.ones(self.offsets[-1], np.int64)
        copies[self.offsets[1:] - 1] = 2
        source, moved = np.arange(len(copies)).repeat(copies), copies.cumsum() - copies
        gaps = np.zeros(len(source))
        gaps[moved] = self.gaps
        self._after_breaks = super().after_breaks()[source]
        self.following = self.following[source]
        self.gaps, self.real = gaps, self.gather(moved)
        self.offsets = self.offsets + np.arange(len(self.offsets))
        self.lanes = _core.Lanes(self.offsets)
        self.counted: Ints = self.offsets[:-1][resumed]
        self.closing: Ints = self.offsets[1:] - 1

    def after_breaks(self) -> Floats:
        return self._after_breaks

    def spread(self, values: Array, blank: float) -> Array:
        result = super().spread(values, blank)
        result[self.counted] = blank
        return result


def resume(
    structure: Structure, values: Floats, panel: Panel, before: Sequence[WideLaw | None]
) -> tuple[Floats, list[WideLaw]]:
    """The filtered law at each row, and each subject's last one in full.

    `before` is each subject's law at its first row here, or `None` if that is its first of all.
    """
    resumed = np.array([law is not None for law in before])
    grid = _ResumedGrid(structure, panel, resumed)
    likelihood = Likelihood(structure, panel, decoding=True, grid=grid)
    likelihood.require_scorable(values)
    engine, (own, block, initial) = likelihood.engine, likelihood.inputs(values)
    moves, membership = structure.moves, None
    if initial is None:
        start = len(moves.pairs) + len(moves.effects)
        initial = own[None, start : start + len(moves.states)].repeat(len(before), axis=0)
    if isinstance(engine, HeldEngine):
        own, block, initial = engine.coupled(own, initial)
        membership, engine = engine.membership, engine.engine
    assert initial is not None
    if block is None:
        block = np.zeros((grid.offsets[-1], initial.shape[1]))
    if resumed.any():
        initial[resumed], block[grid.counted] = zip(*filter(None, before), strict=True)

    filtered = engine.filter(own, block, initial)
    laws = grid.gather(filtered)
    if np.isnan(laws).any():
        raise likelihood.facts.refusal(np.isnan(laws[:, 0]))
    scales = _Scales(engine, own, block, initial, grid.closing)
    mantissas, levels = _widened(filtered[grid.closing], scales)
    # A view would keep the whole batch alive for as long as any one subject is idle.
    after = list(map(WideLaw, map(np.copy, mantissas), map(np.copy, levels)))
    return laws if membership is None else laws @ membership, after


class _Scales(NamedTuple):
    """Runs the engine with a log-weight [subject, state] on the closing rows."""

    engine: _core.Engine
    values: Floats
    block: Floats
    initial: Floats
    closing: Ints

    def shares(self, weights: Floats) -> Floats:
        self.block[self.closing] = weights
        return self.engine.filter(self.values, self.block, self.initial)[self.closing]

    def log_totals(self, weights: Floats) -> Floats:
        self.block[self.closing] = weights
        return self.engine.subject_logliks(self.values, self.block, self.initial)[:, None]


def _widened(laws: Floats, scales: _Scales) -> tuple[Floats, Floats]:
    """The mantissas and levels of laws whose faint states may have been written as 0."""
    mantissas, levels, faint = laws.copy(), np.zeros(laws.shape), laws < _FAINT
    if not faint.any():
        return mantissas, levels

    # The faint states are weighed without the others, and again for those faint even among them.
    tare = -scales.log_totals(levels)  # Else an outlier's density would swamp the differences.
    whole = scales.log_totals(tare)
    for _ in range(laws.shape[1]):
        weights = np.where(faint, tare, -np.inf)
        level = np.minimum(scales.log_totals(weights) - whole, math.log(_FAINT))
        faint &= level > -np.inf
        if not faint.any():
            break
        shares = scales.shares(weights)
        found = faint & (shares >= _FAINT)
        np.copyto(levels, np.rint(level), where=found)
        np.copyto(mantissas, shares, where=found)
        faint &= ~found
    if not levels.any():
        return mantissas, levels

    # With their levels undone all states are in range together, and so come with every digit.
    exact, likeliest = scales.shares(-levels), (np.arange(len(laws)), laws.argmax(axis=1))
    with np.errstate(all="ignore"):
        exact *= (laws[likeliest] / exact[likeliest])[:, None]
    return np.where((levels < 0) & (exact > 0) & (exact < np.inf), exact, mantissas), levels
