"""The scales on which bounded values are optimised and given intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn._typing import Floats, Scale
from sojourn.errors import ModelError, unknown


class Link(NamedTuple):
    """A map from a range onto the real line, its inverse, and d value / d link at a value."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]


_LINKS: dict[Scale, Link] = {
    "linear": Link(np.positive, np.positive, np.ones_like),
    "log": Link(np.log, np.exp, np.positive),
    "logit": Link(
        lambda p: np.log(p) - np.log1p(-p),
        lambda x: np.exp(-np.logaddexp(0.0, -x)),
        lambda p: p * (1 - p),
    ),
    "correlation": Link(np.arctanh, np.tanh, lambda r: 1 - r * r),
}


def link(scale: Scale) -> Link:
    if scale not in _LINKS:
        raise ModelError(unknown("scale", scale, _LINKS))
    return _LINKS[scale]
