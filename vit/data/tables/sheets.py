"""The one reader for tables, as people and spreadsheets really save them."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from vit.data.finding import SUFFIXES as IMAGE_SUFFIXES
from vit.data.names import splits_mentioned, splits_named
from vit.data.tables.options import SUFFIXES as SUFFIXES

SEPARATORS = ",;\t|"
# A quote opens a cell only at its start: in 5" it means inches.
QUOTED = re.compile(rf'(?<![^\n{SEPARATORS}]) *"(?:[^"]|"")*+"')


def read_table(path: Path, first_sheet_only: bool = False, is_listing: bool = False) -> pd.DataFrame:
    """Every cell as text without surrounding spaces, "" where it is blank. The index is the row number.

    Empty rows, empty columns and any title above the header are left out. `attrs` has the "separator".
    If the rows come from several sheets, the index names the sheet too, and `attrs` has the "sheets".
    """
    tables = read_sheets(path, first_sheet_only, is_listing)
    return next(iter(tables.values())) if len(tables) == 1 else _joined(path, tables)


def read_sheets(
    path: Path, first_sheet_only: bool = False, is_listing: bool = False
) -> dict[str, pd.DataFrame]:
    """As `read_table`, but each sheet apart. A text file is one sheet, whose name is "".

    A listing only names images for a trained model. So one column will do, even without a header. Its columns
    are to be written out again, so it keeps those without a heading, and `attrs` has their "positions" in the file.
    """
    if path.suffix.lower() != ".xlsx":
        cells, separator = _read_text(path)
        table = _below_header(cells, str(path), is_listing)
        table.attrs["separator"] = separator
        return {"": table}

    sheets = _read_workbook(path)
    if first_sheet_only:
        sheets = dict(islice(sheets.items(), 1))
    sheets = _sheets_with_rows(sheets) or dict(islice(sheets.items(), 1))
    return {
        name: _below_header(cells, f"{path}, sheet {name!r}" if len(sheets) > 1 else str(path), is_listing)
        for name, cells in sheets.items()
    }


def names_image(cell: str) -> bool:
    return Path(cell.strip()).suffix.lower() in IMAGE_SUFFIXES


def _read_workbook(path: Path) -> dict[str, pd.DataFrame]:
    with path.open("rb") as file:
        try:
            sheets = pd.read_excel(
                file, sheet_name=None, header=None, dtype=str, keep_default_na=False, engine="openpyxl"
            )
        except Exception as error:  # The zip, XML and workbook layers each report damage in their own way.
            raise ValueError(
                f"{path} is not an Excel workbook, or is damaged or has a password: "
                'save it again as .xlsx or as "CSV UTF-8"'
            ) from error
    if not sheets:
        raise ValueError(f"{path} has no sheet with cells")
    return {name: _with_errors_marked(cells, f"{path}, sheet {name!r}") for name, cells in sheets.items()}


def _with_errors_marked(cells: pd.DataFrame, source: str) -> pd.DataFrame:
    """pandas reads a failed formula as NaN. It becomes #N/A, since an empty cell may mean that no label applies.

    A row or a column of nothing else counts as empty, as when a formula was filled in beyond the data.
    """
    is_filled = (cells.fillna("") != "").to_numpy()
    among_data = is_filled.any(axis=1, keepdims=True) & is_filled.any(axis=0, keepdims=True)
    is_error = cells.isna().to_numpy() & among_data
    if is_error.any():
        row = is_error.any(axis=1).argmax() + 1
        warnings.warn(
            f"{source}: cells with an error count as not known: {is_error.sum():,}, starting in row {row}",
            stacklevel=2,
        )
    return cells.fillna("").mask(is_error, "#N/A")


def _sheets_with_rows(sheets: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Beside sheets that list image files, the others are notes, unless they repeat a header of those."""

    def first_rows(cells: pd.DataFrame) -> set[frozenset[str]]:
        rows = (frozenset(simple(cell) for cell in row if cell.strip()) for row in cells.head(20).to_numpy())
        return {row for row in rows if len(row) > 1}

    lists = [name for name, cells in sheets.items() if any(map(names_image, cells.head(100).to_numpy().flat))]
    if not lists:
        return {name: cells for name, cells in sheets.items() if len(cells) > 1 and first_rows(cells)}
    headers = set().union(*(first_rows(sheets[name]) for name in lists))
    repeats = [name for name, cells in sheets.items() if len(cells) > 1 and first_rows(cells) & headers]
    return {name: cells for name, cells in sheets.items() if name in lists or name in repeats}


