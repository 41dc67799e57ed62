"""`sojourn fit`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from sojourn import plots
from sojourn.cli import data, models, words
from sojourn.cli.output import (
    Exit,
    add_plot,
    emit_plot,
    print_json,
    records,
    require_plot,
    tell,
)
from sojourn.cli.wording import in_options
from sojourn.files.atomic import require_writable
from sojourn.files.saved import write_saved
from sojourn.results.fit import Fit
from sojourn.results.summary import summarise

PURPOSE = "fit a model to a table with one row for each look at a subject"
USAGE = "FILE --outcome COLUMN [options]"
EXAMPLES = """\
  Patients seen at irregular visits, whose day of death (state 4) is known:
    sojourn fit visits.csv --subject id --time years --outcome state \\
        --moves 1:2,4 2:1,3,4 3:2,4 --exact 4 --covariates 'age + sex' --save fit.json

  Two hidden states behind a yearly measurement:
    sojourn fit rates.csv --where country=Japan --time year --outcome rate \\
        --states 2 --emission normal

  Three hidden states behind counts, in discrete time:
    sojourn fit quakes.csv --outcome count --states 3 --emission poisson --discrete"""

_SEARCH = ("method", "n_starts", "max_iter", "tol", "seed", "covariance", "penalty")


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, Excel or Parquet file")
    parser.add_argument("--save", metavar="FIT", help="write the fit, for the other commands")
    add_plot(parser, "the states and rates or, with covariates, the hazard ratios")
    data.add_options(parser, fitting=True)
    models.add_options(parser, fitting=True)
    add = parser.add_argument_group("the search").add_argument
    add("--method", choices=["auto", "em", "bfgs"], help="auto by default")
    add("--n-starts", type=int, metavar="N", help="how many starts to try")
    add("--max-iter", type=int, metavar="N", help="the most iterations; 1000 by default")
    add("--tol", type=float, metavar="GAIN", help="stop this near the best log-likelihood")
    add("--seed", type=words.seed, metavar="N", help="seeds the starts; 0 by default")
    add("--covariance", choices=["information", "sandwich"], help="the kind of standard errors")
    add(
        "--penalty",
        nargs="?",
        const=True,
        type=float,
        metavar="EVENTS",
        help="for sparse data: imagined events that keep estimates off the boundary; 0.5 alone",
    )


def run(args: Namespace) -> Exit:
    if args.save is not None:
        require_writable(args.save, args.file)
    require_plot(args, [args.file])
    _, panel = data.read(args.file, args, words.given(args, models.FORMULAS).values())
    fit = models.model_to_fit(args, panel).fit(panel, **words.given(args, _SEARCH))
    try:
        if args.save is not None:
            write_saved(fit, args.save, data.remembered(args))
    finally:  # A fit that cannot be saved is still worth seeing.
        notes = [*map(in_options, fit.diagnosis)]
        if args.json:
            print_json(_described(fit) | {"diagnosis": notes})
        else:
            print(summarise(fit, notes))
    draw = plots.hazard_ratios if fit.model.resolved()[0].moves.effects else plots.diagram
    emit_plot(lambda: draw(fit), args)
    return exit_code(fit)


def exit_code(fit: Fit) -> Exit:
    if fit.converged:
        return Exit.DONE
    tell("warning", "The fit did not converge.")
    return Exit.NOT_CONVERGED


def _described(fit: Fit) -> dict[str, Any]:
    weighted = fit.record.has_sampling_weights
    parameters = fit.params.assign(status=fit.params.index.map(fit.status)).reset_index()
    return {
        "model": repr(fit.model),
        "states": fit.model.states,
        "n_subjects": fit.record.n_subjects,
        "n_rows": fit.record.n_rows,
        "time_unit": fit.record.time_unit,
        "loglik": fit.loglik,
        "minus_two_loglik": -2 * fit.loglik,
        "aic": None if weighted else fit.aic,
        "bic": None if weighted else fit.bic,
        "converged": bool(fit.converged),
        "n_iter": fit.n_iter,
        "penalty": fit.penalty,
        "params": records(parameters),
    }
