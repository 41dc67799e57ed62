"""Comparisons of a fitted model with its data."""
