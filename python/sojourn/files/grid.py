"""The table that lies in a delimited file or a worksheet, as columns of text.

Text is held as categories, so that each distinct spelling is looked at once. Measurements in a
delimited file, which are nearly all distinct, are parsed as numbers straight away.
"""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO
from zipfile import BadZipFile

import numpy as np

from sojourn.data.values import number_or_nan
from sojourn.errors import DataError, listed, unknown
from sojourn.extras import require_extra

if TYPE_CHECKING:
    import pandas as pd

FORMULA = r"'*\s*[=+\-@]"
"""The start of text that a spreadsheet would run, behind any apostrophes that protect it."""

_SEPARATORS = ",;\t|"
_SAMPLE = 200
"""The rows from which the separator and the header are found."""


_BLANKS = ["", "NA", "NaN", "nan"]
"""The usual gaps among measurements. Others are found when the column is read as text."""


class Layout(NamedTuple):
    """Where the header is: the first row with the `expect`ed names, unless rows are skipped."""

    expect: Sequence[str]
    skip_rows: int | None


def read_delimited(
    path: Path,
    layout: Layout,
    sep: str | None,
    encoding: str,
    is_measured: Callable[[pd.Series[str]], bool],
) -> tuple[pd.DataFrame, str]:
    """The table, indexed by row from 1, and its separator.

    `is_measured` judges from a column's first cells whether it may be parsed as decimal numbers.
    """
    import pandas as pd

    if sep is not None and len(sep) != 1:
        raise DataError(f"sep= must be one character, not {sep!r}.")
    skipped = above = layout.skip_rows or 0
    try:
        with path.open(encoding=encoding) as file:
            if not file.seekable():
                raise DataError("A table cannot be read from a pipe. Save it as a file first.")
            sample = list(islice(file, skipped, skipped + _SAMPLE))
            sep = sep or _separator(sample)
            columns = zip_longest(*_split(sample, sep), fillvalue="")
            head = _cleaned(pd.DataFrame(dict(enumerate(columns))), _unprotected)
            top = _header(head.iloc[: _SAMPLE - 1], layout)
            names, above = head.iloc[top], skipped + top + 1
            first = head.iloc[top + 1 :].set_axis(names, axis=1).items()
            measured = [k for k, (name, cells) in enumerate(first) if name and is_measured(cells)]

            def read(numeric: list[int]) -> pd.DataFrame:
                _seek(file, skipped, top + 1, sep)
                return _read_rows(file, sep, len(names), numeric)

            body = None
            with suppress(ValueError):  # The text shows what is wrong, or reads in another way.
                body = read(measured)
            # Among numbers NA looks like an empty cell, but only a row of those may be left out.
            if body is None or (measured and not _filled(body).any(axis=1).all()):
                body = read([])
    except UnicodeError as error:
        raise DataError(
            f"The file is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or give its "
            "encoding=, such as 'cp1252' or 'utf-16'."
        ) from error
    except LookupError as error:
        raise DataError(f"There is no encoding {encoding!r}.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        reason = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + above), str(error))
        raise DataError(
            f"The file cannot be split at {sep!r}: {reason.strip()}. "
            "Look for a stray separator or quote, or give sep=."
        ) from error
    return _named(body.set_axis(body.index + above + 1), names, above), sep


def _seek(file: TextIO, lines: int, records: int, sep: str) -> None:
    """Go past some lines, and then past records, whose cells may hold line breaks."""
    file.seek(0)
    list(
        islice(csv.reader(islice(file, lines, None), delimiter=sep, skipinitialspace=True), records)
    )


def _read_rows(file: TextIO, sep: str, width: int, numeric: list[int]) -> pd.DataFrame:
    import pandas as pd

    # From 3.1 pandas always rounds correctly, and warns against asking for it.
    is_older = [*map(int, pd.__version__.split(".")[:2])] < [3, 1]
    exactly: dict[str, Any] = {"float_precision": "round_trip"} if is_older else {}
    blanks: dict[Any, list[str]] = dict.fromkeys(numeric, _BLANKS)
    rows: Any = pd.read_csv(
        file,
        sep=sep,
        header=None,
        names=range(width),
        dtype={k: float if k in numeric else object for k in range(width)},
        na_values=blanks,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        **exactly,
    )
    return _cleaned(rows, _unprotected)


def _unprotected(text: pd.Index[str]) -> pd.Index[str]:
    if text.str.startswith("'").any():
        text = text.str.replace(f"^'({FORMULA})", r"\1", regex=True)
    return text.str.strip()


def _cleaned(grid: pd.DataFrame, clean: Callable[[pd.Index[str]], pd.Index[str]]) -> pd.DataFrame:
    """The grid with its text as categories, each cleaned."""
    import pandas as pd

    columns: dict[Any, Any] = dict(grid.items())
    for place, column in columns.items():
        if column.dtype.kind != "f":
            codes, spellings = column.factorize()
            merged, cleaned = clean(spellings.astype(str)).factorize()
            columns[place] = pd.Categorical.from_codes(merged[codes], pd.Index(cleaned))
    return pd.DataFrame(columns, grid.index, copy=False)


def _filled(grid: pd.DataFrame) -> Any:
    filled = [x.notna() if x.dtype.kind == "f" else x != "" for _, x in grid.items()]
    return np.array(filled, dtype=bool).reshape(grid.shape[::-1]).T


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


def read_worksheet(path: Path, layout: Layout, sheet: str | None, decimal: str) -> pd.DataFrame:
    """The table, indexed by row from 1, with its cells spelled as a delimited file has them."""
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
    likeness = {name: _likeness(grid, layout.expect) for name, grid in grids.items()}
    best = [name for name in grids if likeness[name] == max(likeness.values())]
    if len(best) > 1 and not grids[best[0]].empty:
        raise DataError(f"Say which sheet to read with sheet=: {listed(map(repr, best))}.")

    def spelled(cell: Any) -> str:
        if isinstance(cell, float):  # pandas gives NaN for an error such as #DIV/0!
            return "#ERROR!" if np.isnan(cell) else repr(cell).replace(".", decimal)
        return str(cell)

    grid = _cleaned(grids[best[0]].map(spelled), lambda text: text.str.strip())
    grid = grid.set_axis(grid.index + 1).iloc[layout.skip_rows :]
    top = _header(grid, layout)
    return _named(grid.iloc[top + 1 :], grid.iloc[top], grid.index[top])


def _likeness(grid: pd.DataFrame, expect: Sequence[str]) -> tuple[bool, int]:
    """Ranks a sheet with the expected names over any table, and a table over a column of notes."""
    cells = set(map(name_key, grid.iloc[:_SAMPLE].to_numpy().flat))
    return cells.issuperset(map(name_key, expect)), min(grid.shape[1], 2)


def _named(body: pd.DataFrame, header: pd.Series[str], header_row: int) -> pd.DataFrame:
    """The rows below the header, under its names, without empty rows and empty margins."""
    filled = _filled(body)
    occupied = np.flatnonzero(filled.any(axis=0) | (header != "").to_numpy(bool))
    grid, filled = body.take(occupied, axis=1), filled[:, occupied]
    names = [unicodedata.normalize("NFC", name) for name in header.iloc[occupied]]
    where = f"The header (row {header_row})"
    if not np.isnan([number_or_nan(name) for name in names]).any():
        raise DataError(
            f"{where} holds only numbers. Add a row of column names, or check sep= and skip_rows=."
        )
    below = np.flatnonzero(filled.any(axis=1))
    if len(below) == 0:
        raise DataError(f"{where} has no rows below it.")

    named = np.array([name != "" for name in names])
    if not named[0] and filled[:, 0].any():  # R and pandas write row names under no name.
        names[0], named[0] = "index", True
    strays = np.argwhere(filled[:, ~named])
    if len(strays):
        row, column = strays[0, 0], np.flatnonzero(~named)[strays[0, 1]]
        raise DataError(
            f"{where} has no name for the value {grid.iat[row, column]!r} in row "
            f"{grid.index[row]}. Name its column, look for a stray separator, "
            "or give skip_rows= if the header is further down."
        )
    # In a lone column an empty line is a missed look, and to drop it would shift the times.
    kept = np.arange(below[-1] + 1) if named.sum() == 1 else below
    return grid.set_axis(names, axis=1).iloc[kept].loc[:, named].rename_axis("row")


def _header(grid: pd.DataFrame, layout: Layout) -> int:
    """The first row with all the expected names, or else the first that is more than a title."""
    filled = _filled(grid)
    rows = np.flatnonzero(filled.any(axis=1))[:_SAMPLE]
    if not len(rows):
        raise DataError("The file is empty.")
    if layout.skip_rows is not None:
        return int(rows[0])
    wanted = set(map(name_key, layout.expect))
    for row in rows if wanted else ():
        if wanted <= set(map(name_key, grid.iloc[row])):
            return int(row)
    cells = filled[rows][:, filled.any(axis=0)]
    usual_width = np.median(cells.shape[1] - cells[:, ::-1].argmax(axis=1))
    counts = cells[:, 1:].sum(axis=1) + 1
    return int(rows[np.argmax(counts > usual_width / 2)])


def name_key(name: object) -> str:
    """What is left of a name without its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())
