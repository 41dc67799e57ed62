"""A likelihood that is summed over the partitions of a Dask frame."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from sojourn import _core
from sojourn._typing import Floats, Ints
from sojourn.cluster.panel import DistributedPanel
from sojourn.cluster.partitions import Partitions
from sojourn.data.panel import Panel
from sojourn.data.spread import Spread
from sojourn.errors import DataError, ModelError
from sojourn.likelihood.likelihood import Likelihood
from sojourn.likelihood.objective import Difference, Extent, Objective, Score
from sojourn.likelihood.record import DataRecord, Looks
from sojourn.structure.structure import Structure
from sojourn.tasks import progress

Result = TypeVar("Result")

_ROUNDING = 4 * np.finfo(float).eps


class DistributedLikelihood(Objective):
    """Each partition has a `Likelihood` on its worker. Only parameters and sums travel."""

    def __init__(self, structure: Structure, panel: DistributedPanel, sample: Panel) -> None:
        self.structure, self._panel = structure, panel
        self._local = Likelihood(structure, sample)
        self._bound: Partitions[Likelihood] | None = None

        records, extents, units, late = zip(*self._ask(_outline), strict=True)
        self._record: DataRecord = records[0]._replace(
            n_subjects=sum(record.n_subjects for record in records),
            n_rows=sum(record.n_rows for record in records),
            n_observations=sum(record.n_observations for record in records),
        )
        self._extent = Extent(*map(sum, zip(*extents, strict=True)))
        self._has_rows_after_the_end = any(late)
        self.weight_unit = float(np.average(units, weights=[e.n_subjects for e in extents]))
        self._scales: Floats = np.array(units) / self.weight_unit
        """What turns each partition's sums from its own unit of weight into ours."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_bound": None}

    def _ask(self, task: Callable[[Likelihood], Result]) -> list[Result]:
        if self._bound is None or self._bound.client is not self._panel.parts.client:
            self._bound = self._panel.weighted().derive(partial(Likelihood, self.structure))
        return self._bound.ask(task)

    def _total(self, terms: Sequence[Any], power: int = 1) -> Any:
        return sum(scale * term for scale, term in zip(self._scales**power, terms, strict=True))

    @property
    def local(self) -> Likelihood:
        return self._local

    def loglik(self, values: Floats) -> float:
        return float(self._total(self._ask(partial(Likelihood.loglik, values=values))))

    def score(self, values: Floats) -> Score:
        scores = self._ask(partial(Likelihood.score, values=values))
        loglik, gradient, information = map(self._total, zip(*scores, strict=True))
        return Score(float(loglik), gradient, information)

    def score_products(self, differences: Sequence[Difference]) -> Floats:
        task = partial(Likelihood.score_products, differences=differences)
        products: Floats = self._total(self._ask(task), power=2)
        return products

    def em(
        self, values: Floats, groups: Ints, floors: Floats, max_iter: int, tol: float
    ) -> tuple[Floats, float | None, int, bool]:
        engine, current = self.local.engine, self.local.inputs(values)[0]
        assert isinstance(engine, _core.Engine)
        before, last_gain = -math.inf, math.inf
        for done in progress(range(1, max_iter + 1), "Fitting", max_iter):
            loglik, sums = self._statistics(current)
            if loglik == -math.inf:
                raise self.refusal(values)
            # Gains shrink geometrically, so their ratio tells how much is still to come.
            gain = loglik - before
            if tol > 0 and (gain <= _ROUNDING * abs(loglik) or gain < tol * (1 - gain / last_gain)):
                return current, loglik, done, True
            before, last_gain = loglik, gain
            current = engine.maximise(current, sums, groups, floors)
        return current, self._statistics(current)[0] if tol > 0 else None, max_iter, False

    def _statistics(self, engine_values: Floats) -> tuple[float, Floats]:
        answers = self._ask(partial(_statistics, engine_values))
        loglik, sums = map(self._total, zip(*answers, strict=True))
        return float(loglik), sums

    def transition_counts(self) -> Floats | None:
        counts = self._ask(Likelihood.transition_counts)
        return None if any(own is None for own in counts) else self._total(counts)

    def occupancy(self, values: Floats) -> Floats:
        return reduce(np.add, self._ask(partial(Likelihood.occupancy, values=values)))

    def refusal(self, values: Floats) -> DataError | ModelError:
        first, *others = filter(None, self._ask(partial(_refusal, values)))
        if others and isinstance(first, DataError):
            return DataError(f"{first} {len(others):,} more partition(s) have such rows.")
        return first

    def looks(self) -> Looks:
        totals = reduce(np.add, self._panel.weighted().ask(Looks.totals))
        return Looks.from_totals(totals, self._panel.poisson_rate is not None)

    def fingerprint(self) -> str:
        return hashlib.sha256("".join(self._ask(Likelihood.fingerprint)).encode()).hexdigest()

    @property
    def has_rows_after_the_end(self) -> bool:
        return self._has_rows_after_the_end

    @property
    def record(self) -> DataRecord:
        return self._record

    @property
    def extent(self) -> Extent:
        return self._extent

    @cached_property
    def time_range(self) -> tuple[float, float]:
        earliest, latest = zip(*self._ask(attrgetter("time_range")), strict=True)
        return min(earliest), max(latest)

    @cached_property
    def spreads(self) -> dict[int, Spread]:
        answers = self._ask(attrgetter("spreads"))
        return {part: reduce(Spread.pooled, (own[part] for own in answers)) for part in answers[0]}


def _outline(likelihood: Likelihood) -> tuple[DataRecord, Extent, float, bool]:
    late = likelihood.has_rows_after_the_end
    return likelihood.record, likelihood.extent, likelihood.weight_unit, late


def _statistics(engine_values: Floats, likelihood: Likelihood) -> tuple[float, Floats]:
    assert isinstance(likelihood.engine, _core.Engine)
    return likelihood.engine.statistics(engine_values)


def _refusal(values: Floats, likelihood: Likelihood) -> DataError | ModelError | None:
    impossible = likelihood.has_rows_after_the_end or likelihood.loglik(values) == -math.inf
    return likelihood.refusal(values) if impossible else None
