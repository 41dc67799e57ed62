"""Random paths and observations from a model that has values."""
