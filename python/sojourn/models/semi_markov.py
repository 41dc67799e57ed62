"""A process whose sojourns follow any laws, such as Weibull wear-out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sojourn import limits
from sojourn._typing import Bools, Floats, Initial, Ints, Label
from sojourn.arguments import whole_number
from sojourn.errors import ModelError
from sojourn.markov.dynamics import Dynamics, as_times
from sojourn.markov.elimination import with_row_sums
from sojourn.markov.labels import StateSet, members
from sojourn.markov.renewal import OfTime, Solution, solve_renewal
from sojourn.markov.system import System
from sojourn.models.chains import DTMC
from sojourn.models.decoding import labelled
from sojourn.parameters import SUM_TOLERANCE
from sojourn.randomness import Seed, as_rng, require_rows
from sojourn.states import as_labels, position
from sojourn.structure.initial import read_law

if TYPE_CHECKING:
    import pandas as pd

_TOLERANCE = 1e-6
_BLOCK_ROWS = 1_000_000


class Move(NamedTuple):
    """A way out of a state: its chance, and the law of the sojourn that ends with it."""

    source: int
    target: int
    chance: float
    law: Any


class SemiMarkov:
    """A Markov renewal process: the next state and the wait for it depend on the state alone.

    Time counts from an entry to a state. Quantities that depend on time come from a numerical
    solver, whose estimated error is at most their `tol`, or else is stated in a warning.

    Parameters
    ----------
    moves
        For each state, a dict from each next state to `(probability, law)`, or just the law if
        there is one next state. A law is a frozen continuous distribution of `scipy.stats`. A
        state may follow itself, as when a part is replaced. A state without moves absorbs.
    initial
        The state that was entered at time 0, or a law on the states.

    Examples
    --------
    >>> from scipy.stats import lognorm, weibull_min
    >>> pump = sj.SemiMarkov(
    ...     {"up": {"down": weibull_min(2, scale=100)}, "down": {"up": lognorm(0.5, scale=4)}},
    ...     initial="up",
    ... )
    >>> pump.availability([50, 100, 1000], up="up").round(4)
    array([0.9637, 0.9501, 0.9513])
    """

    def __init__(
        self, moves: Mapping[Label, Mapping[Label, Any]], *, initial: Initial = None
    ) -> None:
        if not isinstance(moves, Mapping) or not all(
            isinstance(m, Mapping) for m in moves.values()
        ):
            raise ModelError("Give the moves as a dict of dicts, such as {'up': {'down': law}}.")
        targets = (target for row in moves.values() for target in row)
        self._states = as_labels(dict.fromkeys([*moves, *targets]), "The states")
        limits.require_within(len(self._states), limits.SEMI_MARKOV_STATES, "semi-Markov states")
        self._moves = [move for state, row in moves.items() for move in self._read(state, row)]
        if not self._moves:
            raise ModelError("A semi-Markov process needs at least one move.")
        self._initial = None if initial is None else self._start(initial)

    @property
    def states(self) -> tuple[Label, ...]:
        """The keys of `moves` as written, then the states that are only targets."""
        return self._states

    def __repr__(self) -> str:
        moves = (f"{self.states[m.source]}->{self.states[m.target]}" for m in self._moves)
        return f"SemiMarkov({', '.join(moves)})"

    def kernel(self, t: ArrayLike) -> Floats:
        """The chance that a sojourn in each state (row) ends by `t`, in each other (column)."""
        times = as_times(t)
        kernel = np.zeros((*times.shape, len(self.states), len(self.states)))
        for move in self._moves:
            kernel[..., move.source, move.target] = move.chance * move.law.cdf(times)
        return kernel

    def next_state(self) -> Floats:
        """The chance that the next move from each state (row) is to each state (column)."""
        return self.kernel(np.inf)

    def mean_sojourn(self) -> Floats:
        """The expected length of one sojourn in each state; infinite if it absorbs."""
        means = np.where(self.next_state().any(axis=1), 0.0, np.inf)
        for move in self._moves:
            means[move.source] += move.chance * move.law.mean()
        return means

    def solve(
        self, forcing: Callable[[Floats], ArrayLike], t: ArrayLike, *, tol: float = _TOLERANCE
    ) -> Solution:
        """Solve Z(t) = g(t) + ∫ kernel(ds) Z(t - s), giving its `value` and estimated `error`.

        `forcing` is g. It takes a vector of times, and gives for each a value for every state,
        or a matrix with a row for every state.

        Examples
        --------
        The expected number of replacements of a part, whose first is due by t with chance F(t):

        >>> from scipy.stats import gamma
        >>> part = sj.SemiMarkov({"new": {"new": gamma(2)}})
        >>> value, error = part.solve(lambda t: gamma(2).cdf(t)[:, None], 10)
        >>> value.round(4), error < 1e-6
        (array([4.75]), True)
        """
        size, shape = len(self.states), np.shape(forcing(np.ones(1)))
        if shape[:2] != (1, size):
            raise ModelError(
                f"forcing must give an array of times by states, (1, {size}) for one time, "
                f"but it gave the shape {shape}."
            )

        def columns(times: Floats) -> Floats:
            values = np.asarray(forcing(times), dtype=float)
            if not np.isfinite(values).all():
                raise ModelError("forcing must be finite at every time.")
            return values.reshape(len(times), size, int(np.prod(shape[2:])))

        value, error = _solve(self.kernel, columns, t, tol)
        return Solution(value.reshape(*np.shape(t), *shape[1:]), error)

    def renewal_function(self, t: ArrayLike, *, tol: float = _TOLERANCE) -> Floats:
        """The expected entries to each state (column) by `t`, counting the start (row) as one."""
        identity = np.eye(len(self.states))
        return _solve(self.kernel, lambda s: np.tile(identity, (len(s), 1, 1)), t, tol).value

    def transition_matrix(self, t: ArrayLike, *, tol: float = _TOLERANCE) -> Floats:
        """The chance of being in each state (column) at `t` after an entry to each (row)."""
        return self._chance_of_being(np.eye(len(self.states)), t, tol)

    def occupancy(
        self, t: ArrayLike, *, initial: Initial = None, tol: float = _TOLERANCE
    ) -> Floats:
        """The chance of being in each state at `t`."""
        return self._start(initial) @ self.transition_matrix(t, tol=tol)

    def availability(
        self, t: ArrayLike, *, up: StateSet, initial: Initial = None, tol: float = _TOLERANCE
    ) -> Floats:
        """The chance of being in one of the states `up` at `t`."""
        start, working = self._start(initial), members(self.states, up, "up")
        return self._chance_of_being(working[:, None], t, tol)[..., 0] @ start

    def reliability(
        self, t: ArrayLike, *, up: StateSet, initial: Initial = None, tol: float = _TOLERANCE
    ) -> Floats:
        """The chance of being in the states `up` without a break until `t`."""
        start, working = self._start(initial), members(self.states, up, "up")
        return self._chance_of_being(working[:, None], t, tol, leaving=working)[..., 0] @ start

    def mttf(self, *, up: StateSet, initial: Initial = None) -> Floats:
        """The mean time until the states `up` are first left; infinite if they may never be."""
        working = members(self.states, up, "up")
        return System(self._markov_twin(), working, self._start(initial)).mean_time_to_failure()

    def stationary(self, *, initial: Initial = None) -> Floats:
        """The long-run share of time in each state, which may depend on `initial`."""
        twin = self._markov_twin()
        if initial is None:
            return twin.long_run(lambda: self._start(None))
        return twin.propagate(self._start(initial), np.inf)

    def steady_availability(self, *, up: StateSet, initial: Initial = None) -> Floats:
        """The long-run share of time in the states `up`."""
        return self._settled(up, initial).availability(np.inf)

    def mttr(self, *, up: StateSet, initial: Initial = None) -> Floats:
        """The mean length of an outage in the long run."""
        return self._settled(up, initial).mean_time_to_repair()

    def mtbf(self, *, up: StateSet, initial: Initial = None) -> Floats:
        """The long-run mean time from one failure to the next, the outage included."""
        return self._settled(up, initial).mean_time_between_failures()

    def simulate(
        self,
        n: int = 1,
        until: float | None = None,
        *,
        jumps: int | None = None,
        initial: Initial = None,
        seed: Seed = None,
    ) -> pd.DataFrame:
        """The `subject`, `time` and `state` of every start and jump in `n` paths.

        A path ends at the time `until`, after `jumps` moves, or when it is absorbed.

        Examples
        --------
        >>> from scipy.stats import weibull_min
        >>> part = sj.SemiMarkov({"up": {"down": weibull_min(2)}}, initial="up")
        >>> part.simulate(2, seed=1)["state"].tolist()
        ['up', 'down', 'up', 'down']
        """
        import pandas as pd

        n, start, rng = whole_number(n, "n"), self._start(initial), as_rng(seed)
        end = np.inf if until is None else float(as_times(until, "until"))
        most = np.inf if jumps is None else whole_number(jumps, "jumps", least=0)
        expected = min(most, self._rough_jumps(start, end))
        if expected == np.inf:
            raise ModelError("These paths may never end; give until= or jumps=.")
        require_rows(n * (1 + expected))

        subjects, times, states = np.arange(n), np.zeros(n), rng.choice(len(start), n, p=start)
        found, done, block = [(subjects, times, states)], 0, 8
        while len(subjects) and done < most:
            block = int(min(2 * block, most - done, 1 + _BLOCK_ROWS // len(subjects)))
            entered, waits = self._draw_moves(states, block, rng)
            moments = times[:, None] + waits.cumsum(axis=1)
            kept = np.isfinite(moments) & (moments <= end)
            found.append((subjects.repeat(kept.sum(axis=1)), moments[kept], entered[kept]))
            require_rows(sum(len(rows) for rows, _, _ in found))
            going, done = kept[:, -1], done + block
            subjects, times, states = subjects[going], moments[going, -1], entered[going, -1]
        subjects, times, states = map(np.concatenate, zip(*found, strict=True))
        paths = {"subject": subjects, "time": times, "state": labelled(states, self.states)}
        return pd.DataFrame(paths).sort_values("subject", kind="stable", ignore_index=True)

    def _draw_moves(self, now: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """The next states of each path, and the wait for each, which is infinite once absorbed."""
        chances = self.next_state()
        embedded = DTMC(chances + np.diag(~chances.any(axis=1)))
        visited = np.empty((len(now), count + 1), dtype=np.int64)
        for state in np.unique(now).tolist():
            steps = embedded.sample(count + 1, int(np.sum(now == state)), initial=state, seed=rng)
            visited[now == state] = steps.covariates("state")["state"].reshape(-1, count + 1)
        made = visited[:, :-1] * len(chances) + visited[:, 1:]
        waits = np.full(made.shape, np.inf)
        for move in self._moves:
            chosen = made == move.source * len(chances) + move.target
            waits[chosen] = move.law.rvs(size=chosen.sum(), random_state=rng)
        return visited[:, 1:], waits

    def _rough_jumps(self, start: Floats, end: float) -> float:
        """About how many moves a path makes by `end`, from the mean sojourns."""
        chances, means = self.next_state(), self.mean_sojourn()
        # Any finite stand-in serves for an infinite mean, as the rows are counted as they come.
        rates = chances / np.where(np.isfinite(means), means, min(end, 1e9) or 1.0)[:, None]
        twin = Dynamics(self.states, (with_row_sums(rates, 0.0),))
        return float(twin.accumulate(start, end, [rates.sum(axis=1, keepdims=True)])[0])

    def _chance_of_being(
        self, sets: Floats | Bools, t: ArrayLike, tol: float, leaving: Bools | None = None
    ) -> Floats:
        """From each state (row), in each set (column), if only the states `leaving` are left."""

        def kernel(times: Floats) -> Floats:
            return self.kernel(times) * (1.0 if leaving is None else leaving[:, None])

        def unmoved(times: Floats) -> Floats:
            staying = np.tile(1.0 * ~self.next_state().any(axis=1), (len(times), 1))
            for move in self._moves:
                staying[:, move.source] += move.chance * move.law.sf(times)
            return np.asarray(staying[:, :, None] * sets)

        return np.clip(_solve(kernel, unmoved, t, tol).value, 0.0, 1.0)

    def _settled(self, up: StateSet, initial: Initial) -> System:
        working = members(self.states, up, "up")
        return System(self._markov_twin(), working, self.stationary(initial=initial))

    def _markov_twin(self) -> Dynamics:
        """The chain with the same next states and mean sojourns, and so the same mean times."""
        chances, means = self.next_state(), self.mean_sojourn()
        for state, mean, row in zip(self.states, means, chances, strict=True):
            if row.any() and not np.isfinite(mean):
                raise ModelError(f"The sojourn in state {state!r} has no finite mean.")
        return Dynamics(self.states, (with_row_sums(chances / means[:, None], 0.0),))

    def _start(self, initial: Initial) -> Floats:
        if initial is None:
            if self._initial is None:
                raise ModelError("Say where the process starts, with initial=.")
            return self._initial
        return read_law(initial, self.states)

    def _read(self, state: Label, row: Mapping[Label, Any]) -> list[Move]:
        """The moves out of one state, checked."""
        from scipy.stats import rv_continuous

        moves = []
        for target, given in row.items():
            name = f"The move {state!r} -> {target!r}"
            paired = isinstance(given, tuple | list) and len(given) == 2
            if not paired and len(row) > 1:
                raise ModelError(f"{name} is one of several, so give it as (probability, law).")
            chance, law = given if paired else (1.0, given)
            if not isinstance(getattr(law, "dist", None), rv_continuous):
                raise ModelError(
                    f"{name} needs a frozen continuous law, such as scipy.stats.weibull_min(2, "
                    "scale=100). For a fixed time, use a narrow one."
                )
            if np.ndim(law.support()[0]) or not law.support()[0] >= 0:
                raise ModelError(f"{name} needs one law, with valid parameters, on positive times.")
            if not 0 <= chance <= 1:
                raise ModelError(f"{name} has the probability {chance}.")
            moves.append(
                Move(position(state, self.states), position(target, self.states), chance, law)
            )
        total = sum(move.chance for move in moves)
        if moves and abs(total - 1) > SUM_TOLERANCE:
            raise ModelError(
                f"The probabilities of the moves from {state!r} sum to {total:g}, not 1."
            )
        return [move._replace(chance=move.chance / total) for move in moves if move.chance > 0]


def _solve(kernel: OfTime, forcing: OfTime, t: ArrayLike, tol: float) -> Solution:
    times = as_times(t)
    if np.isinf(times).any():
        raise ModelError(
            "t must be finite; for the long run, use stationary or steady_availability."
        )
    value, error = solve_renewal(kernel, forcing, times.ravel(), tol)
    return Solution(value.reshape(*times.shape, *value.shape[1:]), error)
