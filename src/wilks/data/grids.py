"""Files whose cells have no types to trust: where the table stands among their rows, and workbooks."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from wilks.data.cells import Convention, cleaned, convention_of
from wilks.data.columns import MISSING_MARKS
from wilks.errors import InputError, unknown

TOP_ROWS = 100  # The header is among these.
_TOTAL = re.compile(r"\s*((grand )?totals?|sum)\s*:?\s*", re.IGNORECASE)
_NUMERAL = re.compile(r"[-+(.,]*[0-9][-+0-9.,eEijIJ() ]*")


class Grid(Protocol):
    names: list[str]  # Empty for a column without a name.
    convention: Convention
    notes: tuple[str, ...]

    def batches(self, positions: list[int]) -> Iterator[Callable[[], list[Any]]]:
        """For one stretch of rows after another, a call that gives the columns at these positions as Arrow strings."""


def usual_width(widths: list[int]) -> int:
    return max(Counter(widths).items(), key=lambda item: item[::-1])[0]


def _held(row: list[str], wanted: Collection[str]) -> int:
    return len({cleaned(cell).casefold() for cell in row} & {name.casefold() for name in wanted})


def find_header(rows: list[list[str]], wanted: Collection[str], header: bool | None) -> tuple[int, bool]:
    """The table's first row, and whether it holds names.

    That is the row that holds most of the wanted names, and failing that the first that is as full as those below it.
    """
    filled = [len([*filter(None, map(str.strip, row))]) for row in rows]
    if not any(filled):
        raise InputError("it is empty")
    full = [at for at, count in enumerate(filled) if count and not rows[at][0].startswith("# ")] or [0]
    usual = usual_width([filled[at] for at in full])
    # A header may lack the name of a column of row labels, but is then followed by a full row.
    first = next(at for at in full if filled[at] >= usual - (usual > 2 and usual in filled[at + 1 : at + 2]))
    if header is False:
        return first, False
    best = first
    if _held(rows[first], wanted) < len(set(wanted)):
        best = max(range(len(rows)), key=lambda at: (_held(rows[at], wanted), at == first))
    cells = [cell.strip() for cell in rows[best] if cell.strip() and cell.strip() not in MISSING_MARKS]
    return best, bool(header) or not all(map(_NUMERAL.fullmatch, cells))


def check_last_row(first_cells: list[str | None]) -> None:
    totals = [bool(cell and _TOTAL.fullmatch(cell)) for cell in first_cells]
    if sum(totals) == 1 and totals[-1]:
        raise InputError(f"its last row, {first_cells[-1]!r}, seems to hold totals. Delete that row")


class Workbook:
    """One sheet of a workbook: the one asked for, or the first that holds most of the wanted names."""

    def __init__(self, path: Path, wanted: Collection[str], header: bool | None, sheet: Any) -> None:
        import pandas as pd

        with pd.ExcelFile(path, engine="calamine") as book:

            def rows_of(name: str, count: int | None = None) -> list[list[Any]]:
                return (
                    pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=count)
                    .to_numpy()
                    .tolist()
                )

            def fit(name: str) -> int:
                return max((_held(list(map(str, row)), wanted) for row in rows_of(name, TOP_ROWS)), default=-1)

            sheets = book.sheet_names
            is_chosen = sheet is None and len(sheets) > 1
            name = max(sheets, key=fit) if is_chosen else _sheet_name(0 if sheet is None else sheet, sheets)
            values = rows_of(name)
        self.convention = convention_of((cell for row in values for cell in row if isinstance(cell, str)), ",")
        rows = [row for row in (list(map(_as_text, row)) for row in values) if "".join(row).strip()]
        self.notes: tuple[str, ...] = (f"Read the sheet {name!r}, one of {len(sheets)}.",) * is_chosen
        first, has_names = find_header(rows[:TOP_ROWS], wanted, header)
        self.names = [cleaned(cell) if has_names else str(at) for at, cell in enumerate(rows[first])]
        self.rows = rows[first + has_names :]
        if self.rows:
            check_last_row([next(filter(None, row)) for row in self.rows[-TOP_ROWS:]])

    def batches(self, positions: list[int]) -> Iterator[Callable[[], list[Any]]]:
        yield lambda: [pa.array([row[at] or None for row in self.rows], pa.string()) for at in positions]


def _as_text(cell: Any) -> str:
    """A workbook's cell. A true number with three decimals gains a fourth, so that it cannot pass for thousands."""
    text = str(cell)
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." else text


def _sheet_name(sheet: Any, names: list[str]) -> str:
    """A sheet by its name, or by its position from 0."""
    if sheet in names:
        return sheet
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise unknown("sheet", sheet, names)
