"""The panel of a Dask frame."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from sojourn.cluster import places, sample
from sojourn.cluster.partitions import Partitions, current_client
from sojourn.data.derived import weighted_subjects
from sojourn.data.panel import NEEDS_MEMORY, Panel
from sojourn.data.part import Part
from sojourn.data.table import Table
from sojourn.errors import DataError, unknown
from sojourn.structure.structure import Structure


class _Census(NamedTuple):
    """What the client knows of a partition. `weighted_` leaves out the subjects of weight 0."""

    n_subjects: int
    n_rows: int
    weighted_subjects: int
    weighted_rows: int
    time_origin: np.datetime64 | None
    time_unit: str | None
    gaps: float
    span: float
    """The weighted totals of the gaps between looks, and of `poisson_span`."""

    @classmethod
    def of(cls, part: Part) -> _Census:
        weights = np.ones(part.n_subjects) if part.weights is None else part.weights
        lengths = np.diff(part.offsets)
        return cls(
            part.n_subjects,
            part.n_rows,
            int(np.count_nonzero(weights)),
            int(lengths[weights > 0].sum()),
            part.time_origin,
            part.time_unit,
            float(weights @ (lengths - 1)),
            0.0 if part.poisson_span is None else float(weights @ part.poisson_span),
        )


class DistributedPanel:
    """What `Panel` makes of a Dask frame: whole subjects in partitions that stay on the workers.

    It pickles as the frame and the options. If its client has closed, it reads the frame again on
    the current one.
    """

    is_distributed = True

    def __init__(self, frame: Any, *columns: Any, **named: Any) -> None:
        options = dict(signature(Panel).bind(frame, *columns, **named).arguments)
        del options["frame"]
        if np.ndim(options.get("poisson_span", 0)) > 0:
            raise DataError("With a Dask frame, poisson_span= is one number or a column's name.")
        # Optimising may merge partitions, so it comes before they are numbered.
        self._frame, self._options = frame.optimize(), options
        self._parts: Partitions[Part] | None = self._read()
        self._samples: dict[sample.Needs, Part] = {}

    def _read(self) -> Partitions[Part]:
        client, names = current_client(), list(self._frame.columns)
        subject = Table(None, names, 0).column_names(self._options.get("subject"), "subject")
        for name in subject:
            if name not in names:
                hint = " It is the index: use reset_index()." * (name == self._frame.index.name)
                raise DataError(unknown("column", name, names) + hint)
        frames = Partitions.of_frame(client, places.by_subject(self._frame, subject))
        parts = frames.derive(partial(_read_unless_empty, self._options))
        del frames  # So that Dask frees each frame as soon as it has been read.
        censuses = parts.ask(_census_unless_empty)
        self._censuses = [census for census in censuses if census]
        if not any(census.weighted_subjects for census in self._censuses):
            why = "every subject's count or weight is 0" if self._censuses else "the table is empty"
            raise DataError(f"There are no observations: {why}.")
        filled: Partitions[Any] = parts.only(map(bool, censuses))
        return filled.derive(self._within)

    @property
    def _within(self) -> Callable[[Part], Part]:
        return partial(Part.within, time_origin=self.time_origin, poisson_rate=self.poisson_rate)

    @property
    def parts(self) -> Partitions[Part]:
        if self._parts is None or self._parts.client.status != "running":
            self._parts = self._read()
        return self._parts

    def weighted(self) -> Partitions[Any]:
        """The partitions without their subjects of weight 0."""
        parts = self.parts.only(census.weighted_subjects > 0 for census in self._censuses)
        return parts.derive(weighted_subjects)

    def sample(self, structure: Structure) -> Panel:
        """Enough subjects to learn this model's labels and codings from, and to start its fit."""
        needs = sample.Needs.of(structure)
        if needs not in self._samples:
            sizes = [c.weighted_subjects for c in self._censuses if c.weighted_subjects]
            n_rows = sum(census.weighted_rows for census in self._censuses)
            rows = sample.draw(self.weighted(), sizes, n_rows, needs)
            panel = self._within(places.read_part(self._options, rows))
            panel.is_whole = True  # It shows all that the whole does.
            self._samples[needs] = panel
        return self._samples[needs]

    def results(self, task: Callable[[Panel], Any], like: Panel, by_row: bool = True) -> Any:
        """What `task` gives for each row or subject, as a Dask frame. It is tried on `like`."""
        empty = task(like).iloc[:0]
        if by_row:
            return places.by_row(self.parts, task, empty, self._frame)
        return places.as_collection(self.parts, task, empty)

    @property
    def n_rows(self) -> int:
        return sum(census.n_rows for census in self._censuses)

    @property
    def n_subjects(self) -> int:
        return sum(census.n_subjects for census in self._censuses)

    @property
    def time_unit(self) -> str | None:
        return self._censuses[0].time_unit

    @property
    def time_origin(self) -> np.datetime64 | None:
        """The earliest date, if the times are dates."""
        origins = [census.time_origin for census in self._censuses]
        return min((origin for origin in origins if origin is not None), default=None)

    @property
    def poisson_rate(self) -> float | None:
        """Gaps between looks for each unit of `poisson_span`, over all subjects."""
        span = sum(census.span for census in self._censuses)
        return sum(census.gaps for census in self._censuses) / span if span else None

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        sizes = f"{self.n_subjects:,} subjects, {self.n_rows:,} rows"
        return f"Panel({sizes}, on Dask in {len(self._censuses):,} partitions)"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_parts": None, "_samples": {}}

    def __getattr__(self, name: str) -> Any:
        offered = not name.startswith("_") and hasattr(Panel, name)
        raise AttributeError(f"Panel.{name}: {NEEDS_MEMORY}" if offered else name)


def _read_unless_empty(options: Mapping[str, Any], frame: Any) -> Part | None:
    return places.read_part(options, frame) if len(frame) else None


def _census_unless_empty(part: Part | None) -> _Census | None:
    return None if part is None else _Census.of(part)
