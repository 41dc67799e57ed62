"""A model's methods for what lies ahead of subjects."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from sojourn._typing import Covariates, Ints
from sojourn.data.derived import weighted_subjects
from sojourn.data.panel import Panel
from sojourn.markov.labels import StateSet
from sojourn.models.decoding import Decoding
from sojourn.models.partitioned import by_partition
from sojourn.models.prediction import Group, Outlook, RemainingLife, cases_of, groups_of
from sojourn.models.quantities.base import QuantityBase, covariate_values
from sojourn.structure.structure import MOVES


class Forecasting(Decoding, QuantityBase):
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
        return self.outlook(data, last=last, covariates=covariates).forecast_table(horizon)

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
