"""What all models share: constraints, values, fitting, scoring and forecasting."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from sojourn._typing import Bools, Covariates, Floats, Ints, Label
from sojourn.data.calendar import Calendar
from sojourn.data.design import Design
from sojourn.data.panel import Panel, as_panel
from sojourn.emissions.law import OutcomeLaw
from sojourn.errors import ModelError, listed, unknown
from sojourn.fitting.options import Method, Options
from sojourn.fitting.penalty import read_strength
from sojourn.fitting.search import maximise
from sojourn.likelihood.likelihood import Likelihood, weighted_subjects
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.elimination import stationary_law
from sojourn.markov.labels import StateSet
from sojourn.models.decoding import Decoding
from sojourn.models.online import Monitoring
from sojourn.models.partitioned import by_partition, objective
from sojourn.models.prediction import (
    Group,
    Outlook,
    RemainingLife,
    cases_of,
    covariate_values,
    groups_of,
)
from sojourn.models.quantities import Quantities
from sojourn.models.quantities.base import Initial, Signal
from sojourn.models.simulation import Simulation
from sojourn.models.subjects import SubjectScores
from sojourn.parameters import as_number
from sojourn.structure.initial import is_stationary, read_law
from sojourn.structure.structure import INITIAL, MOVES, Structure

if TYPE_CHECKING:
    from sojourn.results.fit import Fit

_MANY_SUBJECTS = 5
"""An initial law estimated from fewer says where those began, not where others will."""


class Model(Decoding, Quantities, Simulation, SubjectScores, Monitoring):
    """A chain seen directly, or an `HMM`. Models are immutable.

    Every number given to a model is a starting value for `fit`, and every zero is structural.
    """

    _structure: Structure
    _vector: Floats | None = None
    """The values of a learnt structure's parameters, in place of those that it was given."""
    _calendar = Calendar()

    @property
    def states(self) -> tuple[Label, ...]:
        return self._structure.moves.states

    @property
    def signal(self) -> Signal | None:
        if self._structure.emissions is None:
            return None
        return "held" if self._structure.held_signal else "fresh"

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(self.resolved()[0].places)

    @property
    def values(self) -> dict[str, float]:
        """Each parameter's value by name; NaN where it has none yet."""
        structure, values = self.resolved()
        return dict(zip(structure.places, values.tolist(), strict=True))

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A copy with these values, by parameter or group name. `fit` starts from them.

        Other probabilities of the same law are scaled to keep its sum at 1.

        Examples
        --------
        >>> chain = sj.CTMC({"a": {"b": 1}}, covariates="~ dose")
        >>> chain.with_values({"rate[a->b]:dose": np.log(2)}).mean_sojourn(covariates={"dose": 1})
        array([0.5, inf])
        """
        return self._amended(self._assigning(dict(values)))

    def fix(self, *names: str | Iterable[str] | Mapping[str, Any]) -> Self:
        """A copy in which `fit` holds these parameters.

        Parameters
        ----------
        *names
            Names of parameters; groups such as "initial", "rate", "prob", "emission", "sd",
            "effects" or a covariate's name; or a dict from such names to values, where a group
            such as "mean" may take one for each state.

        Examples
        --------
        >>> model = sj.HMM(sj.DTMC(2), sj.Normal()).fix({"sd": 1.0})
        >>> model.values["sd[1]"]
        1.0
        """
        plain = [n.to_dict() if hasattr(n, "to_dict") else n for n in names]
        given = [self._structure.numbers(n) if isinstance(n, Mapping) else n for n in plain]
        values = {k: v for some in given if isinstance(some, Mapping) for k, v in some.items()}
        structure = self._assigning(values)
        chosen = structure.fixed_names + _flattened(given)
        return self._amended(replace(structure, fixed_names=chosen))

    def tie(self, *names: str | Iterable[str]) -> Self:
        """A copy in which these parameters, or the members of these groups, are equal.

        Examples
        --------
        >>> sj.CTMC({0: {1: 2.0}, 1: [0]}).tie("rate[0->1]", "rate[1->0]").values
        {'rate[0->1]': 2.0, 'rate[1->0]': 2.0}
        """
        chosen, structure = _flattened(names), self._assigning({})
        return self._amended(replace(structure, ties=(*structure.ties, chosen)))

    def _assigning(self, values: Mapping[str, Any]) -> Structure:
        structure = self._structure
        if self._vector is not None:
            structure = structure.holding(self._vector)
        if not values:
            return structure
        numbers = structure.numbers(values)
        return replace(structure, assignments=(*structure.assignments, numbers))

    def _amended(self, structure: Structure) -> Self:
        model = self.at(structure, None)
        model._check()
        return model

    def _check(self) -> None:
        """Raise now, rather than at first use, whatever can be found wrong without data."""
        if self._structure.can_be_checked:
            self.resolved()[0].require_valid()

    def at(self, structure: Structure, vector: Floats | None) -> Self:
        """A model of this class with another structure, and that structure's parameter vector."""
        model = copy.copy(self)
        model._structure, model._vector = structure, vector
        return model

    def resolved(
        self, panel: Panel | None = None, covariates: Covariates | None = None
    ) -> tuple[Structure, Floats]:
        """The learnt structure and its parameter vector.

        A model that was not fitted learns its columns and codings from `panel`, or else from one
        value of each covariate.
        """
        if self._vector is not None:
            return self._structure, self._vector

        def learn(formula: str, used: Bools | None) -> Design:
            return _design_from_values(formula, covariates or {})

        structure = self._structure.learnt(panel, learn if covariates else None)
        return structure, structure.values

    def bound(self, data: Any, decoding: bool = False) -> tuple[Likelihood, Floats]:
        """The likelihood of the data, and the parameter vector."""
        panel = self._calendar.applied(as_panel(data))
        weighted = weighted_subjects(panel)
        structure, values = self.resolved(weighted)
        return Likelihood(structure, panel if decoding else weighted, decoding), values

    def fit(
        self,
        data: Any,
        method: Method = "auto",
        n_starts: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        seed: int | None = 0,
        *,
        covariance: Literal["information", "sandwich"] | None = None,
        penalty: bool | float = False,
        executor: Executor | None = None,
    ) -> Fit:
        """Maximise the likelihood.

        Parameters
        ----------
        data
            A `Panel`, an array, or a list of arrays.
        method
            "auto" explores with EM and finishes with BFGS. "em" and "bfgs" use only that method.
            With `method="em", max_iter=n, tol=0`, exactly n plain EM iterations are run.
        n_starts
            How many starts to try. By default one if all values are given or the states are seen
            directly, and otherwise more with more states.
        max_iter
            The most iterations for any one start; 1,000 by default.
        tol
            Stop when the log-likelihood is judged to be this near its maximum; 1e-9 by default.
        seed
            Seeds the starts.
        covariance
            The inverse observed information, or the sandwich over subjects, which is the default
            with sampling weights.
        penalty
            For sparse data, imagined events that keep each rate, probability and effect off the
            boundary: this many, or 0.5 for `True`. `loglik` leaves them out.
        executor
            Runs the starts, with the same result as here.

        Examples
        --------
        >>> fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
        >>> fit.model.transition_matrix(1).round(2)
        array([[0.6 , 0.4 ],
               [0.33, 0.67]])
        """
        # A fit holds a model, so these are the later modules.
        from sojourn.results.findings import Computed
        from sojourn.results.fit import Fit

        given = {"max_iter": max_iter, "tol": tol, "penalty": read_strength(penalty)}
        chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        options = Options(method, n_starts, seed=seed, executor=executor, **chosen)
        start = self if self._vector is None else self.at(self._assigning({}), None)
        likelihood = objective(start, data)[0]
        sandwich = Fit.wants_sandwich(covariance, likelihood.record)
        return Fit(Computed(self, likelihood, maximise(likelihood, options), options, sandwich))

    def loglik(self, data: Any) -> float:
        """The log-likelihood. For a chain seen directly it is conditional on the first states.

        Examples
        --------
        >>> round(sj.CTMC({0: {1: 2}}).loglik(sj.Panel.from_arrays([0, 0], times=[0, 1.5])), 9)
        -3.0
        """
        likelihood, values = objective(self, data)
        likelihood.require_scorable(values)
        loglik = likelihood.loglik(values)
        if loglik == -math.inf:
            raise likelihood.refusal(values)
        return loglik * likelihood.weight_unit

    @by_partition
    def forecast(
        self,
        data: Any,
        horizon: ArrayLike,
        *,
        last: bool = False,
        covariates: Covariates | None = None,
    ) -> Any:
        """Each state's probability at `horizon` after each row, given the rows up to that one.

        With `last=True` there is one result for each subject, from its last row. Rates keep the
        row's covariates, except those that `covariates` replaces, and still change at breaks.

        Examples
        --------
        >>> sj.DTMC([[0.9, 0.1], [0.2, 0.8]]).forecast([0, 1], 2).round(2)
        array([[0.83, 0.17],
               [0.34, 0.66]])
        """
        outlook = self.outlook(data, last=last, covariates=covariates)
        chances = outlook.forecast(horizon)
        return outlook.present(chances, "forecast", horizon=horizon, state=outlook.states)

    def remaining_life(
        self, data: Any, *, up: StateSet, last: bool = True, covariates: Covariates | None = None
    ) -> RemainingLife:
        """The law of the time from each subject's last row until it leaves the states `up`.

        With `last=False` there is one for every row. `covariates` is as for `forecast`.

        Examples
        --------
        >>> wear = sj.CTMC({"new": {"worn": 0.1}, "worn": {"failed": 0.5}})
        >>> wear.remaining_life([["new", "new"], ["new", "worn"]], up=["new", "worn"]).mean()
        array([12.,  2.])
        """
        return RemainingLife(self.outlook(data, last=last, covariates=covariates), up)

    def outlook(self, data: Any, *, last: bool, covariates: Covariates | None = None) -> Outlook:
        """The filtered law at each row, or at each subject's last, with the dynamics from there."""
        likelihood, laws = self._decoded(data, "filter")
        panel = likelihood.panel
        model = self.at(*self.resolved(weighted_subjects(panel)))
        rows, index = cases_of(panel, last)
        return Outlook(model.states, laws[rows], model._ahead(panel, rows, covariates), index)

    def _ahead(self, panel: Panel, rows: Ints, covariates: Covariates | None) -> list[Group]:
        """The dynamics from each of these rows on."""
        structure, values = self._predicting(covariates)
        own = values[structure.slices[MOVES]]
        return groups_of(structure.moves, own, panel, rows, covariate_values(covariates))

    def _predicting(self, covariates: Covariates | None) -> tuple[Structure, Floats]:
        covariates = covariate_values(covariates)
        if self._structure.needs_data and not covariates and self._structure.formulas:
            raise ModelError(
                f"Give covariates= for {listed(map(repr, self._structure.formulas))}, as a dict."
            )
        structure, values = self.resolved(covariates=covariates)
        known = dict.fromkeys(name for design in structure.designs for name in design.variables)
        for name in covariates.keys() - known:
            if not known:
                raise ModelError(f"The model has no covariates, but {name!r} was given.")
            raise ModelError(unknown("covariate", name, known))
        return structure, values

    def _dynamics(self, covariates: Covariates | None, since: float) -> Dynamics:
        structure, values = self._predicting(covariates)
        moves, own = structure.moves, structure.slices[MOVES]
        structure.require_values(values, own)
        since = as_number(since, "since")
        if math.isnan(since):
            raise ModelError("since must be a number, the reading of the time column now.")
        given = _required(moves.designs, covariates)
        x = np.concatenate([[], *(design.row(given) for design in moves.designs)])
        return moves.dynamics(values[own], x, since)

    def _start(self, initial: Initial, covariates: Covariates | None, since: float) -> Floats:
        structure, values = self._predicting(covariates)
        law = structure.initial
        if is_stationary(initial, self.states) or (initial is None and law.stationary):
            return stationary_law(self._dynamics(covariates, since).matrices[0])
        if initial is not None:
            return read_law(initial, self.states)
        own = values[structure.slices[INITIAL]]
        stated = law.given or structure.fixed[structure.slices[INITIAL]].all()
        if law.estimated and not np.isnan(own).any():
            if stated or not 0 < law.learnt_from < _MANY_SUBJECTS:
                return law.law(own, _row(law.design, covariates))
            raise ModelError(
                "Say where to start with initial=, a state or a law: the fitted initial law rests "
                f"on just {law.learnt_from} sequence(s)."
            )
        if law.given is None:
            raise ModelError("Say where to start with initial=, a state or a law.")
        return np.array(law.given)

    def _outcome_laws(self, covariates: Covariates | None) -> Sequence[OutcomeLaw | None]:
        structure, values = self._predicting(covariates)
        emissions, own = structure.emissions, values[structure.emission_slice]
        if emissions is None or len(emissions.names) > 1:
            raise ModelError("This needs a hidden model with exactly one outcome column.")
        structure.require_values(values, structure.emission_slice)
        laws: list[OutcomeLaw | None] = [None] * len(self.states)
        for outcome, part in zip(emissions.outcomes, emissions.slices, strict=True):
            x = _row(outcome.design, covariates)
            for k, state in enumerate(outcome.states):
                laws[state] = outcome.law(own[part], k, x)
        return laws

    def __repr__(self) -> str:
        return self._structure.describe()


def _flattened(names: Iterable[Any]) -> tuple[str, ...]:
    flat = [
        n
        for given in names
        for n in ([given] if not np.iterable(given) or isinstance(given, str) else given)
    ]
    if not flat or not all(isinstance(name, str) for name in flat):
        raise ModelError(f"Name the parameters with text such as 'rate[1->2]', not {flat!r}.")
    return tuple(flat)


def _required(designs: Iterable[Design], covariates: Covariates | None) -> Covariates:
    given = {} if covariates is None else covariates
    needed = dict.fromkeys(name for design in designs for name in design.variables)
    if needed.keys() - given.keys():
        raise ModelError(
            f"This needs covariates= with a value for {listed(map(repr, needed), 30)}."
        )
    return given


def _row(design: Design | None, covariates: Covariates | None) -> Floats | None:
    return design.row(_required([design], covariates)) if design else None


def _design_from_values(formula: str, covariates: Covariates) -> Design:
    if "(" in formula or any(isinstance(value, str) for value in covariates.values()):
        raise ModelError(f"The coding of {formula!r} depends on data. Fit the model first.")
    return Design.learn_from(formula, {name: [value] for name, value in covariates.items()})
