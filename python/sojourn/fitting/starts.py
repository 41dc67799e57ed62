"""Starting values from the data.

Each start assigns a sample of rows to states, and takes rough rates and emissions from that.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sojourn import limits
from sojourn._typing import Bools, Floats, Ints
from sojourn.data.grid import first_rows
from sojourn.fitting import clusters
from sojourn.fitting.trends import Trends
from sojourn.likelihood.likelihood import Likelihood
from sojourn.structure.structure import INITIAL, MOVES, Structure

_SAMPLE_ROWS = 1_000
_SAMPLE_ROWS_SEEN_DIRECTLY = 50_000
_RUN = 20
"""Rows are sampled in runs, so that the sample shows transitions."""


def states_are_exchangeable(likelihood: Likelihood) -> bool:
    """Whether nothing in the model or the data tells one state from another."""
    structure, moves = likelihood.structure, likelihood.structure.moves
    size, emissions = len(moves.states), structure.emissions
    if emissions is None or not emissions.treats_states_alike or likelihood.facts.possible:
        return False
    complete = len(moves.pairs) == size * (size - (moves.step is None)) and moves.is_plain
    alike = len({formula for _, formula in moves.formulas}) <= 1
    alike &= len(moves.formulas) in (0, len(moves.regressed_pairs))
    valued = any(not p.effect and not np.isnan(p.value) for p in structure.parameters)
    constrained = structure.assignments or structure.fixed_names or structure.ties
    return complete and alike and not valued and not constrained and not _named(likelihood)


def _named(likelihood: Likelihood) -> bool:
    none = np.empty(0, dtype=np.int64)
    return any(o.apparent_states(c, none) is not None for o, c, _ in likelihood.outcomes)


def lacks_values(structure: Structure) -> bool:
    """Whether any value but the initial law's was left to the data."""
    missing = np.isnan(structure.values)
    missing[structure.slices[INITIAL]] = False
    return bool(missing.any())


def has_starting_values(structure: Structure) -> bool:
    """Whether a value was given to any free rate, probability or parameter of an emission."""
    given = ~(np.isnan(structure.values) | structure.fixed) & (structure.values != 0)
    given[structure.slices[INITIAL]] = False
    return bool(given.any())


def usual_number_of_starts(likelihood: Likelihood) -> int:
    return enough_starts(likelihood) if lacks_values(likelihood.structure) else 1


def enough_starts(likelihood: Likelihood) -> int:
    size = len(likelihood.structure.moves.states)
    if likelihood.structure.emissions is None or size == 1:
        return 1
    return 3 if _named(likelihood) else min(4 + 2 * size, 20)


