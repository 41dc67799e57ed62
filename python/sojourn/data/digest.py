"""Summaries of a panel: its description, its table of transitions and its fingerprint."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn import _core, limits
from sojourn.data.column import Column
from sojourn.data.values import label_order
from sojourn.errors import DataError, counted, listed, unknown

if TYPE_CHECKING:
    import pandas as pd

    from sojourn.data.panel import Panel


def one_line(panel: Panel) -> str:
    parts = [counted(panel.n_subjects, "subject"), counted(panel.n_rows, "row")]
    plural = "s" if len(panel.outcomes) > 1 else ""
    parts.append(f"outcome{plural} {listed(map(repr, panel.outcomes), 5)}")
    if panel.poisson_span is not None:
        times = f"Poisson looks at rate {panel.poisson_rate:.4g}"
    else:
        times = "irregular times" if panel.step is None else f"step {panel.step:g}"
    parts.append(times + (f" in {panel.time_unit}" if panel.time_unit else ""))
    if panel.exact:
        parts.append(f"exact={list(panel.exact)}")
    if panel.weights is not None:
        parts.append("weighted" if panel.has_sampling_weights else "with counts")
    return f"Panel({', '.join(parts)})"


def transition_table(panel: Panel, outcome: str | None) -> pd.DataFrame:
    import pandas as pd

    if outcome is None and len(panel.outcomes) > 1:
        raise DataError(f"Say which outcome to count: {listed(map(repr, panel.outcomes))}.")
    name = next(iter(panel.outcomes)) if outcome is None else outcome
    if name not in panel.outcomes:
        raise DataError(unknown("outcome", name, panel.outcomes))
    codes, labels = panel.outcomes[name].coded()
    if len(labels) > limits.STATES:
        raise DataError(
            f"The outcome ({name!r}) takes {len(labels):,} values; "
            f"transitions are counted between at most {limits.STATES:,}."
        )
    if panel.evidence is not None:  # A blank outcome whose state is certain was seen as well.
        certain = [states[0] if len(states) == 1 else None for states in panel.evidence.sets]
        labels += tuple(state for state in certain if state is not None and state not in labels)
        places = [-1 if state is None else labels.index(state) for state in certain]
        codes = np.where(codes < 0, np.array([*places, -1])[panel.evidence.codes], codes)

    offsets = panel.offsets
    if codes.min() < 0:
        seen = np.flatnonzero(codes >= 0)
        if len(seen) == 0:
            raise DataError(f"There are no transitions: every outcome ({name!r}) is missed.")
        codes, offsets = codes[seen], np.searchsorted(seen, offsets)
    codes = np.ascontiguousarray(codes, np.int32)
    counts = _core.count_transitions(codes, offsets, len(labels), panel.counts)
    cells = counts.astype(np.int64) if (counts == counts.round()).all() else counts
    return pd.DataFrame(cells, pd.Index(labels, name="from"), pd.Index(labels, name="to"))


def fingerprint(panel: Panel) -> str:
    parts: list[Any] = [panel.offsets, panel.times, panel.weights, panel.poisson_span, panel.kinds]
    parts.append(sorted(panel.exact, key=label_order))
    if panel.evidence is not None:
        parts += [panel.evidence.codes, panel.evidence.sets]
    for column in panel.outcomes.values():
        parts += _contents(column)
    digest = hashlib.sha256()
    for part in parts:
        content = part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        digest.update(len(content).to_bytes(8) + content)
    return digest.hexdigest()


def _contents(column: Column) -> list[Any]:
    """A column in a form that depends on neither its type nor the order of its categories."""
    if column.is_numeric:
        numbers = column.numbers()
        return [np.where(np.isnan(numbers), np.inf, numbers + 0.0)]  # One NaN and one zero.
    codes, labels = column.coded()
    ordered = sorted(labels, key=label_order)
    places = {label: place for place, label in enumerate(ordered)}
    return [ordered, np.array([*map(places.get, labels), -1], np.int32)[codes]]
