"""The options that describe a model."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from sojourn._typing import Label
from sojourn.cli import words
from sojourn.cli.output import tell
from sojourn.cli.words import MANY, UsageError
from sojourn.data.panel import Panel
from sojourn.emissions.base import Emission
from sojourn.errors import listed, unknown
from sojourn.files.saved_model import FAMILIES
from sojourn.models.chains import CTMC, DTMC
from sojourn.models.hmm import HMM
from sojourn.models.model import Model

OPTIONS = (
    "states",
    "moves",
    "discrete",
    "step",
    "breaks",
    "emission",
    "errors",
    "signal",
    "values",
)
FORMULAS = ("covariates", "emission_covariates", "initial_covariates")

_FAMILIES = {name.lower(): family for name, family in FAMILIES.items()}
_SETTINGS = {"binomial": "TRIALS", "constant": "VALUE"}
_FEW_STATES = 12
"""An outcome with more values than this may well be a count, so they are not taken for states."""


def add_options(parser: ArgumentParser, fitting: bool) -> None:
    about = None if fitting else "In place of a saved fit. Every parameter needs a value."
    add = parser.add_argument_group("the model", about).add_argument
    families = (f"{name}:{_SETTINGS[name]}" if name in _SETTINGS else name for name in _FAMILIES)
    add("--states", **MANY, metavar="STATE", help="their number, or their labels in order")
    add(
        "--moves",
        **MANY,
        metavar="FROM:TO",
        help="the allowed moves, as in 1:2,4 2:1,3,4; or with values, as in 1:2=0.1,4=0.05",
    )
    add("--discrete", action="store_true", default=None, help="move in steps, not at any time")
    add("--step", type=float, metavar="TIME", help="the time that one step takes; 1 by default")
    add("--breaks", **MANY, metavar="TIME", help="times at which the rates may change")
    add(
        "--emission",
        **MANY,
        metavar="FAMILY",
        help="hide the states behind this law of the outcome: one family, one for each outcome "
        f"column, or STATE=FAMILY for each state. From: {', '.join(families)}, none",
    )
    add("--errors", **MANY, metavar="TRUE:SEEN", help="for misclassified, as in 1:2 2:1,3")
    add("--signal", choices=["fresh", "held"], help="is the outcome drawn at each look or jump?")
    add("--values", **MANY, metavar="NAME=NUMBER", help="values, as in 'mean[1]=100' sd=15")
    if fitting:
        add("--initial", **words.INITIAL)
        add("--covariates", metavar="FORMULA", help="for the rates, as in 'age + C(site)'")
        add("--emission-covariates", metavar="FORMULA", help="for the outcome's law")
        add("--initial-covariates", metavar="FORMULA", help="for the first hidden state")
        add("--fix", **MANY, metavar="NAME[=NUMBER]", help="parameters or groups to hold")
        add("--tie", nargs="+", action="append", metavar="NAME", help="parameters that are equal")


def model_to_fit(args: Namespace, panel: Panel) -> Model:
    """What the options leave open is taken from the data, and said."""
    if args.emission is None and args.errors is None:
        _settle_from_outcome(args, panel)
    if args.emission is not None and args.states is None and args.moves is None:
        raise UsageError("Say how many hidden states there are with --states, or give --moves.")
    initial = args.initial and words.initial(args.initial)
    model = build(args, initial=initial, covariates=args.covariates)
    for names in args.tie or ():
        model = model.tie(names)
    if args.fix:
        values = words.named_numbers([word for word in args.fix if "=" in word], "fix")
        model = model.fix([word for word in args.fix if "=" not in word], values)
    return model


def _settle_from_outcome(args: Namespace, panel: Panel) -> None:
    (name, column), *others = panel.outcomes.items()
    if others or (column.is_numeric and (column.numbers() % 1 > 0).any()):
        tell("note", "The outcome is a measurement, so the states are hidden: --emission normal.")
        args.emission = ["normal"]
        return
    if args.moves is not None:
        return
    seen, count = column.coded()[1], _count(args)
    if len(seen) > (count or _FEW_STATES) and (count or args.states is None):
        raise UsageError(
            f"The outcome {name!r} takes {len(seen):,} values. If they are a signal of hidden "
            "states, give --emission, such as poisson, and --states. If they are the states, "
            f"give --moves or --states {len(seen)}."
        )
    if args.states is None or count == len(seen):
        table = panel.transitions()
        states = list(table.index)
        final = [state for state in states if not table.loc[state].any()]
        moves = {a: {b: None for b in states if b != a and a not in final} for a in states}
        but = f", except out of {listed(final)}, after which no subject is seen" if final else ""
        tell("note", f"Without --moves, every move among {listed(states, 20)} is allowed{but}.")
        args.states, args.moves = None, moves


def _count(args: Namespace) -> int | None:
    states = words.labels(args.states or ())
    return states[0] if len(states) == 1 and isinstance(states[0], int) else None


def build(args: Namespace, **options: Any) -> Model:
    """`options` are further ones of the chain."""
    count = _count(args)
    states = words.labels(args.states) if args.states and count is None else None
    moves = words.targets(args.moves, "moves") if isinstance(args.moves, list) else args.moves
    if args.breaks:
        options["breaks"] = words.numbers(args.breaks, "breaks")
    if not args.discrete:
        words.refuse_any(args, ["step"], "needs --discrete")
    kind = DTMC if args.discrete else CTMC
    given = moves or (len(states) if states else count)
    if given is None:
        raise UsageError("Give the allowed moves with --moves, or the states with --states.")
    chain = kind(given, states, **options, **words.given(args, ["step"]))
    if count not in (None, len(chain.states)):
        raise UsageError(f"--states is {count}, but --moves has {listed(chain.states)}.")

    model: Model = chain
    if args.emission is None and args.errors is None:
        words.refuse_any(args, ["signal", *FORMULAS[1:]], "needs a hidden model: give --emission")
    else:
        model = HMM(chain, _emission(args), **words.given(args, ["signal", "initial_covariates"]))
    return model.with_values(words.named_numbers(args.values, "values")) if args.values else model


def _emission(args: Namespace) -> Any:
    given = [part for word in args.emission or ["misclassified"] for part in word.split(",")]
    if args.errors and [word.lower() for word in given] != ["misclassified"]:
        raise UsageError("--errors goes with --emission misclassified alone.")
    if any("=" in word for word in given):
        by_state = words.pairs(given, "emission", "STATE=FAMILY for every state or for none")
        return {words.label(state): _family(word, args) for state, word in by_state.items()}
    families = [_family(word, args) for word in given]
    return families if len(families) > 1 else families[0]


def _family(word: str, args: Namespace) -> Emission | None:
    name, _, setting = word.partition(":")
    name = name.lower().replace("-", "").replace("_", "")
    if word.lower() == "none":
        return None
    if name not in _FAMILIES:
        raise UsageError(unknown("emission family", word, _FAMILIES))
    if bool(setting) != (name in _SETTINGS):
        form = f"{name}:{_SETTINGS[name]}" if name in _SETTINGS else name
        raise UsageError(f"Write the family {word!r} as {form}.")
    arguments: list[Label | float | dict[Any, Any]] = [words.value(setting)] if setting else []
    if name == "misclassified":
        if not args.errors:
            raise UsageError("Say what each state can be mistaken for, as in --errors 1:2 2:1,3.")
        arguments = [words.targets(args.errors, "errors")]
    family: Any = _FAMILIES[name]
    formula = getattr(args, "emission_covariates", None)
    emission: Emission = family(*arguments, **{} if name == "constant" else {"covariates": formula})
    return emission
