"""The library's messages, in the terms of the command line."""

import re

from sojourn.cli.words import option

_KEYWORDS = (
    "subject|time|outcome|exact|kind|censored|missing|verified|known|count|weight|repeated|"
    "time_unit|poisson_span|sep|decimal|encoding|sheet|skip_rows|text|dates|states|initial|step|"
    "covariates|breaks|signal|method|penalty|since|discount|up|to|safe|every|until|n|level|data"
)
_USERS_TEXT = r"(?<!\w)'[^']*'"
_KEYWORD = re.compile(rf"{_USERS_TEXT}|(?<![\w(])({_KEYWORDS})=(True|\[(.*?)\]|'[^']*'|\w+)?")
_PHRASES = {
    "max_iter, or continue with fit.model.fit(data)": "--max-iter",
    "max_iter must": "--max-iter must",
    "n_starts must": "--n-starts must",
    "; see fit.rivals": "",
    "covariates=, as a dict": "--covariates NAME=VALUE",
    ": transition_matrix(t)": " with --t",
    "use a dict": "write STATE=FAMILY",
    "with sample()": "with --looks",
    "Fit it first, or give the values": "Give it in --moves or --values",
    "Set the DTMC's step=, or use a CTMC": "Give --step, or leave out --discrete",
    "use a DTMC, or sojourn.generator_from_matrix": "add --discrete",
    "Fit a CTMC to the data, or find the nearest one with sojourn.generator_from_matrix": (
        "Fit again without --discrete"
    ),
    "Choose among the labels of subject=, horizon=, state=": "Choose subjects with --where",
}


def in_options(message: str) -> str:
    """The message with its keywords spelled as options. Quoted text is left alone."""
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)

    def spelled(match: re.Match[str]) -> str:
        name, whole, items = match.groups()
        if name is None:
            return match[0]
        return option(name) + ("" if whole in (None, "True", "[...]") else f" {items or whole}")

    return _KEYWORD.sub(spelled, message)
