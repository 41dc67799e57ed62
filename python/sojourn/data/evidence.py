"""What rows say about the true state, apart from their outcomes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from sojourn._typing import Bools, Codes, Ints, Label
from sojourn.arguments import as_list
from sojourn.data.column import Column, blanked, matching
from sojourn.data.rows import Rows
from sojourn.data.values import Values, as_label, frozen, label_order, refuse, to_codes
from sojourn.errors import DataError, listed, unknown

KINDS = ("snapshot", "entry", "continuous")
SNAPSHOT, ENTRY, CONTINUOUS = range(len(KINDS))
_FLAGS = {"1": True, "true": True, "t": True, "yes": True, "y": True}
_FLAGS |= {"0": False, "false": False, "f": False, "no": False, "n": False}


@dataclass(frozen=True)
class Evidence:
    """The states that each row allows."""

    codes: Codes
    """Each row's place in `sets`; -1 if it says nothing."""
    sets: tuple[tuple[Label, ...], ...]
    """The labels of the states that each code allows. They are distinct, sorted and all in use."""

    @classmethod
    def of(cls, codes: Codes, sets: Sequence[Iterable[Label]]) -> Evidence | None:
        """Evidence in its one standard form, or None if no row says anything."""
        used = np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()
        if not used:
            return None
        tidy = [tuple(sorted(set(sets[code]), key=label_order)) for code in used]
        distinct = sorted(set(tidy), key=lambda states: [*map(label_order, states)])
        places = {states: place for place, states in enumerate(distinct)}
        numbering = np.full(len(sets) + 1, -1, np.int32)
        numbering[used] = [places[states] for states in tidy]
        return cls(frozen(numbering[codes]), tuple(distinct))

    def subset(self, rows: Ints) -> Evidence | None:
        return Evidence.of(self.codes[rows], self.sets)


def read_outcomes(
    rows: Rows,
    names: Sequence[Any],
    missing: Any,
    censored: Mapping[Any, Any] | None,
    verified: object = None,
    known: object = None,
) -> tuple[dict[str, Column], Evidence | None]:
    """The outcome columns, and the evidence, to which censored and verified outcomes are moved."""
    missing = as_list(missing)
    censoring = {} if censored is None else _censoring(censored, missing)
    if verified is not None and len(names) > 1:
        raise DataError("verified= needs one outcome column. With several, use known=.")
    outcomes = {}
    found = []
    for name in names:
        values = rows.values(name)
        if missing:
            values = blanked(values, matching(values, missing))
        if censoring:
            codes = np.full(len(rows), -1, np.int32)
            for code, outcome in enumerate(censoring):
                codes[matching(values, [outcome])] = code
            found.append(Evidence.of(codes, list(censoring.values())))
            values = blanked(values, codes >= 0)
        if verified is not None:
            is_state = _read_flags(rows, verified)
            found.append(_single_states(blanked(values, ~is_state)))
            values = blanked(values, is_state)
        outcomes[str(name)] = Column(str(name), values, rows)
    if known is not None:
        found.append(_single_states(rows.values(known)))
    return outcomes, reduce(lambda first, second: _both(first, second, rows), found, None)


def read_exact(
    rows: Rows, exact: Any, kind: object = None
) -> tuple[tuple[Label, ...], Codes | None]:
    """The states whose entry is timed exactly, and the kind of each row."""
    kinds = None if kind is None else _read_kinds(rows, kind)
    if not isinstance(exact, bool | np.bool_):
        return _states(exact, "exact"), kinds
    if not exact:
        return (), kinds
    if kind is not None:
        raise DataError("exact=True makes every row continuous. Give it or kind=, but not both.")
    return (), frozen(np.full(len(rows), CONTINUOUS, np.int32))


def _read_kinds(rows: Rows, name: object) -> Codes:
    """Each row's place in `KINDS`. A first row ends no interval, so it may be blank."""
    codes, labels = _labels(rows.values(name))
    words = [str(label).strip().lower() for label in labels]
    for code, (label, word) in enumerate(zip(labels, words, strict=True)):
        if word not in KINDS:
            advice = unknown("kind", label, KINDS)
            if not isinstance(label, str):
                advice = (
                    "Kinds are words, not msm's obstype numbers: "
                    "write 'snapshot' for 1, 'continuous' for 2 and 'entry' for 3."
                )
            refuse(codes == code, rows.describe, f"The kind ({name!r}) is {label!r}", advice)
    blank = codes < 0
    blank[rows.offsets[:-1]] = False
    advice = f"Choose from: {listed(map(repr, KINDS))}."
    refuse(blank, rows.describe, f"The kind ({name!r}) is missing", advice)
    return frozen(np.array([*map(KINDS.index, words), SNAPSHOT], np.int32)[codes])


def _states(given: Any, option: str) -> tuple[Label, ...]:
    states = [*map(as_label, as_list(given))]
    if not all(isinstance(state, str | int) for state in states):
        raise DataError(f"States in {option}= must be integers or text, not {given!r}.")
    return tuple(dict.fromkeys(states))


def _labels(values: Values) -> tuple[Codes, tuple[Label, ...]]:
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        raise DataError("kind=, known= and verified= cannot name a column of dates or durations.")
    return to_codes(values)


def _censoring(censored: Mapping[Any, Any], missing: list[Any]) -> dict[Any, tuple[Label, ...]]:
    if not isinstance(censored, Mapping):
        raise DataError("censored= maps an outcome to the states it allows, as in {99: [1, 2]}.")
    censoring = {code: _states(states, "censored") for code, states in censored.items()}
    for code, states in censoring.items():
        if not states:
            raise DataError(f"The censored outcome {code!r} must allow at least one state.")
        if code in missing:
            raise DataError(f"The outcome {code!r} is in both missing= and censored=. Choose one.")
    return censoring


def _read_flags(rows: Rows, name: object) -> Bools:
    """A column of true and false, in which a blank is false."""
    codes, labels = _labels(rows.values(name))
    flags = [_FLAGS.get(str(label).strip().lower()) for label in labels]
    if None in flags:
        code = flags.index(None)
        refuse(
            codes == code,
            rows.describe,
            f"Column {name!r} must be true or false, but is {labels[code]!r}",
            "For a column of true states, use known= in place of verified=.",
        )
    return np.array([*flags, False])[codes]


def _single_states(values: Values) -> Evidence | None:
    codes, labels = _labels(values)
    return Evidence.of(codes, [[label] for label in labels])


def _both(first: Evidence | None, second: Evidence | None, rows: Rows) -> Evidence | None:
    """The states that both allow."""
    if first is None or second is None:
        return first or second
    width = len(second.sets) + 1
    codes, pairs = to_codes((first.codes.astype(np.int64) + 1) * width + second.codes + 1)
    sets = []
    for code, pair in enumerate(pairs):
        places = zip((first, second), divmod(int(pair), width), strict=True)
        claims = [evidence.sets[place - 1] for evidence, place in places if place > 0]
        sets.append(set(claims[0]).intersection(*claims) if claims else set())
        if not claims:
            codes[codes == code] = -1
        elif not sets[-1]:
            one, other = (" or ".join(map(repr, claim)) for claim in claims)
            problem = f"The state is said to be {one}, and also to be {other},"
            refuse(codes == code, rows.describe, problem, "Correct one of them.")
    return Evidence.of(codes, sets)
