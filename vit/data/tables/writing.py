"""Tables that are safe to open in a spreadsheet: no text is run as a formula, and none is changed needlessly."""

import csv
import math
import os
import re
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from vit.files import MAKER, replacing
from vit.text import plain

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".xlsx")

# Excel's limits: for a sheet, and for a cell.
MOST_ROWS = 1_048_576
MOST_COLUMNS = 16_384
MOST_LETTERS = 32_767

# Control characters other than tabs and line breaks, and the bytes of a file name that is not Unicode.
UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# These begin as a formula does, but there is nothing in them to run: -1.5, -1,5, -2e-3, -4%, and a lone sign.
SIGNED_NUMBER = re.compile(r" *[+\-＋－]([\d.,．]+([eE][+-]?\d+)? ?%?)? *")
# A spreadsheet that expects another separator overlooks the quotes, and may begin a cell in the middle of ours.
INNER_FORMULA = re.compile(r'(?<=[,;\t\r\n])(?=[ "]*(=|[+\-@][^\n]{0,200}[(|!]))')
# Excel takes _x0041_ for the letter A, as in tile_x0041_y0007.png. This finds the place after the first _.
INSIDE_ESCAPE = re.compile(r"(?<=_)(?=x[0-9A-Fa-f]{4}_)")
# The first line of our CSV files: the mark of UTF-8, and then every heading in quotes.
QUOTED_HEADER = re.compile(r'\ufeff(?:"[^"]*")+(?:(?P<separator>[,;])(?:"[^"]*")+)+\r?\n')

AddRow = Callable[[Sequence[Any]], None]


class Style(NamedTuple):
    """Of a CSV file."""

    separator: str
    decimal: str


COMMAS = Style(separator=",", decimal=".")


class Formatted(NamedTuple):
    """A number or a date from a workbook, with the format that shows it there, such as 000 or dd.mm.yyyy."""

    value: Any
    number_format: str


def write_table(path: Path, frame: "pd.DataFrame") -> None:
    """As .csv or .xlsx, without the index. An earlier file is replaced only once the new one is complete."""
    check_suffix(path)
    cells = frame.astype(object).where(frame.notna(), None)
    with replacing(path) as draft, table_writer(draft, path.suffix, list(frame.columns)) as add_row:
        for row in cells.itertuples(index=False, name=None):
            add_row(row)


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"cannot write {path}: the name must end in {' or '.join(SUFFIXES)}")


@contextmanager
def table_writer(file: Path, suffix: str, header: Sequence[Any], style: Style = COMMAS) -> Iterator[AddRow]:
    """Yields a function that adds a row, in which None is a blank. No row stays in memory.

    The file is a valid table afterwards, even if the work in between has failed.
    """
    is_workbook = suffix.lower() == ".xlsx"
    with _workbook_writer(file, header) if is_workbook else _csv_writer(file, header, style) as add_row:
        yield add_row


def header_as_written(path: Path) -> list[str]:
    """The headings of a table that `table_writer` wrote. It has none if another program has saved it.

    A spreadsheet leaves out the quotes that a CSV file does not need, and puts its user's name into a workbook.
    """
    if path.suffix.lower() == ".xlsx":
        return _workbook_header(path)
    with path.open(encoding="utf-8", errors="replace", newline="") as stream:
        line = QUOTED_HEADER.match(stream.read(2**20))
    if not line:
        return []
    return next(csv.reader([line[0].removeprefix("\ufeff")], delimiter=line["separator"]))


def _workbook_header(path: Path) -> list[str]:
    from openpyxl import load_workbook  # It is slow to import.

    try:
        with closing(load_workbook(path, read_only=True)) as workbook:
            if workbook.properties.lastModifiedBy != MAKER:
                return []
            return [str(heading or "") for heading in next(workbook.worksheets[0].values)]
    except Exception:  # zipfile and openpyxl report damage with many types of exception.
        return []


def _writable(text: str) -> str:
    return UNWRITABLE.sub(lambda match: plain(match[0]), text)


