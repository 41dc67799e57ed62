"""Results on standard output, and remarks on standard error."""

from __future__ import annotations

import json
import math
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from sojourn.cli.words import UsageError, option
from sojourn.files.tables import require_table_file, write_delimited, write_table
from sojourn.results.summary import aligned, number

if TYPE_CHECKING:
    import pandas as pd

_SCREENFUL = 40
_KEYWORDS = (
    "subject|time|outcome|exact|kind|censored|missing|verified|known|count|weight|repeated|"
    "time_unit|poisson_span|sep|decimal|encoding|sheet|skip_rows|text|dates|states|initial|"
    "covariates|breaks|signal|method|penalty|since|discount|up|to|safe|every|until|jumps|n|level"
)
_KEYWORD = re.compile(rf"(?<![\w'(])({_KEYWORDS})=(True|\[(.*?)\]|'[^']*'|\w+)?")
_PHRASES = {
    "max_iter, or continue with fit.model.fit(data)": "--max-iter",
    "; see fit.rivals": "",
    "covariates=, as a dict": "--covariates NAME=VALUE",
}


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def tell(kind: str, message: str) -> None:
    print(f"sojourn: {kind}: {message}", file=sys.stderr)


def in_options(message: str) -> str:
    """A message of the library, with its keywords spelled as options."""
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)

    def spelled(match: re.Match[str]) -> str:
        name, whole, items = match.groups()
        return option(name) + ("" if whole in (None, "True") else f" {items or whole}")

    return _KEYWORD.sub(spelled, message)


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


def emit_rows(table: pd.DataFrame, args: Namespace) -> None:
    """To the output file; or as JSON; or as CSV into a pipe; or the first rows on a terminal."""
    if args.output is not None:
        write_table(table, args.output)
        tell("note", f"Wrote {len(table):,} rows to {args.output}.")
    elif args.json:
        print_json({"rows": records(table)})
    elif not sys.stdout.isatty():
        write_delimited(table, sys.stdout, ",")
    else:
        print(readable(table.head(_SCREENFUL)))
        if len(table) > _SCREENFUL:
            tell("note", f"{len(table) - _SCREENFUL:,} more rows. Write them all with --output.")
