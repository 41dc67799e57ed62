"""The columns of a formula, and what must be remembered to make the same ones again."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from sojourn import limits
from sojourn._typing import Codes, Floats, Label
from sojourn.data.formula import parse, plain_terms
from sojourn.data.values import (
    Describe,
    Factor,
    Values,
    as_label,
    refuse,
    to_codes,
    to_pandas,
    to_values,
)
from sojourn.errors import DataError, ModelError, listed


class Terms(NamedTuple):
    names: tuple[str, ...]
    matrix: Floats
    state: str
    """JSON: each transform's knots, means and so on, and each factor's levels."""


def evaluate(
    formula: str, state: str, columns: Mapping[str, Values], length: int, describe: Describe
) -> Terms:
    """A formula's columns, without the intercept. What `state` lacks is learnt from the data."""
    if plain_terms(formula) is not None:
        return Terms(*_main_effects(columns, length), state)
    terms = _through_formulaic(formula, state, columns, length, describe)
    for name, column in zip(terms.names, terms.matrix.T, strict=True):
        refuse(~np.isfinite(column), describe, f"The term {name!r} is not a finite number")
    return terms


def relevelled(values: Values, levels: Sequence[Label], name: str, describe: Describe) -> Factor:
    """The values as a factor with exactly these levels."""
    codes, labels = factor_codes(values)
    places = {level: place for place, level in enumerate(levels)}
    for code, label in enumerate(labels):
        if label not in places:
            refuse(
                codes == code,
                describe,
                f"The covariate {name!r} has the unknown level {label!r}",
                f"Its levels are {listed(map(repr, levels), 20)}.",
            )
    return Factor(np.array([*map(places.get, labels), -1], np.int32)[codes], list(levels))


def factor_codes(values: Values) -> tuple[Codes, tuple[Label, ...]]:
    codes, labels = to_codes(values)
    return codes, tuple(map(as_level, labels))


def as_level(value: object) -> Label:
    """A level that JSON can hold: any other, such as an interval, is known by its text."""
    label = as_label(value)
    return label if isinstance(label, str | int | float) else str(label)


def require_few_levels(name: str, count: int) -> None:
    if count > limits.FACTOR_LEVELS:
        raise DataError(
            f"The factor {name!r} has {count:,} levels; the limit is {limits.FACTOR_LEVELS:,}. "
            "If it is meant to be a number, convert it."
        )


def _main_effects(columns: Mapping[str, Values], length: int) -> tuple[tuple[str, ...], Floats]:
    """What formulaic gives for a sum of columns, without the milliseconds that it takes."""
    terms: dict[str, Any] = {}
    for name, values in columns.items():
        if isinstance(values, Factor):
            for code, level in enumerate(values.levels[1:], start=1):
                terms[f"{name}[T.{level}]"] = values.codes == code
        else:
            terms[name] = values
    matrix = np.empty((length, len(terms)), order="F")
    for place, column in enumerate(terms.values()):
        matrix[:, place] = column
    return tuple(terms), matrix


def _through_formulaic(
    formula: str, state: str, columns: Mapping[str, Values], length: int, describe: Describe
) -> Terms:
    import pandas as pd
    from formulaic import ModelSpec
    from formulaic.errors import DataMismatchWarning, FormulaicError
    from formulaic.materializers import NAAction, PandasMaterializer
    from formulaic.parser.types import Factor as Parsed

    transforms, categories = from_json(state)
    kind = Parsed.Kind.CATEGORICAL
    spec = ModelSpec(
        parse(formula),
        na_action=NAAction.IGNORE,
        output="numpy",
        transform_state=transforms,
        encoder_state={text: (kind, {"categories": seen}) for text, seen in categories.items()},
    )
    frame = pd.DataFrame({name: to_pandas(x) for name, x in columns.items()}, range(length))
    materializer = PandasMaterializer(frame, context=_transforms())
    try:
        # formulaic codes an unknown level as the baseline, with warnings. It is refused below.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", DataMismatchWarning)
            warnings.filterwarnings("ignore", "Constructing a Categorical with a dtype and values")
            result: Any = materializer.get_model_matrix(spec)
        matrix = np.asarray(result, dtype=np.float64)
    except (FormulaicError, ValueError, TypeError, LookupError) as error:
        cause = error.__cause__ or error
        if isinstance(cause, DataError):
            raise cause from None
        blame = DataError if isinstance(cause, ValueError) else ModelError
        raise blame(f"The formula {formula!r} cannot be evaluated: {error}") from error

    for text, (_, encoder) in result.model_spec.encoder_state.items():
        if "categories" in encoder:
            categories[text] = encoder["categories"]
            values = to_values(np.asarray(materializer.factor_cache[text].values), text)
            relevelled(values, [*map(as_level, categories[text])], text, describe)
            require_several_levels(text, categories[text])
    names = tuple(map(str, result.model_spec.column_names[1:]))
    return Terms(names, matrix[:, 1:], to_json(result.model_spec.transform_state, categories))


def require_several_levels(name: str, levels: Sequence[Label]) -> None:
    if len(levels) < 2:
        raise DataError(
            f"The covariate {name!r} is constant ({listed(map(repr, levels))}), so its effect "
            "cannot be told from the baseline. Remove it from the formula."
        )


@cache
def _transforms() -> dict[str, Any]:
    """Our versions of formulaic's transforms."""
    from formulaic.transforms import C, stateful_transform
    from formulaic.transforms.cubic_spline import cubic_spline

    def categorise(data: Any, *args: Any, **options: Any) -> Any:
        """Numbers reach a formula as floats, but the level 2.0 is to be called 2."""
        if data.dtype.kind == "f":
            require_few_levels(getattr(data, "name", None) or "C()", len(np.unique(data)))
            if (data % 1 == 0).all() and abs(data).max() < 2**63:
                data = data.astype(np.int64)
        return C(data, *args, **options)

    # Uncentred, these bases add up to 1, which the baseline already stands for.
    natural = stateful_transform(partial(cubic_spline, cyclic=False, constraints="center"))
    cyclic = stateful_transform(partial(cubic_spline, cyclic=True, constraints="center"))
    return {"C": categorise, "cr": natural, "cs": natural, "cc": cyclic}


def to_json(transforms: Mapping[str, Any], categories: Mapping[str, Sequence[Label]]) -> str:
    return json.dumps(
        {
            "transforms": {text: _encode(state) for text, state in sorted(transforms.items())},
            "categories": {text: _encode(list(seen)) for text, seen in sorted(categories.items())},
        }
    )


def from_json(state: str) -> tuple[dict[str, Any], dict[str, list[Label]]]:
    """The state of the transforms, and the levels of the factors."""
    parts = json.loads(state)
    transforms = {text: dict(_decode(x)) for text, x in parts["transforms"].items()}
    return transforms, {text: list(seen) for text, seen in parts["categories"].items()}


def _encode(value: Any) -> Any:
    """Plain JSON that keeps arrays apart from lists, and integer keys apart from text."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if isinstance(value, dict):
        return {"items": [[key, _encode(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [*map(_encode, value)]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _decode(value: Any) -> Any:
    match value:
        case {"array": numbers}:
            return np.array(numbers, dtype=np.float64)
        case {"items": items}:
            return {key: _decode(item) for key, item in items}
        case list():
            return [*map(_decode, value)]
    return value
