"""The probabilities of the blocks L₁ and L₀.

Every sum has terms of one sign, so nothing cancels at p = q or near p = 1. The parameters may be
complex, which is how the estimators differentiate these formulas.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sojourn._typing import Ints
from sojourn.censoring import FollowUp

Block: TypeAlias = Literal["l1", "l0"]
Numbers: TypeAlias = NDArray[Any]


class Chances(NamedTuple):
    """Of staying in state 1, and of a missed look in each state."""

    p: Any
    q1: Any
    q2: Any

    @property
    def hide(self) -> Any:
        """Of staying in state 1 unseen."""
        return self.p * self.q1

    @property
    def not_hide(self) -> Any:
        return (1 - self.p) + self.p * (1 - self.q1)

    @property
    def persistence(self) -> float:
        """The slowest rate at which the chance of a long block decays."""
        return float(max(self.p.real, self.q2.real))


def discounted(values: Numbers, ratio: Any) -> Numbers:
    """Σ_j ratio^j values[k + j] for each k, by doubling the reach of the sums."""
    sums, reach = values.astype(np.result_type(values, ratio)), 1
    while reach < len(sums):
        sums[:-reach] += ratio**reach * sums[reach:]
        reach *= 2
    return sums


def _ahead(values: Numbers, steps: int = 1) -> Numbers:
    return np.concatenate([values[steps:], np.zeros(min(steps, len(values)))])


def gap_weight(chances: Chances, k: Numbers) -> Numbers:
    """Σ_{j≤k} (p q₁)^j q₂^(k-j): the ways to share k missed looks between the two states."""
    low, high = sorted([chances.hide, chances.q2], key=np.real)
    if low.real < high.real / 2:
        ratio = low / high
        return np.asarray(high**k * (1 - ratio ** (k + 1)) / (1 - ratio))
    if low.real == high.real:
        return np.asarray((k + 1) * ((low + high) / 2) ** k)
    log_ratio = np.log(low / high)
    if abs(log_ratio) * np.max(k, initial=1) < 1e-4:
        # The series of sinh((k + 1) x / 2) / sinh(x / 2), whose derivative does not cancel.
        bend = 1 + k * (k + 2.0) * log_ratio**2 / 24
        return np.asarray((k + 1) * np.sqrt(low * high) ** k * bend)
    return np.asarray(high**k * np.expm1((k + 1) * log_ratio) / np.expm1(log_ratio))


def gap_endings(chances: Chances, k: Numbers) -> tuple[Numbers, Numbers]:
    """From a 1, the chance of k missed looks and then a 2, and of k missed looks at all."""
    p, _, q2 = chances
    left_unseen = (k > 0) * (1 - p) * q2 * gap_weight(chances, np.maximum(k - 1, 0))
    return (1 - p) * (1 - q2) * gap_weight(chances, k), chances.hide**k + left_unseen


def pmf(block: Block, chances: Chances, follow_up: FollowUp | None, k: Ints) -> Numbers:
    """P(block = k), for k from 0 up to the last number of looks that `follow_up` allows."""
    p, q1, q2 = chances
    if block == "l1":
        seen_there = np.where(k > 1, (1 - q1) * p ** np.maximum(k - 1, 0), k == 1)
        if follow_up is None:
            return np.asarray(seen_there * (1 - p) / chances.not_hide)
        # It then stays unseen until follow-up ends or it leaves.
        ends = follow_up.exactly + (1 - p) * _ahead(follow_up.at_least)
        return np.asarray(seen_there * discounted(ends, chances.hide)[k])
    if follow_up is None:
        return np.asarray(chances.not_hide * (1 - q2) * gap_weight(chances, k))

    def after_ones(looks: Numbers) -> Numbers:
        """Σ_l P(a 1 is seen at look l) · looks[l + k]."""
        return np.asarray(_ahead(looks) + (1 - q1) * p * _ahead(discounted(looks, p), 2))[k]

    closed, still_open = gap_endings(chances, k)
    room_for_a_two = after_ones(_ahead(follow_up.at_least))
    return np.asarray(closed * room_for_a_two + still_open * after_ones(follow_up.exactly))


def moments(block: Block, chances: Chances, follow_up: FollowUp | None) -> tuple[Any, Any]:
    """The mean and the variance."""
    p, q1, q2 = chances
    if follow_up is not None:
        lengths = np.arange(len(follow_up.exactly))
        masses = pmf(block, chances, follow_up, lengths)
        mean = masses @ lengths
        return mean, masses @ (lengths - mean) ** 2
    if block == "l1":
        # With the chance `again` a second 1 is seen, and then L₁ - 1 is geometric.
        again, never = p * (1 - q1) / chances.not_hide, (1 - p) / chances.not_hide
        return 1 + again / (1 - p), again * (p + never) / (1 - p) ** 2
    # L₀ is the sum of two geometric numbers of misses, one in each state.
    in_one, in_two = chances.hide / chances.not_hide, q2 / (1 - q2)
    return in_one + in_two, in_one * (1 + in_one) + in_two * (1 + in_two)


def uncensored_tail(block: Block, chances: Chances, k: Numbers) -> Numbers:
    """P(block > k), for k from 0."""
    p, q1, q2 = chances
    if block == "l1":
        return np.where(k > 0, (1 - q1) * p**k / chances.not_hide, 1.0)
    return np.asarray(chances.hide ** (k + 1) + chances.not_hide * q2 * gap_weight(chances, k))
