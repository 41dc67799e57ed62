"""The Rust extension. Arrays passed in are C-contiguous, with rows sorted by subject and time."""

from collections.abc import Sequence
from typing import final

from sojourn._typing import Bools, Bytes, Codes, Floats, Ints

__version__: str

def set_threads(count: int) -> None: ...
def threads() -> int: ...
def simd_levels() -> list[str]:
    """The instruction sets that this machine can use, best first."""

def set_simd_level(level: str) -> None: ...

# ---- The engine

SNAPSHOT: int
ENTRY: int
"""The row's state was entered just now, from another one."""
CONTINUOUS: int
"""No change since the last row, except perhaps one just now."""
UNCHANGED: int
"""No change since the last row."""
POISSON: int
"""A look after an unrecorded exponential time, whose mean is the gap."""

@final
class PackedNumbers: ...

@final
class PackedCodes: ...

@final
class Lanes:
    """How sequences are dealt into SIMD lanes. It depends on their lengths alone."""

    def __new__(cls, offsets: Ints) -> Lanes: ...
    def pack(self, column: Floats) -> PackedNumbers:
        """A copy of one number for each row; NaN is missing."""

    def pack_codes(self, column: Codes) -> PackedCodes:
        """A copy of one code for each row; -1 is missing."""

@final
class Term:
    """One factor of the emission vector. It is 1 for other states, and where `y` is missing."""

    @staticmethod
    def normal(
        y: PackedNumbers, states: Sequence[int], covariates: Sequence[PackedNumbers]
    ) -> Term:
        """Values: mean[state], sd[state], effects on the mean [state, covariate]."""

    @staticmethod
    def poisson(
        y: PackedNumbers, states: Sequence[int], covariates: Sequence[PackedNumbers]
    ) -> Term:
        """Values: mean[state], effects on the log mean [state, covariate]."""

    @staticmethod
    def multivariate_normal(
        y: Sequence[PackedNumbers], states: Sequence[int], covariates: Sequence[PackedNumbers]
    ) -> Term:
        """Values: mean[column, state], sd[column, state], correlation[pair, state], and effects
        on the mean [column, state, covariate]. Pairs are in the order of `np.triu_indices`."""

    @staticmethod
    def categorical(y: PackedCodes, symbols: int, entries: Sequence[tuple[int, int]]) -> Term:
        """Values: the probability of each (state, symbol) entry. A state with an entry cannot
        emit the symbols for which it has none."""

    @staticmethod
    def allowed(y: PackedCodes, sets: Bools) -> Term:
        """No values: 1 where `sets[code, state]`, and 0 elsewhere."""

