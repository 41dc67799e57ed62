"""Packages that only some features need."""

from importlib import import_module
from types import ModuleType


def require_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional module, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module.partition('.')[0]}. "
            f"Install it with: pip install 'sojourn[{extra}]'",
            name=module,
        ) from error
