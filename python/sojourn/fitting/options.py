"""How a fit is asked for."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sojourn import limits
from sojourn.errors import ModelError, unknown

Method = Literal["auto", "em", "bfgs"]


@dataclass(frozen=True)
class Options:
    method: Method = "auto"
    n_starts: int | None = None
    max_iter: int = 1_000
    tol: float = 1e-9
    seed: int | None = 0
    executor: Executor | None = None
    penalty: float = 0.0

    def __post_init__(self) -> None:
        if self.method not in ("auto", "em", "bfgs"):
            raise ModelError(unknown("method", self.method, ["auto", "em", "bfgs"]))
        for name, least in (("n_starts", 1), ("max_iter", 0), ("seed", 0)):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int | np.integer) and count >= least):
                raise ModelError(f"{name} must be a whole number from {least}, not {count!r}.")
        limits.require_within(self.n_starts or 1, limits.STARTS, "starts")
        if not (isinstance(self.tol, int | float | np.number) and 0 <= self.tol < np.inf):
            raise ModelError(f"tol must be a gain in log-likelihood from 0, not {self.tol!r}.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise ModelError(f"executor must be a concurrent.futures one, not {self.executor!r}.")

    @property
    def is_plain_em(self) -> bool:
        """Whether exactly `max_iter` iterations of textbook EM are wanted."""
        return self.method == "em" and self.tol == 0

    def __getstate__(self) -> dict[str, object]:
        """An executor cannot travel with the tasks that it runs."""
        return self.__dict__ | {"executor": None}
