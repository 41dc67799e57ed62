"""Type aliases."""

import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]

Label: TypeAlias = str | int
"""The name of a state or of a category."""

Covariates: TypeAlias = Mapping[str, Any]
"""The value of each covariate, by column name."""

Scale: TypeAlias = Literal["linear", "log", "logit", "correlation"]
"""Where a quantity is unbounded, and so where its interval is symmetric."""

ByState: TypeAlias = Mapping[Label, float] | ArrayLike
"""A number for each state: a list in their order, or a dict in which the rest are 0."""

Initial: TypeAlias = Label | ByState | None
"""A state, a law on the states, "stationary", or None for the model's own initial law."""

PathLike: TypeAlias = str | os.PathLike[str]

Signal: TypeAlias = Literal["fresh", "held"]
"""Whether the outcome is drawn anew at each look, or on entering a state and then kept."""
