"""The likelihood of a panel, as a function of a model's parameter vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sojourn import _core
from sojourn._typing import Bools, Floats, Ints
from sojourn.data.column import Column, seen_anywhere
from sojourn.data.grid import Grid
from sojourn.data.panel import Panel
from sojourn.data.spread import Spread
from sojourn.emissions.base import Densities, Outcome
from sojourn.errors import DataError, ModelError
from sojourn.likelihood.first_row import FirstRow, first_row
from sojourn.likelihood.held import HeldEngine
from sojourn.likelihood.objective import Difference, Extent, Objective, Score
from sojourn.likelihood.record import DataRecord, Looks
from sojourn.likelihood.rows import RowFacts
from sojourn.states import StateSets
from sojourn.structure.structure import FIRST_OUTCOME, INITIAL, MOVES, Structure
from sojourn.tasks import progress


class PlacedOutcome(NamedTuple):
    outcome: Outcome
    columns: list[Column]
    own: slice


class Likelihood(Objective):
    """A learnt structure and a panel without zero weights.

    With `decoding`, weights are ignored, and rows before a chain's first sight keep their times.
    """

    def __init__(
        self, structure: Structure, panel: Panel, decoding: bool = False, grid: Grid | None = None
    ) -> None:
        self.structure, self.panel, self._decoding = structure, panel, decoding
        moves = structure.moves
        self.facts = RowFacts(structure, panel)
        self.grid = grid or Grid(panel, moves.breaks, moves.step)
        self.weights, self.weight_unit = None if decoding else panel.weights, 1.0
        if self.weights is not None and panel.has_sampling_weights:
            self.weight_unit = float(self.weights.sum() / self._counted_subjects)
            self.weights = self.weights / self.weight_unit

        self.covariates: dict[int, tuple[Floats, Bools | None]] = {}
        """By part of the structure: its covariate columns, and the rows on which they act."""
        self.first_row = first_row(self.facts, self._bind_rate_covariates())
        if self.first_row.x is not None:
            self.covariates[INITIAL] = self.first_row.x, None
        self.outcomes: list[PlacedOutcome] = []
        self.densities: list[tuple[Densities, PlacedOutcome]] = []
        self.native: list[slice] = []
        """Where the values of the engine's own terms are."""
        self.engine = self._bind_engine(self._bind_outcomes())

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self.structure, self.panel, self._decoding)

    @property
    def local(self) -> Likelihood:
        return self

    def _bind_rate_covariates(self) -> Floats | None:
        moves, grid = self.structure.moves, self.grid
        if not moves.effects:
            return None
        used = self.structure.rate_rows(self.panel)
        columns = [
            column for design in moves.designs for column in design.matrix(self.panel, used).T
        ]
        earlier = grid.following - 1
        on_grid = np.array([*(column[earlier] for column in columns), *grid.after_breaks().T])
        on_grid[:, grid.offsets[:-1]] = 0.0
        ends_interval = np.ones(on_grid.shape[1], dtype=bool)
        ends_interval[grid.offsets[:-1]] = False
        self.covariates[MOVES] = on_grid.T, ends_interval
        return np.transpose(columns) if columns and self.structure.initial.stationary else None

    def _bind_outcomes(self) -> list[_core.Term]:
        emissions, terms = self.structure.emissions, list[_core.Term]()
        if emissions is None:
            return terms
        all_columns = emissions.columns(self.panel)
        for part, outcome in enumerate(emissions.outcomes, FIRST_OUTCOME):
            columns, x = [all_columns[k] for k in outcome.placement.columns], None
            usable = self.facts.usable.get(outcome)
            if outcome.design:
                seen = seen_anywhere(columns)
                used = seen if usable is None else usable if seen is None else seen & usable
                x = outcome.design.matrix(self.panel, used)
                self.covariates[part] = x, used
            placed = PlacedOutcome(outcome, columns, self.structure.slices[part])
            self.outcomes.append(placed)
            bound = outcome.bind(self.grid, columns, usable, x)
            if isinstance(bound, _core.Term):
                terms.append(bound)
                self.native.append(placed.own)
            elif bound is not None:
                self.densities.append((bound, placed))
        return terms

    def _bind_engine(self, terms: list[_core.Term]) -> _core.Engine | HeldEngine:
        moves, grid, allowed = self.structure.moves, self.grid, self.facts.allowed
        skipped = None
        if type(self.first_row) is FirstRow and not self._decoding:
            skipped = self.facts.before_first_sight()
        if skipped is not None and allowed is not None:
            allowed = _pin_unseen_subjects(allowed, skipped, self.panel.offsets)
        gaps, kinds = self.facts.intervals(grid, skipped)
        x = self.covariates[MOVES][0].T if MOVES in self.covariates else ()
        passing = None
        if grid.real is not None:
            passing = grid.lanes.pack_codes(grid.spread(np.zeros(self.panel.n_rows, np.int32), 1))

        def build(
            states: int,
            pairs: Sequence[tuple[int, int]],
            effects: Sequence[tuple[int, int]],
            terms: list[_core.Term],
        ) -> _core.Engine:
            return _core.Engine(
                grid.lanes,
                states=states,
                discrete=moves.step is not None,
                moves=pairs,
                gaps=gaps,
                kinds=kinds,
                covariates=[grid.lanes.pack(column) for column in x],
                effects=effects,
                weights=self.weights,
                terms=terms,
                passing=passing,
            )

        if self.structure.held_signal:
            return HeldEngine(self.structure, grid, allowed, build)
        if allowed is not None:
            terms.append(_core.Term.allowed(grid.codes(allowed.codes), allowed.sets))
        return build(len(moves.states), moves.pairs, moves.effects, terms)

    def inputs(self, values: Floats) -> tuple[Floats, Floats | None, Floats | None]:
        """The engine's values, block of log-densities, and law for each subject."""
        slices = self.structure.slices
        chain = self.structure.moves.to_engine(values[slices[MOVES]])
        law, by_subject = self.first_row.laws(chain, values[slices[INITIAL]])
        engine = np.concatenate([chain, law, *[values[own] for own in self.native]])
        return engine, self._block(values) if self.densities else None, by_subject

    def _block(self, values: Floats) -> Floats:
        block = np.zeros((self.panel.n_rows, len(self.structure.moves.states)))
        for densities, (outcome, _, own) in self.densities:
            with np.errstate(all="ignore"):
                logs = densities.log_densities(values[own])
            cells = densities.rows[:, None], list(outcome.states)
            block[cells] += np.where(logs < np.inf, logs, -np.inf)
        return self.grid.spread(block, 0.0)

    def loglik(self, values: Floats) -> float:
        return self.engine.loglik(*self.inputs(values))

    def subject_logliks(self, values: Floats) -> Floats:
        return self.engine.subject_logliks(*self.inputs(values))

    def score(self, values: Floats) -> Score:
        structure, inputs = self.structure, self.inputs(values)
        loglik, slopes, counts, posterior, in_initial = self.engine.score(*inputs)
        gradient, information = np.zeros(len(values)), np.zeros(len(values))
        if not math.isfinite(loglik):
            return Score(-math.inf, gradient, information)

        moves, initial = structure.slices[MOVES], structure.slices[INITIAL]
        end = len(structure.moves.pairs) + len(structure.moves.effects)
        law = slice(end, end + len(structure.moves.states))
        in_law = slopes[law] if in_initial is None else in_initial
        gradient[initial], information[initial] = self.first_row.pull_back(
            inputs[0][:end], values[initial], in_law, counts[law], slopes[:end]
        )
        gradient[moves], information[moves] = structure.moves.pull_back(
            values[moves], slopes[:end], counts[:end]
        )
        self.scatter_terms(slopes, gradient)
        self.scatter_terms(counts, information)
        for densities, (outcome, _, own) in self.densities:
            assert posterior is not None
            shares = self.grid.gather(posterior)[densities.rows[:, None], list(outcome.states)]
            with np.errstate(all="ignore"):
                gradient[own], information[own] = densities.score(values[own], shares)
        for regression in structure.regressions:
            if regression.part != MOVES:
                information[list(regression.effects)] = information[regression.baseline]
        return Score(loglik, gradient, information)

    def score_products(self, differences: Sequence[Difference]) -> Floats:
        counts, weights = self.panel.counts, self.weights
        steps = progress(differences, "Errors", len(differences))
        slopes = [difference.slope(self.subject_logliks) for difference in steps]
        scores = np.reshape(slopes, (-1, self.panel.n_subjects))
        if weights is not None:
            scores *= weights if counts is None else weights / np.sqrt(counts)
        return scores @ scores.T

    def em(
        self, values: Floats, groups: Ints, floors: Floats, max_iter: int, tol: float
    ) -> tuple[Floats, float | None, int, bool]:
        assert isinstance(self.engine, _core.Engine)
        try:
            return self.engine.em(self.inputs(values)[0], groups, floors, max_iter, tol, tol > 0)
        except DataError:
            raise self.refusal(values) from None

    def transition_counts(self) -> Floats | None:
        steps, size = self.grid.gaps, len(self.structure.moves.states)
        if not (isinstance(steps, float) and steps == 1):
            return None
        if self.facts.forced.min() < 0 and (
            type(self.first_row) is not FirstRow or not self.facts.blank_only_at_ends()
        ):
            return None
        return _core.count_transitions(self.facts.forced, self.panel.offsets, size, self.weights)

    def scatter_terms(self, engine: Floats, ours: Floats) -> None:
        """Copy the entries of the engine's own terms to their parameters' places."""
        end = len(engine)
        for own in reversed(self.native):
            start = end - (own.stop - own.start)
            ours[own], end = engine[start:end], start

    def decode(self, values: Floats, how: Literal["filter", "smooth", "viterbi"]) -> NDArray[Any]:
        """For the panel's rows. Those of an impossible subject hold NaN or -1."""
        result: NDArray[Any] = getattr(self.engine, how)(*self.inputs(values))
        return self.grid.gather(result)

    def refusal(self, values: Floats) -> DataError | ModelError:
        impossible = np.isnan(self.decode(values, "filter")[:, 0])
        if self.panel.weights is not None:
            impossible &= np.repeat(self.panel.weights > 0, np.diff(self.panel.offsets))
        if (
            impossible.all()
            and self.panel.n_rows > self.panel.n_subjects
            and not self.facts.possible
        ):
            return ModelError("The model's values are out of range, or overflow at these data.")
        return self.facts.refusal(impossible)

    @property
    def has_rows_after_the_end(self) -> bool:
        return self.facts.after_the_end is not None

    @property
    def _counted_subjects(self) -> float:
        counts = self.panel.counts
        return self.panel.n_subjects if counts is None else float(counts.sum())

    @cached_property
    def n_observations(self) -> float:
        """Rows that say something, less the first states on which the likelihood is conditional."""
        panel, seen = self.panel, seen_anywhere(list(self.panel.outcomes.values()))
        if seen is None and panel.counts is None:
            return float(panel.n_rows - panel.n_subjects * (self.structure.emissions is None))
        rows: NDArray[Any] = np.diff(panel.offsets)
        if seen is not None:
            informative = seen if panel.evidence is None else seen | (panel.evidence.codes >= 0)
            rows = np.add.reduceat(informative, panel.offsets[:-1], dtype=np.int64)
        rows = np.maximum(rows - (self.structure.emissions is None), 0)
        return float(rows.sum() if panel.counts is None else rows @ panel.counts)

    @cached_property
    def record(self) -> DataRecord:
        panel = self.panel
        weighted = panel.has_sampling_weights
        return DataRecord(
            panel.n_subjects, panel.n_rows, self.n_observations, panel.time_unit, weighted
        )

    def looks(self) -> Looks:
        return Looks.of(self.panel)

    def fingerprint(self) -> str:
        return self.panel.fingerprint()

    @cached_property
    def extent(self) -> Extent:
        panel, gaps = self.panel, self.grid.gaps
        n_gaps: float = panel.n_rows - panel.n_subjects
        if isinstance(gaps, float):
            n_lapses, elapsed = int(n_gaps), gaps * n_gaps
        else:
            n_lapses, elapsed = int(np.count_nonzero(gaps)), float(gaps.sum())
        if panel.counts is not None:
            n_gaps = float((np.diff(panel.offsets) - 1) @ panel.counts)
        return Extent(self._counted_subjects, n_gaps, n_lapses, elapsed)

    @cached_property
    def time_range(self) -> tuple[float, float]:
        return float(self.panel.times.min()), float(self.panel.times.max())

    @cached_property
    def spreads(self) -> dict[int, Spread]:
        return {part: Spread.of(x, used) for part, (x, used) in self.covariates.items()}

    def occupancy(self, values: Floats) -> Floats:
        posterior = self.decode(values, "smooth")
        total = posterior.sum(axis=0)
        return np.array([total - posterior[self.panel.offsets[1:] - 1].sum(axis=0), total])


def _pin_unseen_subjects(allowed: StateSets, skipped: Bools, offsets: Ints) -> StateSets:
    """Give subjects that are never seen an arbitrary state, so that their likelihood is 1."""
    codes, sets = allowed
    lasts = offsets[1:] - 1
    unseen = lasts[skipped[lasts] & allowed.blank[codes[lasts]]]
    codes = codes.copy()
    codes[unseen] = len(sets)
    return StateSets.of(codes, np.vstack([sets, np.arange(sets.shape[1]) == 0]))
