"""A model's score for each subject."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from sojourn._typing import Floats
from sojourn.likelihood.likelihood import Likelihood

if TYPE_CHECKING:
    import pandas as pd


class SubjectScores(ABC):
    @abstractmethod
    def bound(self, data: Any, decoding: bool = False) -> tuple[Likelihood, Floats]: ...

    def subject_logliks(self, data: Any) -> pd.Series[float]:
        """Each subject's log-likelihood, by its id; -inf for one that the model rules out.

        Counts and weights are not applied, and subjects of weight 0 are left out.

        Examples
        --------
        >>> sj.DTMC([[0.5, 0.5], [0.0, 1.0]]).subject_logliks([[0, 0, 1], [1, 0]]).round(3).tolist()
        [-1.386, -inf]
        """
        import pandas as pd

        likelihood, values = self.bound(data)
        likelihood.require_scorable(values)
        index = pd.Index(likelihood.panel.subjects.tolist(), name="subject", tupleize_cols=False)
        return pd.Series(likelihood.subject_logliks(values), index, name="loglik")
