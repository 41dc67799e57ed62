"""What a formula refers to, and whether it is safe to evaluate one that came from a file."""

from __future__ import annotations

import ast
import builtins
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sojourn import limits
from sojourn.errors import ModelError

if TYPE_CHECKING:
    from formulaic import SimpleFormula

_PLAIN_TERM = re.compile(r"[^\W\d][\w.]*|1")

# Each of these maps a row to a value by itself, or remembers what it learnt from the data.
_FUNCTIONS = frozenset(
    """
    C I Q abs bs cc center cr cs exp exp2 log log2 log10 poly scale standardize
    Diff Helmert Poly Sum Treatment
    contr.SAS contr.diff contr.helmert contr.poly contr.sum contr.treatment
    np.abs np.ceil np.clip np.cos np.exp np.expm1 np.floor np.log np.log10 np.log1p np.log2
    np.maximum np.minimum np.power np.sign np.sin np.sqrt np.square np.tanh np.where
    """.split()  # noqa: SIM905
)
_BASES = {"poly": [1], "bs": [1, 3], "cc": [1], "cr": [1], "cs": [1]}
"""The transforms that make any number of columns, and the places of `df` and `degree`."""
_CONSTANTS = {"np.pi", "np.e"}
_SYNTAX = (
    *(ast.Expression, ast.List, ast.Tuple, ast.Compare, ast.UnaryOp),
    *(ast.Load, ast.operator, ast.unaryop, ast.cmpop),
)


def plain_terms(formula: str) -> list[str] | None:
    """The columns of a formula that only adds columns up; None for any other."""
    if not isinstance(formula, str):
        raise ModelError(f"A formula is text such as '~ age + sex', not {formula!r}.")
    terms = [term.strip() for term in formula.strip().removeprefix("~").split("+")]
    if not all(map(_PLAIN_TERM.fullmatch, terms)):
        return None
    return [term for term in dict.fromkeys(terms) if term != "1"]


@lru_cache(maxsize=64)
def parse(formula: str) -> SimpleFormula:
    """The terms of a formula. Nothing in it is evaluated."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        _count_terms(DefaultFormulaParser().get_ast(formula))
        terms = Formula(formula)
    except (FormulaicError, SyntaxError, ValueError, LookupError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(f"The formula {formula!r} cannot be read: {reason}") from error
    if not isinstance(terms, SimpleFormula):
        raise ModelError(f"The formula {formula!r} must be one right-hand side, as in '~ age'.")
    if not any(term.degree == 0 for term in terms):
        raise ModelError(
            f"The formula {formula!r} cannot remove the intercept: it is the baseline."
        )
    return terms


def _count_terms(node: Any) -> int:
    """At most how many terms a formula's tree expands to. Too many are refused."""
    if not hasattr(node, "operator"):
        return 1
    counts = [*map(_count_terms, node.args)]
    match node.operator.symbol, counts:
        case ":", [left, right]:
            count = left * right
        case "*", [left, right]:
            count = left + right + left * right
        case "**" | "^", [base, _]:
            count = max(base, 2) ** min(int(str(node.args[1])), 64)
        case _:
            count = sum(counts)
    if count > limits.FORMULA_TERMS:
        raise ModelError(f"it expands to more than {limits.FORMULA_TERMS:,} terms.")
    return int(count)


