"""Objects that stay on Dask's workers, and the tasks that are sent to them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar
from uuid import uuid4

from sojourn.errors import DataError
from sojourn.extras import require_extra
from sojourn.tasks import Parcel
from sojourn.threads import set_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def current_client() -> Any:
    distributed = require_extra("distributed", "dask", "A Panel of a Dask frame")
    try:
        return distributed.get_client()
    except ValueError:
        raise DataError(
            "A Panel of a Dask frame needs a running dask.distributed.Client. Start one, and keep "
            "it open until the standard errors are computed; or use frame.compute() if that fits "
            "in memory."
        ) from None


class _Kept(Parcel[Item]):
    """Tells Dask an object's size. It would take it for a few bytes, and move it at every whim."""

    def __init__(self, content: Item, n_bytes: int) -> None:
        super().__init__(content)
        self.n_bytes = n_bytes

    def __sizeof__(self) -> int:
        return self.n_bytes


class Partitions(Generic[Item]):
    """One object for each partition. Dask remembers how each was made, and remakes a lost one."""

    def __init__(self, client: Any, futures: Sequence[Any]) -> None:
        self.client, self._futures = client, futures

    @classmethod
    def of_frame(cls, client: Any, frame: Any) -> Partitions[Any]:
        """The pandas frames that make up a Dask frame."""
        frames = cls(client, client.compute(frame.to_delayed()))
        return cls(client, frames._submit("frame", [_keep_frame] * len(frames)))

    def __len__(self) -> int:
        return len(self._futures)

    def only(self, chosen: Iterable[bool]) -> Partitions[Item]:
        futures = zip(self._futures, chosen, strict=True)
        return Partitions(self.client, [future for future, kept in futures if kept])

    def derive(self, make: Callable[[Item], Result]) -> Partitions[Result]:
        """New objects, each of which stays beside the one that it was made from."""
        return Partitions(self.client, self._submit("keep", [partial(_keep, make)] * len(self)))

    def futures(self, tasks: Sequence[Callable[[Item], Any]]) -> list[Any]:
        """Start one task on each partition."""
        return self._submit("ask", [partial(_apply, task) for task in tasks])

    def ask_each(self, tasks: Sequence[Callable[[Item], Result]]) -> list[Result]:
        """The answer of each partition to its own task."""
        answers: list[Result] = self.client.gather(self.futures(tasks))
        return answers

    def ask(self, task: Callable[[Item], Result]) -> list[Result]:
        """The answers in the order of the partitions, so that their sum is always the same."""
        return self.ask_each([task] * len(self))

    def _submit(self, name: str, tasks: Sequence[Callable[[Any], Any]]) -> list[Any]:
        # A group of its own: Dask places the tasks of a large group with few inputs anywhere.
        group = f"sojourn-{name}-{uuid4().hex}"
        keys = [(group, k) for k in range(len(self))]
        return list(self.client.map(_run, list(map(Parcel, tasks)), self._futures, key=keys))


def _run(task: Parcel[Callable[[Item], Result]], item: Item) -> Result:
    from distributed import get_worker

    # Dask runs a task on each core already. A worker without a nanny may be the user's process.
    if get_worker().nanny:
        set_threads(1)
    return task.content(item)


def _apply(task: Callable[[Item], Result], kept: _Kept[Item]) -> Result:
    return task(kept.content)


def _keep(make: Callable[[Item], Result], kept: _Kept[Item]) -> _Kept[Result]:
    return _Kept(make(kept.content), kept.n_bytes)


def _keep_frame(frame: Any) -> _Kept[Any]:
    return _Kept(frame, int(frame.memory_usage().sum()))
