"""The form of a fitted model as plain JSON, in the terms in which a user would write it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn import limits
from sojourn._typing import Floats, Label
from sojourn.data.design import Design, column_names
from sojourn.emissions import continuous, counts
from sojourn.emissions.base import Emission, Outcome
from sojourn.emissions.categorical import Categorical, CategoricalOutcome, Misclassified
from sojourn.emissions.constant import Constant
from sojourn.emissions.multivariate import MultivariateNormal
from sojourn.emissions.table import Cell, EmissionTable
from sojourn.errors import ModelError
from sojourn.files.document import Entry
from sojourn.models.chains import CTMC, DTMC
from sojourn.models.hmm import HMM
from sojourn.models.model import Model
from sojourn.parameters import require_laws
from sojourn.states import as_labels
from sojourn.structure.initial import InitialLaw
from sojourn.structure.moves import Moves
from sojourn.structure.rates import Rate
from sojourn.structure.spelling import numbered, read_moves, with_covariates
from sojourn.structure.structure import Structure

FAMILIES: dict[str, type[Emission]] = {
    family.__name__: family
    for family in (
        *(continuous.Normal, continuous.StudentT, continuous.LogNormal, continuous.Gamma),
        *(continuous.Weibull, continuous.Exponential, continuous.Beta, MultivariateNormal),
        *(counts.Poisson, counts.NegativeBinomial, counts.Binomial),
        *(Categorical, Misclassified, Constant),
    )
}
"""All that a file can name."""

_SETTINGS = {
    "Binomial": "trials",
    "Constant": "value",
    "Categorical": "categories possible",
    "Misclassified": "possible",
}
"""What a family needs besides its parameters."""


def write_structure(structure: Structure) -> dict[str, Any]:
    """All but the values of a learnt structure."""
    names, emissions = np.array(list(structure.places), dtype=object), structure.emissions
    leaders = np.flatnonzero(np.bincount(structure.leaders) > 1)
    return {
        "chain": _write_chain(structure.moves),
        "initial": _write_initial(structure.initial),
        "hidden": emissions
        and {
            "outcomes": list(emissions.names),
            "signal": "held" if structure.held_signal else "fresh",
            "emissions": [_write_emission(outcome) for outcome in emissions.outcomes],
        },
        "fixed": names[structure.fixed].tolist(),
        "tied": [names[structure.leaders == leader].tolist() for leader in leaders],
    }


def read_structure(entry: Entry) -> Structure:
    """The structure that `write_structure` described, with placeholders for its values."""
    fields = entry.fields("chain initial hidden fixed tied")
    moves = _read_chain(fields["chain"])
    is_hidden = fields["hidden"].value is not None
    structure = Structure(
        moves,
        _read_initial(fields["initial"], moves.states, is_hidden),
        fixed_names=fields["fixed"].texts(),
        ties=fields["tied"].each(Entry.texts),
    )
    if not is_hidden:
        return structure
    hidden = fields["hidden"].fields("outcomes signal emissions")
    return replace(
        structure,
        emissions=_read_emissions(hidden["emissions"], moves.states, hidden["outcomes"]),
        held_signal=hidden["signal"].choice(["fresh", "held"]) == "held",
    )


def model_of(structure: Structure, values: Floats) -> Model:
    kind = HMM if structure.emissions else CTMC if structure.moves.step is None else DTMC
    return kind.__new__(kind).at(structure.holding(values), values)


def _require_few_parameters(count: float, design: Design | None = None) -> None:
    """Called before they are made, since a short file can describe billions."""
    width = len(column_names(design))
    limits.require_within(count * max(width, 1), limits.PARAMETERS, "parameters")


def _read_coding(entry: Entry) -> Design:
    entry.fields("formula variables names levels state")["formula"].text()
    return Design.from_dict(entry.value)


def _write_chain(moves: Moves) -> dict[str, Any]:
    if moves.function:
        raise ModelError(
            "A model made by CTMC.from_function cannot be saved: a file must not hold code. "
            "Keep fit.model.values, and pass them to with_values() of the same model."
        )
    formulas, written = dict(moves.formulas), []
    for k, ((i, j), size) in enumerate(zip(moves.pairs, moves.sizes, strict=True)):
        move: dict[str, Any] = {"from": moves.states[i], "to": moves.states[j]}
        if isinstance(size, Rate):
            move["rate"] = {"name": size.name, "multiple": float(size.multiple)}
        written.append(move | ({"covariates": formulas[k]} if k in formulas else {}))
    return {
        "states": list(moves.states),
        "step": moves.step,
        "moves": written,
        "breaks": list(moves.breaks),
        "codings": [design.to_dict() for design in moves.designs],
    }


def _read_chain(entry: Entry) -> Moves:
    fields = entry.fields("states step moves breaks codings")
    labels = fields["states"].each(Entry.label)
    states, step = numbered(len(labels), labels), fields["step"].maybe(Entry.number)
    if step is not None and step <= 0:
        raise fields["step"].wrong("positive")
    allowed: dict[Label, dict[Label, Rate | None]] = {state: {} for state in states}
    formulas = {}
    for item in fields["moves"].items():
        move = item.fields("from to", "covariates rate" if step is None else "covariates")
        source, target = move["from"].choice(allowed), move["to"].choice(allowed)
        allowed[source][target] = move["rate"].maybe(_read_rate) if step is None else None
        if move["covariates"].value is not None:
            formulas[source, target] = move["covariates"].text()

    breaks, codings = fields["breaks"].each(Entry.number), fields["codings"].each(_read_coding)
    widths = {design.formula: len(design.names) for design in codings}
    # Only a matrix can say that a discrete chain never stays put.
    given = allowed if step is None else _even_laws(allowed.values(), states)
    moves = with_covariates(read_moves(given, states, step), formulas, breaks)
    if [design.formula for design in codings] != [*dict.fromkeys(f for _, f in moves.formulas)]:
        raise fields["codings"].wrong("one coding for each formula, in the order of the moves")
    effects = sum(map(widths.__getitem__, formulas.values()))
    _require_few_parameters(effects + len(breaks) * len(moves.regressed_pairs))
    return replace(moves, designs=codings)


def _read_rate(entry: Entry) -> Rate:
    fields = entry.fields("name multiple")
    return Rate(fields["name"].text(), multiple=fields["multiple"].number())


def _even_laws(possible: Iterable[Iterable[Label]], labels: Sequence[Label]) -> Floats:
    """Placeholders with the right structural zeros."""
    table = np.array([[label in own for label in labels] for own in map(set, possible)])
    laws: Floats = table / np.maximum(table.sum(axis=-1, keepdims=True), 1)
    return laws


def _write_initial(law: InitialLaw) -> dict[str, Any]:
    return {
        "given": "stationary" if law.stationary else law.given and list(law.given),
        "coding": law.design and law.design.to_dict(),
        "estimated_from": law.learnt_from,
    }


def _read_initial(entry: Entry, states: tuple[Label, ...], is_hidden: bool) -> InitialLaw:
    fields = entry.fields("given coding estimated_from")
    stationary, given = fields["given"].value == "stationary", None
    if not stationary and fields["given"].value is not None:
        law = fields["given"].vector(len(states))
        require_laws(law[None], ["The initial law"])
        given = tuple(law.tolist())
    design = fields["coding"].maybe(_read_coding)
    _require_few_parameters(len(states) - 1, design)
    return InitialLaw(
        states,
        given=given,
        stationary=stationary,
        estimated=is_hidden,
        formula=design.formula if design else None,
        design=design,
        learnt_from=fields["estimated_from"].count(),
    )


def _write_emission(outcome: Outcome) -> dict[str, Any]:
    emission, placement = outcome.emission, outcome.placement
    name = type(emission).__name__
    if FAMILIES.get(name) is not type(emission):
        raise ModelError(
            f"A model with your own family {name} cannot be saved: a file must not hold code. "
            "Keep fit.model.values, and pass them to with_values() of the same model."
        )
    settings = emission.arguments
    if isinstance(outcome, CategoricalOutcome):
        categories = np.array(outcome.categories, dtype=object)
        possible = [categories[row].tolist() for row in outcome.possible]
        settings = {"categories": categories.tolist(), "possible": possible}
    return {
        "family": name,
        "state": placement.labels[outcome.states[0]] if placement.single_state else None,
        "outcome": None if emission.joint else placement.names[placement.columns[0]],
        "coding": outcome.design and outcome.design.to_dict(),
    } | {key: settings[key] for key in _SETTINGS.get(name, "").split()}


def _read_emissions(entry: Entry, states: tuple[Label, ...], columns: Entry) -> EmissionTable:
    names, cells, outcomes = columns.texts(), [], []
    places, size = {name: k for k, name in enumerate(names)}, 0
    if not names or len(places) < len(names):
        raise columns.wrong("a list of different names")
    for item in entry.items():
        fields = item.fields("family state outcome coding", " ".join(_SETTINGS.values()))
        family = FAMILIES[fields["family"].choice(FAMILIES)]
        item.fields(f"family state outcome coding {_SETTINGS.get(family.__name__, '')}")
        state = fields["state"].maybe(lambda label: states.index(label.choice(states)))
        column = None if family.joint else places[fields["outcome"].choice(places)]
        design, n_states = fields["coding"].maybe(_read_coding), len(states) if state is None else 1
        if family.joint:
            _require_few_parameters(n_states * math.comb(len(names), 2))
        _require_few_parameters(n_states * (len(names) if family.joint else 1), design)

        cell = Cell(_read_family(family, fields, states, state, design), state, column)
        ((emission, placement),) = EmissionTable(states, (cell,)).placements(names)
        cells.append(cell)
        outcomes.append(emission.place(replace(placement, design=design), None))
        _require_few_parameters(size := size + len(outcomes[-1].parameters))
    return EmissionTable(states, tuple(cells), names, tuple(outcomes))


def _read_family(
    family: Any,
    fields: dict[str, Entry],
    states: tuple[Label, ...],
    state: int | None,
    design: Design | None,
) -> Any:
    covariates = {"covariates": design.formula} if design else {}
    if family is Constant:
        value = fields["value"]
        return Constant(value.text() if isinstance(value.value, str) else value.number())
    if family is counts.Binomial:
        return family(fields["trials"].count(), **covariates)
    if family not in (Categorical, Misclassified):
        return family(**covariates)

    categories = states
    if family is Categorical:
        categories = as_labels(fields["categories"].each(Entry.label), "The categories")
        limits.require_within(len(categories), limits.SYMBOLS, "categories")
    known = dict.fromkeys(categories)
    possible = fields["possible"].each(lambda row: row.each(lambda label: label.choice(known)))
    if len(possible) != (len(states) if state is None else 1):
        raise fields["possible"].wrong("one list for each state that emits this way")
    _require_few_parameters(sum(len(row) - 1 for row in possible), design)
    table = _even_laws(possible, categories).tolist()
    laws = [dict(zip(categories, row, strict=True)) for row in table]
    given = dict(zip(states, laws, strict=True)) if state is None else laws[0]
    return family(given, **covariates)
