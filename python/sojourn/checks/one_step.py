"""What a model expects of each row, given only the subject's earlier rows.

Every check compares rows with these expectations. Each difference has mean 0 whenever the times
of looks and of drop-out depend only on the recorded past, which the likelihood assumes too.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sojourn import _core
from sojourn._typing import Bools, Floats, Ints
from sojourn.data.column import seen_anywhere
from sojourn.data.grid import STEP_TOLERANCE, Grid, first_rows
from sojourn.errors import DataError, ModelError, listed
from sojourn.likelihood.likelihood import Likelihood
from sojourn.structure.structure import INITIAL, MOVES


class OneStep:
    """Spans are counted as the engine counts them: in time, or in the steps of a discrete chain.

    Attributes
    ----------
    filtered
        [row, state]: the law given that row and the earlier ones.
    gaps
        The span of the interval that ends at each row.
    continuous, snapshot
        The rows of each kind; the rest are exact entries.
    seen
        The rows that say anything.
    """

    def __init__(self, likelihood: Likelihood, values: Floats) -> None:
        self.likelihood, self.values = likelihood, values
        self.panel = panel = likelihood.panel
        self.moves = moves = likelihood.structure.moves
        self.chain = moves.to_engine(values[likelihood.structure.slices[MOVES]])
        self.filtered: Floats = likelihood.decode(values, "filter")
        self.first = first_rows(panel)
        self.gaps = np.where(self.first, 0.0, Grid(panel, (), moves.step).gaps)

        kinds = np.broadcast_to(likelihood.facts.kinds, panel.n_rows)
        self.continuous = np.isin(kinds, (_core.CONTINUOUS, _core.UNCHANGED)) & ~self.first
        self._entry = (kinds == _core.ENTRY) & ~self.first
        self.snapshot = ~self.continuous & ~self._entry
        shown = seen_anywhere(list(panel.outcomes.values()))
        self.seen = ~self.snapshot | (True if shown is None else shown)
        if panel.evidence is not None:
            self.seen |= panel.evidence.codes >= 0

    @cached_property
    def deaths(self) -> Bools:
        """The states whose entry would have been recorded at once."""
        deaths: Bools = self.filtered[self._entry].any(axis=0)
        deaths |= np.isin([*map(str, self.moves.states)], [*map(str, self.panel.exact)])
        if (passing := np.flatnonzero(deaths & ~self.moves.absorbing())).size:
            raise ModelError(
                "This check needs exactly timed entries to be final, but the chain can leave "
                f"{listed(repr(self.moves.states[k]) for k in passing)}."
            )
        return deaths

    @cached_property
    def latest(self) -> Ints:
        """For each row, the subject's last seen row up to it, or -1."""
        rows = np.arange(self.panel.n_rows)
        latest = np.maximum.accumulate(np.where(self.seen, rows, -1))
        return np.where(latest < np.maximum.accumulate(rows * self.first), -1, latest)

    @cached_property
    def first_sights(self) -> tuple[Ints, Ints]:
        """The subjects that were ever seen, and the first seen row of each."""
        seen, offsets = np.flatnonzero(self.seen), self.panel.offsets
        subjects = np.flatnonzero(self.latest[offsets[1:] - 1] >= 0)
        return subjects, seen[np.searchsorted(seen, offsets[subjects])]

    @cached_property
    def followed(self) -> Ints:
        """The rows after each subject's first seen row, up to its last."""
        offsets = self.panel.offsets
        ends = np.repeat(self.latest[offsets[1:] - 1], np.diff(offsets))
        begun = (np.roll(self.latest, 1) >= 0) & ~self.first
        return np.flatnonzero(begun & (np.arange(len(ends)) <= ends))

    @cached_property
    def predicted(self) -> Floats:
        """[row, state]: the law at a look just then, at which the subject has not yet died."""
        likelihood, later = self.likelihood, np.flatnonzero(~self.first)
        initial = self.values[likelihood.structure.slices[INITIAL]]
        common, by_subject = likelihood.first_row.laws(self.chain, initial)
        laws = np.empty(self.filtered.shape)
        laws[self.first] = common if by_subject is None else by_subject
        laws[later] = self.advance(self.filtered[later - 1], later, self.gaps[later])
        return normalised(laws * ~self.deaths)

    def advance(self, laws: Floats, rows: Ints, spans: Floats) -> Floats:
        """Laws moved on by `spans`, from the start of the intervals that end at `rows`."""
        moves, size = self.moves, len(rows)
        if not size:
            return laws
        lanes = _core.Lanes(np.arange(0, 2 * size + 1, 2))
        unrecorded = self.panel.poisson_span is not None and moves.step is None
        values = np.append(self.chain, np.ones(len(moves.states)))
        for part, x in self._pieces(rows, spans):
            engine = _core.Engine(
                lanes,
                states=len(moves.states),
                discrete=moves.step is not None,
                moves=moves.pairs,
                gaps=lanes.pack(part.repeat(2)),
                kinds=_core.POISSON if unrecorded else _core.SNAPSHOT,
                covariates=[lanes.pack(column.repeat(2)) for column in x.T],
                effects=moves.effects,
                weights=None,
                terms=[],
            )
            laws = engine.filter(values, None, np.ascontiguousarray(laws))[1::2]
        return laws

    def _pieces(self, rows: Ints, spans: Floats) -> Iterator[tuple[Floats, Floats]]:
        """The part of each span between one break and the next, and its covariate columns."""
        moves, x = self.moves, np.empty((len(rows), 0))
        if moves.effects:
            grid = self.likelihood.grid
            x = self.likelihood.covariates[MOVES][0][rows if grid.real is None else grid.real[rows]]
        done = np.zeros(len(rows))
        for piece, moment in enumerate([*moves.breaks, np.inf]):
            until = (moment - self.panel.times[rows - 1]) / (moves.step or 1.0)
            until = (np.ceil(until - STEP_TOLERANCE) if moves.step else until).clip(0, spans)
            if moves.effects and moves.breaks:
                x[:, -len(moves.breaks) :] = np.arange(len(moves.breaks)) < piece
            yield until - done, x
            done = until

    def timed_arrivals(self, rows: Ints, spans: Floats) -> Floats:
        """[row, state]: the hazard of each exactly timed arrival, over the first `spans` of the
        intervals that end at `rows`. Summed over the time at risk, it is the expected count."""
        arrivals, laws = np.zeros((len(rows), len(self.moves.states))), self.filtered[rows - 1]
        watched = self.continuous[rows]
        if watched.any():
            arrivals[watched] = self._jumps(laws[watched], rows[watched], spans[watched])
        if self.deaths.any():
            rest = ~watched & (spans > 0)
            arrivals[rest] = self._dying(laws[rest], rows[rest], spans[rest])
        return arrivals

    def _jumps(self, laws: Floats, rows: Ints, spans: Floats) -> Floats:
        if (unknown := rows[laws.max(axis=1) < 1 - 1e-9]).size:
            raise DataError(
                "This check needs the state to be known when continuous observation starts, but "
                f"it is not before {self.panel.describe_rows(unknown)}."
            )
        sources, targets = self.moves.ends
        into = (targets[:, None] == np.arange(laws.shape[1])) & (sources != targets)[:, None]
        jumps = np.zeros(laws.shape)
        for part, x in self._pieces(rows, spans):
            jumps += part[:, None] * laws[:, sources] * self.moves.sizes_at(self.chain, x) @ into
        return jumps

    def _dying(self, laws: Floats, rows: Ints, spans: Floats) -> Floats:
        """Causes share an interval's hazard in proportion to their chances in it."""
        moved = self.advance(normalised(laws * ~self.deaths, 1 / laws.shape[1]), rows, spans)
        hazard = -np.log(np.maximum(moved @ ~self.deaths, 1e-300))
        if self.moves.step is not None:
            hazard = -spans * np.expm1(-hazard / spans)
        dying: Floats = normalised(moved * self.deaths) * np.maximum(hazard, 0.0)[:, None]
        return dying

    @cached_property
    def weights(self) -> Floats:
        """The weight of each row's subject."""
        panel = self.panel
        own = np.ones(panel.n_subjects) if panel.weights is None else panel.weights
        return np.repeat(own, np.diff(panel.offsets))

    @cached_property
    def elapsed(self) -> Floats:
        """The span from the subject's first seen row; 0 before it."""
        if self.panel.poisson_span is not None:
            raise DataError(
                "This check needs the times of the looks, but only their span is known."
            )
        times, rows = self.panel.times, np.arange(self.panel.n_rows)
        starts = (self.latest == rows) & (self.first | (np.roll(self.latest, 1) < 0))
        since = times - times[np.maximum.accumulate(rows * (starts | self.first))]
        spans = np.rint(since / self.moves.step) if self.moves.step else since
        return np.where(self.latest < 0, 0.0, spans)


def normalised(rows: Floats, otherwise: float = 0.0) -> Floats:
    """Each row over its sum, or filled with `otherwise` if that is 0."""
    totals = rows.sum(axis=-1, keepdims=True)
    shares: Floats = np.divide(rows, totals, out=np.full(rows.shape, otherwise), where=totals > 0)
    return shares
