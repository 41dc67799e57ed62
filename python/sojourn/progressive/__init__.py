"""Progressive chains with censoring and missed looks, after Xu (2025).

States count from 1 here, and a missed look is 0.

Examples
--------
>>> from sojourn import progressive as pg
>>> model = pg.TwoState(p=0.7, q=0.3, censoring=10)
>>> blocks = pg.blocks(model.simulate(10_000, seed=1))
>>> round(pg.estimate(blocks).value, 1)
0.7
"""

from sojourn.progressive.block_table import Blocks, blocks
from sojourn.progressive.counts import ExpectedCounts, expected_counts
from sojourn.progressive.estimators import estimate
from sojourn.progressive.general import with_misses
from sojourn.progressive.laws import BlockLaw
from sojourn.progressive.misses import miss_probability
from sojourn.progressive.sequences import Sequences, reconstruct
from sojourn.progressive.two_state import TwoState

__all__ = [
    "BlockLaw",
    "Blocks",
    "ExpectedCounts",
    "Sequences",
    "TwoState",
    "blocks",
    "estimate",
    "expected_counts",
    "miss_probability",
    "reconstruct",
    "with_misses",
]
