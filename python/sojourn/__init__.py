"""Multistate and continuous-time hidden Markov models."""

from sojourn import plots, progressive
from sojourn._core import __version__
from sojourn.data.panel import Panel
from sojourn.emissions.categorical import Categorical, Misclassified
from sojourn.emissions.constant import Constant
from sojourn.emissions.continuous import (
    Beta,
    Exponential,
    Gamma,
    LogNormal,
    Normal,
    StudentT,
    Weibull,
)
from sojourn.emissions.counts import Binomial, NegativeBinomial, Poisson
from sojourn.emissions.family import Family
from sojourn.emissions.multivariate import MultivariateNormal
from sojourn.errors import DataError, FitWarning, ModelError
from sojourn.files.saved import load
from sojourn.files.tables import read_table, write_table
from sojourn.markov.published import generator_from_counts, generator_from_matrix
from sojourn.models.chains import CTMC, DTMC
from sojourn.models.hmm import HMM
from sojourn.models.model import Model
from sojourn.models.online import OnlineFilter
from sojourn.models.semi_markov import SemiMarkov
from sojourn.results.comparison import compare
from sojourn.results.estimate import Estimate
from sojourn.results.fit import Fit
from sojourn.results.nested import likelihood_ratio_test
from sojourn.simulation.paths import Paths
from sojourn.structure.rates import Rate
from sojourn.studies import study
from sojourn.threads import set_threads, set_threads_from_environment

__all__ = [
    "CTMC",
    "DTMC",
    "HMM",
    "Beta",
    "Binomial",
    "Categorical",
    "Constant",
    "DataError",
    "Estimate",
    "Exponential",
    "Family",
    "Fit",
    "FitWarning",
    "Gamma",
    "LogNormal",
    "Misclassified",
    "Model",
    "ModelError",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OnlineFilter",
    "Panel",
    "Paths",
    "Poisson",
    "Rate",
    "SemiMarkov",
    "StudentT",
    "Weibull",
    "__version__",
    "compare",
    "generator_from_counts",
    "generator_from_matrix",
    "likelihood_ratio_test",
    "load",
    "plots",
    "progressive",
    "read_table",
    "set_threads",
    "study",
    "write_table",
]

set_threads_from_environment()
