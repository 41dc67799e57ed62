"""Whole simulated paths, and the studies that could be made of them."""

from __future__ import annotations

from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sojourn._typing import Floats, Ints
from sojourn.data import derived
from sojourn.data.panel import Panel
from sojourn.data.rows import offsets_of
from sojourn.data.values import Values, decoded, frozen
from sojourn.errors import ModelError
from sojourn.randomness import Seed, as_rng, core_seed, require_rows
from sojourn.simulation.arguments import read_times
from sojourn.simulation.records import Record, Timing, draw_outcomes, state_values
from sojourn.simulation.simulator import Jumps, Simulator

if TYPE_CHECKING:
    import pandas as pd


class Paths:
    """What `model.simulate` returns: each subject's start at time 0, and every jump after it.

    Examples
    --------
    >>> paths = sj.CTMC({"well": {"ill": 1.0}, "ill": {"dead": 2.0}}).simulate(2, seed=1)
    >>> paths.states.tolist()
    ['well', 'ill', 'dead', 'well', 'ill', 'dead']
    >>> paths.observe([0, 50], exact=["dead"]).to_frame()["state"].tolist()
    ['well', 'dead', 'well', 'dead']
    """

    def __init__(
        self,
        simulator: Simulator,
        subjects: Panel,
        jumps: Jumps,
        ends: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._simulator, self._subjects, self._jumps = simulator, subjects, jumps
        self._unit = simulator.moves.step or 1.0
        self._end_ticks = ends
        self._signal_seed, self._study_seed = core_seed(rng), core_seed(rng)
        for part in jumps:
            frozen(part)

    def __len__(self) -> int:
        return len(self._end_ticks)

    def __repr__(self) -> str:
        return f"Paths({len(self):,} subjects, {len(self._jumps.ticks) - len(self):,} jumps)"

    @property
    def offsets(self) -> Ints:
        """Subject i has the rows from ``offsets[i]`` up to ``offsets[i + 1]``."""
        return self._jumps.offsets

    @property
    def times(self) -> Floats:
        """When each row's state was entered."""
        return self._jumps.ticks if self._unit == 1 else self._jumps.ticks * self._unit

    @property
    def states(self) -> NDArray[Any]:
        return decoded(state_values(self._jumps.states, self._simulator.moves.states))

    @property
    def ends(self) -> Floats:
        """When each subject's follow-up ends; infinite if it was followed until it was absorbed."""
        return self._end_ticks * self._unit

    def to_frame(self) -> pd.DataFrame:
        """A row for each start and jump: subject, time, covariates, any held signal, and state.

        Examples
        --------
        >>> sj.DTMC([[0, 1], [1, 0]]).simulate(1, until=2).to_frame()
           subject  time  state
        0        0   0.0      0
        1        0   1.0      1
        2        0   2.0      0
        """
        shown = Record(self._at(self.offsets, self.times), self._jumps.states)
        if self._simulator.structure.emissions is None:
            return shown.observed(self._simulator, as_rng(0)).to_frame()
        signals = self._signals if self._simulator.structure.held_signal else {}
        return shown.finished(self._simulator, signals).to_frame()

    def observe(
        self, times: Any = None, *, rate: float | None = None, exact: Any = False, seed: Seed = None
    ) -> Panel:
        """A study of these paths. No subject is looked at after its own follow-up has ended.

        Parameters
        ----------
        times : int, list or list of lists, optional
            As for `model.sample`. By default a discrete chain is seen at every step.
        rate : float, optional
            In place of `times`, look at time 0 and then at the times of a Poisson process.
        exact : list of states, or True
            Entry to these absorbing states is also recorded, when it happens, and ends the
            subject's rows; or every jump is.
        seed : int or numpy.random.Generator, optional
            For the Poisson times and fresh signals. By default it follows from the paths' own.

        Examples
        --------
        >>> paths = sj.DTMC([[0.9, 0.1], [0.2, 0.8]]).simulate(3, censoring=[2, 5, 3], seed=1)
        >>> paths.observe()
        Panel(3 subjects, 10 rows, outcome 'state', step 1)
        """
        simulator, rng = self._simulator, as_rng(self._study_seed if seed is None else seed)
        if times is not None and rate is not None:
            raise ModelError("Give times or rate=, but not both.")
        if times is not None:
            looks = self._at_times(times)
        elif rate is not None:
            looks = self._at_poisson_times(rate, rng)
        elif simulator.moves.step is not None:
            require_rows(self._last_ticks.sum() + len(self))
            looks = self._at(offsets_of(self._last_ticks + 1), self._unit)
        elif exact is True:
            bounds = np.column_stack([np.zeros(len(self)), self._last_ticks])
            is_look = np.column_stack([np.ones(len(self), bool), bounds[:, 1] > 0])
            looks = self._at(offsets_of(is_look.sum(axis=1)), bounds[is_look])
        else:
            raise ModelError("Say when to look: give times, rate= or exact=True.")
        timing = Timing.read(exact, simulator.moves, looks.n_rows)
        record = Record.of(simulator, self._jumps, looks, simulator.in_steps(looks.times), timing)
        if not simulator.structure.held_signal:
            return record.observed(simulator, rng)
        assert record.sojourns is not None
        held = {name: values[record.sojourns] for name, values in self._signals.items()}
        return record.finished(simulator, held)

    @cached_property
    def _signals(self) -> dict[str, Values]:
        """The held signal of each sojourn, which is the same in every study."""
        rows, rng = self._at(self.offsets, self.times), as_rng(self._signal_seed)
        return draw_outcomes(self._simulator, rows, self._jumps.states, rng)

    @cached_property
    def _last_ticks(self) -> Floats:
        """The end of follow-up, or the absorption if it has none."""
        last_jumps = self._jumps.ticks[self.offsets[1:] - 1]
        return np.where(np.isinf(self._end_ticks), last_jumps, self._end_ticks)

    def _at(self, offsets: Ints, times: Floats | float) -> Panel:
        names = [name for name in self._subjects.columns if name != "time"]
        owners = np.arange(len(self)).repeat(np.diff(offsets) if names else 0)
        columns = {name: self._subjects.column_values(name)[owners] for name in names}
        return derived.unobserved(columns, offsets, times)

    def _at_times(self, given: Any) -> Panel:
        offsets, times = read_times(given, len(self), self._unit)
        moments = derived.unobserved({}, offsets, times).times
        # Rounding must not lose the last of times such as 0.1 · (0, 1, 2, 3) that end at 0.3.
        ends = self.ends * (1 + 1e-12)
        followed = moments <= ends.repeat(np.diff(offsets))
        counts = np.add.reduceat(followed, offsets[:-1], dtype=np.int64)
        if moments.min() < 0 or not counts.all():
            raise ModelError("Each subject needs a look between time 0 and its end of follow-up.")
        if not followed.all() and np.ptp(ends.clip(max=moments.max())) == 0:
            raise ModelError(f"The paths end at {ends[0]:g}, before a look at {moments.max():g}.")
        return self._at(offsets_of(counts), times if isinstance(times, float) else times[followed])

    def _at_poisson_times(self, rate: float, rng: np.random.Generator) -> Panel:
        if self._simulator.moves.step is not None:
            raise ModelError("A discrete chain is seen only at its steps: give times, not rate=.")
        if not isinstance(rate, float | Real) or not 0 < rate < np.inf:
            raise ModelError(
                f"rate= must be a positive number of looks per unit time, not {rate!r}."
            )
        spans, absorbed = self._last_ticks, np.isinf(self._end_ticks)
        require_rows(rate * spans.sum() + len(self))
        offsets = offsets_of(rng.poisson(rate * spans) + 1)
        times = uniform_times(offsets, spans, rng)
        # A path that is followed for ever is seen once more, in its final state.
        after = spans[absorbed] + rng.exponential(1 / rate, absorbed.sum())
        times = np.insert(times, offsets[1:][absorbed], after)
        return self._at(offsets_of(np.diff(offsets) + absorbed), times)


def uniform_times(offsets: Ints, spans: Floats, rng: np.random.Generator) -> Floats:
    """For each subject, time 0 and then times spread at random over its span, in order."""
    lengths = np.diff(offsets)
    # The partial sums of exponential gaps, as shares of their total, are ordered uniforms.
    sums = np.append(0.0, np.cumsum(rng.standard_exponential(offsets[-1])))
    starts, totals = sums[offsets[:-1]], np.diff(sums[offsets])
    return np.asarray((sums[:-1] - starts.repeat(lengths)) * (spans / totals).repeat(lengths))
