"""A first look at DATA, from which each task can tell whether the data is meant for it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vit.data.tables.options import LabelKind, TableOptions

if TYPE_CHECKING:
    import pandas as pd

NOT_TABLES = (".json", ".xml", ".yaml", ".yml")  # A task may read annotations from such a file.


def may_be_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in NOT_TABLES


@dataclass(frozen=True)
class Glance:
    path: Path
    table: TableOptions

    def evidence_of(self, kind: LabelKind) -> str | None:
        """What shows that the data is a table with labels of this kind, if it is."""
        found, reason = self._labels
        if found == "unclear":
            raise ValueError(f"{self.path}: {reason}. Give --task regress or --task classify")
        return reason if found == kind else None

    @cached_property
    def cells(self) -> "pd.DataFrame | None":
        """The table, if the data is one. It is read once for all tasks."""
        if not may_be_table(self.path):
            return None
        from vit.data.tables.image_table import read_cells  # pandas is slow to import.

        return read_cells(self.path, self.table)

    @cached_property
    def _labels(self) -> tuple[str | None, str]:
        if not may_be_table(self.path) or self.table.are_classes:
            return None, ""
        from vit.data.tables.image_table import kind_of_labels  # pandas is slow to import.

        return kind_of_labels(self.path, self.table, self.cells)