@dataclass(frozen=True)
class Expression:
    """One factor of a formula."""

    text: str
    tree: ast.expr
    aliases: dict[str, str]
    """The columns behind the names that stand in for backquoted ones."""

    def variables(self, available: Collection[str]) -> Iterator[str]:
        """The columns it needs: all names that are neither called nor otherwise provided."""
        from formulaic.transforms import TRANSFORMS

        nodes = list(ast.walk(self.tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            name = None if node in called else self._column(node)
            if name is None:
                continue
            is_provided = name in TRANSFORMS or hasattr(builtins, name)
            if name in available or not is_provided or node is self.tree:
                yield name

    def categorised(self) -> str | None:
        """The column x, if this is C(x)."""
        match self.tree:
            case ast.Call(func=ast.Name("C"), args=[first, *_]):
                return self._column(first)
        return None

    def most_columns(self, levels: Mapping[str, Sized]) -> int:
        """A bound on its width, if it is safe. `levels` are by column and by expression."""
        most = len(levels.get(self.text, ()))
        for node in ast.walk(self.tree):
            most = max(most, len(levels.get(self._column(node) or "", ())))
            if isinstance(node, ast.List | ast.Tuple):
                most += len(node.elts)
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        sizes = [sum(ast.literal_eval(size) or 0 for size in _sizes(call)) for call in calls]
        return max(most, 1) * math.prod(filter(None, sizes))

    def unsafe_part(self, variables: Collection[str]) -> str | None:
        """The first piece that is not a column, a constant, arithmetic or a known transform."""
        pending: list[ast.AST] = [self.tree]
        while pending:
            node = pending.pop()
            if not self._is_allowed(node, variables):
                return ast.unparse(node)
            if isinstance(node, ast.Call):
                pending += [*node.args, *node.keywords]
            elif not isinstance(node, ast.Attribute):
                pending += ast.iter_child_nodes(node)
        return None

    def _is_allowed(self, node: ast.AST, variables: Collection[str]) -> bool:
        match node:
            case ast.Call(func=function):
                return ast.unparse(function) in _FUNCTIONS and all(map(_is_small, _sizes(node)))
            case ast.Attribute():
                return ast.unparse(node) in _CONSTANTS | _FUNCTIONS
            case ast.Name(name):
                return self._column(node) in variables or name in _FUNCTIONS
            case ast.keyword(arg=name):
                return name is not None and not name.startswith("_")
            case ast.Constant(str(text)):
                # formulaic pastes the text of a transform into code, between quotes.
                return text.isprintable() and not set(text) & set("\"'\\`")
            case ast.Constant(value):
                return value is None or isinstance(value, int | float)
            case ast.BinOp():
                return self._is_bounded(node)
        return isinstance(node, _SYNTAX)

    def _is_bounded(self, node: ast.BinOp) -> bool:
        """Python's own integers, strings and lists grow without limit, as in 9**9**9."""
        for side in (node.left, node.right):
            if isinstance(side, ast.List | ast.Tuple) or isinstance(getattr(side, "value", 0), str):
                return False
        match node:
            case ast.BinOp(ast.Constant(), ast.Pow(), ast.Constant(int(power) | float(power))):
                return power <= 100
            case ast.BinOp(op=ast.Pow() | ast.LShift()):
                return any(replace(self, tree=node).variables(()))
        return True

    def _column(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name(name):
                return self.aliases.get(name, name)
            case ast.Call(func=ast.Name("Q"), args=[ast.Constant(str(name))]):
                return name
        return None


def _sizes(call: ast.Call) -> list[ast.expr]:
    """The arguments that set the number of columns of a basis."""
    places = _BASES.get(ast.unparse(call.func), [])
    named = [word.value for word in call.keywords if places and word.arg in ("df", "degree")]
    return [call.args[place] for place in places if place < len(call.args)] + named


def _is_small(size: ast.expr) -> bool:
    match size:
        case ast.Constant(int() | None as value):
            return (value or 0) <= limits.FACTOR_LEVELS
    return False


def most_columns(formula: str, levels: Mapping[str, Sized]) -> int:
    """A bound on the columns that a safe formula makes, found without making them."""
    if (names := plain_terms(formula)) is not None:
        return sum(len(levels.get(name, ())) or 1 for name in names)
    widths = {part.text: part.most_columns(levels) for part in expressions(formula)}
    return sum(math.prod(widths.get(f.expr, 1) for f in term.factors) for term in parse(formula))


def expressions(formula: str) -> list[Expression]:
    """The distinct factors of a formula, as formulaic will evaluate them."""
    from formulaic.utils.code import sanitize_variable_names

    found = []
    for factor in dict.fromkeys(factor for term in parse(formula) for factor in term.factors):
        if factor.eval_method.value == "lookup":
            found.append(Expression(factor.expr, ast.Name("_"), {"_": factor.expr}))
        elif factor.eval_method.value == "python":
            aliases: dict[str, str] = {}
            code = sanitize_variable_names(factor.expr, {}, aliases)
            try:
                tree = ast.parse(code, mode="eval").body
            except SyntaxError as error:
                raise ModelError(f"The formula {formula!r} cannot be read: {error}") from error
            found.append(Expression(factor.expr, tree, aliases))
    return found


def unsafe_part(formula: str, variables: Collection[str]) -> str | None:
    """The first piece of a formula that could run code of its author's choosing."""
    if plain_terms(formula) is not None:
        return None
    parts = (expression.unsafe_part(variables) for expression in expressions(formula))
    return next(filter(None, parts), None)
