"""Panels and likelihoods whose subjects lie on the workers of a Dask cluster."""
