"""Results on standard output, and remarks on standard error."""

from __future__ import annotations

import json
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sojourn.cli.words import UsageError
from sojourn.extras import require_extra
from sojourn.files.atomic import atomic_write, require_writable
from sojourn.files.tables import require_table_file, write_delimited, write_table
from sojourn.results.summary import aligned, number

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_PICTURES = (".png", ".svg", ".pdf")
_SCREENFUL = 40


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def tell(kind: str, message: str) -> None:
    print(f"sojourn: {kind}: {message}", file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(_strict(document), allow_nan=False))


def _strict(value: Any) -> Any:
    """JSON has no NaN, which becomes null, and no infinity, which becomes text."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_strict, value)]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    plain = table.copy()
    for name, column in table.items():
        if column.dtype.kind in "mM":
            plain[name] = column.astype("string")
    return plain.astype(object).where(table.notna(), None).to_dict("records")


def readable(table: pd.DataFrame) -> str:
    def cell(value: Any) -> str:
        return number(value, 6) if isinstance(value, float | None) else str(value)

    text = [k for k, dtype in enumerate(table.dtypes) if dtype.kind not in "iuf"]
    rows = [[*map(cell, row)] for row in table.astype(object).itertuples(index=False)]
    return "\n".join(aligned([[*map(str, table.columns)], *rows], text))


def add_output(parser: ArgumentParser, what: str) -> None:
    words = f"write {what} to a .csv, .tsv, .xlsx or .parquet file"
    parser.add_argument("-o", "--output", metavar="FILE", help=words)


def require_output(args: Namespace, inputs: Iterable[str | None]) -> None:
    """Refuse now, rather than after the work, what could not be written."""
    if args.output is not None:
        if args.json:
            raise UsageError("Give --output or --json, but not both.")
        require_table_file(args.output, filter(None, inputs))


def add_plot(parser: ArgumentParser, what: str) -> None:
    parser.add_argument("--plot", metavar="FILE", help=f"draw {what} in a .png, .svg or .pdf file")


def require_plot(args: Namespace, inputs: Iterable[str | None]) -> None:
    if args.plot is not None:
        if Path(args.plot).suffix.lower() not in _PICTURES:
            raise UsageError("End the name for --plot in .png, .svg or .pdf.")
        require_writable(args.plot, filter(None, inputs))
        require_extra("matplotlib", "plot", "--plot").use("agg")


def emit_plot(draw: Callable[[], Axes], args: Namespace) -> None:
    if args.plot is not None:
        from matplotlib import pyplot

        figure: Any = draw().figure
        with atomic_write(args.plot) as file:
            figure.savefig(file, format=Path(args.plot).suffix[1:].lower(), dpi=150)
        pyplot.close(figure)


def emit_rows(table: pd.DataFrame, args: Namespace) -> None:
    """To the output file; or as JSON; or as CSV into a pipe; or the first rows on a terminal."""
    if args.output is not None:
        write_table(table, args.output)
        tell("note", f"Wrote {len(table):,} rows to {args.output}.")
    elif args.json:
        print_json({"rows": records(table)})
    elif not sys.stdout.isatty():
        write_delimited(table, sys.stdout.buffer, ",")
    else:
        print(readable(table.head(_SCREENFUL)))
        if len(table) > _SCREENFUL:
            tell("note", f"{len(table) - _SCREENFUL:,} more rows. Write them all with --output.")
