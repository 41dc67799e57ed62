"""Fits in JSON files. docs/saved-fits.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from sojourn import limits
from sojourn._core import __version__
from sojourn._typing import Floats, PathLike
from sojourn.data.calendar import Calendar
from sojourn.errors import DataError, ModelError
from sojourn.files.atomic import atomic_write
from sojourn.files.document import Entry
from sojourn.files.saved_model import model_of, read_structure, write_structure
from sojourn.fitting.coordinates import Coordinates
from sojourn.fitting.options import Method, Options
from sojourn.fitting.penalty import read_strength
from sojourn.likelihood.record import DataRecord, Looks
from sojourn.parameters import require_in_range, require_laws
from sojourn.results.diagnosis import Flatness, Status
from sojourn.results.findings import Computed, Recorded, Search
from sojourn.results.fit import Fit
from sojourn.results.uncertainty import Uncertainty, is_measurable
from sojourn.structure.structure import Structure

FORMAT, VERSION = "sojourn fit", 1


class Saved(NamedTuple):
    fit: Fit
    panel: Entry
    """The options with which the command line made its Panel; null for a fit saved in Python."""


def load(path: PathLike) -> Fit:
    """The fit that `Fit.save` wrote, with the same estimates, intervals and summary.

    Loading runs no code from the file. The fit has no data, so whatever needs them takes `data=`.

    Examples
    --------
    >>> sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1]).save("fit.json")
    >>> sj.load("fit.json").mean_sojourn().se.round(3)
    array([1.369, 2.449])
    """
    return read_saved(path).fit


def write_saved(fit: Fit, path: PathLike, panel: Mapping[str, Any] | None = None) -> None:
    document = _document(fit) | ({"panel": dict(panel)} if panel else {})
    try:
        text = _laid_out(document)
    except ValueError as error:
        raise ModelError("The fit cannot be saved: some of its numbers are not finite.") from error
    with atomic_write(path) as file:
        file.write(f"{text}\n".encode())


def read_saved(path: PathLike) -> Saved:
    try:
        document = Entry.parse(Path(path).expanduser().read_bytes())
        if not isinstance(document.value, dict) or document.value.get("format") != FORMAT:
            raise DataError("It is not a fit that sojourn saved.")
        version = Entry(document.value.get("version"), "version")
        if version.count() > VERSION:
            raise DataError(
                f"Its format, version {version.value}, is newer than this release of sojourn "
                f"({__version__}) knows. Install a later one."
            )
        version.choice([VERSION])
        return _read_document(document)
    except (DataError, ModelError) as error:
        raise DataError(f"Cannot load {path}. {error}") from error


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with one line for each object or list that holds no other."""
    is_object = isinstance(value, dict)
    members = value.values() if is_object else value if isinstance(value, list) else ()
    if not any(isinstance(member, dict | list) for member in members):
        return json.dumps(value, allow_nan=False)
    keys = [f"{json.dumps(key)}: " for key in value] if is_object else [""] * len(value)
    inner = indent + "  "
    lines = [inner + key + _laid_out(m, inner) for key, m in zip(keys, members, strict=True)]
    opening, closing = "{}" if is_object else "[]"
    return f"{opening}\n" + ",\n".join(lines) + f"\n{indent}{closing}"


def _document(fit: Fit) -> dict[str, Any]:
    findings, structure = fit.findings, fit.model.resolved()[0]
    model, measurable = write_structure(structure), is_measurable(structure)
    notes = findings.urgent_notes if isinstance(findings, Computed) else findings.diagnosis
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"sojourn {__version__}",
        "model": model,
        "estimates": fit.model.values,
        "loglik": float(fit.loglik),
        "search": _write_search(findings.search),
        "data": _write_data(fit),
        "diagnosis": list(fit.diagnosis if measurable else notes),
        "rivals": [
            {"loglik": float(loglik), "estimates": model.values} for loglik, model in fit.rivals
        ],
        "uncertainty": _write_uncertainty(findings.uncertainty) if measurable else None,
    }


def _read_document(document: Entry) -> Saved:
    fields = document.fields(
        "format version written_by model estimates loglik search data diagnosis rivals uncertainty",
        "panel",
    )
    structure = read_structure(fields["model"])
    values = _read_estimates(fields["estimates"], structure)
    model = model_of(structure, values)
    rivals = [rival.fields("loglik estimates") for rival in fields["rivals"].items()]
    record, looks, fingerprint, model._calendar = _read_data(fields["data"])
    findings = Recorded(
        model=model,
        values=values,
        search=_read_search(fields["search"]),
        loglik=fields["loglik"].number(),
        record=record,
        looks=looks,
        fingerprint=fingerprint,
        rivals=[(r["loglik"].number(), _read_estimates(r["estimates"], structure)) for r in rivals],
        diagnosis=fields["diagnosis"].texts(),
        measured=fields["uncertainty"].maybe(lambda e: _read_uncertainty(e, *model.resolved())),
    )
    return Saved(Fit(findings), fields["panel"])


def _read_estimates(entry: Entry, structure: Structure) -> Floats:
    given = entry.mapping()
    for name in sorted(given.keys() ^ structure.places.keys()):
        raise entry.wrong(f"an object {'without' if name in given else 'with'} {name!r}")
    values = np.array([given[name].number() for name in structure.places], dtype=float)
    for parameter, value in zip(structure.parameters, values.tolist(), strict=True):
        require_in_range(parameter, value)
    for law in structure.laws:
        require_laws(values[law][None], [f"The law of {structure.parameters[law[0]].name}"])
    if not np.allclose(values, values[structure.leaders], rtol=1e-6, atol=0):
        raise entry.wrong("equal where the parameters are tied")
    _ = structure.fixed  # Refuses a name that the model lacks.
    return values


