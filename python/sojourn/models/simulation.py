"""A model's methods for simulation."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn._typing import Bools, Covariates, Floats, Initial
from sojourn.arguments import whole_number
from sojourn.censoring import Censoring
from sojourn.data import derived
from sojourn.data.derived import weighted_subjects
from sojourn.data.design import Design, variables_in
from sojourn.data.grid import STEP_TOLERANCE
from sojourn.data.panel import Panel, as_panel
from sojourn.errors import ModelError
from sojourn.markov.elimination import reachable
from sojourn.models.base import ModelBase, refuse_other_covariates, require_covariates
from sojourn.randomness import Seed, as_rng, require_rows
from sojourn.simulation import arguments, replica
from sojourn.simulation.paths import Paths
from sojourn.simulation.records import Record, Timing
from sojourn.simulation.simulator import Simulator


class Simulation(ModelBase):
    """Anything that can be fitted can be simulated, once it has values."""

    def simulate(
        self,
        n: int | None = None,
        until: Any = None,
        *,
        jumps: int | None = None,
        censoring: Any = None,
        initial: Initial = None,
        covariates: Covariates | None = None,
        seed: Seed = None,
    ) -> Paths:
        """Whole paths from time 0, each up to the first limit that it meets or its absorption.

        Parameters
        ----------
        n : int
            The number of subjects; by default as many as `covariates` has, or one.
        until : float, list of float or SciPy distribution, optional
            The time at which follow-up ends.
        jumps : int, optional
            The most changes of state in a path.
        censoring : int, list of int or SciPy distribution, optional
            For a discrete chain, the number of looks, one at each step and the first included. For
            a continuous one, a time like `until`.
        initial : state, law or "stationary", optional
            By default the model's initial law, or its first state if it has none.
        covariates : dict or table, optional
            For each covariate, one value, or one for each subject.
        seed : int or numpy.random.Generator, optional
            The same seed gives the same paths, on any number of threads.

        Examples
        --------
        >>> machine = sj.CTMC({"up": {"down": 0.1}, "down": {"up": 0.9}})
        >>> machine.simulate(3, jumps=4, seed=1)
        Paths(3 subjects, 12 jumps)
        """
        rng, columns = as_rng(seed), arguments.as_columns(covariates)
        n = arguments.count_subjects(n, None, columns)
        offsets = np.arange(n + 1)
        subjects = derived.unobserved(arguments.read_covariates(columns, offsets), offsets, 1.0)
        simulator = self._simulator(subjects, columns, clock=False)
        first = simulator.first_states(subjects, initial, rng)
        ends = _ends(simulator, n, until, censoring, rng)
        final = simulator.moves.absorbing()
        if jumps is not None:
            jumps = whole_number(jumps, "jumps=", 0)
            require_rows(0 if final.any() or np.isfinite(ends).any() else n * (jumps + 1))
        elif np.isinf(ends).any():
            _require_absorption(simulator, np.bincount(first, np.isinf(ends), len(final)) > 0)
        drawn = simulator.jumps(simulator.following(subjects, ends), first, rng, jumps)
        if jumps is not None:
            lasts = drawn.offsets[1:] - 1
            stopped = (np.diff(drawn.offsets) > jumps) & ~final[drawn.states[lasts]]
            ends = np.where(stopped, drawn.ticks[lasts], ends)
        return Paths(simulator, subjects, drawn, ends, rng)

    def sample(
        self,
        times: Any,
        n: int | None = None,
        *,
        exact: Any = False,
        initial: Initial = None,
        covariates: Covariates | None = None,
        seed: Seed = None,
    ) -> Panel:
        """Observations at given times, as a panel whose `to_frame()` also shows the true state.

        Parameters
        ----------
        times : int, list or list of lists
            A number of looks from time 0, one unit or one step apart; the times of the looks; or
            such times for each subject.
        n : int
            The number of subjects; by default as many as `times` or `covariates` has, or one.
        exact : list of states, or True
            As for `Paths.observe`.
        initial : state, law or "stationary", optional
            The state at each subject's first look. By default it follows the model's initial law,
            or is the first state if there is none.
        covariates : dict or table, optional
            For each covariate: one value, one for each subject, or for each subject a list with
            one for each look.
        seed : int or numpy.random.Generator, optional
            The same seed gives the same panel, on any number of threads.

        Examples
        --------
        >>> chain = sj.CTMC([[0, 1], [2, 0]], initial="stationary")
        >>> sj.HMM(chain, sj.Normal([0, 5], 1)).sample([0, 0.5, 2], n=100, seed=1)
        Panel(100 subjects, 300 rows, outcome 'y', irregular times)
        """
        rng, columns = as_rng(seed), arguments.as_columns(covariates)
        n = arguments.count_subjects(n, times, columns)
        offsets, moments = arguments.read_times(times, n, self._structure.moves.step or 1.0)
        looks = derived.unobserved(arguments.read_covariates(columns, offsets), offsets, moments)
        simulator = self._simulator(looks, columns, clock=True)
        first = simulator.first_states(looks, initial, rng)
        timing = Timing.read(exact, simulator.moves, looks.n_rows)
        if timing is None and not simulator.structure.held_signal:
            return Record(looks, simulator.states_at(looks, first, rng)).observed(simulator, rng)
        jumps = simulator.jumps_over(looks, first, rng)
        record = Record.of(simulator, jumps, looks, simulator.ticks(looks), timing)
        return record.observed(simulator, rng)

    def sample_like(self, data: Any, *, seed: Seed = None) -> Panel:
        """The same study run again under this model, as for a parametric bootstrap.

        It has the same subjects, times, covariates and missed looks. A chain seen directly starts
        from each subject's first state. Exactly timed entries and continuously watched jumps come
        at their new times. A subject whose follow-up such an event cut short gets the further
        looks that it might have had, with gaps and an end drawn from those of the others.

        Examples
        --------
        >>> data = sj.Panel.from_arrays([0, np.nan, 1], times=[0, 1, 2.5])
        >>> sj.CTMC([[0, 1], [2, 0]]).sample_like(data, seed=1).to_frame()["y"].isna().tolist()
        [False, True, False]
        """
        panel = weighted_subjects(self._calendar.applied(as_panel(data)))
        simulator = Simulator(*self.resolved(panel))
        return replica.replicate(simulator, replica.one_for_each_subject(panel), as_rng(seed))

    def _simulator(self, rows: Panel, given: Covariates, clock: bool) -> Simulator:
        """A model that was not fitted learns the coding of its formulas from these rows.

        With `clock`, a formula may use the time of each look.
        """
        if self._structure.needs_data and self._structure.formulas:
            structure = self._structure.learnt(None, lambda formula, _: Design.learn(formula, rows))
            values = structure.values
        else:
            structure, values = self.resolved()
        needed = variables_in(structure.designs)
        require_covariates([name for name in needed if not (clock and name == "time")], given)
        refuse_other_covariates(structure, given)
        return Simulator(structure, values)


def _ends(
    simulator: Simulator, n: int, until: Any, censoring: Any, rng: np.random.Generator
) -> Floats:
    """The tick at which each subject's follow-up ends."""
    step = simulator.moves.step
    ends = arguments.read_until(np.inf if until is None else until, n, rng, "until")
    if step is not None:
        ends = np.floor(ends / step + STEP_TOLERANCE)
    if censoring is None:
        return ends
    if step is None:
        return np.minimum(ends, arguments.read_until(censoring, n, rng, "censoring"))
    return np.minimum(ends, Censoring(censoring).draw(n, rng) - 1)


def _require_absorption(simulator: Simulator, starts: Bools) -> None:
    moves = simulator.moves
    allowed = np.zeros((len(moves.states),) * 2)
    allowed[moves.ends] = 1.0
    reach = reachable(allowed)
    if not reach[reach[starts].any(axis=0)][:, moves.absorbing()].any(axis=1).all():
        raise ModelError("These paths may never be absorbed. Give until=, jumps= or censoring=.")
