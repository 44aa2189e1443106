"""A table's own cells, on their way into the results. 007 stays 007, a number a number, and a date a date."""

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pandas as pd

from vit.data.tables.listing import Listing
from vit.data.tables.results import Kept
from vit.data.tables.writing import COMMAS, Formatted, Style

# Excel keeps 15 digits of a number, and shows 11.
PLAIN_NUMBER = re.compile(r"(?=.{1,11}$)(0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9]))")


def kept_columns(listings: list[Listing], for_workbook: bool) -> Kept:
    """The rows of all the tables, one below the other, under every column that any of them has."""
    names = list(dict.fromkeys(name for listing in listings for name in listing.table.columns))

    def rows() -> Iterator[list[Any]]:
        for listing in listings:
            own = _workbook_rows(listing) if listing.sheet else _text_rows(listing.table, for_workbook)
            for row in own:
                cells = dict(zip(listing.table.attrs["positions"], row))
                yield [cells.get(name) for name in names]

    # Only a column that had no heading has a name that begins with a space.
    header = ["" if name.startswith(" ") else name for name in names]
    return Kept(header, rows(), _style(listings[0].table))


def _style(table: pd.DataFrame) -> Style:
    """Whoever saves with semicolons has a spreadsheet that expects them, and most likely decimal commas too."""
    if table.attrs.get("separator") != ";":
        return COMMAS
    has_points = any(
        re.fullmatch(r"-?\d+\.(\d\d?|\d{4,})", cell) for cell in table.head(1000).to_numpy().flat
    )
    return Style(separator=";", decimal="." if has_points else ",")


def _text_rows(table: pd.DataFrame, for_workbook: bool) -> Iterator[tuple[Any, ...]]:
    """In a workbook a column becomes numbers, so that it sorts, if no cell of it would then read otherwise."""
    columns = []
    for name in table.columns:
        cells = table[name].tolist()
        is_numbers = for_workbook and all(_is_plain_number(cell, table) for cell in set(cells) - {""})
        columns.append(map(_number, cells) if is_numbers else cells)
    return zip(*columns)


def _is_plain_number(cell: str, table: pd.DataFrame) -> bool:
    """Between other separators than commas, 1.234 may be over a thousand."""
    return bool(PLAIN_NUMBER.fullmatch(cell)) and ("." not in cell or table.attrs["separator"] == ",")


def _number(cell: str) -> int | float | None:
    if not cell:
        return None
    return float(cell) if "." in cell else int(cell)


def _workbook_rows(listing: Listing) -> Iterator[list[Any]]:
    """The table holds only text, so the sheet is read again for its values. A formula gives its last result."""
    from openpyxl import load_workbook  # It is slow to import.

    positions = list(listing.table.attrs["positions"].values())
    wanted = listing.table.index
    with closing(load_workbook(listing.path, read_only=True, data_only=True)) as workbook:
        sheet = workbook[listing.sheet]
        sheet.reset_dimensions()  # Some programs store a wrong size.
        for number, cells in enumerate(sheet.iter_rows(max_col=max(positions) + 1), start=1):
            if number in wanted:
                yield [_value(cells[position]) for position in positions]


def _value(cell: Any) -> Any:
    if cell.value is None or isinstance(cell.value, str):
        return cell.value
    return Formatted(cell.value, cell.number_format)