@contextmanager
def _csv_writer(file: Path, header: Sequence[Any], style: Style) -> Iterator[AddRow]:
    # Without the mark that utf-8-sig puts first, Excel would show ü as Ã¼.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(
            stream, delimiter=style.separator, quoting=csv.QUOTE_STRINGS, lineterminator=os.linesep
        )

        def add_row(row: Sequence[Any]) -> None:
            writer.writerow([_csv_cell(value, style) for value in row])

        add_row(header)
        yield add_row


def _csv_cell(value: Any, style: Style) -> Any:
    if isinstance(value, Formatted):
        value = _without_format(value)
    if isinstance(value, float) and style.decimal != ".":
        return str(value).replace(".", style.decimal)
    return _csv_text(value) if isinstance(value, str) else value


def _without_format(cell: Formatted) -> Any:
    """A date has no time of day unless it had one, and the format 000 still gives 007."""
    value, number_format = cell
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    if isinstance(value, int) and re.fullmatch("00+", number_format):
        return str(value).zfill(len(number_format))
    return value


def _csv_text(text: str) -> str:
    """A CSV file cannot say that a cell is text, so an apostrophe goes before whatever would be run."""
    text = INNER_FORMULA.sub("'", _writable(text))
    if FORMULA.match(text) and not SIGNED_NUMBER.fullmatch(text):
        return f"'{text}"
    return text


@contextmanager
def _workbook_writer(file: Path, header: Sequence[Any]) -> Iterator[AddRow]:
    """When a sheet is full, the rows go on in another, under the same header."""
    from openpyxl import Workbook  # It is slow to import.
    from openpyxl.utils import get_column_letter

    if len(header) > MOST_COLUMNS:
        raise ValueError(f"a sheet holds {MOST_COLUMNS:,} columns, not {len(header):,}: write a .csv instead")
    workbook = Workbook(write_only=True)
    workbook.properties.lastModifiedBy = MAKER
    rows_added = count()

    def add_sheet() -> None:
        sheet = workbook.create_sheet(f"Sheet{len(workbook.worksheets) + 1}")
        sheet.freeze_panes = "A2"
        for column, name in enumerate(header, start=1):
            sheet.column_dimensions[get_column_letter(column)].width = min(40, max(18, len(str(name)) + 2))
        append(header)

    def append(row: Sequence[Any]) -> None:
        sheet = workbook.worksheets[-1]
        cells = [_workbook_cell(sheet, value) for value in row]
        with _uninterrupted():
            sheet.append(cells)

    def add_row(row: Sequence[Any]) -> None:
        place = next(rows_added)
        if place and place % (MOST_ROWS - 1) == 0:
            add_sheet()
        append(row)

    add_sheet()
    try:
        yield add_row
    finally:
        with _uninterrupted():
            workbook.save(file)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until the end of this, since half a row would make the whole workbook unreadable."""
    if threading.current_thread() is not threading.main_thread():  # No other thread is interrupted.
        yield
        return
    pressed = []
    earlier = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
    if pressed:
        signal.raise_signal(signal.SIGINT)


def _workbook_cell(sheet: Any, value: Any) -> Any:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.rich_text import CellRichText

    if isinstance(value, Formatted):
        cell = WriteOnlyCell(sheet, value.value)
        cell.number_format = value.number_format
        return cell
    if isinstance(value, float) and not math.isfinite(value):
        value = str(value)
    if not isinstance(value, str):
        return value
    if not value:
        return None

    text = _writable(value)
    if len(text) > MOST_LETTERS:
        warnings.warn(f"a cell is cut to the {MOST_LETTERS:,} letters that Excel holds", stacklevel=1)
        text = text[:MOST_LETTERS]
    pieces = INSIDE_ESCAPE.split(text)
    cell = WriteOnlyCell(sheet, text if len(pieces) == 1 else CellRichText(pieces))
    cell.data_type = "s"  # Otherwise =1+1 would be stored as a formula, and #N/A as an error.
    return cell
