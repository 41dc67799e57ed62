"""A private snapshot of the user's table, whose columns are converted only when asked for."""

from __future__ import annotations

import copy
import sys
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn._typing import Ints
from sojourn.data.values import Values, decoded, to_values
from sojourn.errors import DataError, listed, unknown

if TYPE_CHECKING:
    import pandas as pd


class Table:
    """Columns by name, in the user's row order."""

    is_excerpt = False
    """Whether these are a few rows of a long history, so that their look proves nothing."""

    def __init__(
        self, columns: Any, names: list[Any], length: int, index: pd.Index[Any] | None = None
    ) -> None:
        self._columns = columns
        self.names = names
        self.length = length
        self.index = index
        """The labels of the rows, if the table is a pandas frame or was taken from another."""

    @classmethod
    def snapshot(cls, frame: Any) -> Table:
        """A table that later changes to `frame` do not reach."""
        if isinstance(frame, Table):
            return frame
        if isinstance(frame, Mapping):
            return cls._from_mapping(frame)
        pandas = sys.modules.get("pandas")
        if pandas is not None and isinstance(frame, pandas.DataFrame):
            copies_on_write = int(pandas.__version__.partition(".")[0]) >= 3
            own = frame.copy(deep=not copies_on_write)
            return cls(own, own.columns.tolist(), len(own), own.index)

        import narwhals as nw

        wrapped = nw.from_native(frame, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            raise DataError("The table is lazy. Call its collect() or compute() first.")
        if not isinstance(wrapped, nw.DataFrame):
            raise DataError(
                "Expected a pandas, polars or pyarrow table or a dict of columns, "
                f"not {type(frame).__name__}. For an array use Panel.from_arrays, "
                "and for a file, read_table."
            )
        return cls(wrapped.clone().to_native(), wrapped.columns, len(wrapped))

    @classmethod
    def _from_mapping(cls, columns: Mapping[Any, Any]) -> Table:
        for name, column in columns.items():
            if not is_sequence(column):
                raise DataError(f"Column {name!r} must have one value for each row.")
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            sizes = listed(f"{name!r} has {length:,}" for name, length in lengths.items())
            raise DataError(f"The columns must be equally long, but {sizes}.")
        own = {name: copy.copy(column) for name, column in columns.items()}
        return cls(own, list(own), max(lengths.values(), default=0))

    def column_names(self, given: Any, option: str) -> list[Any]:
        """The names in an option that takes none, one or a list."""
        if given is None:
            return []
        if not isinstance(given, list | tuple) and getattr(given, "name", None) is not None:
            raise DataError(
                f"{option}= takes names, such as {given.name!r}, not the column itself."
            )
        names = list(given) if np.ndim(given) > 0 else [given]
        if len(set(map(str, names))) < len(names):
            raise DataError(f"{option}= takes the names of columns, each once: {listed(names)}.")
        return names

    def values(self, name: object) -> Values:
        """One column. It may share memory with the user's data, so copy what is to be kept."""
        if not isinstance(name, Hashable):
            raise DataError(f"Expected the name of a column, not {type(name).__name__}.")
        if name not in self.names:
            if self.index is not None and name in self.index.names:
                raise DataError(f"{name!r} is in the index. Make it a column with reset_index().")
            raise DataError(unknown("column", name, self.names))
        if self.names.count(name) > 1:
            raise DataError(f"Several columns are called {name!r}. Rename all but one.")
        return to_values(self._columns[name], name)

    def row_name(self, position: int) -> str:
        """A row as the user knows it."""
        if self.index is None:
            return f"row {position}"
        where = "" if self.index.is_unique else f" in position {position}"
        label = self.index[position]
        return f"row {'/'.join(map(str, label)) if isinstance(label, tuple) else label}{where}"

    def take(self, positions: Ints) -> Table:
        """A table of these rows alone, which keep their labels."""
        import pandas as pd

        if isinstance(self._columns, pd.DataFrame):
            frame = self._columns.take(positions)
            return type(self)(frame, self.names, len(frame), frame.index)
        columns = {name: self.values(name)[positions] for name in self.names}
        index = pd.Index(positions) if self.index is None else self.index[positions]
        return Table(columns, self.names, len(positions), index)

    def to_pandas(self, positions: Ints) -> pd.DataFrame:
        """A new frame of these rows."""
        import pandas as pd

        if isinstance(self._columns, pd.DataFrame):
            return pd.DataFrame(self._columns.take(positions))
        columns = {name: decoded(self.values(name)[positions]) for name in self.names}
        return pd.DataFrame(columns, positions if self.index is None else self.index[positions])


def is_table(data: object) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns")


def is_dask(data: object) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame)


def is_sequence(data: object) -> bool:
    return hasattr(data, "__len__") and not np.isscalar(data) and getattr(data, "ndim", 1) > 0
