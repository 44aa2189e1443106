"""A table that has a column for each class, and marks one of them in each row."""

import pandas as pd

from vit.data.tables import sheets
from vit.data.tables.fields import missing_labels
from vit.data.tables.label_kinds import yes_or_no


def marked_classes(table: pd.DataFrame) -> pd.Series | None:
    """The name of each row's marked column, or "" if the row is not labelled. `table` has only the label columns.

    It is None if a row has several marks or says that no label applies, or if some answer is not known.
    """
    flags = table.apply(lambda cells: sheets.per_value(cells, yes_or_no))
    is_marked = flags == 1
    if (flags == 0).any(axis=None):
        says_no = flags == 0
        is_unlabelled = table.apply(missing_labels).all(axis=1)
    else:
        says_no = table == ""
        is_unlabelled = (table.apply(missing_labels) & ~says_no).all(axis=1)
    has_one_class = (is_marked.sum(axis=1) == 1) & (is_marked | says_no).all(axis=1)
    if not (has_one_class | is_unlabelled).all() or not has_one_class.any():
        return None
    return is_marked.idxmax(axis=1).where(has_one_class, "")
