"""The block lengths of two-state sequences, kept as a table of the distinct ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sojourn import _core
from sojourn._typing import Bools, Codes, Floats, Ints
from sojourn.progressive.sequences import read_bytes, read_sequences

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class BlockTable:
    """One entry for each distinct block. Every estimator works on this alone."""

    l1: Ints
    l0: Ints
    missed_ones: Ints
    """Missed looks inside the block of ones."""
    missed_twos: Ints
    """Missed looks after the first 2 seen."""
    looks: Ints
    count: Floats

    @property
    def missed(self) -> Ints:
        return self.missed_ones + self.l0 + self.missed_twos

    @property
    def absorbed(self) -> Bools:
        return self.l1 + self.l0 < self.looks

    @cached_property
    def n(self) -> float:
        return float(self.count.sum())

    def mean(self, values: NDArray[Any]) -> float:
        """The mean over subjects of a value for each entry."""
        return float(self.count @ values) / self.n

    def standard_error(self, influence: Floats) -> float:
        """That of an estimator whose error is, to first order, the mean of `influence`."""
        return float(np.sqrt(self.mean(influence**2) / self.n))

    def counted(self) -> BlockTable:
        """Without the entries that stand for no subject."""
        return BlockTable(**{name: part[self.count > 0] for name, part in vars(self).items()})


class Blocks:
    """What each subject's looks say about a two-state chain. Each attribute is an array.

    Attributes
    ----------
    l1
        The position of the last 1 seen.
    l0
        The missed looks after it, up to the first 2 seen or the end of follow-up.
    missed, looks
        The number of missed looks, and of all looks with the first included.
    absorbed
        Whether state 2 was seen.
    """

    def __init__(self, entries: Codes, table: BlockTable, subjects: NDArray[Any] | None) -> None:
        self._entries = entries
        self._all = table
        self._subjects = subjects
        self.table = table.counted()

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Blocks({len(self):,} subjects, {len(self._all.count):,} distinct)"

    @property
    def l1(self) -> Ints:
        return self._all.l1[self._entries]

    @property
    def l0(self) -> Ints:
        return self._all.l0[self._entries]

    @property
    def missed(self) -> Ints:
        return self._all.missed[self._entries]

    @property
    def looks(self) -> Ints:
        return self._all.looks[self._entries]

    @property
    def absorbed(self) -> Bools:
        return self._all.absorbed[self._entries]

    def to_frame(self) -> pd.DataFrame:
        """One row for each subject."""
        import pandas as pd

        columns = {
            name: getattr(self, name) for name in ("l1", "l0", "missed", "looks", "absorbed")
        }
        return pd.DataFrame(columns, index=self._subjects).rename_axis("subject")


def blocks(data: Any, *, lengths: ArrayLike | None = None) -> Blocks:
    """The blocks of sequences of 1, 2 and 0 (a missed look).

    Parameters
    ----------
    data : Sequences, array, list of sequences or Panel
        The looks as they were made, not reconstructed. Each sequence starts with a 1. An array has
        a row for each subject, and may be padded on the right with -1, NaN or a mask. In a panel a
        blank is a missed look.
    lengths : list of int, optional
        The number of looks at each subject, if the rows are padded with anything else or lie end
        to end.

    Examples
    --------
    >>> found = sj.progressive.blocks([[1, 0, 1, 0, 0, 2], [1, 1, 0]])
    >>> found.l1.tolist(), found.l0.tolist(), found.absorbed.tolist()
    ([3, 2], [2, 1], [True, False])
    """
    if isinstance(data, Blocks) and lengths is None:
        return data
    sequences = read_bytes(data, lengths)
    entries, cells = _core.tabulate_blocks(sequences.looks.view(np.uint8), sequences.offsets)
    looks, l1, before_two, ones, twos, count = cells.T.copy()
    if count.sum() < len(entries):
        raise read_sequences(data, lengths, 2).refusal(int(entries.argmin()), 2)
    if sequences.counts is not None:
        count = np.bincount(entries, sequences.counts)
    table = BlockTable(
        l1=l1,
        l0=before_two - l1,
        missed_ones=l1 - ones,
        missed_twos=looks - before_two - twos,
        looks=looks,
        count=count.astype(float),
    )
    return Blocks(entries, table, sequences.subjects)
