"""The words of a command line, as the values that Python takes."""

from __future__ import annotations

import math
import re
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from sojourn._typing import Label

MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}
"""For an option that takes several words, and may be repeated."""

INITIAL: dict[str, Any] = {
    **MANY,
    "metavar": "STATE",
    "help": "a state, stationary, or STATE=CHANCE ...",
}
COVARIATES: dict[str, Any] = {
    **MANY,
    "metavar": "NAME=VALUE",
    "help": "a value for each of the model's",
}
EXACT: dict[str, Any] = {**MANY, "nargs": "*", "metavar": "STATE"}

_LONGEST_RANGE = 100_000


class UsageError(Exception):
    """The options make no sense, whatever the data."""


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of these options that were given."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def refuse_any(args: Namespace, names: Iterable[str], reason: str) -> None:
    for name in given(args, names):
        raise UsageError(f"{option(name)} {reason}.")


def label(word: str) -> Label:
    """A whole number if it is written as one, and else text: 007 is text."""
    word = word.strip()
    return int(word) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word) else word


def labels(words: Sequence[str]) -> list[Label]:
    """From words between spaces or commas."""
    return [label(part) for word in words for part in word.split(",") if part.strip()]


def value(word: str) -> Label | float:
    """A label, or a number with a fraction or an exponent."""
    is_fraction = re.fullmatch(r"-?[0-9]*(\.[0-9]+|\.?[0-9]+[eE][-+]?[0-9]+)", word.strip())
    return float(word) if is_fraction else label(word)


def number(word: str, name: str) -> float:
    try:
        result = float(word)
    except ValueError:
        result = math.nan
    if math.isnan(result):
        raise UsageError(f"{option(name)} needs a number, not {word!r}.")
    return result


def seed(word: str) -> int:
    if not word.isdecimal():
        raise UsageError(f"--seed needs a whole number from 0, not {word!r}.")
    return int(word)


def numbers(words: Sequence[str], name: str) -> list[float]:
    """From numbers, and from ranges FROM:TO or FROM:TO:STEP that include their ends."""
    return [x for word in words for part in word.split(",") for x in _range(part, name)]


def _range(word: str, name: str) -> list[float]:
    ends = [number(part, name) for part in word.split(":", 2)]
    if len(ends) == 1:
        return ends
    start, stop, step = (*ends, 1.0)[:3]
    if not (0 < step < math.inf and 0 <= (stop - start) / step <= _LONGEST_RANGE):
        raise UsageError(
            f"{option(name)} takes a rising range of up to {_LONGEST_RANGE:,} steps, "
            f"such as 0:10:0.5; not {word!r}."
        )
    count = math.floor((stop - start) / step + 1e-9)
    return [float(f"{start + k * step:.15g}") for k in range(count + 1)]


def pairs(words: Iterable[str], name: str, form: str, mark: str = "=") -> dict[str, str]:
    """What stands before and after the mark in each word. `form` shows how it should look."""
    result = {}
    for word in words:
        key, found, rest = word.rpartition(mark)
        if not (found and key):
            raise UsageError(f"{option(name)} takes {form}, not {word!r}.")
        if key in result:
            raise UsageError(f"{option(name)} names {key!r} twice.")
        result[key] = rest
    return result


def named_numbers(words: Iterable[str], name: str) -> dict[str, float]:
    return {key: number(x, name) for key, x in pairs(words, name, "NAME=NUMBER").items()}


def targets(words: Sequence[str], name: str) -> dict[Label, dict[Label, float | None]]:
    """From words such as 1:2,4 or, with values, 1:2=0.1,4=0.3."""
    result: dict[Label, dict[Label, float | None]] = {}
    for word in words:
        source, found, rest = word.partition(":")
        if not found or ":" in rest:
            raise UsageError(
                f"{option(name)} takes FROM:TO,TO for each state, between spaces, as in "
                f"1:2,4 2:1,3; not {word!r}."
            )
        row = result.setdefault(label(source), {})
        for part in filter(None, rest.split(",")):
            target, has_size, size = part.partition("=")
            row[label(target)] = number(size, name) if has_size else None
    return result


def initial(words: Sequence[str]) -> Any:
    """A state, "stationary", or STATE=PROBABILITY for several."""
    if len(words) == 1 and "=" not in words[0]:
        return label(words[0])
    parts = (part for word in words for part in word.split(","))
    chances = pairs(parts, "initial", "one state, or STATE=PROBABILITY for several")
    return {label(state): number(chance, "initial") for state, chance in chances.items()}


def exact(words: Sequence[str]) -> list[Label] | bool:
    return labels(words) or True


def covariates(words: Sequence[str]) -> dict[str, Label | float]:
    return {name: value(x) for name, x in pairs(words, "covariates", "NAME=VALUE").items()}
