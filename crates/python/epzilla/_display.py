"""A result as a notebook shows it."""

import html
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

from ._records import Alert, Reject

MOST_TRIGGERS = 10
MOST_ROWS = 10
MOST_CHARACTERS = 120


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Spells out the characters that could steer a terminal or turn a line around."""
    if text.isprintable():
        return text
    return "".join(ascii(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cf") else each for each in text)


def _text(value: object) -> str:
    text = value.isoformat(" ").removesuffix("+00:00") if isinstance(value, datetime) else str(value)
    return html.escape(printable(text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "…"))


def _table(title: str, header: Iterable[str], rows: Sequence[Iterable[object]], count: int) -> str:
    head = "".join(f"<th>{_text(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    more = f"<p>and {count - len(rows):,} more</p>" if count > len(rows) else ""
    return f"<p><b>{_text(title)}</b></p><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}"


def alerts(first: Sequence[Alert], count: int) -> str:
    changes = ["change"] if first[0].change else []
    rows = [[it.time, *it.row.values(), *([it.change] if changes else [])] for it in first]
    return _table(
        f"{first[0].trigger}: {counted(count, 'alert')}", ["time (UTC)", *first[0].row, *changes], rows, count
    )


def rejects(first: Sequence[Reject], count: int) -> str:
    rows = [(it.reason, it.name, it.line, it.message, it.record) for it in first]
    return _table(counted(count, "reject"), ["reason", "name", "line", "message", "record"], rows, count)


def page(headline: str, parts: Iterable[str]) -> str:
    # These classes keep a notebook from reading dollar signs in the data as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{_text(headline)}</p>{"".join(parts)}</div>'
