"""The ways of writing a chain down, each read into `Moves`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from numbers import Real
from typing import Any

import numpy as np

from sojourn import limits
from sojourn._typing import Floats, Label
from sojourn.arguments import as_list, as_number
from sojourn.errors import ModelError, listed
from sojourn.parameters import SUM_TOLERANCE, require_laws
from sojourn.states import as_label, as_labels, by_state, position
from sojourn.structure.moves import Moves
from sojourn.structure.rates import Rate, RateFunction

Sizes = dict[tuple[int, int], float | Rate]


def read_moves(given: Any, states: Sequence[Label] | None, step: float | None) -> Moves:
    """From a number of states, a dict of allowed moves or of their values, or a matrix."""
    if isinstance(given, RateFunction):
        return _from_function(given, states)
    if isinstance(given, int | np.integer):
        labels = numbered(given, states)
        sizes: Sizes = {(i, j): math.nan for i in range(given) for j in range(given)}
    elif isinstance(given, Mapping):
        labels, sizes = _from_dict(given, states, step)
    elif _holds_rates(given):
        labels = numbered(len(given), states)
        rows = [dict(zip(labels, by_state(row, labels, "A row"), strict=True)) for row in given]
        labels, sizes = _from_dict(dict(zip(labels, rows, strict=True)), labels, step)
    else:
        labels, sizes = _from_matrix(given, states, step)
    pairs = sorted((i, j) for i, j in sizes if i != j or step is not None)
    limits.require_within(len(pairs), limits.PARAMETERS, "allowed moves")
    return Moves(labels, tuple(pairs), tuple(sizes[pair] for pair in pairs), step)


def numbered(count: Any, states: Sequence[Label] | None) -> tuple[Label, ...]:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ModelError(f"A chain needs a whole number of states, at least 1, not {count!r}.")
    limits.require_within(int(count), limits.STATES, "states")
    labels = as_labels(range(count) if states is None else states, "The states")
    if len(labels) != count:
        raise ModelError(f"states= has {len(labels)} labels for a chain of {count} states.")
    return labels


def _from_dict(
    given: Mapping[Any, Any], states: Sequence[Label] | None, step: float | None
) -> tuple[tuple[Label, ...], Sizes]:
    rows: dict[Label, dict[Any, Any]] = {}
    for key, entry in given.items():
        is_move = isinstance(key, tuple) and len(key) == 2
        source, targets = (key[0], {key[1]: entry}) if is_move else (key, _targets(entry))
        rows.setdefault(as_label(source), {}).update(targets)
    if states is None:
        mentioned = [*rows, *(as_label(target) for row in rows.values() for target in row)]
        states = list(dict.fromkeys(mentioned))
    labels = numbered(len(states), states)
    sizes: Sizes = {}
    for source, row in rows.items():
        for target, size in row.items():
            name = f"{'rate' if step is None else 'prob'}[{source}->{target}]"
            if isinstance(size, Rate) and step is not None:
                raise ModelError(f"{name} is a Rate, which only a CTMC has. Use tie() instead.")
            if not isinstance(size, Rate):
                size = as_number(size, name)
            elif size.multiple == 0:
                size = 0.0
            i, j = position(source, labels), position(target, labels)
            if i == j and step is None:
                if not _is_diagonal(size, row):
                    raise ModelError(f"{name} is not a move: a CTMC stays put until it jumps.")
            elif not isinstance(size, Rate) and size < 0:
                raise ModelError(f"{name} must not be negative, but is {size:g}.")
            sizes[i, j] = size
    staying = {} if step is None else _staying(sizes, labels)
    return labels, {pair: size for pair, size in sizes.items() if size != 0} | staying


def _is_diagonal(size: float | Rate, row: Mapping[Any, Any]) -> bool:
    """Whether a state's own entry is one that a generator matrix may have."""
    if isinstance(size, Rate) or not all(isinstance(entry, Real) for entry in row.values()):
        return size == 0
    return size == 0 or abs(sum(row.values())) <= -SUM_TOLERANCE * size


def _holds_rates(given: Any) -> bool:
    rows = given if isinstance(given, list | tuple) else ()
    return any(isinstance(x, Rate) for row in rows if isinstance(row, list | tuple) for x in row)


def _targets(given: Any) -> Mapping[Any, Any]:
    return given if isinstance(given, Mapping) else dict.fromkeys(as_list(given))


def _staying(sizes: Sizes, labels: tuple[Label, ...]) -> Sizes:
    """Where its chance is not given, staying put has what the moves leave over."""
    matrix, staying = np.zeros((len(labels),) * 2), Sizes()
    for pair, size in sizes.items():
        assert not isinstance(size, Rate)
        matrix[pair] = size
    for i, row in enumerate(matrix):
        if (i, i) not in sizes or np.isnan(row[i]):
            row[i] = 0.0
            rest = float(1 - row.sum())
            staying[i, i] = row[i] = 0.0 if rest < 1e-15 else rest
        if not np.isnan(row).any():
            require_laws(row[None], [f"The probabilities out of state {labels[i]!r}"])
    return staying


