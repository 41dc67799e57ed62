"""The options that turn a file into a `Panel`."""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.arguments import as_list
from sojourn.cli import words
from sojourn.cli.output import tell
from sojourn.cli.words import MANY, UsageError
from sojourn.data.design import variables_of
from sojourn.data.panel import Panel
from sojourn.errors import DataError, listed, unknown
from sojourn.files.document import Entry
from sojourn.files.saved import Saved
from sojourn.files.tables import read_table

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("subject", "time", "outcome", "kind", "verified", "known", "count", "weight")
_READING = ("sep", "decimal", "encoding", "sheet", "skip_rows", "text")
_MEANINGS: dict[str, Callable[[Entry], Any]] = {
    **dict.fromkeys(("subject", "outcome", "exact", "censored", "missing"), Entry.texts),
    **dict.fromkeys(("time", "time_unit", "kind", "verified", "known", "poisson_span"), Entry.text),
    **dict.fromkeys(("blank", "text"), Entry.texts),
    "repeated": Entry.flag,
}
"""The options that are saved with a fit for any later data, and how each is read back."""
_AS_FITTED: dict[str, Callable[[Entry], Any]] = {
    **dict.fromkeys(("where", "visits"), Entry.texts),
    **dict.fromkeys(("count", "weight"), Entry.text),
}
"""Those that are saved only to find the fitted rows again."""
OPTIONS = (*_READING, *_MEANINGS, *_AS_FITTED, "dates", "forget")


def add_options(parser: ArgumentParser, fitting: bool) -> None:
    about = None if fitting else "By default, the columns and codes that `sojourn fit` was given."
    add = parser.add_argument_group("the data", about).add_argument
    add("--outcome", **MANY, metavar="COLUMN", help="what was observed; a blank is a missed look")
    add("--subject", **MANY, metavar="COLUMN", help="who was observed; by default all are one")
    add("--time", metavar="COLUMN", help="numbers or dates; by default rows are one unit apart")
    add("--time-unit", metavar="UNIT", help="for dates: days (the default), years, hours, ...")
    add("--where", **MANY, metavar="COLUMN=VALUE", help="keep only these rows; != drops them")
    add(
        "--exact",
        **words.EXACT,
        help="entry to these states, such as death, is timed exactly; alone, every change is",
    )
    add("--censored", **MANY, metavar="CODE:STATES", help="as in 99:1,2,3: one of these states")
    add("--missing", **MANY, metavar="CODE", help="outcomes that stand for a missed look")
    add("--known", metavar="COLUMN", help="the true state, where it is not blank")
    add("--verified", metavar="COLUMN", help="true where the outcome is the true state")
    add("--kind", metavar="COLUMN", help="snapshot, entry or continuous, row by row")
    add("--repeated", action="store_true", default=None, help="a subject's rows may share a time")
    add("--poisson-span", metavar="SPAN", help="looks came at unrecorded Poisson times over this")
    if fitting:
        add("--visits", **MANY, metavar="COLUMN", help="for a wide table: as in week0 week4")
        add("--count", metavar="COLUMN", help="how many identical subjects each stands for")
        add("--weight", metavar="COLUMN", help="each subject's sampling weight")
    else:
        add("--forget", action="store_true", default=None, help="use none of the saved options")

    add = parser.add_argument_group("reading the file, where that is in doubt").add_argument
    add("--sep", type=_separator, metavar="MARK", help="the separator, such as ';' or tab")
    add("--decimal", metavar="MARK", help="the decimal mark")
    add("--encoding", metavar="NAME", help="such as cp1252; UTF-8 by default")
    add("--sheet", metavar="NAME", help="the worksheet")
    add("--skip-rows", type=int, metavar="N", help="the number of rows above the header")
    add("--text", **MANY, metavar="COLUMN", help="columns to keep exactly as written")
    add("--dates", **MANY, metavar="COLUMN=FORMAT", help="as in seen=%%d/%%m/%%Y")
    add("--blank", **MANY, metavar="TEXT", help="cells that are blank, in any column")


def remembered(args: Namespace) -> dict[str, Any]:
    return words.given(args, [*_MEANINGS, *_AS_FITTED])


