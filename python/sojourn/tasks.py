"""Independent tasks, run here or on the user's executor, with a progress bar for long work."""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import cached_property
from time import monotonic
from typing import Any, Generic, TypeVar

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


class Parcel(Generic[Item]):
    """Something that may travel to another process, as one pickle that is opened only there.

    Dask would send its arrays apart and deliver them misaligned, which the engine cannot read;
    and a process pool's own pickler refuses a lambda.
    """

    _pickled: bytes | None = None

    def __init__(self, content: Item) -> None:
        self.__dict__["content"] = content

    @cached_property
    def content(self) -> Item:
        assert self._pickled
        content: Item = pickle.loads(self._pickled)
        return content

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        others = {name: value for name, value in self.__dict__.items() if name != "content"}
        return others | {"_pickled": self._pickled or cloudpickle.dumps(self.content)}


def _run_parcels(task: Parcel[Callable[[Item], Result]], item: Parcel[Item]) -> Parcel[Result]:
    return Parcel(task.content(item.content))


def run_all(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    what: str,
    executor: Executor | None = None,
) -> list[Result]:
    """`task` applied to each item, in order. A lone item is not worth sending away."""
    if executor is None or len(items) == 1:
        return [task(item) for item in progress(items, what, len(items))]
    futures = [executor.submit(_run_parcels, Parcel(task), Parcel(item)) for item in items]
    try:
        return [future.result().content for future in progress(futures, what, len(items))]
    finally:
        for future in futures:
            future.cancel()
