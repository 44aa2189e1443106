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
    table: pd.DataFrame
    images: list[Item]  # one for each row

    def fields(self, names: Sequence[str], numbers: Sequence[str]) -> Cells:
        """The columns that a model was trained with, of which it takes `numbers` as numbers."""
        try:
            found = [columns.named(self.table, name) for name in names]
            return read_fields(self.table[found].set_axis(names, axis=1), numbers, as_typed=True)
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from error


def read_listing(path: Path, options: TableOptions) -> Listing:
    table = sheets.read_table(path)
    try:
        cells = table[columns.image_column(table, options.image_column)]
        find = Finder(path, options)
        images: list[Item] = [
            str(find(cell)) if cell else NoImage(f"{path}, row {row}", "it names no image")
            for row, cell in cells.items()
        ]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return Listing(path, table, images)
