"""A result as paragraphs and tables, written once and rendered for 80 columns or as HTML."""

import html
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple
from unicodedata import category, east_asian_width

from wilks.text.export import as_json, plain

WIDTH = 80
_SHORTEST_LABEL = 12


class Table(NamedTuple):
    """Formatted cells. The first column holds labels; the columns in `left` hold words, and the others figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = ()


Document = Sequence[str | Table]


def number(value: float, digits: int = 4) -> str:
    """A figure to `digits` significant digits, or a dash if it has no valid value."""
    if math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def probability(log10_p: float) -> str:
    """A p-value from its logarithm, so that one too small for a float still shows."""
    if not math.isfinite(log10_p):
        return "0" if log10_p < 0 else "-"
    if log10_p >= -3:
        return f"{10**log10_p:.3f}" if log10_p >= -1 else f"{10**log10_p:#.2g}"
    mantissa, carry = f"{10 ** (log10_p % 1):.1e}".split("e")
    return f"{mantissa}e{math.floor(log10_p) + int(carry):03d}"


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def text_width(text: str) -> int:
    """The columns that text fills on a terminal."""
    if text.isascii():
        return len(text)
    return sum((category(letter) != "Mn") + (east_asian_width(letter) in "WF") for letter in text)


def _table_lines(table: Table) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(text_width, column)) for column in zip(*cells, strict=True)]
    widths[0] = min(widths[0], max(WIDTH - sum(width + 2 for width in widths[1:]), _SHORTEST_LABEL))
    lines = []
    for row in cells:
        if text_width(row[0]) > widths[0]:  # A long label gets a line of its own rather than being cut.
            lines.extend(textwrap.wrap(row[0], WIDTH))
            row[0] = ""
        gaps = (" " * (width - text_width(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (row[at] + gap if at in (0, *table.left) else gap + row[at] for at, gap in enumerate(gaps))
        lines.append("  ".join(padded).rstrip())
    return lines


def as_text(document: Document) -> str:
    """Plain text for a terminal."""
    return "\n\n".join(
        "\n".join(
            _table_lines(part)
            if isinstance(part, Table)
            else textwrap.wrap(printable(part), WIDTH, break_on_hyphens=False)
        )
        for part in document
    )


def _table_html(table: Table) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        sides = ("left" if column in (0, *table.left) else "right" for column in range(len(cells)))
        pairs = zip(cells, sides, strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>' for cell, side in pairs)

    body = "".join(f"<tr>{line(row, 'td')}</tr>" for row in table.rows)
    return f"<table><thead><tr>{line(table.header, 'th')}</tr></thead><tbody>{body}</tbody></table>"


def as_html(document: Document) -> str:
    """An HTML fragment, with all text escaped. The classes stop a notebook from reading `$` as mathematics."""
    parts = (_table_html(part) if isinstance(part, Table) else f"<p>{html.escape(part)}</p>" for part in document)
    return '<div class="wilks tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


class Result(ABC):
    """What every result can do: print, show in a notebook, and export."""

    @abstractmethod
    def _document(self) -> Document:
        """The result as paragraphs and tables."""

    @abstractmethod
    def _figures(self) -> dict[str, Any]:
        """The result's figures by name."""

    @abstractmethod
    def to_frame(self) -> Any:
        """The main table, as a pandas DataFrame."""

    def to_dict(self) -> dict[str, Any]:
        """The figures, as built-in types. NaN is None, and an infinity is the string "inf" or "-inf"."""
        return plain(self._figures())

    def to_json(self) -> str:
        """The figures of `to_dict`, as strict JSON."""
        return as_json(self._figures())

    def to_csv(self, path: Any = None) -> str | None:
        """Write the main table as CSV, in which no text can become a formula. Without a `path`, return the text."""
        from wilks.text.files import to_csv

        return to_csv(self, path)

    def __str__(self) -> str:
        return as_text(self._document())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return as_html(self._document())
