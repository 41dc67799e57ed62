"""`sojourn predict`."""

from __future__ import annotations

import inspect
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sojourn.cli import data, words
from sojourn.cli.output import (
    Exit,
    add_output,
    add_plot,
    emit_plot,
    emit_rows,
    print_json,
    readable,
    records,
    require_output,
    require_plot,
    tell,
)
from sojourn.cli.wording import in_options
from sojourn.cli.words import MANY, UsageError
from sojourn.errors import unknown
from sojourn.files.saved import Saved, read_saved
from sojourn.results.estimate import Estimate
from sojourn.results.intervals import BY_REFITTING, METHODS
from sojourn.results.quantities import QUANTITIES

if TYPE_CHECKING:
    import pandas as pd

OF_THE_MODEL = {
    name: quantity
    for name, quantity in QUANTITIES.items()
    if not name.startswith(("coupled", "apply", "present"))  # These take tables or functions.
}
_OTHERS = ("hazard_ratios", "forecast", "remaining_life")
CHOICES = [name.replace("_", "-") for name in (*OF_THE_MODEL, *_OTHERS)]
_ARGUMENTS: dict[str, Callable[[Any], Any]] = {
    "t": lambda given: words.numbers(given, "t"),
    "covariates": words.covariates,
    "initial": words.initial,
    "up": words.labels,
    "to": words.labels,
    "safe": tuple,
    **dict.fromkeys(("since", "discount", "every"), float),
    "signal": str,
}
_INTERVAL = ("method", "n", "seed")

PURPOSE = "compute a quantity of a saved fit, with its interval"
USAGE = "FIT [QUANTITY] [options]"
EXAMPLES = f"""\
  Where a woman of 50 will be after 1 and 5 years, from each state:
    sojourn predict fit.json transition-matrix --t 1 5 --covariates age=50 sex=F

  The chance of each state over ten years, as a figure:
    sojourn predict fit.json occupancy --t 0:10:0.25 --initial 1 --plot states.png

  The mean time until a system first leaves its working states:
    sojourn predict fit.json mttf --up 1 2 --initial 2

  Each subject's state a year after its last row:
    sojourn predict fit.json forecast --data visits.csv --t 1

quantities:
{textwrap.indent(textwrap.fill(", ".join(CHOICES), break_on_hyphens=False), "  ")}"""


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", metavar="FIT", help="a saved fit")
    add(
        "quantity",
        nargs="?",
        default="transition-matrix",
        metavar="QUANTITY",
        help="one of those below; transition-matrix by default",
    )
    add_output(parser, "the table")
    add_plot(parser, "the estimate")
    add = parser.add_argument_group("the quantity's arguments").add_argument
    add("--t", **MANY, metavar="TIME", help="how far ahead: times, or a range such as 0:10:0.5")
    add("--covariates", **words.COVARIATES)
    add("--initial", **words.INITIAL)
    add("--since", type=float, metavar="TIME", help="the clock time that --t counts from")
    add("--discount", type=float, metavar="RATE", help="the rate at which the future fades")
    add("--to", **MANY, metavar="STATE", help="the states to be reached")
    add("--up", **MANY, metavar="STATE", help="the states that count as working")
    add("--safe", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the signal's safe range")
    add("--every", type=float, metavar="TIME", help="for --safe: the time between looks")
    add("--signal", choices=["fresh", "held"], help="for --safe: how the signal is drawn")
    add("--data", metavar="FILE", help="the subjects to forecast, or the fitted file to refit")
    add = parser.add_argument_group("the interval").add_argument
    add("--level", type=float, default=0.95, help="0.95 by default")
    add("--method", choices=METHODS, help="delta by default; the last three refit --data")
    add("--n", type=int, help="the number of draws or replicates")
    add("--seed", type=words.seed, metavar="N", help="seeds the draws; 0 by default")
    data.add_options(parser, fitting=False)


def run(args: Namespace) -> Exit:
    name = args.quantity = args.quantity.replace("_", "-")
    if name not in CHOICES:
        raise UsageError(unknown("quantity", name, CHOICES))
    require_output(args, [args.fit, args.data])
    require_plot(args, [args.fit, args.data])
    saved = read_saved(args.fit)
    if not saved.fit.converged:
        tell("warning", "This fit did not converge.")
    if name == "remaining-life":
        table = _remaining_life(saved, args)
        notes = ["The intervals are for the life itself, if the estimates are right."]
    else:
        estimate = _forecast(saved, args) if name == "forecast" else _of_the_model(saved, args)
        table = estimate.to_frame().reset_index(drop=not estimate.axes)
        notes = [*map(in_options, estimate.notes)]
        emit_plot(estimate.plot, args)

    if args.output is not None:
        emit_rows(table, args)
    elif args.json:
        print_json({"quantity": name, "level": args.level, "rows": records(table), "notes": notes})
    else:
        print(f"{name}, with {100 * args.level:g}% intervals\n\n{readable(table)}")
    for note in notes:
        tell("note", note)
    return Exit.DONE


def _arguments(args: Namespace, allowed: set[str], required: set[str]) -> dict[str, Any]:
    words.refuse_any(
        args, {*_ARGUMENTS, *_INTERVAL} - allowed, f"does not apply to {args.quantity}"
    )
    for name in sorted(required - words.given(args, required).keys()):
        raise UsageError(f"{args.quantity} needs {words.option(name)}.")
    if args.method in (None, "delta", "profile"):
        words.refuse_any(args, ["n", "seed"], "needs --method simulation, bootstrap or parametric")
    own = {name: _ARGUMENTS[name](x) for name, x in words.given(args, _ARGUMENTS).items()}
    return own | words.given(args, _INTERVAL)


def _of_the_model(saved: Saved, args: Namespace) -> Estimate:
    name = args.quantity.replace("-", "_")
    if name == "hazard_ratios":
        arguments = _arguments(args, set(), set())
    else:
        quantity = OF_THE_MODEL[name]
        parameters = quantity.signature.parameters
        required = {
            key
            for key in parameters.keys() & _ARGUMENTS.keys()
            if parameters[key].default is inspect.Parameter.empty
        }
        arguments = _arguments(args, {*quantity.keywords, *_INTERVAL}, required)
    if args.method not in BY_REFITTING:
        words.refuse_any(args, ["data", *data.OPTIONS], f"does not apply to {args.quantity}")
    elif args.data is None:
        raise UsageError(f"--method {args.method} needs --data, the file that was fitted.")
    else:
        arguments["data"] = data.read_for(saved, args.data, args, as_fitted=True)[1]
    estimate: Estimate = getattr(saved.fit, name)(level=args.level, **arguments)
    return estimate


def _forecast(saved: Saved, args: Namespace) -> Estimate:
    if args.method in BY_REFITTING:
        raise UsageError(f"--method {args.method} does not apply to forecast.")
    arguments = _arguments(args, {"t", "covariates", *_INTERVAL}, {"t", "data"})
    _, panel = data.read_for(saved, args.data, args)
    return saved.fit.forecast(panel, arguments.pop("t"), last=True, level=args.level, **arguments)


def _remaining_life(saved: Saved, args: Namespace) -> pd.DataFrame:
    words.refuse_any(args, ["plot"], "does not apply to remaining-life")
    arguments = _arguments(args, {"up", "covariates"}, {"up", "data"})
    _, panel = data.read_for(saved, args.data, args)
    table = saved.fit.model.remaining_life(panel, **arguments).to_frame(args.level)
    return table.set_axis(table.index.to_flat_index().rename("subject")).reset_index()
