"""One climb towards an optimum."""

from typing import NamedTuple

from sojourn._typing import Floats


class Run(NamedTuple):
    values: Floats
    loglik: float | None = None
    """`None` until it has been computed."""
    n_iter: int = 0
    converged: bool = False

    @property
    def height(self) -> float:
        return float("-inf") if self.loglik is None else self.loglik
