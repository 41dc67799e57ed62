"""The coding of covariates as columns of numbers."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Bools, Covariates, Floats, Ints, Label
from sojourn.data import terms
from sojourn.data.formula import expressions, most_columns, plain_terms, unsafe_part
from sojourn.data.panel import Panel
from sojourn.data.rows import Rows
from sojourn.data.table import Table
from sojourn.data.values import Describe, Factor, Values, blanks, number_or_nan, refuse, to_numbers
from sojourn.errors import DataError, ModelError, listed

_FEWEST_MEASUREMENTS = 10
"""Text that holds fractions, or this many distinct numbers, is taken for misread numbers."""


class _Source(NamedTuple):
    """The rows to be coded."""

    names: Collection[str]
    values: Callable[[str], Values]
    length: int
    describe: Describe

    @classmethod
    def of_panel(cls, panel: Panel, used: Bools | None) -> _Source:
        whole = cls(panel.columns, panel.column_values, panel.n_rows, panel.describe_rows)
        return whole if used is None else whole.subset(np.flatnonzero(used))

    @classmethod
    def of_table(cls, columns: Any) -> _Source:
        table = Table.snapshot(columns)
        return cls(table.names, table.values, table.length, Rows.grouped(table, ()).describe)

    def subset(self, rows: Ints) -> _Source:
        return _Source(
            self.names,
            lambda name: self.values(name)[rows],
            len(rows),
            lambda chosen: self.describe(rows[chosen]),
        )


@dataclass(frozen=True)
class Design:
    """A formula, with the levels, knots and centres that it learnt from data.

    Examples
    --------
    >>> from sojourn.data.design import Design
    >>> design = Design.learn_from("~ age + arm", {"age": [50, 61, 47], "arm": ["a", "b", "c"]})
    >>> design.names
    ('age', 'arm[T.b]', 'arm[T.c]')
    >>> design.row({"age": 55, "arm": "c"}).tolist()
    [55.0, 0.0, 1.0]
    """

    formula: str
    variables: tuple[str, ...]
    """The columns of the data that it needs."""
    names: tuple[str, ...]
    """The columns that it makes. There is no intercept."""
    levels: Mapping[str, tuple[Label, ...]] = field(hash=False)
    """The levels of the variables that are text or categorical; the first is the reference."""
    _state: str = field(repr=False)

    @classmethod
    def learn(cls, formula: str, panel: Panel, used: Bools | None = None) -> Design:
        """The coding of a formula on the used rows."""
        if used is not None and panel.n_rows == panel.n_subjects and not used.any():
            used = None  # Such a panel cannot be fitted, but one can predict from it.
        return cls._learn(formula, _Source.of_panel(panel, used))

    @classmethod
    def learn_from(cls, formula: str, table: Any) -> Design:
        """The coding of a formula on a table or a mapping of equally long columns."""
        return cls._learn(formula, _Source.of_table(table))

    @classmethod
    def _learn(cls, formula: str, source: _Source) -> Design:
        variables = variables_of(formula, source.names)
        if variables and source.length == 0:
            raise DataError(f"There are no rows from which to learn the formula {formula!r}.")
        columns = {name: source.values(name) for name in variables}
        source = source._replace(values=columns.__getitem__)
        by_level = categorised(formula)
        levels = {}
        for name, values in columns.items():
            if isinstance(values, Factor):
                _require_filled(values, name, source.describe)
                levels[name] = terms.factor_codes(values)[1]
                if name not in by_level.values():
                    _refuse_misread_numbers(values, levels[name], name, source.describe)
                terms.require_few_levels(name, len(levels[name]))
                terms.require_several_levels(name, levels[name])
        blank = cls(formula, variables, (), levels, terms.to_json({}, {}))
        learnt = blank._evaluate(source)
        design = replace(blank, names=learnt.names, _state=learnt.state)
        if unsafe_part(formula, variables) is not None:
            design._require_rowwise(source, learnt.matrix)
        return design

    def matrix(self, panel: Panel, used: Bools | None = None) -> Floats:
        """[row, column], with contiguous columns. Unused rows are 0, and may have blanks."""
        coded = self._code(_Source.of_panel(panel, used))
        if used is None:
            return np.asfortranarray(coded)
        matrix = np.zeros((panel.n_rows, len(self.names)), order="F")
        for column, values in zip(matrix.T, coded.T, strict=True):
            column[used] = values
        return matrix

    def rows(self, table: Any) -> Floats:
        """[row, column] for a table or a mapping of equally long columns."""
        return self._code(_Source.of_table(table))

    def row(self, covariates: Covariates) -> Floats:
        """The columns for one value of each variable. Other entries may serve other formulas."""
        absent = [name for name in self.variables if name not in covariates]
        if absent:
            raise DataError(
                f"The formula {self.formula!r} needs the covariates "
                f"{listed(map(repr, self.variables), 20)}; {listed(map(repr, absent))} not given."
            )
        source = _Source.of_table({x: [single_value(covariates, x)] for x in self.variables})
        return self._code(source._replace(length=1, describe=lambda _: "the values given")).ravel()

    def _code(self, source: _Source) -> Floats:
        if source.length == 0:
            return np.empty((0, len(self.names)))
        coded = self._evaluate(source)
        if coded.names != self.names or coded.state != self._state:
            raise ModelError(f"The formula {self.formula!r} does not match its stored coding.")
        return coded.matrix

    def _evaluate(self, source: _Source) -> terms.Terms:
        columns = {name: self._checked(name, source) for name in self.variables}
        return terms.evaluate(self.formula, self._state, columns, source.length, source.describe)

    def _checked(self, name: str, source: _Source) -> Values:
        values = source.values(name)
        if name in self.levels:
            _require_filled(values, name, source.describe)
            return terms.relevelled(values, self.levels[name], name, source.describe)
        numbers = to_numbers(values, name, source.describe)
        if not np.isfinite(numbers).all():
            _require_filled(numbers, name, source.describe)
            refuse(np.isinf(numbers), source.describe, f"The covariate {name!r} is infinite")
        return numbers

    def _require_rowwise(self, source: _Source, matrix: Floats) -> None:
        """A term such as x - x.mean() would mean something else in every prediction."""
        for row in (0, source.length // 2, source.length - 1):
            try:
                alone = self._code(source.subset(np.array([row])))
            except DataError:
                alone = np.full(1, np.nan)
            if not np.allclose(alone, matrix[row], rtol=1e-9, atol=1e-12 * abs(matrix).max()):
                raise ModelError(
                    f"In the formula {self.formula!r} a row's value depends on the other rows. "
                    "Use center() or scale(), or compute the column beforehand."
                )

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, from which `from_dict` restores this coding exactly."""
        self._require_safe("saved")
        return {
            "formula": self.formula,
            "variables": list(self.variables),
            "names": list(self.names),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "state": json.loads(self._state),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Design:
        """The design that `to_dict` described. A formula that could run code is refused."""
        try:
            levels = {name: _items(x, (str, int, float)) for name, x in saved["levels"].items()}
            state = terms.to_json(*terms.from_json(json.dumps(saved["state"])))
            variables, names = (_items(saved[key], (str,)) for key in ("variables", "names"))
            design = cls(saved["formula"], variables, names, levels, state)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"The saved coding of a formula is damaged ({error!r}).") from error
        design._require_safe("loaded")
        if variables_of(design.formula, variables) != variables:
            raise ModelError(f"The formula {design.formula!r} does not match its stored coding.")
        return design

    def _require_safe(self, action: str) -> None:
        part = unsafe_part(self.formula, self.variables)
        if part is not None:
            raise ModelError(
                f"The formula {self.formula!r} cannot be {action}, because {part} is not a column, "
                "a plain constant, arithmetic or a known transform of a plainly written size up to "
                f"{limits.FACTOR_LEVELS:,}, and a file must not run code. "
                "Compute that term as a column of the data."
            )
        width = most_columns(self.formula, {**terms.from_json(self._state)[1], **self.levels})
        if width > limits.PARAMETERS:
            raise ModelError(
                f"The formula {self.formula!r} cannot be {action}, because it may make more than "
                f"{limits.PARAMETERS:,} columns."
            )


