"""Tables in CSV, TSV, Parquet and Excel files."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from sojourn._typing import PathLike
from sojourn.arguments import as_list
from sojourn.data.values import number_or_nan
from sojourn.errors import DataError, unknown
from sojourn.extras import require_extra
from sojourn.files.atomic import atomic_write, require_writable
from sojourn.files.cells import Cells, Numbers, decimal_mark
from sojourn.files.grid import FORMULA, Layout, name_key, read_delimited, read_worksheet

if TYPE_CHECKING:
    import pandas as pd

_PARQUET = (".parquet", ".pq")
_EXCEL = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".json", ".rds", ".rda", ".rdata", ".dta", ".sav", ".sas7bdat")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_TOTALS = ("total", "totals", "grand total", "sum")
_WORKSHEET_ROWS, _WORKSHEET_COLUMNS = 2**20 - 1, 2**14


def read_table(
    path: PathLike,
    *,
    expect: Sequence[str] = (),
    text: Sequence[str] = (),
    dates: Mapping[str, str] | None = None,
    missing: Sequence[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or Excel file without mangling its labels.

    Ids such as 007 and states called NA or None stay as written. Where a file can be read in two
    ways, the error names the option that settles it. The index counts rows as a spreadsheet does,
    so that later messages point to the right place in the file.

    Parameters
    ----------
    path : str or path
        Parquet and Excel (.xlsx) are known by their extensions; anything else is delimited text.
    expect : list of str
        Columns that must be there. They are found in any letter case or spacing, and given this
        spelling, as are those in `text` and `dates`. Slips among their labels, such as Mild
        beside mild or #REF!, are errors; in other columns they are warnings.
    text : list of str
        Columns to keep exactly as written, such as ids 1.1 and 1.10.
    dates : dict, optional
        The format of each column of dates that needs one, as in ``{"seen": "%d/%m/%y"}``.
    missing : list of str
        Cells to read as blanks in every column. NA is one already among numbers and dates.
    sep : str, optional
        The separator. By default it is found among comma, semicolon, tab and bar.
    decimal : {".", ","}, optional
        The decimal mark. By default it is found from the numbers.
    encoding : str, optional
        UTF-8 by default.
    sheet : str, optional
        The worksheet, if several hold tables.
    skip_rows : int, optional
        The number of rows above the header. By default titles are passed over.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "visits.csv")
    ...     _ = path.write_text("ID;years;state\\n007;0,5;None\\n007;1,25;mild\\n")
    ...     sj.read_table(path, expect=["id"]).to_dict("list")
    {'id': ['007', '007'], 'years': [0.5, 1.25], 'state': ['None', 'mild']}
    """
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    text, missing, dates = as_list(text), [*map(str, as_list(missing))], dates or {}
    if not isinstance(dates, Mapping):
        raise DataError("dates= maps each column to its format, as in {'seen': '%d/%m/%Y'}.")
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal= must be '.' or ',', not {decimal!r}.")
    if skip_rows is not None and (not isinstance(skip_rows, int) or skip_rows < 0):
        raise DataError(f"skip_rows= must be a whole number from 0, not {skip_rows!r}.")
    if suffix in _UNREAD + _COMPRESSED:
        raise DataError(f"A {suffix} file cannot be read. Save it as .csv, .xlsx or .parquet.")

    expect = [*as_list(expect), *text, *dates]
    if suffix in _PARQUET:
        _refuse_options("Parquet", sep=sep, decimal=decimal, encoding=encoding, sheet=sheet)
        _refuse_options("Parquet", skip_rows=skip_rows)
        return _read_parquet(file, expect, text, dates, missing)
    layout, kept = Layout(expect, skip_rows), {*map(name_key, [*text, *dates])}

    def is_measured(cells: pd.Series[str]) -> bool:
        as_written = missing or decimal == "," or name_key(cells.name) in kept
        return not as_written and Cells(cells, ()).decimal_marks == {"."}

    if suffix in _EXCEL:
        _refuse_options("Excel", sep=sep, encoding=encoding)
        table, sep = read_worksheet(file, layout, sheet, decimal or "."), ","
    else:
        _refuse_options("delimited", sheet=sheet)
        table, sep = read_delimited(file, layout, sep, encoding or "utf-8-sig", is_measured)
    return _typed(_respelled(table, expect), expect, text, dates, missing, decimal, sep)


