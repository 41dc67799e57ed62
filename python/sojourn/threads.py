"""The cap on threads."""

import os

from sojourn import _core


def set_threads(count: int | None) -> None:
    """Use at most `count` threads, or one for each core with `None`. Results do not depend on it.

    Examples
    --------
    >>> sj.set_threads(1)
    >>> sj.set_threads(None)
    """
    if count is not None and count < 1:
        raise ValueError(f"The number of threads must be at least 1, not {count}.")
    _core.set_threads(count or 0)


def set_threads_from_environment() -> None:
    text = os.environ.get("SOJOURN_NUM_THREADS", "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"SOJOURN_NUM_THREADS must be a whole number from 1, not {text!r}.")
    set_threads(int(text) if text else None)
