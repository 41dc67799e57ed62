"""A fit, laid out for reading."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sojourn.errors import counted
from sojourn.results import html

if TYPE_CHECKING:
    from sojourn.results.fit import Fit

_WIDTH = 92


class Summary(str):
    """Text that shows as itself at a prompt, and as tables in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def number(value: float | None, digits: int = 5) -> str:
    return "-" if value is None or value != value else f"{value:.{digits}g}"


def aligned(rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,)) -> list[str]:
    """Lines of a table, with numbers to the right of their columns and text to the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if k in text_columns else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def facts(fit: Fit) -> list[tuple[str, str]]:
    data = fit.record
    unit = f", time in {data.time_unit}" if data.time_unit else ""
    criteria = "" if data.has_sampling_weights else f"   AIC {fit.aic:.2f}   BIC {fit.bic:.2f}"
    search = f"{'converged' if fit.converged else 'NOT converged'} after "
    search += counted(fit.n_iter, "iteration")
    if fit.n_starts > 1:
        search += f"; {fit.n_reached} of {fit.n_starts} starts reached this optimum"
    if fit.penalty:
        search += f"; penalty {fit.penalty:g}"
    return [
        ("Model", repr(fit.model)),
        ("Data", f"{counted(data.n_subjects, 'subject')}, {counted(data.n_rows, 'row')}{unit}"),
        ("Log-likelihood", f"{fit.loglik:.4f}   -2 log L {-2 * fit.loglik:.3f}{criteria}"),
        ("Search", search),
        ("Errors", "sandwich, by subject" if fit.sandwich else "observed information"),
    ]


def parameter_rows(fit: Fit) -> list[list[str]]:
    rows = [["parameter", "estimate", "se", "95% lower", "95% upper", ""]]
    for name, estimate, se, lower, upper in fit.params.itertuples():
        # Enough digits to show the estimate's uncertainty, even beside a large offset.
        digits = 5 if not 0 < 1e3 * se < abs(estimate) else len(f"{abs(estimate) / se:.0f}") + 2
        shown = [
            number(estimate, digits),
            number(se, 3),
            number(lower, digits),
            number(upper, digits),
        ]
        rows.append([name, *shown, fit.status.get(name, "")])
    return rows


def summarise(fit: Fit, notes: Sequence[str]) -> Summary:
    heading, table = facts(fit), parameter_rows(fit)
    lines = [*aligned(heading, (0, 1)), "", *aligned(table, (0, 5))]
    for note in notes:
        lines += ["", *textwrap.wrap(note, _WIDTH, break_on_hyphens=False)]
    summary = Summary("\n".join(lines))
    summary.html = html.page(
        [html.table(heading, text_columns=(0, 1)), html.table(table[1:], table[0], (0, 5))], notes
    )
    return summary