def _refuse_options(kind: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise DataError(f"{name}= does not apply to {kind} files.")


def _read_parquet(
    file: Path, expect: list[str], text: list[str], dates: Mapping[str, str], missing: list[str]
) -> pd.DataFrame:
    import pandas as pd

    arrow = require_extra("pyarrow", "files", "Reading a Parquet file")
    file.stat()  # A missing file is reported as for the other formats.
    try:
        table = pd.read_parquet(file.resolve(), engine="pyarrow")
    except (arrow.ArrowException, OSError) as error:
        raise DataError(f"The file is not Parquet, or is damaged: {error}") from error
    table = _respelled(_index_as_columns(table), expect)
    if missing:
        table = table.mask(table.isin([*missing, *map(number_or_nan, missing)]))
    for name in [*text, *dates]:
        cells = Cells(table[name].astype("string").fillna(""), ())
        table[name] = cells.dates(dates[name]) if name in dates else cells.labels()
    return table


def _respelled(table: pd.DataFrame, expect: Sequence[str]) -> pd.DataFrame:
    """The table with each expected column under the expected spelling."""
    for name in expect:
        if name not in table.columns:
            alike = [x for x in table.columns if x not in expect and name_key(x) == name_key(name)]
            if len(alike) != 1:
                raise DataError(unknown("column", name, table.columns))
            table = table.rename(columns={alike[0]: name})
    return table


def _typed(
    table: pd.DataFrame,
    expect: list[str],
    text: list[str],
    dates: Mapping[str, str],
    missing: list[str],
    decimal: str | None,
    sep: str,
) -> pd.DataFrame:
    import pandas as pd

    first = table.iloc[:, 0]
    last = first.iloc[-1]
    if (
        name_key(last).rstrip(":") in _TOTALS
        and first.name not in text
        and (first == last).sum() == 1
    ):
        raise DataError(
            f"Row {table.index[-1]} ({last!r}) looks like a row of totals. Remove it, "
            f"or pass text=[{first.name!r}] if it is an observation."
        )
    columns = [Numbers(x) if x.dtype.kind == "f" else Cells(x, missing) for _, x in table.items()]
    decimal = decimal or decimal_mark([x for x in columns if x.name not in [*text, *dates]], sep)
    typed = {}
    for place, (name, cells) in enumerate(zip(table.columns, columns, strict=True)):
        if isinstance(cells, Numbers):
            typed[place] = cells.values
        elif name in dates:
            typed[place] = cells.dates(dates[name])
        elif name in text:
            typed[place] = cells.labels()
        else:
            typed[place] = cells.convert(decimal, is_needed=name in expect)
    return pd.DataFrame(typed, table.index).set_axis(table.columns, axis=1)


def write_table(
    table: pd.DataFrame | pd.Series[Any],
    path: PathLike,
    *,
    inputs: PathLike | Iterable[PathLike] = (),
) -> None:
    """Write a table as .csv, .tsv, .parquet or .xlsx, either whole or not at all.

    No label becomes a formula in a spreadsheet. In CSV and TSV, text that begins with =, +, - or
    @ gets an apostrophe in front, which `read_table` takes off again.

    Parameters
    ----------
    table : pandas.DataFrame or pandas.Series
        Its index is written too, unless that is only unnamed row numbers.
    path : str or path
        Its extension chooses the format.
    inputs : path or list of paths
        Files that must not be overwritten, under any name.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "states.csv")
    ...     sj.write_table(pd.DataFrame({"state": ["=1+1"], "p": [0.5]}), path)
    ...     path.read_text().split()
    ['"state","p"', '"\\'=1+1",0.5']
    """
    import pandas as pd

    require_table_file(path)
    suffix = Path(path).suffix.lower()
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise DataError(f"Expected a pandas frame or series, not {type(table).__name__}.")
    flat = _index_as_columns(pd.DataFrame(table))
    flat.columns = pd.Index([" ".join(map(str, as_list(name))).strip() for name in flat.columns])
    with atomic_write(path, inputs) as file:
        if suffix in _PARQUET:
            _write_parquet(flat, file)
        elif suffix == ".xlsx":
            _write_workbook(flat, file)
        else:
            write_delimited(flat, file, "," if suffix == ".csv" else "\t")


def require_table_file(path: PathLike, inputs: PathLike | Iterable[PathLike] = ()) -> None:
    """Raise unless `write_table` could write there."""
    require_writable(path, inputs)
    if Path(path).suffix.lower() not in (".csv", ".tsv", ".xlsx", *_PARQUET):
        raise DataError(f"Cannot write {path}: end its name in .csv, .tsv, .xlsx or .parquet.")


def _index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    index = table.index
    is_counter = index.name is None and index.dtype.kind in "iu"
    return table.reset_index(drop=is_counter, allow_duplicates=True)


def write_delimited(table: pd.DataFrame, file: BinaryIO, sep: str) -> None:
    def protected(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell

    for place, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "OU":
            table.isetitem(place, column.astype(object).map(protected).array)
    table = table.rename(columns=protected)
    table.to_csv(file, sep=sep, index=False, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8")


def _write_parquet(table: pd.DataFrame, file: BinaryIO) -> None:
    import pandas as pd

    require_extra("pyarrow", "files", "Writing a Parquet file")
    if not table.columns.is_unique:
        raise DataError("A Parquet file needs a different name for each column.")
    for name, column in table.items():
        labels = column.cat.categories if column.dtype == "category" else column
        if pd.api.types.infer_dtype(labels) in ("mixed", "mixed-integer"):
            table[name] = column.astype(object).astype("string")  # A column has one type.
    table.to_parquet(file, engine="pyarrow", index=False)


def _write_workbook(table: pd.DataFrame, file: BinaryIO) -> None:
    import pandas as pd

    openpyxl = require_extra("openpyxl", "files", "Writing an Excel file")
    if len(table) > _WORKSHEET_ROWS or table.shape[1] > _WORKSHEET_COLUMNS:
        raise DataError(
            f"A worksheet holds {_WORKSHEET_ROWS:,} rows and {_WORKSHEET_COLUMNS:,} columns. "
            "Write .csv or .parquet."
        )
    for place, (_, column) in enumerate(table.items()):
        if isinstance(column.dtype, pd.DatetimeTZDtype):  # Excel's dates have no zones.
            table.isetitem(place, column.astype("string").array)
    try:
        with pd.ExcelWriter(file, engine="openpyxl") as writer:
            table.to_excel(writer, index=False)
            for row in writer.book.active.iter_rows():
                for cell in row:
                    if cell.data_type in ("f", "e"):  # Text that was taken for a formula or error.
                        cell.data_type = "s"
    except openpyxl.utils.exceptions.IllegalCharacterError as error:
        raise DataError(f"A worksheet cannot hold control characters: {error!r}") from error
