"""The number of looks after which a subject is no longer followed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn import _core, limits
from sojourn._typing import Codes, Floats, Ints
from sojourn.data.rows import offsets_of
from sojourn.errors import ModelError
from sojourn.randomness import core_seed, require_rows

_NEGLIGIBLE = 1e-18
_FORMS = (
    "censoring= counts looks, the first included: give a whole number from 1, one for each "
    "subject, or a discrete SciPy distribution such as scipy.stats.poisson(10, loc=2)."
)


@dataclass(frozen=True)
class FollowUp:
    """The law of the number of looks M, as arrays indexed by that number."""

    exactly: Floats
    """P(M = k). The last entry also holds all that lies beyond it."""
    beyond: float = 0.0
    """How much that is."""

    @cached_property
    def at_least(self) -> Floats:
        return np.cumsum(self.exactly[::-1])[::-1]

    def cut_at(self, looks: int) -> FollowUp:
        """The law of min(M, looks)."""
        if looks + 1 >= len(self.exactly):
            return self
        exactly = np.append(self.exactly[:looks], self.at_least[looks])
        return FollowUp(exactly, self.at_least[looks + 1])

    def require_settled(self, persistence: float) -> None:
        """Fail if the table ends while what decays by this factor at each look still matters."""
        if self.beyond * persistence ** (len(self.exactly) - 1) > 1e-15:
            raise ModelError(
                f"This censoring law reaches past the limit of {limits.FOLLOW_UP:,} looks, "
                "and so does the chain. Give a law with a shorter tail."
            )


class Censoring:
    """One number of looks for all, one for each subject, or a distribution of them."""

    def __init__(self, given: Any) -> None:
        self._distribution = given if hasattr(given, "pmf") else None
        if self._distribution is not None:
            if getattr(given, "numargs", 0) > 0:
                raise ModelError(f"The distribution needs its parameters. {_FORMS}")
            first = given.support()[0]
            if not float(first).is_integer() or given.cdf(0) > 0:
                raise ModelError(f"This distribution starts at {first}. {_FORMS}")
            return
        looks = np.asarray(given)
        is_numbers = looks.dtype.kind in "iuf" and looks.ndim <= 1 and looks.size > 0
        if not (is_numbers and ((looks >= 1) & (looks < 2**53) & (np.floor(looks) == looks)).all()):
            raise ModelError(_FORMS)
        self._looks = looks.astype(np.int64)

    @classmethod
    def read(cls, given: Any) -> Censoring | None:
        return None if given is None else cls(given)

    @cached_property
    def law(self) -> FollowUp:
        """With one number for each subject, that of a subject taken at random."""
        if self._distribution is None:
            limits.require_within(self._looks.max(), limits.FOLLOW_UP, "looks at one subject")
            return FollowUp(np.bincount(self._looks.ravel()) / self._looks.size)
        # The table ends where the tail's mass is gone. Small terms can come long before that.
        last = 64
        while (beyond := self._distribution.sf(last)) > _NEGLIGIBLE and last < limits.FOLLOW_UP:
            last = min(2 * last, limits.FOLLOW_UP)
        exactly = self._distribution.pmf(np.arange(last + 1))
        exactly[-1] += beyond
        if not abs(exactly.sum() - 1) < 1e-6:
            raise ModelError(f"This distribution is not on the whole numbers. {_FORMS}")
        return FollowUp(np.trim_zeros(exactly, "b") / exactly.sum(), beyond)

    def draw(self, subjects: int, rng: np.random.Generator) -> Ints | Codes:
        """Each subject's number of looks."""
        if self._distribution is None:
            if self._looks.ndim and len(self._looks) != subjects:
                raise ModelError(
                    f"censoring= has {len(self._looks):,} values for {subjects:,} subjects."
                )
            return np.broadcast_to(self._looks, subjects)
        if self.law.beyond > _NEGLIGIBLE:
            return np.asarray(self._distribution.rvs(size=subjects, random_state=rng), np.int64)
        laws = np.zeros(subjects, np.int32)
        return _core.draw_categorical(laws, self.law.exactly[None], core_seed(rng))

    def offsets(self, subjects: int, rng: np.random.Generator) -> Ints:
        """Where each subject's looks begin if they lie end to end, and where the last ones end."""
        if self._distribution is None and self._looks.ndim == 0:
            looks = int(self._looks)
            require_rows(subjects * looks)
            return np.arange(0, subjects * looks + 1, looks)
        lengths = self.draw(subjects, rng)
        require_rows(lengths.max())
        return offsets_of(lengths)
