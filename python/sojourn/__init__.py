"""Multistate and continuous-time hidden Markov models."""

from sojourn import progressive
from sojourn._core import __version__
from sojourn.data.panel import Panel
from sojourn.errors import DataError, FitWarning, ModelError
from sojourn.files.tables import read_table, write_table
from sojourn.markov.published import generator_from_counts, generator_from_matrix
from sojourn.models.semi_markov import SemiMarkov
from sojourn.results.estimate import Estimate
from sojourn.threads import set_threads, set_threads_from_environment

__all__ = [
    "DataError",
    "Estimate",
    "FitWarning",
    "ModelError",
    "Panel",
    "SemiMarkov",
    "__version__",
    "generator_from_counts",
    "generator_from_matrix",
    "progressive",
    "read_table",
    "set_threads",
    "write_table",
]

set_threads_from_environment()
