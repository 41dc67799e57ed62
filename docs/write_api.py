"""Write api.md from the signatures and the first paragraphs of the docstrings."""

import inspect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import sojourn as sj
from sojourn import plots, progressive
from sojourn.results.quantities import Estimated

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Every public name, with `import sojourn as sj`. `help()` on any of them gives its parameters and an
example. This page is written by `python docs/write_api.py`.
"""
BETWEEN_LAYERS = {
    *("at", "bound", "resolved", "outlook", "place", "width", "refusal", "fitted_data", "from_se"),
    *("memo", "packed", "lanes", "restore", "describe_rows", "column_values", "fingerprint"),
}
"""Methods that serve the package's other layers, and may change."""

ONLY_RETURNED = {"Model", "Fit", "Estimate", "Paths", "OnlineFilter", "Bootstrap"}
ONLY_RETURNED |= {"BlockLaw", "Blocks", "ExpectedCounts", "Sequences"}
"""Classes whose constructors users do not call."""


def call(name: str, member: object) -> str:
    """The name, with its parameters and their defaults if it takes any."""
    if not (inspect.isfunction(member) or inspect.ismethod(member) or inspect.isclass(member)):
        return name
    if inspect.isclass(member) and (issubclass(member, Exception) or name in ONLY_RETURNED):
        return name
    parameters = inspect.signature(
        member.__init__ if inspect.isclass(member) else member
    ).parameters
    bare = [p.replace(annotation=p.empty) for p in parameters.values() if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def summary(member: object) -> str:
    return " ".join((inspect.getdoc(member) or "").split("\n\n")[0].split())


def members(owner: type, listed: list[type]) -> Iterator[str]:
    """A line for each documented member that is not inherited from another listed class."""
    inherited = {name for base in listed if base in owner.__mro__[1:] for name in dir(base)}
    quantities = [n for n in dir(owner) if isinstance(inspect.getattr_static(owner, n), Estimated)]
    if quantities:
        names = ", ".join(f"`{name}`" for name in quantities)
        yield f"- {names}: as on a `Model`, but an `Estimate`, with the options of `estimate`."
    for name in dir(owner):
        member = getattr(owner, name)
        public = not name.startswith("_") and name not in {*inherited, *BETWEEN_LAYERS, *quantities}
        ours = inspect.isfunction(member) or inspect.ismethod(member)
        if public and (ours or isinstance(member, property | cached_property)) and summary(member):
            yield f"- `{call(name, member)}`: {summary(member)}"


def page() -> str:
    parts = [INTRODUCTION]
    for prefix, module in [("sj", sj), ("sj.progressive", progressive), ("sj.plots", plots)]:
        parts.append(f"## {module.__name__}\n")
        public = {name: getattr(module, name) for name in module.__all__}
        classes = [member for member in public.values() if inspect.isclass(member)]
        for name, member in public.items():
            if inspect.isclass(member) or inspect.isfunction(member):
                parts.append(f"### `{prefix}.{call(name, member)}`\n\n{summary(member)}\n")
            if inspect.isclass(member) and (lines := [*members(member, classes)]):
                parts.append("\n".join(lines) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
