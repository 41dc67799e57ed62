"""A delimited file or a worksheet as a grid of text, and the table that lies in it."""

from __future__ import annotations

import csv
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from sojourn.data.values import as_number
from sojourn.errors import DataError, listed, unknown
from sojourn.extras import require_extra

if TYPE_CHECKING:
    import pandas as pd

FORMULA = r"'*\s*[=+\-@]"
"""The start of text that a spreadsheet would run, behind any apostrophes that protect it."""

_SEPARATORS = ",;\t|"
_SAMPLE = 200
"""The rows from which the separator and the header are found."""


def read_delimited(
    path: Path, sep: str | None, encoding: str, skip_rows: int
) -> tuple[pd.DataFrame, str]:
    """The cells after the skipped rows, indexed by row from 1, and their separator."""
    import pandas as pd

    if sep is not None and len(sep) != 1:
        raise DataError(f"sep= must be one character, not {sep!r}.")
    try:
        with path.open(encoding=encoding) as file:
            sample = list(islice(file, skip_rows, skip_rows + _SAMPLE))
            sep = sep or _separator(sample)
            width = max(map(len, _split(sample, sep)), default=0)
            if width == 0:
                return pd.DataFrame(), sep
            file.seek(0)
            grid = pd.read_csv(
                file,
                sep=sep,
                header=None,
                names=range(width),
                skiprows=skip_rows,
                dtype=str,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except UnicodeError as error:
        raise DataError(
            f"The file is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or give its "
            "encoding=, such as 'cp1252' or 'utf-16'."
        ) from error
    except LookupError as error:
        raise DataError(f"There is no encoding {encoding!r}.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise DataError(
            f"The file cannot be split at {sep!r}: {str(error).strip()}. "
            "Look for a stray separator or quote, or give sep=."
        ) from error
    for place, column in grid.items():
        if column.str.startswith("'").any():
            grid[place] = column.str.replace(f"^'({FORMULA})", r"\1", regex=True)
    return grid.set_axis(grid.index + skip_rows + 1), sep


def _split(lines: list[str], sep: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=sep, skipinitialspace=True))


def _separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells."""
    agreeing = {}
    for sep in _SEPARATORS:
        widths = Counter(len(row) for row in _split(lines, sep) if "".join(row).strip())
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
        if width > 1:
            agreeing[sep] = count
    best = [sep for sep, count in agreeing.items() if count == max(agreeing.values())]
    if len(best) > 1:
        raise DataError(f"The separator may be any of {listed(map(repr, best))}. Give sep=.")
    return best[0] if best else ","


def read_worksheet(
    path: Path, sheet: str | None, expect: Sequence[str], decimal: str, skip_rows: int
) -> pd.DataFrame:
    """The cells after the skipped rows, indexed by row from 1, as a delimited file has them."""
    import pandas as pd

    require_extra("openpyxl", "files", "Reading an Excel file")
    try:
        with path.open("rb") as file, pd.ExcelFile(file, engine="openpyxl") as book:
            names = book.sheet_names
            chosen = [name for name in names if sheet in (None, name)]
            grids = pd.read_excel(book, chosen, header=None, dtype=object, na_filter=False)
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise DataError(f"The file is not an Excel workbook, or is damaged: {error}") from error
    if not chosen:
        raise DataError(unknown("sheet", sheet, names))
    likeness = {name: _likeness(grid, expect) for name, grid in grids.items()}
    best = [name for name in grids if likeness[name] == max(likeness.values())]
    if len(best) > 1 and not grids[best[0]].empty:
        raise DataError(f"Say which sheet to read with sheet=: {listed(map(repr, best))}.")

    def spelled(cell: Any) -> str:
        if isinstance(cell, float):  # pandas gives NaN for an error such as #DIV/0!
            return "#ERROR!" if np.isnan(cell) else repr(cell).replace(".", decimal)
        return str(cell)

    grid = grids[best[0]].map(spelled)
    return grid.set_axis(grid.index + 1).iloc[skip_rows:]


def _likeness(grid: pd.DataFrame, expect: Sequence[str]) -> tuple[bool, int]:
    """Ranks a sheet with the expected names over any table, and a table over a column of notes."""
    cells = set(map(name_key, grid.iloc[:_SAMPLE].to_numpy().flat))
    return cells.issuperset(map(name_key, expect)), min(grid.shape[1], 2)


def find_table(grid: pd.DataFrame, expect: Sequence[str], search: bool) -> pd.DataFrame:
    """The rows below the header, under its names, without empty rows and empty margins."""
    import pandas as pd

    grid = pd.DataFrame({place: x.astype(str).str.strip() for place, x in grid.items()})
    filled = (grid != "").to_numpy(bool)
    if not filled.any():
        raise DataError("The file is empty.")
    occupied = np.flatnonzero(filled.any(axis=0))
    grid, filled = grid.take(occupied, axis=1), filled[:, occupied]
    rows = np.flatnonzero(filled.any(axis=1))
    top = _header(grid, filled, rows[:_SAMPLE], expect) if search else int(rows[0])
    names = [unicodedata.normalize("NFC", name) for name in grid.iloc[top]]
    where = f"The header (row {grid.index[top]})"
    if not np.isnan([as_number(name) for name in names]).any():
        raise DataError(
            f"{where} holds only numbers. Add a row of column names, or check sep= and skip_rows=."
        )
    below = rows[rows > top]
    if len(below) == 0:
        raise DataError(f"{where} has no rows below it.")

    named = np.array([name != "" for name in names])
    if not named[0] and filled[below, 0].any():  # R and pandas write row names under no name.
        names[0], named[0] = "index", True
    strays = np.argwhere(filled[below][:, ~named])
    if len(strays):
        row, column = below[strays[0, 0]], np.flatnonzero(~named)[strays[0, 1]]
        raise DataError(
            f"{where} has no name for the value {grid.iat[row, column]!r} in row "
            f"{grid.index[row]}. Name its column, look for a stray separator, "
            "or give skip_rows= if the header is further down."
        )
    # In a lone column an empty line is a missed look, and to drop it would shift the times.
    kept = np.arange(top + 1, below[-1] + 1) if named.sum() == 1 else below
    return grid.set_axis(names, axis=1).iloc[kept].loc[:, named].rename_axis("row")


def _header(grid: pd.DataFrame, filled: Any, rows: Any, expect: Sequence[str]) -> int:
    """The first row with all the expected names, or else the first that is more than a title."""
    wanted = set(map(name_key, expect))
    for row in rows if wanted else ():
        if wanted <= set(map(name_key, grid.iloc[row])):
            return int(row)
    cells = filled[rows]
    usual_width = np.median(cells.shape[1] - cells[:, ::-1].argmax(axis=1))
    counts = cells[:, 1:].sum(axis=1) + 1
    return int(rows[np.argmax(counts > usual_width / 2)])


def name_key(name: object) -> str:
    """What is left of a name without its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())