Learn = Callable[[str, Bools | None], Design]
"""Finds the coding of a formula, from the rows on which it is used."""


def variables_in(designs: Iterable[Design | None]) -> list[str]:
    """The columns of the data that any of these needs."""
    return list(dict.fromkeys(name for design in designs if design for name in design.variables))


def column_names(design: Design | None) -> tuple[str, ...]:
    return design.names if design else ()


def _items(saved: object, types: tuple[type, ...]) -> tuple[Any, ...]:
    if not isinstance(saved, list) or not all(isinstance(item, types) for item in saved):
        raise TypeError(f"expected a list of plain values, not {saved!r}")
    return tuple(saved)


def variables_of(formula: str, available: Collection[str]) -> tuple[str, ...]:
    names = plain_terms(formula)
    if names is None:
        names = [name for part in expressions(formula) for name in part.variables(available)]
    return tuple(dict.fromkeys(names))


def categorised(formula: str) -> dict[str, str]:
    """The column x of each factor C(x)."""
    if plain_terms(formula) is not None:
        return {}
    return {part.text: name for part in expressions(formula) if (name := part.categorised())}


def _require_filled(values: Values, name: str, describe: Describe) -> None:
    advice = "Fill it in, or remove those rows."
    refuse(blanks(values), describe, f"The covariate {name!r} is missing", advice)


def _refuse_misread_numbers(
    values: Factor, levels: Sequence[Label], name: str, describe: Describe
) -> None:
    """One stray "?" turns a column of ages into text, which would be a factor of many levels."""
    strays = dict.fromkeys(level for level in levels if np.isnan(number_or_nan(level)))
    numbers = [number_or_nan(level) for level in levels if level not in strays]
    measured = len(numbers) >= _FEWEST_MEASUREMENTS or not all(map(float.is_integer, numbers))
    if measured and 0 < len(strays) <= len(numbers):
        refuse(
            values.spread((level in strays for level in values.levels), False, bool),
            describe,
            f"The covariate {name!r} holds numbers, but also text ({listed(map(repr, strays), 3)})",
            f"Correct it, or write C({name}) if these are categories.",
        )


def single_value(covariates: Covariates, name: str) -> Any:
    if np.ndim(covariates[name]) > 0:
        raise DataError(f"The covariate {name!r} must be one value, not several.")
    return covariates[name]
