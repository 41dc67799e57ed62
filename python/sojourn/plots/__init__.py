"""Plots of models, estimates and checks. Each draws on `ax`, or on new axes, and returns them."""

from sojourn.plots.checks import prevalence, residuals
from sojourn.plots.diagrams import diagram
from sojourn.plots.estimates import estimate, hazard_ratios
from sojourn.plots.states import decoded, occupancy
from sojourn.plots.studies import convergence

__all__ = [
    "convergence",
    "decoded",
    "diagram",
    "estimate",
    "hazard_ratios",
    "occupancy",
    "prevalence",
    "residuals",
]
