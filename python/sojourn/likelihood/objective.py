"""What fitting and its results ask of a likelihood, wherever the data are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sojourn._typing import Floats, Ints
from sojourn.data.spread import Spread
from sojourn.errors import DataError, ModelError
from sojourn.likelihood.record import DataRecord, Looks
from sojourn.structure.structure import MOVES, Structure

if TYPE_CHECKING:
    from sojourn.likelihood.likelihood import Likelihood


class Score(NamedTuple):
    loglik: float
    gradient: Floats
    information: Floats
    """What complete data would hold on each parameter's own scale, as `Engine.score` has it.
    An effect has that of what it acts on."""


class Difference(NamedTuple):
    """Two parameter vectors, a step to either side of a third."""

    above: Floats
    below: Floats
    step: float

    def slope(self, f: Callable[[Floats], Floats]) -> Floats:
        above, below = f(self.above), f(self.below)
        with np.errstate(invalid="ignore"):
            return (above - below) / (2 * self.step)


class Extent(NamedTuple):
    """How much the data hold."""

    n_subjects: float
    n_gaps: float
    """Intervals between rows. Like `n_subjects`, it counts a subject `count` times."""
    n_lapses: int
    """Intervals in which time passes."""
    elapsed: float


class Objective(ABC):
    """A log-likelihood that is a sum over subjects, as a function of the parameter vector.

    Only sums are asked of it, so the subjects may lie on other machines. What needs rows at hand,
    such as a starting value, takes them from `local`.
    """

    structure: Structure
    weight_unit: float
    """Sampling weights are divided by this, so that tolerances mean the same on any scale."""

    @property
    @abstractmethod
    def local(self) -> Likelihood:
        """The likelihood of subjects that are in this process: all of them, or else a sample."""

    @abstractmethod
    def loglik(self, values: Floats) -> float: ...

    @abstractmethod
    def score(self, values: Floats) -> Score: ...

    @abstractmethod
    def score_products(self, differences: Sequence[Difference]) -> Floats:
        """The sum over subjects of s sᵀ, where s holds the weighted log-likelihood's slopes."""

    @abstractmethod
    def em(
        self, values: Floats, groups: Ints, floors: Floats, max_iter: int, tol: float
    ) -> tuple[Floats, float | None, int, bool]:
        """As `Engine.em`, from the parameter vector to the engine's values."""

    @abstractmethod
    def transition_counts(self) -> Floats | None:
        """[from, to], if every step was seen, from each subject's first sight to its last."""

    @abstractmethod
    def occupancy(self, values: Floats) -> Floats:
        """The expected number of rows in each state, without each subject's last and with it."""

    @abstractmethod
    def refusal(self, values: Floats) -> DataError | ModelError:
        """The error that says why the likelihood is 0."""

    @abstractmethod
    def fingerprint(self) -> str: ...

    @abstractmethod
    def looks(self) -> Looks: ...

    @property
    @abstractmethod
    def has_rows_after_the_end(self) -> bool:
        """Whether any row follows an exactly timed entry into a state that is never left."""

    @property
    @abstractmethod
    def record(self) -> DataRecord: ...

    @property
    @abstractmethod
    def extent(self) -> Extent: ...

    @property
    @abstractmethod
    def time_range(self) -> tuple[float, float]: ...

    @property
    @abstractmethod
    def spreads(self) -> dict[int, Spread]:
        """By part of the structure, its covariates on the rows where they act."""

    @property
    def n_subjects(self) -> float:
        return self.extent.n_subjects

    @property
    def typical_gap(self) -> float:
        return self.extent.elapsed / max(self.extent.n_lapses, 1) or 1.0

    @cached_property
    def floors(self) -> Floats:
        """For each parameter, the value at which its law has collapsed onto a point, or 0."""
        floors = np.zeros(len(self.structure.parameters))
        for outcome, columns, own in self.local.outcomes:
            floors[own] = outcome.floors(columns)
        return floors

    @cached_property
    def moments(self) -> dict[int, Floats]:
        """By part of the structure, the mean of z zᵀ, where z is 1 and then the covariates."""
        return {part: spread.moments() for part, spread in self.spreads.items()}

    @property
    def covariate_ranges(self) -> dict[int, Floats]:
        return {part: spread.high - spread.low for part, spread in self.spreads.items()}

    def require_scorable(self, values: Floats) -> None:
        """Refuse missing values, and rows that no values would make possible."""
        self.structure.require_values(values)
        if self.has_rows_after_the_end:
            raise self.refusal(values)

    def require_estimable(self) -> None:
        """Refuse data on which the free parameters mean nothing."""
        structure, data = self.structure, self.record
        if data.n_rows == data.n_subjects and not structure.fixed[structure.slices[MOVES]].all():
            raise DataError("The data hold no transition: every subject has just one row.")
        if data.n_observations == 0:
            raise DataError("The data hold no transition: no subject is seen often enough.")
        if self.local.panel.exact:
            structure.moves.require_absorbing(self.local.panel.exact)
        if len(unclear := self.local.facts.unclear_changes()):
            raise DataError(
                "A continuously observed row must show whether the state changed, or the fit would "
                f"depend on the unit of time: {self.local.panel.describe_rows(unclear)}. Give the "
                "states with known=, or use snapshots with exact=[states]."
            )
        checked = set()
        for part, _, effects, columns in structure.regressions:
            free = {c: k for k, c in zip(effects, columns, strict=True) if not structure.fixed[k]}
            if free and (part, *free) not in checked:
                checked.add((part, *free))
                if part == MOVES:
                    self._require_breaks_inside(list(free))
                names = [structure.parameters[k].groups[-1] for k in free.values()]
                self.spreads[part].require_independent(list(free), names)

    def _require_breaks_inside(self, columns: list[int]) -> None:
        moves = self.structure.moves
        first = len(moves.column_names) - len(moves.breaks)
        for moment in [moves.breaks[column - first] for column in columns if column >= first]:
            earliest, latest = self.time_range
            if not earliest < moment < latest:
                raise DataError(
                    f"The break at {moment:g} is outside the data, whose times run from "
                    f"{earliest:g} to {latest:g}. Move it inside, or remove it."
                )
