"""Independent tasks, run here or on the user's executor, with a progress bar for long work."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE = 2.0
"""Seconds of work before a bar appears."""


def progress(items: Iterable[Item], what: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items. Once that has taken a while, show a bar on a terminal or in a notebook."""
    remaining, deadline = iter(items), monotonic() + _PATIENCE
    for done, item in enumerate(remaining, 1):
        yield item
        if monotonic() > deadline and ("ipykernel" in sys.modules or _on_terminal()):
            from tqdm.auto import tqdm

            yield from tqdm(remaining, what, total, initial=done, leave=False)


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def run_all(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    what: str,
    executor: Executor | None = None,
) -> list[Result]:
    """`task` applied to each item, in order. For an executor with processes it must pickle."""
    if executor is None:
        return [task(item) for item in progress(items, what, len(items))]
    futures = [executor.submit(task, item) for item in items]
    try:
        return [future.result() for future in progress(futures, what, len(items))]
    finally:
        for future in futures:
            future.cancel()