def _write_search(search: Search) -> dict[str, Any]:
    options = search.options
    return {
        "converged": bool(search.converged),
        "iterations": int(search.n_iter),
        "starts": int(search.n_starts),
        "starts_that_agreed": int(search.n_reached),
        "options": {
            "method": options.method,
            "n_starts": options.n_starts and int(options.n_starts),
            "max_iter": int(options.max_iter),
            "tol": float(options.tol),
            "seed": int(options.seed) if isinstance(options.seed, int | np.integer) else None,
            "covariance": "sandwich" if search.sandwich else "information",
            "penalty": options.penalty or None,
        },
    }


def _read_search(entry: Entry) -> Search:
    fields = entry.fields("converged iterations starts starts_that_agreed options")
    given = fields["options"].fields("method n_starts max_iter tol seed covariance penalty")
    options = Options(
        method=given["method"].choice(get_args(Method)),
        n_starts=given["n_starts"].maybe(Entry.count),
        max_iter=given["max_iter"].count(),
        tol=given["tol"].number(),
        seed=given["seed"].maybe(Entry.count),
        penalty=read_strength(given["penalty"].maybe(Entry.number) or 0.0),
    )
    return Search(
        options,
        sandwich=given["covariance"].choice(["information", "sandwich"]) == "sandwich",
        converged=fields["converged"].flag(),
        n_iter=fields["iterations"].count(),
        n_starts=fields["starts"].count(),
        n_reached=fields["starts_that_agreed"].count(),
    )


def _write_data(fit: Fit) -> dict[str, Any]:
    record, looks, origin = fit.record, fit.findings.looks, fit.model._calendar.origin
    return {
        "subjects": int(record.n_subjects),
        "rows": int(record.n_rows),
        "observations": float(record.n_observations),
        "time_unit": record.time_unit,
        **({} if origin is None else {"time_origin": str(origin)}),
        "sampling_weights": record.has_sampling_weights,
        "look_rate": looks.rate,
        "effective_gaps": looks.effective_gaps,
        "poisson_looks": looks.poisson,
        "fingerprint": fit.fingerprint,
    }


def _read_data(entry: Entry) -> tuple[DataRecord, Looks, str, Calendar]:
    fields = entry.fields(
        "subjects rows observations time_unit sampling_weights "
        "look_rate effective_gaps poisson_looks fingerprint",
        "time_origin",
    )
    record = DataRecord(
        n_subjects=fields["subjects"].count(),
        n_rows=fields["rows"].count(),
        n_observations=fields["observations"].number(),
        time_unit=fields["time_unit"].maybe(Entry.text),
        has_sampling_weights=fields["sampling_weights"].flag(),
    )
    looks = Looks(
        rate=fields["look_rate"].number(),
        effective_gaps=fields["effective_gaps"].number(),
        poisson=fields["poisson_looks"].flag(),
    )
    calendar = Calendar(record.time_unit, fields["time_origin"].maybe(_read_date))
    return record, looks, fields["fingerprint"].text(), calendar


def _read_date(entry: Entry) -> np.datetime64:
    with suppress(ValueError):
        if not np.isnat(date := np.datetime64(entry.text())):
            return date
    raise entry.wrong("a date")


def _free_names(space: Coordinates) -> list[str]:
    """The parameter behind each row of the basis: the first, if several are tied."""
    firsts = np.unique(space.place, return_index=True)[1][: space.size]
    return [space.structure.parameters[k].name for k in firsts]


def _write_uncertainty(uncertainty: Uncertainty) -> dict[str, Any]:
    space, flatness = uncertainty.space, uncertainty.flatness
    names = list(space.structure.places)
    return {
        "status": {names[k]: why for k, why in sorted(flatness.status.items())},
        "held": [names[k] for k in np.flatnonzero(space.held)],
        "confounded": [[names[k] for k in group] for group in flatness.combinations],
        "free": _free_names(space),
        "basis": space.basis.T.tolist(),
        "axes": uncertainty.axes.T.tolist(),
        "undetermined": flatness.undetermined.T.tolist(),
        "unseen": flatness.unseen.T.tolist(),
    }


def _read_uncertainty(entry: Entry, structure: Structure, values: Floats) -> Uncertainty:
    fields = entry.fields("status held confounded free basis axes undetermined unseen")
    places, free = structure.places, list(fields["free"].texts())
    limits.require_within(len(free), limits.CURVATURE_PARAMETERS, "free parameters")

    def place(name: Entry) -> int:
        return places[name.choice(places)]

    held = np.isin(np.arange(len(values)), fields["held"].each(place))
    basis = fields["basis"].columns(len(free))
    if basis.shape[1] != len(free) or not basis.any(axis=1).all():
        raise fields["basis"].wrong("a square matrix of full rank")
    space = Coordinates(structure, values, {}, held, basis=basis)
    if _free_names(space) != free:
        raise fields["free"].wrong("the model's free parameters")
    status = {
        place(Entry(name, why.where)): why.choice(get_args(Status))
        for name, why in fields["status"].mapping().items()
    }
    axes, undetermined, unseen = (
        fields[key].columns(len(free)) for key in ("axes", "undetermined", "unseen")
    )
    combinations = fields["confounded"].each(lambda group: group.each(place))
    return Uncertainty(space, axes, Flatness(status, undetermined, unseen, combinations))
