"""`sojourn decode`."""

from argparse import ArgumentParser, Namespace

from sojourn import plots
from sojourn.cli import data
from sojourn.cli.output import (
    Exit,
    add_output,
    add_plot,
    emit_plot,
    emit_rows,
    require_output,
    require_plot,
    tell,
)
from sojourn.data.panel import Panel
from sojourn.errors import DataError
from sojourn.files.saved import read_saved
from sojourn.models.model import Model
from sojourn.results.fit import Fit
from sojourn.structure.structure import INITIAL

PURPOSE = "give each row of a table its most probable state, and the chance of every state"
USAGE = "FIT FILE [options]"
EXAMPLES = """\
  The best path through the data that were fitted:
    sojourn decode fit.json readings.csv --output states.csv

  What could be said at the time of each new reading:
    sojourn decode fit.json today.csv --method filter"""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FIT", help="a saved fit")
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, Excel or Parquet file")
    parser.add_argument(
        "--method",
        choices=["viterbi", "smooth", "filter"],
        default="viterbi",
        help="the best whole path (the default); the best state at each row; or that without "
        "looking ahead, which also holds for the chances",
    )
    add_output(parser, "the rows")
    add_plot(parser, "the first subject's signal, coloured by state,")
    data.add_options(parser, fitting=False)


def run(args: Namespace) -> Exit:
    require_output(args, [args.fit, args.file])
    require_plot(args, [args.fit, args.file])
    saved = read_saved(args.fit)
    table, panel = data.read_for(saved, args.file, args)
    model = _model_for(saved.fit, panel)
    chances = model.filter(panel) if args.method == "filter" else model.smooth(panel)
    state = model.viterbi(panel) if args.method == "viterbi" else chances.idxmax(axis=1)
    added = {"decoded": state} | {f"prob[{label}]": chances[label] for label in model.states}
    kept = dict.fromkeys(filter(None, [*(args.subject or ()), args.time, *args.outcome]))
    for name in kept.keys() & added.keys():
        raise DataError(f"The result has a column {name!r} of its own. Rename that of the data.")
    emit_rows(table[list(kept)].assign(**added).reset_index(drop=True), args)
    emit_plot(lambda: plots.decoded(model, panel, method=args.method), args)
    return Exit.DONE


def _model_for(fit: Fit, panel: Panel) -> Model:
    """An initial law from few subjects says where those began, and must not bind new ones."""
    structure = fit.model.resolved()[0]
    own = structure.slices[INITIAL]
    names = [x.name for x in structure.parameters[own] if x.law is not None]
    if len(names) < 2 or not structure.initial.rests_on_few or structure.fixed[own].any():
        return fit.model
    if fit.model.bound(panel)[0].fingerprint() == fit.fingerprint:
        return fit.model
    tell("note", "Few subjects were fitted, so new ones are as likely to start in any state.")
    return fit.model.with_values(dict.fromkeys(names, 1 / len(names)))