def _joined(path: Path, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The sheets one below the other. Sheets that are named like splits give their rows a split column."""
    first_name, first = next(iter(tables.items()))
    spelling = {simple(column): column for column in first.columns}
    # "Blood test" beside "Urine test" is no split. "Main" beside "Temporal validation" may be one.
    hints_differ = len({frozenset(splits_mentioned(name)) for name in tables}) > 1
    are_splits = (hints_differ or bool(splits_named(tables))) and not find_column(first, ["split"])
    parts = []
    for name, table in tables.items():
        if sorted(map(simple, table.columns)) != sorted(spelling):
            raise ValueError(
                f"{path}: the sheets {first_name!r} and {name!r} have different columns. Which has the data? "
                "Save that sheet as a file of its own, or give all the same header"
            )
        part = table.set_axis([spelling[simple(column)] for column in table.columns], axis=1)
        part.index = [f"{row} of the sheet {name!r}" for row in table.index]
        parts.append(part.assign(split=name) if are_splits else part)
    joined = pd.concat(parts)
    joined.attrs["sheets"] = list(tables)
    return joined


def _below_header(cells: pd.DataFrame, source: str, is_listing: bool) -> pd.DataFrame:
    cells = cells.fillna("").map(str.strip)
    cells.index += 1
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    is_bare_list = cells.shape[1] == 1 and any(map(names_image, cells.iloc[:100, 0]))
    if is_bare_list and not is_listing:
        raise ValueError(
            f"{source} lists images and nothing else. Under a header such as path,label, give each its class "
            "in a second column, even if the classes have a sheet or a file each"
        )
    if is_bare_list and names_image(cells.iat[0, 0]):
        cells = pd.concat([pd.DataFrame([["path"]], columns=cells.columns), cells])
    if is_listing and len(cells) < 2:
        raise ValueError(f"{source} lists no images: it needs a header, and a row for each")
    if not is_listing and (len(cells) < 2 or cells.shape[1] < 2):
        raise ValueError(f"{source} is not a table with a header, rows and two or more columns")

    header_row = _header_row(cells, is_listing)
    names = cells.loc[header_row]
    rows = cells[cells.index > header_row]

    named = names[names != ""]
    if repeated := [name for name, count in Counter(named.str.casefold()).items() if count > 1]:
        raise ValueError(
            f"{source}: the column {repeated[0]!r} appears twice in the header, row {header_row}"
        )
    beyond = (rows.loc[:, rows.columns > named.index[-1]] != "").any(axis=1)
    if beyond.any():
        raise ValueError(
            f"{source}, row {beyond.idxmax()}: more cells than the header has. Is a comma unquoted?"
        )
    if not is_listing:
        return rows[named.index].set_axis(list(named), axis=1)

    # No heading of the user's begins with a space, so a name that does cannot clash with one.
    positions = {name or f" column {position + 1}": position for position, name in names.items()}
    table = rows.set_axis(list(positions), axis=1)
    table.attrs["positions"] = positions
    return table


def _header_row(cells: pd.DataFrame, is_listing: bool) -> int:
    """A title is a cell or two. The header is the first row that spans the table."""
    filled = cells != ""
    widths = filled.sum(axis=1)
    reach = filled.mul(np.arange(cells.shape[1])).max(axis=1)  # each row's last filled cell
    spans = (widths >= max(2, 0.6 * widths.median())) & (reach >= reach.quantile(0.5, "lower"))
    if not is_listing:
        return spans.idxmax()

    # A listing's header may be a single cell, which is then the row above the first image.
    top = cells.head(100)
    first_image = top.map(names_image).any(axis=1).to_numpy().argmax()
    if first_image and not spans.iloc[:first_image].any():
        return top.index[first_image - 1]
    return spans.idxmax()


def _read_text(path: Path) -> tuple[pd.DataFrame, str]:
    try:
        text = path.read_text(encoding="utf-8-sig").replace("\0", "")  # pandas would end a cell at a NUL.
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not UTF-8 text: save it as "CSV UTF-8" or as .xlsx') from error

    separator, width, usual_width = _layout(text)
    try:
        cells = pd.read_csv(
            io.BytesIO(text.encode()),  # A StringIO would take four bytes for each letter.
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if opened := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise _open_quote(path, int(opened[1]) + 1) from error
        raise ValueError(f"{path} cannot be read as a table: {str(error).strip()}") from error

    if '"' in text:
        for (row, _), cell in np.ndenumerate(cells.to_numpy()):
            if "\n" in cell and _swallows_rows(cell, text, separator, usual_width):
                raise _open_quote(path, row + 1)
    return cells, separator


def _layout(text: str) -> tuple[str, int, int]:
    """The separator, and how many cells the widest row and the usual row have.

    pandas would take these from the first line, which may be a title.
    """
    lines = QUOTED.sub("", text).split("\n")
    separator = max(SEPARATORS, key=lambda candidate: _regularity(lines, candidate))
    _, usual_width = _regularity(lines, separator)
    return separator, 1 + max(line.count(separator) for line in lines), usual_width


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many of the first lines this separator cuts into equally many cells, and into how many."""
    widths = Counter(1 + line.count(separator) for line in lines[:200] if separator in line)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _swallows_rows(cell: str, text: str, separator: str, width: int) -> bool:
    """A cell may span lines. But if they are whole rows, a stray quote may have closed one that was left open."""
    lines = [line.split(separator) for line in cell.split("\n")[1:]]
    whole_rows = [line for line in lines if len(line) >= max(2, width)]
    if not whole_rows:
        return False
    is_well_quoted = '"' + cell.replace('"', '""') + '"' in text
    return not is_well_quoted or any(_is_file_name(part) for line in whole_rows for part in line)


def _is_file_name(cell: str) -> bool:
    """A note may mention a file too, as in "see a.png"."""
    return names_image(cell) and " " not in cell.strip()


def _open_quote(path: Path, row: int) -> ValueError:
    return ValueError(f"{path}, row {row}: a quote is not closed, and swallows the rows below it")


def per_value(cells: pd.Series, function: Callable[[str], object]) -> pd.Series:
    """As `cells.map(function)`, but with one call for each different value."""
    which, texts = pd.factorize(cells)
    results = pd.Series([function(text) for text in texts.tolist()], name=cells.name)
    return results.take(which).set_axis(cells.index)


def simple(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize("NFC", name)).casefold() or name


def find_column(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """The columns with one of these names, whatever their letter case, spaces and punctuation."""
    wanted = set(map(simple, names))
    return [column for column in table.columns if simple(column) in wanted]
