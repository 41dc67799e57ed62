"""What every emission provides.

An `Emission` is what the user writes. Once its states, columns and covariate coding are known it
becomes an `Outcome`, which owns parameters. Bound to data, that is either a term of the Rust
engine or `Densities` computed in Python.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from sojourn import _core
from sojourn._typing import Bools, Codes, Floats, Ints, Label
from sojourn.data.column import Column
from sojourn.data.design import Design, column_names
from sojourn.data.grid import Grid
from sojourn.data.panel import Panel
from sojourn.emissions.law import OutcomeLaw
from sojourn.errors import ModelError
from sojourn.parameters import Parameter, effects_on
from sojourn.states import StateSets, by_state


@dataclass(frozen=True)
class Placement:
    """Where in a model an emission stands."""

    labels: tuple[Label, ...]
    """All of the model's states."""
    states: tuple[int, ...]
    """The states that emit this way."""
    names: tuple[str, ...]
    """All of the model's outcome columns."""
    columns: tuple[int, ...]
    design: Design | None = None
    single_state: bool = False
    """The emission was written for one state, so its values are not listed by state."""
    shared: bool = False
    """The emission was written once for several columns, so its values may be listed by column."""

    def prefix(self, column: int) -> str:
        return f"{self.names[column]}." if len(self.names) > 1 else ""

    def by_state(self, given: Any, name: str) -> list[Any]:
        return [given] if self.single_state else by_state(given, self.labels, name)


class Emission(ABC):
    """The law of the outcome given the state."""

    joint: ClassVar[bool] = False
    """Whether it describes all outcome columns together."""

    def __init__(self, covariates: str | None = None, **arguments: Any) -> None:
        if covariates is not None and not isinstance(covariates, str):
            raise ModelError(f"covariates must be a formula such as '~ age', not {covariates!r}.")
        self.covariates = covariates
        # A copy, so that a model does not change with the arrays that it was made from.
        self.arguments = {k: copy.deepcopy(v) for k, v in arguments.items() if v is not None}

    @abstractmethod
    def place(self, placement: Placement, seen: Sequence[Label] | None) -> Outcome:
        """`seen` holds the categories in the data, if `needs_categories` and there are data."""

    @property
    def needs_categories(self) -> bool:
        return False

    def width(self, single_state: bool) -> int:
        """The number of outcome columns that the given values are for."""
        return 1

    def __repr__(self) -> str:
        arguments = self.arguments | ({"covariates": self.covariates} if self.covariates else {})
        listing = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        return f"{type(self).__name__}({listing})"


class Densities(Protocol):
    """An outcome bound to data, for a law that the engine does not know."""

    @property
    def rows(self) -> Ints:
        """The panel's rows that have this outcome."""

    def log_densities(self, values: Floats) -> Floats:
        """[row, state]."""

    def score(self, values: Floats, posterior: Floats) -> tuple[Floats, Floats]:
        """The gradient of Σ posterior · log-density, and each parameter's information."""


class Outcome(ABC):
    """An emission in its place. Methods take the `values` of its `parameters`, in order."""

    parameters: list[Parameter]
    discrete: bool
    support: str
    """What it can show, for messages."""

    def __init__(self, emission: Emission, placement: Placement) -> None:
        self.emission, self.placement = emission, placement
        self.states, self.design = placement.states, placement.design

    def _effects(self, targets: Sequence[Parameter]) -> list[Parameter]:
        columns = list(enumerate(column_names(self.design)))
        return [effect for target in targets for effect in effects_on(target, columns, target.name)]

    def can_show(self, panel: Panel, column: Column) -> Bools | None:
        """The rows whose value is in the support, or `None` for all. Missed looks do not matter."""
        return None

    def state_sets(self, columns: Sequence[Column]) -> StateSets | None:
        """What the structural zeros of the law say about the state."""
        return None

    @abstractmethod
    def bind(
        self, grid: Grid, columns: Sequence[Column], usable: Bools | None, x: Floats | None
    ) -> _core.Term | Densities | None:
        """`x` holds the covariates of each row. Rows that are not `usable` count as missed."""

    @abstractmethod
    def features(self, columns: Sequence[Column], sample: Ints) -> Floats:
        """[row, feature]: numbers on which the sampled rows can be clustered; NaN if missed."""

    def apparent_states(self, columns: Sequence[Column], sample: Ints) -> Codes | None:
        """The state that each sampled row seems to be in, if the outcome names one."""
        return None

    @abstractmethod
    def start(self, columns: Sequence[Column], sample: Ints, weights: Floats) -> Floats:
        """Rough values, if the sampled rows belong to the states with `weights` [row, state]."""

    @abstractmethod
    def locations(self, values: Floats) -> Floats:
        """A typical outcome for each state, by which states are put in order."""

    def units(self, values: Floats) -> Floats:
        """For each parameter, a change on its own scale that matters."""
        return np.ones(len(values))

    def floors(self, columns: Sequence[Column]) -> Floats:
        """For each parameter, the value at which the law has collapsed onto a point, or 0."""
        return np.zeros(len(self.parameters))

    def collapsed(self, values: Floats, columns: Sequence[Column], floors: Floats) -> Bools:
        """For each state, whether its continuous law has shrunk onto single outcomes."""
        return np.zeros(len(self.states), dtype=bool)

    @abstractmethod
    def draw(
        self, values: Floats, states: Codes, x: Floats | None, rng: np.random.Generator
    ) -> NDArray[Any]:
        """An outcome for each row, [row] or [row, column]. `states` index `self.states`."""

    @abstractmethod
    def law(self, values: Floats, state: int, x: Floats | None) -> OutcomeLaw:
        """The law in `self.states[state]`, at one row of covariates."""


def resolution(y: Floats) -> float:
    """A spread so small, beside the gaps between distinct outcomes, that it covers only one."""
    ordered = np.sort(y[:: 1 + len(y) // 4096])
    gaps = ordered[1:] - ordered[:-1]
    gaps = gaps[gaps > 0]
    if len(gaps):
        # A rare state may be far narrower than the others, so the densest stretch counts too.
        densest = np.convolve(gaps, np.full(8, 1 / 8), "valid").min() if len(gaps) > 8 else np.inf
        return float(min(np.sort(gaps)[len(gaps) // 10], densest)) / 20
    return 1e-3 * (float(np.nanmax(np.abs(y), initial=0.0)) or 1.0)


def weighted_moments(y: Floats, weights: Floats) -> tuple[float, float]:
    """The mean and the variance, which is never 0."""
    mean = float(weights @ y / weights.sum())
    variance = float(weights @ (y - mean) ** 2 / weights.sum())
    return mean, max(variance, (1e-12 * mean) ** 2) or 1.0