def _square(given: Any, states: Sequence[Label] | None) -> tuple[tuple[Label, ...], Floats]:
    if hasattr(given, "columns") and hasattr(given, "loc"):
        own = as_labels(given.index, "The states")
        states = own if states is None else states
        rows = [position(label, own) for label in states]
        given = given.iloc[rows, [position(label, list(given.columns)) for label in states]]
    try:
        matrix = np.array(given, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ModelError(
            "A chain is a number of states, a dict of moves, or a square matrix of numbers."
        )
    labels = numbered(len(matrix), states)
    for i, j in np.argwhere(~np.isfinite(matrix)):
        raise ModelError(f"The entry [{labels[i]}->{labels[j]}] of the matrix is {matrix[i, j]}.")
    return labels, matrix


def _from_matrix(
    given: Any, states: Sequence[Label] | None, step: float | None
) -> tuple[tuple[Label, ...], Sizes]:
    labels, matrix = _square(given, states)
    if step is None:
        _require_generator(matrix, labels)
    else:
        require_laws(matrix, [f"Row {label!r} of the matrix" for label in labels])
        matrix /= matrix.sum(axis=1, keepdims=True)
    return labels, {(i, j): float(matrix[i, j]) for i, j in np.argwhere(matrix).tolist()}


def _require_generator(matrix: Floats, labels: tuple[Label, ...]) -> None:
    diagonal = matrix.diagonal()
    for i, j in np.argwhere(matrix - np.diag(diagonal) < 0):
        raise ModelError(f"rate[{labels[i]}->{labels[j]}] is negative: {matrix[i, j]:g}.")
    tolerance = SUM_TOLERANCE * np.abs(diagonal)
    wrong = np.flatnonzero((diagonal != 0) & (np.abs(matrix.sum(axis=1)) > tolerance))
    if len(wrong):
        hint = ""
        if np.allclose(matrix.sum(axis=0), 0, atol=1e-3 * np.abs(matrix).max()):
            hint = " The columns do sum to 0: pass the transpose."
        elif np.allclose(matrix.sum(axis=1), 1, atol=1e-3):
            hint = " They sum to 1: use a DTMC, or sojourn.generator_from_matrix."
        raise ModelError(
            "The rows of a generator sum to 0, unless its diagonal is left at 0, but not those of "
            f"the states {listed(repr(labels[i]) for i in wrong)}.{hint}"
        )


def _from_function(function: RateFunction, states: Sequence[Label] | None) -> Moves:
    labels, matrix = _square(function(function.start), states)
    _require_generator(matrix, labels)
    pairs = tuple((i, j) for i, j in np.argwhere(function.support()).tolist() if i != j)
    if not pairs:
        raise ModelError("The function gives no move a rate.")
    return Moves(labels, pairs, (math.nan,) * len(pairs), None, function)


def with_covariates(moves: Moves, covariates: Any, breaks: Any) -> Moves:
    """From one formula for all moves, or a dict from (from, to) to formulas."""
    if not isinstance(covariates, str | Mapping | None):
        raise ModelError("covariates= is a formula such as '~ age', or a dict of them by move.")
    formulas = dict.fromkeys(moves.regressed_pairs if covariates else (), covariates)
    if isinstance(covariates, Mapping):
        formulas = {_regressed_pair(moves, m): f for m, f in covariates.items() if f is not None}
    for formula in formulas.values():
        if not isinstance(formula, str):
            raise ModelError(f"A formula is text such as '~ age', not {formula!r}.")
    given = as_list(breaks)
    if any(isinstance(b, date | timedelta | np.datetime64 | np.timedelta64) for b in given):
        raise ModelError(
            "breaks= takes numbers. Count dates from the panel's time_origin, in its time_unit."
        )
    moments = [as_number(b, "A break") for b in given]
    if len(set(moments)) < len(moments) or np.isnan(moments).any():
        raise ModelError(f"breaks= must be different numbers, not {breaks!r}.")
    chosen = tuple((pair, str(formula)) for pair, formula in sorted(formulas.items()))
    return replace(moves, formulas=chosen, breaks=tuple(sorted(moments)))


def _regressed_pair(moves: Moves, move: Any) -> int:
    if not isinstance(move, tuple) or len(move) != 2:
        raise ModelError(f"A key of covariates= is a move (from, to), not {move!r}.")
    pair = position(move[0], moves.states), position(move[1], moves.states)
    if pair not in moves.pairs:
        raise ModelError(f"covariates= names the move {move}, which the chain does not allow.")
    if moves.pairs.index(pair) not in moves.regressed_pairs:
        raise ModelError(f"{move} is the reference of its state's logit; use the other moves.")
    return moves.pairs.index(pair)
