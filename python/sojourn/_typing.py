"""Type aliases."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