def read_for(
    saved: Saved, path: str, args: Namespace, as_fitted: bool = False
) -> tuple[pd.DataFrame, Panel]:
    """Data for a saved fit, whose own options fill those that were not given."""
    if saved.panel.value is None and not (args.outcome or getattr(args, "visits", None)):
        raise UsageError(
            "This fit was saved from Python, and does not know the file's columns. Give --outcome, "
            "and what else its Panel had, such as --subject, --time and --exact."
        )
    entry = Entry({}) if saved.panel.value is None else saved.panel
    fields = entry.fields("", " ".join([*_MEANINGS, *_AS_FITTED]))
    for name, read_back in (_MEANINGS | (_AS_FITTED if as_fitted else {})).items():
        if getattr(args, name, None) is None and not args.forget:
            setattr(args, name, fields[name].maybe(read_back))
    structure, unit = saved.fit.model.resolved()[0], saved.fit.record.time_unit
    args.time_unit = args.time_unit or unit
    table, panel = read(path, args, structure.formulas)
    if unit not in (None, panel.time_unit):
        raise UsageError(f"The fit counts time in {unit}, so leave out --time-unit.")
    as_fit = saved.fit.model._calendar.applied(panel)
    if as_fit is not panel:
        tell("note", f"The fit changes with time, so it counts from {_origin(as_fit)} instead.")
    return table, as_fit


def read(path: str, args: Namespace, formulas: Iterable[str]) -> tuple[pd.DataFrame, Panel]:
    """The chosen rows of a file, and their panel."""
    options, visits = _panel_options(args), getattr(args, "visits", None)
    if visits:
        words.refuse_any(args, ["outcome", "time"], "does not go with --visits")
    needed = [name for key in _COLUMNS for name in as_list(options.get(key))]
    needed += [name for formula in formulas for name in variables_of(formula, ())]
    needed += [span] if isinstance(span := options.get("poisson_span"), str) else []
    table = _chosen_rows(path, args, [*needed, *(visits or ())])
    if visits:
        return table, Panel.from_wide(table, visits, **options)

    if "outcome" not in options:
        if table.shape[1] > 1:
            raise UsageError(
                f"Name the observed column with --outcome: {listed(map(repr, table.columns), 30)}."
            )
        args.outcome = options["outcome"] = list(table.columns)
    panel = Panel(table, **options)
    if not args.subject:
        tell("note", "Without --subject, all rows are taken to be of one subject.")
    elif alone := np.count_nonzero(np.diff(panel.offsets) == 1):
        tell("note", f"Subjects with a single row: {alone:,} of {panel.n_subjects:,}.")
    if args.time is None and args.poisson_span is None:
        tell("note", "Without --time, rows are taken to be in order and one unit apart.")
    if panel.time_origin is not None:
        tell("note", f"Time is in {panel.time_unit} from {_origin(panel)}, the earliest date.")
    return table, panel


def _panel_options(args: Namespace) -> dict[str, Any]:
    options = words.given(args, [*_COLUMNS, "repeated", "time_unit"])
    if args.exact is not None:
        options["exact"] = words.exact(args.exact)
    if args.missing:
        options["missing"] = [*map(words.value, args.missing)]
    if args.censored:
        codes = words.pairs(args.censored, "censored", "CODE:STATE,STATE", ":")
        options["censored"] = {words.value(code): words.labels([x]) for code, x in codes.items()}
    if args.poisson_span is not None:
        options["poisson_span"] = words.value(args.poisson_span)
    return options


def _chosen_rows(path: str, args: Namespace, needed: list[str]) -> pd.DataFrame:
    conditions = [_condition(word) for word in args.where or ()]
    # Its warnings are about columns that are not needed, unless the file has only one.
    with warnings.catch_warnings(action="ignore" if needed else "default"):
        table = chosen = read_table(
            path,
            expect=[*needed, *(column for column, _, _ in conditions)],
            dates=words.pairs(args.dates or (), "dates", "COLUMN=FORMAT"),
            missing=args.blank or (),
            **words.given(args, _READING),
        )
    for condition in conditions:
        chosen = _filtered(chosen, *condition)
    if conditions:
        tell("note", f"--where keeps {len(chosen):,} of {len(table):,} rows.")
    return chosen


def _origin(panel: Panel) -> str:
    return str(np.datetime_as_string(np.asarray(panel.time_origin), "auto"))


def _separator(word: str) -> str:
    return "\t" if word in ("tab", r"\t") else word


def _condition(word: str) -> tuple[str, str, bool]:
    """The column, the value, and whether rows with that value are kept."""
    column, found, value = word.partition("=")
    if not (found and column):
        raise UsageError(f"--where takes COLUMN=VALUE or COLUMN!=VALUE, not {word!r}.")
    return column.removesuffix("!").strip(), value.strip(), not column.endswith("!")


def _filtered(table: pd.DataFrame, name: str, value: str, keep: bool) -> pd.DataFrame:
    if list(table.columns).count(name) > 1:
        raise DataError(f"Several columns are called {name!r}. Rename all but one.")
    column = table[name]
    if not value:
        equal = column.isna().to_numpy()
    elif column.dtype.kind in "iuf":
        equal = column.to_numpy() == words.value(value)
    else:
        equal = (column.astype(str) == value).to_numpy()
    if not equal.any():
        seen = column.dropna().astype(str).unique()[:1_000]
        raise DataError(unknown(f"row with the {name}", value, seen))
    return table.iloc[np.flatnonzero(equal == keep)]
