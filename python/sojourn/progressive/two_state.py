"""The two-state progressive chain with missed looks."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from sojourn import _core
from sojourn.arguments import whole_number
from sojourn.censoring import Censoring
from sojourn.errors import ModelError
from sojourn.progressive.formulas import Block, Chances
from sojourn.progressive.laws import BlockLaw
from sojourn.progressive.sequences import Sequences
from sojourn.randomness import Seed, as_rng, core_seed, require_rows

Misses: TypeAlias = float | tuple[float, float]
"""The chance that a look is missed: one for both states, or one for each."""


def read_misses(q: Any) -> tuple[float, float]:
    pair = list(q) if isinstance(q, tuple | list | np.ndarray) and np.ndim(q) else [q, q]
    if len(pair) != 2 or not all(isinstance(one, Real) and 0 <= float(one) < 1 for one in pair):
        raise ModelError(
            f"q is the chance of a missed look, from 0 to below 1, or a pair (q1, q2); not {q!r}."
        )
    return float(pair[0]), float(pair[1])


@dataclass(frozen=True)
class TwoState:
    """A chain that is seen to start in state 1 and ends in state 2, with later looks missed.

    Parameters
    ----------
    p : float
        The chance of staying in state 1 from one look to the next.
    q : float or (float, float)
        The chance that a look is missed, or that chance in each state.
    censoring : int, list of int or discrete SciPy distribution, optional
        The number of looks at a subject, the first included. Without it a subject is followed
        until state 2 is seen.

    Examples
    --------
    >>> model = sj.progressive.TwoState(p=0.3, q=0.7, censoring=10)
    >>> round(model.l0.mean(), 4)
    2.4838
    >>> model.simulate(1000, seed=1)
    Sequences(1,000 subjects, 10,000 looks)
    """

    p: float
    q: Misses
    censoring: Any = None
    _censoring: Censoring | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.p, float | Real) or not 0 <= self.p <= 1:
            raise ModelError(f"p is the chance of staying in state 1, from 0 to 1; not {self.p!r}.")
        if self.p == 1 and self.censoring is None:
            raise ModelError("With p = 1 state 2 is never reached, so censoring= is needed.")
        read_misses(self.q)
        object.__setattr__(self, "_censoring", Censoring.read(self.censoring))

    @cached_property
    def l1(self) -> BlockLaw:
        """The law of the position of the last 1 seen."""
        return self._law("l1")

    @cached_property
    def l0(self) -> BlockLaw:
        """The law of the number of missed looks between the last 1 and the first 2 or the end."""
        return self._law("l0")

    def _law(self, block: Block) -> BlockLaw:
        follow_up = None if self._censoring is None else self._censoring.law
        return BlockLaw(block, Chances(float(self.p), *read_misses(self.q)), follow_up)

    def simulate(self, n: int, seed: Seed = None) -> Sequences:
        """The looks at `n` subjects. Under censoring they go on after state 2 is seen."""
        n, rng, misses = whole_number(n, "n"), as_rng(seed), read_misses(self.q)
        require_rows(n)
        stream = core_seed(rng)
        if self._censoring is None:
            offsets = _core.two_state_offsets(self.p, misses, n, stream)
        else:
            offsets = self._censoring.offsets(n, rng)
        require_rows(offsets[-1])
        looks = _core.two_state_looks(self.p, misses, offsets, self._censoring is not None, stream)
        return Sequences(looks.view(np.int8), offsets)