class Starts:
    """Seeded starting values. The first is the best guess; later ones explore."""

    def __init__(self, likelihood: Likelihood, seed: int | None) -> None:
        self.likelihood, self.structure = likelihood, likelihood.structure
        self.size = len(self.structure.moves.states)
        self.rng = np.random.default_rng(seed)
        self._keeps_order = self._keeps_places = lacks_values(self.structure)
        """Whether to follow the order of any means that were given, and the means themselves."""

    def take(self, count: int) -> Iterator[Floats]:
        """Each is made only when it is asked for."""
        given = self.structure.values
        if not lacks_values(self.structure):
            yield self._completed(given, np.where(np.isnan(given), 1.0, given))
            given, count = self._kept, count - 1
        # A trend may after all be the work of the states, so the last starts leave it in.
        doubtful = count // 3 if count > 2 and self._trends.slopes else 0
        for number in range(count - doubtful):
            yield self._completed(given, self._guess(number))
        if doubtful:
            yield from self._with_trends_left_in().take(doubtful)

    def _with_trends_left_in(self) -> Starts:
        starts = Starts(self.likelihood, int(self.rng.integers(2**32)))
        starts._trends = Trends(self.likelihood.outcomes, {})
        return starts

    @cached_property
    def _trends(self) -> Trends:
        return Trends.of(self.likelihood, self.sample)

    def afresh(self, count: int) -> Iterator[Floats]:
        """Starts that take from the given values only the order of the states."""
        self._keeps_order, self._keeps_places = True, False
        return (self._completed(self._kept, self._guess(number)) for number in range(count))

    def scattered(self, count: int) -> Iterator[Floats]:
        """Starts for exchangeable states, with random moves and emissions about random rows."""
        points, moves = np.nan_to_num(self._features), slice(len(self.structure.moves.pairs))
        for _ in range(count):
            centres = points[self.rng.integers(len(points), size=self.size)]
            distances = ((points[:, None] - centres) ** 2).sum(axis=2) / points.shape[1]
            widths = np.exp(self.rng.uniform(-4, 0, self.size))
            noise = self.rng.gumbel(size=distances.shape)
            labels = (noise - distances / widths - np.log(widths) / 2).argmax(axis=1)
            values = self.from_labels(labels)
            values[moves] *= np.exp(self.rng.normal(size=moves.stop))
            yield self._completed(self._kept, values)

    @cached_property
    def _kept(self) -> Floats:
        """The values that even a start far from the given ones must keep; NaN for the rest."""
        return np.where(self.structure.fixed, self.structure.values, np.nan)

    def _completed(self, given: Floats, guess: Floats) -> Floats:
        missing = np.isnan(given)
        if not missing.any():
            return given
        values = self.structure.balanced(np.where(missing, guess, given), ~missing)
        return self._trends.restored(self.likelihood, values)

    @cached_property
    def sample(self) -> Ints:
        rows = self.likelihood.panel.n_rows
        wanted = max(_SAMPLE_ROWS, 200 * self.size)
        wanted = wanted if self.structure.emissions else _SAMPLE_ROWS_SEEN_DIRECTLY
        if rows <= wanted:
            return np.arange(rows)
        firsts = np.linspace(0, rows - _RUN, wanted // _RUN).astype(np.int64)
        return (firsts[:, None] + np.arange(_RUN)).ravel()

    @cached_property
    def _follows(self) -> Bools:
        """Whether each sampled row comes right after the one before, in the same subject."""
        adjacent: Bools = np.diff(self.sample, prepend=-2) == 1
        return adjacent & ~first_rows(self.likelihood.panel)[self.sample]

    @cached_property
    def _allowed(self) -> Bools:
        possible = self.likelihood.facts.possible
        if possible is None:
            return np.ones((len(self.sample), self.size), dtype=bool)
        return possible.sets[possible.codes[self.sample]]

    @cached_property
    def _clustered(self) -> Ints:
        """The states among which clustering must choose."""
        undecided = self._allowed[self._allowed.sum(axis=1) > 1]
        outcomes = self._trends.outcomes
        emitting = sorted({s for o, _, _ in outcomes if o.parameters for s in o.states})
        return np.array([s for s in emitting if undecided[:, s].any()] or emitting or [0])

    @cached_property
    def _features(self) -> Floats:
        """Standardised outcomes, with outliers pulled in and NaN where missed."""
        seen, columns = set(), []
        for outcome, own_columns, _ in self._trends.outcomes:
            if outcome.parameters and outcome.placement.columns not in seen:
                seen.add(outcome.placement.columns)
                for column in () if outcome.discrete else own_columns:
                    largest = np.fmax.reduce(np.abs(column.numbers()))
                    limits.require_ordinary_magnitude(largest, column.name)
                features = outcome.features(own_columns, self.sample)
                usable = self.likelihood.facts.usable.get(outcome)
                if usable is not None:
                    features = np.where(usable[self.sample, None], features, np.nan)
                columns += [clusters.standardised(feature) for feature in features.T]
        return np.column_stack(columns or [np.zeros(len(self.sample))])

    def _guess(self, number: int) -> Floats:
        labels = self._labels(number)
        if self.likelihood.facts.possible:
            labels = np.where(self._allowed.sum(axis=1) == 1, self._allowed.argmax(axis=1), labels)
        values = self.from_labels(labels)
        if number and (self.structure.emissions is None or _named(self.likelihood)):
            on_scale = self.structure.on_scale
            jitter = np.exp(
                self.rng.normal(size=len(values)) * (on_scale["log"] | on_scale["logit"])
            )
            values = self.structure.balanced(values * jitter, np.zeros(len(values), dtype=bool))
        return values

    def from_labels(self, labels: Ints) -> Floats:
        """Rough values if the sampled rows are in these states; -1 is none."""
        structure, size = self.structure, self.size
        values = np.nan_to_num(structure.values)
        values[structure.slices[MOVES]] = self._crude_moves(labels, values[structure.slices[MOVES]])
        if structure.initial.parameters:
            possible = len(structure.initial.possible)
            values[structure.slices[INITIAL]][:possible] = 1 / possible
        if structure.emissions:
            members = (labels[:, None] == np.arange(size)) & self._allowed
            # A state with too few rows for a spread starts from all that it could show.
            weights = np.where(members.sum(axis=0) > 2, members, self._allowed).astype(float)
            for outcome, columns, own in self._trends.outcomes:
                values[own] = outcome.start(columns, self.sample, weights[:, outcome.states])
            floors = self.likelihood.floors
            if structure.fixed_names:
                self._widen_to_reach_fixed_means(values)
            np.maximum(values, 4 * floors, out=values, where=floors > 0)
        return values

    def _widen_to_reach_fixed_means(self, values: Floats) -> None:
        structure = self.structure
        for _, _, own in self._trends.outcomes:
            spreads = own.start + np.flatnonzero(self.likelihood.floors[own])
            means = own.start + np.arange(len(spreads))
            is_fixed = (structure.fixed & structure.on_scale["linear"])[means]
            misses = np.where(is_fixed, structure.values[means] - values[means], 0.0)
            values[spreads] = np.hypot(values[spreads], misses)

    def _crude_moves(self, labels: Ints, values: Floats) -> Floats:
        size, likelihood = self.size, self.likelihood
        known = np.flatnonzero(labels >= 0)
        runs = np.cumsum(~self._follows)[known]
        earlier, later = known[:-1][runs[:-1] == runs[1:]], known[1:][runs[:-1] == runs[1:]]
        changes = np.bincount(labels[earlier] * size + labels[later], minlength=size * size)
        elapsed = self._clock[later] - self._clock[earlier]
        exposure = np.bincount(labels[earlier], elapsed, size)
        # A state that is seldom seen is taken to last about as long as the others.
        exposure = exposure + (elapsed.sum() + likelihood.typical_gap) / (
            2 * len(earlier) + 2 - 2 * changes[:: size + 1].sum()
        )
        return self.structure.moves.crude(
            changes.reshape(size, size).astype(float), exposure, values
        )

    @cached_property
    def _clock(self) -> Floats:
        panel, moves = self.likelihood.panel, self.structure.moves
        if isinstance(gap := self.likelihood.grid.gaps, float):
            return gap * np.arange(len(self.sample), dtype=np.float64)
        return panel.times[self.sample] / (moves.step or 1.0)

    def _labels(self, number: int) -> Ints:
        if self.structure.emissions is None:
            return np.full(len(self.sample), -1)
        for outcome, columns, _ in self._trends.outcomes:
            if (apparent := outcome.apparent_states(columns, self.sample)) is not None:
                return apparent.astype(np.int64)
        if number == 0 and self._keeps_places and (nearest := self._nearest_given()) is not None:
            return nearest
        states = self._clustered
        ordered = not self._exchangeable
        if ordered and number % 5 == 2:
            ranks = self._stages(len(states))
        else:
            ranks = self._clusters(len(states), number // 2 if ordered else number)
            if ordered:
                states = self._order(states, number)
        return np.where(ranks < 0, -1, states[ranks])

    @cached_property
    def _exchangeable(self) -> bool:
        return states_are_exchangeable(self.likelihood)

    @cached_property
    def _given_locations(self) -> Floats | None:
        """Where the user placed the states, if they placed all."""
        emissions = self.structure.emissions
        assert emissions
        given = self.structure.values[self.structure.emission_slice]
        if np.isnan(given).all() or not self._keeps_order:
            return None
        locations = emissions.locations(given)[self._clustered]
        return locations if np.isfinite(locations).all() and np.ptp(locations) > 0 else None

    def _nearest_given(self) -> Ints | None:
        outcome, columns, _ = self._trends.outcomes[0]
        if self._given_locations is None or outcome.discrete or not columns[0].is_numeric:
            return None
        y = outcome.features(columns, self.sample)[:, :1]
        nearest = np.abs(y - self._given_locations).argmin(axis=1)
        return np.where(np.isnan(y[:, 0]), -1, self._clustered[nearest])

    def _order(self, states: Ints, number: int) -> Ints:
        """Which state takes the lowest cluster, the next, and so on."""
        if self._given_locations is not None:
            return states[np.argsort(self._given_locations)]
        if number > 5 and number % 3 == 0:
            return self.rng.permutation(states)
        return states[::-1] if number % 2 else states

    def _stages(self, count: int) -> Ints:
        """Equal parts of each subject's history, as for a chain that only moves on."""
        offsets = self.likelihood.panel.offsets
        subject = np.searchsorted(offsets, self.sample, side="right") - 1
        elapsed = (self.sample - offsets[subject] + 0.5) / np.diff(offsets)[subject]
        return (elapsed * count).astype(np.int64)

    def _clusters(self, count: int, variant: int) -> Ints:
        """Clusters of the rows by k-means, numbered along the main direction of the outcomes."""
        features = self._features
        seen = ~np.isnan(features).all(axis=1)
        points = np.nan_to_num(features)
        if variant % 6 == 5:
            # States may differ in spread more than in level.
            points = np.hstack([points / 4, np.sqrt(np.abs(points))])
        discrete = all(outcome.discrete for outcome, _, _ in self._trends.outcomes)
        window = (1, 3, 1, 5, 3, 9)[variant % 6] + 2 * (discrete and features.shape[1] > 1)
        points = clusters.running_mean(points, window)[seen]
        labels = np.full(len(features), -1)
        if len(points):
            level = points @ clusters.main_direction(points)
            seeds = (
                clusters.quantile_seeds(level, count)
                if variant < 2
                else clusters.spread_seeds(points, count, self.rng)
            )
            labels[seen] = clusters.k_means(
                points, points[seeds[np.argsort(level[seeds])]], 4 if variant < 2 else 2
            )
        return labels

    def rearranged(self, values: Floats, count: int) -> list[Floats]:
        """Starts that free a state of a fitted model, and use it to split another.

        That mends the usual poor optimum: two states where one would do, and one for two.
        """
        states, points = self._clustered, np.nan_to_num(self._features)
        labels = self.likelihood.decode(values, "viterbi")[self.sample]
        members = labels == states[:, None]
        sizes = members.sum(axis=1)
        centres = members @ points / np.maximum(sizes, 1)[:, None]
        distances = ((centres[:, None] - centres) ** 2).sum(axis=2) + np.diag(
            np.full(len(states), np.inf)
        )
        # What merging with its nearest neighbour would add to a state's scatter.
        loss = (distances.min(axis=1) + 1e-9) * sizes * sizes[distances.argmin(axis=1)]
        loss /= np.maximum(sizes + sizes[distances.argmin(axis=1)], 1)
        smooth = clusters.running_mean(points, 3)
        scatter = np.array(
            [smooth[own].var(axis=0).sum() * own.sum() if own.any() else 0 for own in members]
        )
        choices = [
            (freed, split)
            for _, freed, split in sorted(
                (a + b + a * b, freed, split)
                for a, freed in enumerate(np.argsort(loss))
                for b, split in enumerate(np.argsort(-scatter))
                if freed != split and sizes[split] > 5
            )
        ]
        starts = []
        for freed, split in choices[:count]:
            moved = labels.copy()
            moved[members[freed]] = states[distances[freed].argmin()]
            rows = np.flatnonzero(moved == states[split])
            level = smooth[rows] @ clusters.main_direction(smooth[rows])
            moved[rows[level > level.mean()]] = states[freed]
            starts.append(self._completed(self._kept, self.from_labels(moved)))
        return starts
