"""The laws of the blocks, with the methods of a SciPy distribution."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Floats, Ints
from sojourn.censoring import FollowUp
from sojourn.progressive import formulas
from sojourn.progressive.formulas import Block, Chances


class BlockLaw:
    """The distribution of L₁ or of L₀, as `TwoState.l1` and `TwoState.l0` give it.

    Examples
    --------
    >>> law = sj.progressive.TwoState(p=0.5, q=0.0, censoring=3).l1
    >>> law.pmf([1, 2, 3]).tolist(), law.mean()
    ([0.5, 0.25, 0.25], 1.75)
    """

    def __init__(self, block: Block, chances: Chances, follow_up: FollowUp | None) -> None:
        if follow_up is not None:
            follow_up.require_settled(chances.persistence)
        self._block: Block = block
        self._chances = chances
        self._follow_up = follow_up
        self._longest = 2**53 if follow_up is None else len(follow_up.exactly) - 1

    def __repr__(self) -> str:
        return f"BlockLaw({self._block}, mean {self.mean():.6g}, sd {self.std():.6g})"

    def pmf(self, k: ArrayLike) -> Any:
        """P(L = k)."""
        lengths = np.asarray(k, dtype=float)
        possible = (np.floor(lengths) == lengths) & (lengths <= self._longest)
        return self._at(lengths, self._masses, below=0.0) * possible

    def cdf(self, k: ArrayLike) -> Any:
        """P(L ≤ k)."""
        if self._follow_up is None:
            return 1 - self.sf(k)
        return self._at(k, np.minimum(np.cumsum(self._table), 1.0).take, below=0.0)

    def sf(self, k: ArrayLike) -> Any:
        """P(L > k)."""
        if self._follow_up is None:
            return self._at(k, self._uncensored_tail, below=1.0)
        tails = np.append(np.cumsum(self._table[:0:-1])[::-1], 0.0)
        return self._at(k, np.minimum(tails, 1.0).take, below=1.0)

    def mean(self) -> float:
        return float(formulas.moments(self._block, self._chances, self._follow_up)[0])

    def var(self) -> float:
        return float(formulas.moments(self._block, self._chances, self._follow_up)[1])

    def std(self) -> float:
        return float(np.sqrt(self.var()))

    def _masses(self, lengths: Ints) -> Floats:
        return formulas.pmf(self._block, self._chances, self._follow_up, lengths)

    def _uncensored_tail(self, lengths: Ints) -> Floats:
        return formulas.uncensored_tail(self._block, self._chances, lengths)

    @cached_property
    def _table(self) -> Floats:
        return self._masses(np.arange(self._longest + 1))

    def _at(self, k: ArrayLike, of_length: Callable[[Ints], Floats], below: float) -> Any:
        """A function of whole lengths, as a step function on the real line."""
        k = np.asarray(k, dtype=float)
        values = of_length(np.clip(np.nan_to_num(k), 0, self._longest).astype(np.int64))
        return np.select([k < 0, k >= 0], [below, values], np.nan)[()]
