"""Observations, checked and grouped by subject. Nothing here knows a model."""
