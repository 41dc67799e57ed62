"""A chain's law of motion from now on, at given covariates."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Bools, Floats, Ints, Label
from sojourn.arguments import as_number
from sojourn.data.grid import STEP_TOLERANCE
from sojourn.errors import ModelError
from sojourn.markov.elimination import closed_classes, off_diagonal, stationary_law
from sojourn.markov.propagation import advance


def as_times(t: ArrayLike, name: str = "t") -> Floats:
    """Lengths of time as floats, each zero or more."""
    given = np.asarray(t)
    if given.dtype.kind not in "iuf":
        raise ModelError(f"{name} must be a number or an array of numbers in the model's unit.")
    times = given.astype(float)
    if not (times >= 0).all():
        raise ModelError(f"{name} must be zero or more, but it holds {times[~(times >= 0)][0]}.")
    return times


def _as_discount(discount: object) -> float:
    rate = as_number(discount, "discount")
    if not rate >= 0:
        raise ModelError(f"discount must be a rate of zero or more; it is {discount}.")
    return rate


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A Markov chain whose rates are constant between breaks.

    Attributes
    ----------
    states
        The labels, in the order of the matrices' rows.
    matrices
        For each piece, a generator, or a one-step matrix if there is a `step`. A leading axis
        stacks chains that have the same zeros; in results it follows the axes of time.
    breaks
        The increasing, positive times from now at which one piece gives way to the next.
    step
        The length of a step in discrete time. A step uses the piece in which it starts.
    """

    states: tuple[Label, ...]
    matrices: tuple[Floats, ...]
    breaks: tuple[float, ...] = ()
    step: float | None = None

    @property
    def starts(self) -> list[float]:
        """When each piece takes effect."""
        if self.step is None:
            return [0.0, *self.breaks]
        return [0.0, *(math.ceil(b / self.step - STEP_TOLERANCE) * self.step for b in self.breaks)]

    @property
    def rates(self) -> list[Floats]:
        """For each piece, the expected moves between different states in a unit of time."""
        return [off_diagonal(matrix) / (self.step or 1.0) for matrix in self.matrices]

    def discounted_rates(self, discount: float) -> list[Floats]:
        """`rates`, discounted to the start of the step at whose end the moves happen."""
        factor = math.exp(-_as_discount(discount) * (self.step or 0.0))
        return [factor * rates for rates in self.rates]

    def piece_at(self, t: ArrayLike) -> Ints:
        """The index of the piece in force just after each time."""
        return np.asarray(np.searchsorted(self.starts, self._on_grid(t), side="right") - 1)

    def transition_matrix(self, t: ArrayLike) -> Floats:
        """P(t), with the axes of `t` first."""
        return self.propagate(np.eye(len(self.states)), t)

    def propagate(self, start: Floats, t: ArrayLike) -> Floats:
        """The law at each time, from a law or from each row of laws; the axes of `t` come first.

        At an infinite time it is the long-run share of time in each state.
        """
        nothing = np.empty((len(self.states), 0))
        return self._advance(start, t, [nothing] * len(self.matrices), 0.0)

    def long_run(self, start: Callable[[], Floats]) -> Floats:
        """The long-run share of time in each state. It asks for the start only if that matters."""
        if len(closed_classes(self.matrices[-1])) == 1:
            return stationary_law(self.matrices[-1])
        return self.propagate(start(), np.inf)

    def accumulate(
        self, start: Floats, t: ArrayLike, rewards: Sequence[Floats], discount: float = 0.0
    ) -> Floats:
        """The integral of e^(-discount s) start P(s) rewards, for s up to each time.

        `rewards` has for each piece a matrix of states by kinds of reward.
        """
        return self._advance(start, t, rewards, _as_discount(discount))[..., len(self.states) :]

    def time_spent(self, start: Floats, t: ArrayLike, discount: float = 0.0) -> Floats:
        """The expected time in each state up to each time."""
        return self.accumulate(start, t, [np.eye(len(self.states))] * len(self.matrices), discount)

    def after(self, elapsed: float) -> Dynamics:
        """The same chain, with its clock started `elapsed` from now."""
        passed = bisect_right(self.breaks, elapsed)
        breaks = tuple(b - elapsed for b in self.breaks[passed:])
        return replace(self, matrices=self.matrices[passed:], breaks=breaks)

    def rewired(self, size: int, moves: Callable[[Floats], Floats]) -> Dynamics:
        """A chain on `size` new states, whose matrix in each piece is `moves` of this one's.

        A row of zeros is an absorbing state, in discrete time too.
        """
        matrices = [moves(matrix) for matrix in self.matrices]
        if self.step is not None:
            matrices = [m + np.eye(size) * ~m.any(axis=-1, keepdims=True) for m in matrices]
        return replace(self, states=tuple(range(size)), matrices=tuple(matrices))

    def stopped(self, inside: Bools) -> Dynamics:
        """The chain on the states `inside`, then one last state that stands for having left."""
        size = int(inside.sum())

        def moves(matrix: Floats) -> Floats:
            rows = matrix[..., inside, :]
            lumped = np.zeros((*matrix.shape[:-2], size + 1, size + 1))
            lumped[..., :size, :size], lumped[..., :size, size] = rows[..., inside], rows @ ~inside
            return lumped

        return self.rewired(size + 1, moves)

    def inspected(self, every: float) -> Dynamics:
        """The discrete chain that is seen by looking now and then once in each `every`."""
        self._on_grid(every, "every")
        # A gap that straddles a break is a piece of its own.
        looks = sorted({0} | {f(b / every) for b in self.breaks for f in (math.floor, math.ceil)})
        matrices = tuple(self.after(n * every).transition_matrix(every) for n in looks)
        return Dynamics(self.states, matrices, tuple(n * every for n in looks[1:]), every)

    def _on_grid(self, t: ArrayLike, name: str = "t") -> Floats:
        times = as_times(t, name)
        if self.step is None:
            return times
        snapped = np.rint(times / self.step) * self.step
        between = ~np.isclose(times, snapped, rtol=1e-14, atol=STEP_TOLERANCE * self.step)
        if between.any():
            raise ModelError(
                f"{name} must be a whole number of steps of {self.step:g}, "
                f"but it holds {times[between][0]:g}."
            )
        return snapped

    def _advance(
        self, start: Floats, t: ArrayLike, rewards: Sequence[Floats], discount: float
    ) -> Floats:
        grid = self._on_grid(t)
        times, size = grid.ravel(), len(self.states)
        laws = np.reshape(start, (-1, size))
        stack = self.matrices[0].shape[:-2]
        rows = np.zeros((*stack, len(laws), size + rewards[0].shape[1]))
        rows[..., :size] = laws
        moved = np.empty((len(times), *rows.shape))
        starts = self.starts
        for piece, (begin, end) in enumerate(zip(starts, [*starts[1:], math.inf], strict=True)):
            within, later = (times >= begin) & (times <= end), (times > end).any()
            spans = np.append(times[within], [end] * int(later)) - begin
            reached = advance(
                rows, spans, self.matrices[piece], self.step, rewards[piece], discount
            )
            moved[within] = reached[: len(spans) - int(later)]
            if not later:
                break
            rows = reached[-1]
        return moved.reshape(*grid.shape, *stack, *start.shape[:-1], rows.shape[-1])
