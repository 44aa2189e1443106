"""The one reader for tables, as people and spreadsheets really save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from vit.files import replacing

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SEPARATORS = ",;\t|"


def read_table(path: Path) -> pd.DataFrame:
    """Every cell as text without surrounding spaces, "" where it is blank. The index is the row number.

    Empty rows, empty columns and any title above the header are left out. `attrs` has the "separator".
    """
    cells, separator = _read_cells(path)
    cells = cells.fillna("").map(str.strip)
    cells.index += 1
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if len(cells) < 2 or cells.shape[1] < 2:
        raise ValueError(f"{path} is not a table with a header, rows and two or more columns")

    # A title is a cell or two. The header is the first row that spans the table.
    widths = (cells != "").sum(axis=1)
    reach = (cells != "").mul(np.arange(cells.shape[1])).max(axis=1)  # each row's last filled cell
    header_row = (
        (widths >= max(2, 0.6 * widths.median())) & (reach >= reach.quantile(0.5, "lower"))
    ).idxmax()
    names = cells.loc[header_row]
    rows = cells[cells.index > header_row]

    named = names[names != ""]
    if repeated := [name for name, count in Counter(named.str.casefold()).items() if count > 1]:
        raise ValueError(f"{path}: the column {repeated[0]!r} appears twice in the header, row {header_row}")
    beyond = (rows.loc[:, rows.columns > named.index[-1]] != "").any(axis=1)
    if beyond.any():
        raise ValueError(
            f"{path}, row {beyond.idxmax()}: more cells than the header has. Is a comma unquoted?"
        )
    table = rows[named.index].set_axis(list(named), axis=1)
    table.attrs["separator"] = separator
    return table


def _read_cells(path: Path) -> tuple[pd.DataFrame, str | None]:
    try:
        if path.suffix.lower() == ".xlsx":
            return pd.read_excel(path, header=None, dtype=str, keep_default_na=False), None
        text = path.read_text(encoding="utf-8-sig")
        separator = max(SEPARATORS, key=lambda candidate: _regularity(text, candidate))
        rows = list(_rows(text, separator))
        for number, row in enumerate(rows, 1):  # A cell that holds what looks like a whole further row.
            if any(
                line.count(separator) >= max(1, len(row) - 1) for cell in row for line in cell.split("\n")[1:]
            ):
                raise ValueError(
                    f"{path}, row {number}: a quote is not closed, and swallows the rows below it"
                )
        return pd.DataFrame([dict(enumerate(row)) for row in rows], dtype=object), separator
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not UTF-8 text: save it as "CSV UTF-8" or as .xlsx') from error
    except (csv.Error, BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as a table: {error}") from error


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    # pandas takes a table's width from its first line, which may be a title.
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows this separator cuts into equally many cells, and into how many."""
    widths = Counter(len(row) for row in islice(_rows(text, separator), 200) if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def write_table(path: Path, table: pd.DataFrame) -> None:
    """As CSV in which text stays text: a spreadsheet would run a cell that starts with = or the like."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", cell) else cell

    with replacing(path) as draft:
        safe = table.map(as_text).rename(columns=as_text)
        safe.to_csv(draft, index=False, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8-sig")


def tidy(cell: str) -> str:
    """Pasted text brings other kinds of space and accent, and spreadsheets write 3 as 3.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFC", cell).split()))


def simple(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name


def find_column(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """The columns with one of these names, whatever their letter case, spaces and punctuation."""
    wanted = set(map(simple, names))
    return [column for column in table.columns if simple(column) in wanted]
