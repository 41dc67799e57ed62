"""Fitted models, and their quantities with intervals."""