@final
class Engine:
    """A model's structure bound to data.

    A row's gap, kind and covariates describe the interval that ends at it; those of a first row
    are ignored. A discrete chain's gaps count steps, and its `moves` include staying put.
    `effects` holds (move, covariate) pairs. A move has the size base · exp(Σ effect · covariate),
    which is a rate, or in discrete time is divided by the total for its state.
    `passing` is 1 on blank rows that only cut an interval in two; `viterbi` sums over their states.

    `values` is each move's base, the effects, the initial law, and then each term's values.
    `block` adds log-densities [row, state]. `initial` replaces the law, as [subject, state].
    Where the values are out of range or the data impossible, the log-likelihood is -inf.
    """

    def __new__(
        cls,
        lanes: Lanes,
        *,
        states: int,
        discrete: bool,
        moves: Sequence[tuple[int, int]],
        gaps: float | PackedNumbers,
        kinds: int | PackedCodes,
        covariates: Sequence[PackedNumbers],
        effects: Sequence[tuple[int, int]],
        weights: Floats | None,
        terms: Sequence[Term],
        passing: PackedCodes | None = None,
    ) -> Engine: ...
    def loglik(
        self, values: Floats, block: Floats | None = None, initial: Floats | None = None
    ) -> float: ...
    def subject_logliks(
        self, values: Floats, block: Floats | None = None, initial: Floats | None = None
    ) -> Floats:
        """One for each subject, without its weight."""

    def score(
        self, values: Floats, block: Floats | None = None, initial: Floats | None = None
    ) -> tuple[float, Floats, Floats, Floats | None, Floats | None]:
        """The log-likelihood, its gradient, the information, and the gradients in `block` and
        `initial` if those were given.

        The gradient treats every value as free, the entries of a law included. The information is
        what complete data would hold on each value's own scale: the expected count for a base or
        a probability, n / sd² for a Normal mean, 2n for an sd, Σ mean for a Poisson mean, n for a
        correlation, and 0 for an effect.
        """

    def filter(
        self, values: Floats, block: Floats | None = None, initial: Floats | None = None
    ) -> Floats:
        """[row, state]; NaN from a subject's first impossible row on."""

    def smooth(
        self, values: Floats, block: Floats | None = None, initial: Floats | None = None
    ) -> Floats:
        """[row, state]; NaN throughout an impossible subject."""

    def viterbi(
        self, values: Floats, block: Floats | None = None, initial: Floats | None = None
    ) -> Ints:
        """The state of each row; -1 throughout an impossible subject."""

    def statistics(self, values: Floats) -> tuple[float, Floats]:
        """The log-likelihood and the E-step's sums. Both add up over sets of subjects."""

    def maximise(self, values: Floats, sums: Floats, groups: Ints, floors: Floats) -> Floats:
        """The M-step. A value of group -1 is held, as effects always are; the rates of one group
        keep their ratios. No sd falls below its entry in `floors`."""

    def em(
        self,
        values: Floats,
        groups: Ints,
        floors: Floats,
        max_iter: int,
        tol: float,
        accelerate: bool,
    ) -> tuple[Floats, float | None, int, bool]:
        """The last values, their log-likelihood, the number of E-steps, and whether the gain
        still to come was judged below `tol`. With `tol` 0 and no acceleration it takes exactly
        `max_iter` plain steps, and does not spend a pass on the last log-likelihood."""

# ---- Simulation

def simulate_paths(
    *,
    sizes: Floats,
    targets: Codes,
    discrete: bool,
    first: Codes,
    starts: Floats,
    stretches: Ints,
    ends: Floats,
    regimes: Codes,
    most_jumps: int,
    limit: int,
    seed: int,
) -> tuple[Ints, Floats, Codes] | None:
    """The offsets, times and states of each start and jump; None if they exceed `limit` rows.

    `sizes[regime, state, slot]` is the rate, or in discrete time the probability, of the move to
    `targets[state, slot]`. `stretches` are the offsets of each subject's `ends` and `regimes`.
    A discrete chain's times count steps. The times and states may have spare rows at the end.
    """

def locate(path_offsets: Ints, path_times: Floats, offsets: Ints, times: Floats) -> Ints:
    """For each look, the row of its subject's path that holds at that time."""

def walk(matrices: Floats, choices: Codes | None, first: Codes, offsets: Ints, seed: int) -> Codes:
    """The state at each row, which is left by `matrices[choices[row]]`, or by the first."""

def draw_normal(laws: Codes, mean: Floats, sd: Floats, seed: int) -> Floats:
    """One draw for each entry of `laws`, which indexes the parameters."""

def draw_poisson(laws: Codes, mean: Floats, seed: int) -> Floats: ...
def draw_categorical(laws: Codes, probs: Floats, seed: int) -> Codes: ...

# ---- Counts and progressive chains

def count_transitions(codes: Codes, offsets: Ints, states: int, weights: Floats | None) -> Floats:
    """Steps [from, to], with a weight for each subject. Pairs that hold a -1 are skipped."""

def two_state_offsets(stay: float, miss: tuple[float, float], subjects: int, seed: int) -> Ints:
    """The offsets of sequences that run until state 2 is seen."""

def two_state_looks(
    stay: float, miss: tuple[float, float], offsets: Ints, censored: bool, seed: int
) -> Bytes:
    """Unless `censored`, the offsets are those of `two_state_offsets` with the same seed."""

def tabulate_blocks(looks: Bytes, offsets: Ints) -> tuple[Codes, Ints]:
    """Each subject's row, or -1 if it is impossible, in a table of the distinct blocks.

    A sequence may end in bytes of -1, which are padding.
    The columns count: all looks, those through the last 1, those before the first 2, the ones,
    the twos, and the subjects.
    """

def reconstruct(looks: Codes, offsets: Ints, last: int) -> tuple[Codes, int | None]:
    """The looks with forced states filled in, and the first subject to go back, if any."""
