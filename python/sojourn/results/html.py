"""Tables for notebooks. All text passes through here, and is escaped."""

from collections.abc import Container, Iterable, Sequence
from html import escape


def _text(text: str) -> str:
    # A notebook typesets what stands between two dollar signs, unless tags keep them apart.
    return escape(text).replace("$", "<span>$</span>")


def table(
    rows: Iterable[Sequence[str]],
    header: Sequence[str] = (),
    text_columns: Container[int] = (0,),
    caption: str = "",
) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        sides = ("left" if k in text_columns else "right" for k in range(len(cells)))
        parts = (
            f'<{tag} style="text-align: {side}">{_text(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    title = f"<caption>{_text(caption)}</caption>" if caption else ""
    head = f"<thead>{line(header, 'th')}</thead>" if header else ""
    return f"<table>{title}{head}<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"


def page(tables: Iterable[str], notes: Iterable[str]) -> str:
    paragraphs = "".join(f"<p>{_text(note)}</p>" for note in notes)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables)}{paragraphs}</div>'
