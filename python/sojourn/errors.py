"""The library's exceptions and warnings, and the wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class DataError(ValueError):
    """The data are malformed, or impossible under the model."""


class ModelError(ValueError):
    """The model, or what was asked of it, is not valid."""


class FitWarning(UserWarning):
    """A fit was returned, but it did not converge or should not be trusted as it is."""


def listed(items: Iterable[object], most: int = 10) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def unknown(what: str, name: object, known: Iterable[object]) -> str:
    """A message for a name that does not exist, with the nearest one that does."""
    choices = list(known)
    by_text = {str(choice).casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name).casefold(), by_text, n=1)
    hint = f" Did you mean {by_text[nearest[0]]!r}?" if nearest else ""
    return f"There is no {what} {name!r}.{hint} Choose from: {listed(map(repr, choices), 20)}."
