"""What a model is: a structure, its values and its constraints."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sojourn._typing import Bools, Covariates, Floats, Label, Signal
from sojourn.data.calendar import Calendar
from sojourn.data.derived import weighted_subjects
from sojourn.data.design import Design, variables_in
from sojourn.data.panel import Panel, as_panel
from sojourn.errors import ModelError, listed, unknown
from sojourn.likelihood.likelihood import Likelihood
from sojourn.structure.structure import Structure


class ModelBase:
    """The part of `Model` on which each of its topics is built."""

    _structure: Structure
    _vector: Floats | None = None
    """The values of a learnt structure's parameters, in place of those that it was given."""
    _calendar = Calendar()

    @property
    def states(self) -> tuple[Label, ...]:
        """The labels of the states, in order."""
        return self._structure.moves.states

    @property
    def signal(self) -> Signal | None:
        """How the outcome behaves between looks; None for a chain that is seen directly."""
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

    def __repr__(self) -> str:
        return self._structure.describe()


def require_covariates(needed: Sequence[str], given: Covariates) -> None:
    if any(name not in given for name in needed):
        names = listed(map(repr, needed), 30)
        raise ModelError(f"This needs covariates= with a value for {names}.")


def refuse_other_covariates(structure: Structure, given: Covariates) -> None:
    known = variables_in(structure.designs)
    for name in given.keys() - known:
        if not known:
            raise ModelError(f"The model has no covariates, but {name!r} was given.")
        raise ModelError(unknown("covariate", name, known))


def _flattened(names: Iterable[Any]) -> tuple[str, ...]:
    flat = [
        n
        for given in names
        for n in ([given] if not np.iterable(given) or isinstance(given, str) else given)
    ]
    if not flat or not all(isinstance(name, str) for name in flat):
        raise ModelError(f"Name the parameters with text such as 'rate[1->2]', not {flat!r}.")
    return tuple(flat)


def _design_from_values(formula: str, covariates: Covariates) -> Design:
    if "(" in formula or any(isinstance(value, str) for value in covariates.values()):
        raise ModelError(f"The coding of {formula!r} depends on data. Fit the model first.")
    return Design.learn_from(formula, {name: [value] for name, value in covariates.items()})
