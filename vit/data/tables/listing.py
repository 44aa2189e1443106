"""A table of images for a trained model. It needs no labels, and each of its rows gets an answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from vit.data.dataset import Cells
from vit.data.decoding import Item, NoImage
from vit.data.tables import columns, sheets
from vit.data.tables.fields import read_fields
from vit.data.tables.finder import Finder
from vit.data.tables.options import TableOptions


class Listing(NamedTuple):
    path: Path
    sheet: str  # "" if the file is no workbook
    table: pd.DataFrame
    images: list[Item]  # one for each row

    def fields(self, names: Sequence[str], numbers: Sequence[str]) -> Cells:
        """The columns that a model was trained with, of which it takes `numbers` as numbers."""
        try:
            found = [columns.named(self.table, name) for name in names]
            return read_fields(self.table[found].set_axis(names, axis=1), numbers, as_typed=True)
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from error


def read_listings(path: Path, options: TableOptions) -> list[Listing]:
    """One for a text file, and one for each sheet of a workbook that lists images."""
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder")
    find = Finder(path, options)
    listings = []
    tables = sheets.read_sheets(path, is_listing=True)
    for sheet, table in tables.items():
        source = f"{path}, sheet {sheet!r}" if len(tables) > 1 else str(path)
        try:
            cells = table[columns.image_column(table, options.image_column)]
            images: list[Item] = [
                str(find(cell)) if cell else NoImage(f"{source}, row {row}", "it names no image")
                for row, cell in cells.items()
            ]
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from error
        listings.append(Listing(path, sheet, table, images))
    return listings
