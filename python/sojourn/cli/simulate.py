"""`sojourn simulate`."""

from argparse import ArgumentParser, Namespace

from sojourn.cli import models, words
from sojourn.cli.output import Exit, add_output, emit_rows, require_output
from sojourn.cli.words import MANY, UsageError
from sojourn.files.saved import load

PURPOSE = "simulate observations or whole paths, from a saved fit or from given values"
USAGE = "[FIT] (--looks N | --times TIME ... | --until TIME) [options]"
EXAMPLES = """\
  200 patients like those fitted, seen at four visits:
    sojourn simulate fit.json --n 200 --times 0 1 2 5 --exact 4 --initial 1 --seed 1

  Every failure and repair of one machine over 1000 hours:
    sojourn simulate --moves up:down=0.01 down:up=0.2 --until 1000

  A noisy signal of that machine:
    sojourn simulate --moves up:down=0.01 down:up=0.2 --initial up --looks 500 \\
        --emission normal --values 'mean[up]=10' 'mean[down]=0' sd=2 --output signal.csv"""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("fit", nargs="?", metavar="FIT", help="a saved fit")
    add_output(parser, "the rows")
    study = parser.add_argument_group("the study")
    add = study.add_mutually_exclusive_group(required=True).add_argument
    add("--looks", type=int, metavar="N", help="this many looks, one unit or one step apart")
    add("--times", **MANY, metavar="TIME", help="looks at these times, or a range such as 0:10:0.5")
    add("--until", type=float, metavar="TIME", help="no looks, but every jump up to this time")
    add = study.add_argument
    add("--n", type=int, help="the number of subjects; 1 by default")
    add(
        "--exact",
        **words.EXACT,
        help="also record entry to these states when it happens; alone, every change",
    )
    add("--initial", **words.INITIAL)
    add("--covariates", **words.COVARIATES)
    add("--seed", type=words.seed, metavar="N", help="the same seed gives the same rows")
    models.add_options(parser, fitting=False)


def run(args: Namespace) -> Exit:
    require_output(args, [args.fit])
    options = words.given(args, ["n", "seed"])
    initial = args.initial and words.initial(args.initial)
    if args.fit is not None:
        words.refuse_any(args, models.OPTIONS, "describes a model, but the saved fit has one")
        model, options["initial"] = load(args.fit).model, initial
    elif args.moves is None and args.states is None:
        raise UsageError("Name a saved fit, or describe a model with --moves.")
    else:
        model = models.build(args, initial=initial)
    if args.covariates:
        options["covariates"] = words.covariates(args.covariates)

    if args.until is not None:
        words.refuse_any(args, ["exact"], "is for looks; --until already gives every jump")
        table = model.simulate(until=args.until, **options).to_frame()
    else:
        times = words.numbers(args.times, "times") if args.times else args.looks
        exact = args.exact is not None and words.exact(args.exact)
        table = model.sample(times, exact=exact, **options).to_frame()
    emit_rows(table, args)
    return Exit.DONE
