"""The states behind each row of the data."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sojourn._typing import Label
from sojourn.likelihood.likelihood import Likelihood
from sojourn.models.base import ModelBase
from sojourn.models.partitioned import by_partition


class Decoding(ModelBase):
    @by_partition
    def filter(self, data: Any) -> Any:
        """Each state's probability at each row, given that row and the subject's earlier ones.

        Like `smooth` and `viterbi`, it returns pandas for a table and NumPy for arrays, in the
        order of the input.

        Examples
        --------
        >>> chain = sj.DTMC([[0.9, 0.1], [0.2, 0.8]], initial=[0.5, 0.5])
        >>> sj.HMM(chain, sj.Normal([0, 2], 1)).filter([1.0, 3.0]).round(2)
        array([[0.5 , 0.5 ],
               [0.02, 0.98]])
        """
        likelihood, result = self._decoded(data, "filter")
        return likelihood.panel.restore(result, likelihood.structure.moves.states)

    @by_partition
    def smooth(self, data: Any) -> Any:
        """Each state's probability at each row, given all of the subject's rows.

        Examples
        --------
        >>> sj.DTMC([[0.9, 0.1], [0.2, 0.8]]).smooth([0, np.nan, 1]).round(2)[1]
        array([0.53, 0.47])
        """
        likelihood, result = self._decoded(data, "smooth")
        return likelihood.panel.restore(result, likelihood.structure.moves.states)

    @by_partition
    def viterbi(self, data: Any) -> Any:
        """The most probable sequence of states at the rows.

        Examples
        --------
        >>> chain = sj.DTMC([[0.9, 0.1], [0.2, 0.8]], states=["low", "high"], initial=[0.5, 0.5])
        >>> sj.HMM(chain, sj.Normal([0, 4], 1)).viterbi([0.2, 3.5, 4.1]).tolist()
        ['low', 'high', 'high']
        """
        likelihood, path = self._decoded(data, "viterbi")
        return likelihood.panel.restore(labelled(path, likelihood.structure.moves.states), "state")

    def _decoded(
        self, data: Any, how: Literal["filter", "smooth", "viterbi"]
    ) -> tuple[Likelihood, NDArray[Any]]:
        likelihood, values = self.bound(data, decoding=True)
        likelihood.require_scorable(values)
        result, panel = likelihood.decode(values, how), likelihood.panel
        lasts = (result if how == "viterbi" else result[:, 0])[panel.offsets[1:] - 1]
        impossible = ~(lasts >= 0)
        if (impossible if panel.weights is None else impossible & (panel.weights > 0)).any():
            raise likelihood.refusal(values)
        return likelihood, result


def labelled(path: NDArray[Any], states: tuple[Label, ...]) -> NDArray[Any]:
    """The labels of the states at these places; `None` for -1."""
    if states == tuple(range(len(states))):
        return path
    plain = len({type(label) for label in states}) == 1 and path.min(initial=0) >= 0
    labels: NDArray[Any] = np.array(states) if plain else np.array([*states, None], dtype=object)
    return labels.take(path)
