"""Packages that only some features need."""

from importlib import import_module
from types import ModuleType

PACKAGES = {
    "plot": "matplotlib",
    "dask": '"dask[dataframe,distributed]"',
    "files": "openpyxl pyarrow",
}
"""What each extra holds. Naming these works however sojourn itself was installed."""


def require_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional module, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module.partition('.')[0]}, from the extra {extra!r}. "
            f"Install it with: pip install {PACKAGES[extra]}",
            name=module,
        ) from error
