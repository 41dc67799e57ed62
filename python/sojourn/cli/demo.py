"""`sojourn demo`."""

from argparse import ArgumentParser, Namespace

from sojourn.cli import words
from sojourn.cli.fit import exit_code
from sojourn.cli.output import Exit, add_output, print_json, records
from sojourn.emissions.continuous import Normal
from sojourn.files.tables import require_table_file, write_table
from sojourn.models.chains import CTMC
from sojourn.models.hmm import HMM
from sojourn.models.model import Model
from sojourn.results.summary import aligned, number
from sojourn.structure.rates import Rate

PURPOSE = "simulate a repairable system with a noisy sensor, fit it, and compare with the truth"
USAGE = "[options]"
EXAMPLES = """\
    sojourn demo
    sojourn demo --seed 2 --output readings.csv"""

_PLANTS, _DAYS = 50, 200
_TRUTH = {"lam": 0.05, "mu": 0.25, "mean[2]": 10.0, "mean[1]": 5.0, "mean[0]": 0.0, "sd[2]": 2.0}
_MEANINGS = {
    "lam": "failure rate of a unit, per day",
    "mu": "repair rate of a unit, per day",
    "mean[2]": "mean reading with two working",
    "mean[1]": "mean reading with one working",
    "mean[0]": "mean reading with none working",
    "sd[2]": "noise of the sensor",
    "mttf": "mean days until both are down",
    "steady_availability": "share of time with any working",
}
_STORY = f"""\
Each of {_PLANTS} plants has two identical units, which fail and are repaired independently.
How many are working is never seen: a noisy sensor is read once a day, for {_DAYS} days.
These estimates come from the simulated readings alone.
"""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=words.seed, default=1, metavar="N", help="1 by default")
    add_output(parser, "the simulated readings")


def _plant() -> Model:
    """The state is the number of units that work. Rough means say which end is which."""
    lam, mu = Rate("lam"), Rate("mu")
    units = CTMC({2: {1: 2 * lam}, 1: {2: mu, 0: lam}, 0: {1: 2 * mu}}, initial={2: 1})
    return HMM(units, Normal(mean={2: 8, 1: 4, 0: 2})).tie("sd")


def run(args: Namespace) -> Exit:
    if args.output is not None:
        require_table_file(args.output)
    truth = _plant().with_values(_TRUTH)
    readings = truth.sample(_DAYS, n=_PLANTS, seed=args.seed)
    fit = _plant().fit(readings)

    table = fit.params.loc[list(_TRUTH)].assign(truth=list(_TRUTH.values()))
    for name in ("mttf", "steady_availability"):
        found, true = (getattr(source, name)(up=[1, 2]) for source in (fit, truth))
        table.loc[name] = [found.value, found.se, found.lower, found.upper, true]
    if args.output is not None:
        write_table(readings.to_frame(), args.output)
    if args.json:
        rows = records(table.rename_axis("name").reset_index())
        print_json({"converged": bool(fit.converged), "loglik": fit.loglik, "rows": rows})
        return exit_code(fit)

    lines = [["", "", "truth", "estimate", "95% lower", "95% upper"]]
    for name, *numbers in table[["truth", "estimate", "lower", "upper"]].itertuples():
        lines.append([name, _MEANINGS[name], *(number(x, 4) for x in numbers)])
    covered = table["truth"].between(table["lower"], table["upper"]).sum()
    print(_STORY, *aligned(lines, (0, 1)), sep="\n")
    print(f"\n{covered} of the {len(table)} intervals hold the truth.")
    print("To fit your own data, see `sojourn fit --help`.")
    return exit_code(fit)
