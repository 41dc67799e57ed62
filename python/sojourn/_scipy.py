"""SciPy's slow-to-import modules, loaded on first use."""

from importlib import import_module
from typing import Any


def special() -> Any:
    return import_module("scipy.special")


def stats() -> Any:
    return import_module("scipy.stats")
