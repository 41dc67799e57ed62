"""Starting values from the data.

Each start assigns a sample of rows to states, and takes rough rates and emissions from that.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sojourn import limits
from sojourn._typing import Bools, Floats, Ints
from sojourn.data.grid import first_rows
from sojourn.fitting import clusters, matching
from sojourn.fitting.plan import lacks_values, outcomes_name_states, states_are_exchangeable
from sojourn.fitting.trends import Trends
from sojourn.likelihood.likelihood import Likelihood
from sojourn.structure.structure import INITIAL, MOVES

_SAMPLE_ROWS = 1_000
_SAMPLE_ROWS_SEEN_DIRECTLY = 50_000
_RUN = 20
"""Rows are sampled in runs, so that the sample shows transitions."""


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

    def restless(self, values: Floats, count: int) -> Iterator[Floats]:
        """These values with random chances of moves, of which staying put is no favourite."""
        structure = self.structure
        moves = np.flatnonzero(~structure.fixed[: len(structure.moves.pairs)])
        for _ in range(count):
            start = values.copy()
            start[moves] = np.exp(1.5 * self.rng.normal(size=len(moves)))
            effects = slice(len(structure.moves.pairs), structure.slices[MOVES].stop)
            start[effects] = structure.values[effects]
            yield structure.balanced(start, structure.fixed)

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
        if self.structure.ties:  # EM keeps the ratios of tied rates, so they must start equal.
            rates = self.structure.on_scale["log"]
            values[rates] = values[self.structure.leaders[rates]]
        return self._trends.restored(self.likelihood, values)

    @cached_property
    def sample(self) -> Ints:
        rows = self.likelihood.panel.n_rows
        wanted = max(_SAMPLE_ROWS, 200 * self.size) * (1 if self._exchangeable else 4)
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
        if number and (self.structure.emissions is None or outcomes_name_states(self.likelihood)):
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
        earlier, later = self._successive(labels)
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
        if self._exchangeable:
            ranks = self._clusters(len(self._clustered), number)
            return np.where(ranks < 0, -1, self._clustered[ranks])
        return next(self._ordered_labels)

    @cached_property
    def _ordered_labels(self) -> Iterator[Ints]:
        """For states that something tells apart: each clustering, in each promising order."""

        def labels() -> Iterator[Ints]:
            size = len(self._clustered)
            for variant in itertools.count():
                yield from self._in_each_order(self._clusters(size, variant), variant)
                if variant == 0:
                    for ranks in self._even_levels(size):
                        yield from self._in_each_order(ranks, variant)
                    yield self._clustered[self._stages(size)]

        return labels()

    def _in_each_order(self, ranks: Ints, variant: int) -> Iterator[Ints]:
        """`ranks` number the clusters from the lowest; -1 is none."""
        states = self._clustered
        if self._given_locations is not None:
            orders = [states[np.argsort(self._given_locations)]]
        else:
            monotone = [states, states[::-1]] if variant == 0 else [states[:: (-1) ** variant]]
            orders = [self._matched(ranks), *monotone]
        for order in dict.fromkeys(map(tuple, orders)):
            yield np.where(ranks < 0, -1, np.take(order, ranks))

    def _matched(self, ranks: Ints) -> Ints:
        size, panel = len(self._clustered), self.likelihood.panel
        if size > matching.MOST_STATES:
            return self._clustered
        earlier, later = self._successive(ranks)
        changes = np.bincount(ranks[earlier] * size + ranks[later], minlength=size * size)
        firsts = np.bincount(ranks[first_rows(panel)[self.sample] & (ranks >= 0)], minlength=size)
        counts = changes.reshape(size, size).astype(float), firsts.astype(float)
        return matching.best_assignment(self.structure, self._clustered, *counts)

    def _successive(self, labels: Ints) -> tuple[Ints, Ints]:
        """Each labelled row of the sample that has another after it in its run, and that one."""
        known = np.flatnonzero(labels >= 0)
        linked = np.diff(np.cumsum(~self._follows)[known]) == 0
        return known[:-1][linked], known[1:][linked]

    def _even_levels(self, count: int) -> Iterator[Ints]:
        """Ranks by evenly spaced levels, which unlike clusters give rare states their due."""
        seen = ~np.isnan(self._features).all(axis=1)
        if seen.any():
            points = np.nan_to_num(self._features[seen])
            for ranks in clusters.even_levels(points @ clusters.main_direction(points), count):
                labels = np.full(len(self.sample), -1)
                labels[seen] = ranks
                yield labels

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
        # Smoothing would blur the short stays by which a chain's states are put in order.
        smooth = clusters.running_mean(points, 3 if self._exchangeable else 1)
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
        labellings = [] if self._exchangeable else [labels]
        for freed, split in choices[:count]:
            moved = labels.copy()
            moved[members[freed]] = states[distances[freed].argmin()]
            rows = np.flatnonzero(moved == states[split])
            level = smooth[rows] @ clusters.main_direction(smooth[rows])
            moved[rows[level > level.mean()]] = states[freed]
            labellings.append(moved)
        rough = (self.from_labels(self._rematched(moved)) for moved in labellings)
        return [self._completed(self._kept, values) for values in rough]

    def _rematched(self, labels: Ints) -> Ints:
        if self._exchangeable:
            return labels
        states = self._clustered
        ranks = np.where(np.isin(labels, states), np.searchsorted(states, labels), -1)
        return np.where(ranks < 0, labels, self._matched(ranks)[ranks])
