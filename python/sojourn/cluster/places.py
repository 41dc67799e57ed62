"""Whole subjects are brought together, and results are taken back to where their rows were."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.cluster.partitions import Partitions
from sojourn.data.part import Part
from sojourn.data.table import Table
from sojourn.extras import require_extra

if TYPE_CHECKING:
    import pandas as pd

_PLACE = "(place in the Dask frame)"
"""A column that holds each row's partition times `_STRIDE`, plus its position there."""
_STRIDE = 2**40
_LABEL = "label"


class _PlacedTable(Table):
    def row_name(self, position: int) -> str:
        assert self.index is not None
        partition = self._columns[_PLACE].iloc[position] // _STRIDE
        return f"row {self.index[position]} of partition {partition}"


def by_subject(frame: Any, subject: Sequence[Any]) -> Any:
    """A Dask frame of the same rows, with all those of a subject in one partition."""
    placed = frame.map_partitions(_with_places)
    return placed.shuffle(on=list(subject)) if subject else placed.repartition(npartitions=1)


def _with_places(frame: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
    number = partition_info["number"] if partition_info else 0
    return frame.assign(**{_PLACE: number * _STRIDE + np.arange(len(frame))})


def read_part(options: Mapping[str, Any], frame: pd.DataFrame) -> Part:
    """A shuffle leaves rows in any order, but without times the order is all that there is."""
    frame = frame.sort_values(_PLACE, kind="stable")
    return Part(_PlacedTable(frame, frame.columns.tolist(), len(frame), frame.index), **options)


def by_row(parts: Partitions[Part], task: Callable[[Part], Any], empty: Any, frame: Any) -> Any:
    """The results of `task`, which are like `empty`, with the partitions and index of `frame`."""
    no_places = np.empty(0, np.int64)
    placed = as_collection(parts, partial(_placed_result, task), _flat(empty, no_places))
    divisions = [number * _STRIDE for number in range(frame.npartitions + 1)]
    ordered = placed.set_index(_PLACE, divisions=divisions)
    if frame.known_divisions:
        labelled = ordered.set_index(_LABEL, sorted=True, divisions=frame.divisions)
    else:
        labelled = ordered.map_partitions(lambda flat: flat.set_index(_LABEL), clear_divisions=True)
    return labelled.map_partitions(partial(_restored, empty), meta=empty, transform_divisions=False)


def as_collection(parts: Partitions[Part], task: Callable[[Part], Any], empty: Any) -> Any:
    """A Dask frame or series of the results of `task`. Its errors are raised now."""
    dd = require_extra("dask.dataframe", "dask", "A Panel of a Dask frame")
    futures = parts.futures([task] * len(parts))
    parts.client.gather(parts.client.map(len, futures))
    return dd.from_delayed(futures, empty, verify_meta=False)


def _placed_result(task: Callable[[Part], Any], part: Part) -> pd.DataFrame:
    return _flat(task(part), np.sort(part.covariates(_PLACE)[_PLACE]))


def _flat(result: Any, places: Any) -> pd.DataFrame:
    """With the index as a column, and text for names, as a shuffle needs."""
    flat: pd.DataFrame = result.to_frame() if result.ndim == 1 else result
    flat = flat.set_axis([str(k) for k in range(flat.shape[1])], axis=1)
    return flat.assign(**{_PLACE: places, _LABEL: result.index}).reset_index(drop=True)


def _restored(empty: Any, flat: pd.DataFrame) -> Any:
    result = flat.rename_axis(empty.index.name)
    if empty.ndim == 1:
        return result["0"].rename(empty.name)
    return result.set_axis(empty.columns, axis=1)
