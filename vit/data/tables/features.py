"""Which columns a model may learn from."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from vit.data.names import value_key
from vit.data.tables import identifiers
from vit.data.tables.columns import Roles, named
from vit.data.tables.fields import is_blank_text, parse_number
from vit.data.tables.options import TableOptions
from vit.data.tables.sheets import per_value, simple

FEWEST_ROWS = 20  # Among fewer, a column may match the label by chance.
# A column gives the label if, on its own, it avoids this share of the errors of naming the largest class.
GIVES_THE_LABEL = 0.85


def find_features(
    table: pd.DataFrame, roles: Roles, options: TableOptions, note: Callable[[str], None]
) -> pd.DataFrame:
    """The feature columns, which may be none. Those that were asked for have the names that they were asked by."""
    excluded = {named(table, name) for name in options.exclude_columns or ()}
    if options.feature_columns is None:
        return table[_usable_columns(table, roles, excluded, options, note)]

    name_of: dict[str, str] = {}
    for name in options.feature_columns:
        column = named(table, name)
        if column in roles or identifiers.named_like_identifier(column):
            raise ValueError(f"{column!r} is the label or an identifier, so it cannot be a feature")
        if column not in excluded:
            name_of.setdefault(column, name)
    return table[list(name_of)].rename(columns=name_of)


def _usable_columns(
    table: pd.DataFrame, roles: Roles, excluded: set[str], options: TableOptions, note: Callable[[str], None]
) -> list[str]:
    """All that have no other role, are no identifier and do not give the label."""
    groups = table[roles.group] if roles.group else None
    chosen = [column for column in table.columns if column not in roles and column not in excluded]
    if left_out := [column for column in chosen if _is_identifier(table[column], groups, options)]:
        note(f"Left out as identifiers or free text: {', '.join(left_out)}.")
        chosen = [column for column in chosen if column not in left_out]
    if not options.version_1:
        chosen = _without_the_label(table[chosen], per_value(table[roles.label], value_key), groups, note)
    return sorted(chosen, key=simple)  # so that the order of the columns changes nothing


def _is_identifier(cells: pd.Series, groups: pd.Series | None, options: TableOptions) -> bool:
    if identifiers.named_like_identifier(cells.name) or identifiers.identifies(cells, groups):
        return True
    return not options.version_1 and identifiers.is_serial_number(cells)


def _without_the_label(
    table: pd.DataFrame, labels: pd.Series, groups: pd.Series | None, note: Callable[[str], None]
) -> list[str]:
    if len(table) < FEWEST_ROWS or labels.nunique() < 2:
        return list(table.columns)
    kept = []
    for column in table.columns:
        cells = per_value(table[column], lambda text: "" if is_blank_text(text) else value_key(text))
        if _gives_the_label(cells, labels, groups):
            note(
                f"Left out because it all but gives the label: {column}. "
                "If it is no identifier, and is known before the label is, name it in --feature-columns."
            )
            continue
        kept.append(column)
        if cells.nunique() > 1 and identifiers.decides(labels, cells):
            note(
                f"The column {column} follows from the label. "
                "If it was filled in afterwards, the scores are too high."
            )
    return kept


def _gives_the_label(cells: pd.Series, labels: pd.Series, groups: pd.Series | None) -> bool:
    rows = pd.DataFrame({"cell": cells, "label": labels})
    if groups is not None and groups.nunique() >= FEWEST_ROWS:
        # A patient's age gives the label of that patient's other photos, which is no evidence.
        rows = rows.assign(group=groups).drop_duplicates()
    errors_without = len(rows) - rows["label"].value_counts().max()

    numbers = per_value(rows["cell"], lambda text: parse_number(text.replace(",", "."), ".")).astype(float)
    is_measured = numbers.nunique() > max(identifiers.FEW_VALUES, labels.nunique())
    errors = _errors_of_ranges(numbers, rows["label"]) if is_measured else _errors_of_lookup(rows)
    return bool(errors <= (1 - GIVES_THE_LABEL) * errors_without)


def _errors_of_lookup(rows: pd.DataFrame) -> int:
    """Each value names its commonest label. A pair that is seen only once could not have been looked up."""
    commonest = rows.groupby(["cell", "label"]).size().groupby("cell").max()
    return len(rows) - int(commonest[commonest > 1].sum())


def _errors_of_ranges(numbers: pd.Series, labels: pd.Series) -> int:
    """The numbers are cut into one range for each class. Blanks count as lower than all of them."""
    from sklearn.tree import DecisionTreeClassifier  # It is slow to import.

    ranks = numbers.rank(method="dense").fillna(0).to_numpy()[:, None]
    classes, _ = pd.factorize(labels)
    tree = DecisionTreeClassifier(max_leaf_nodes=classes.max() + 1, min_samples_leaf=2, random_state=0)
    return int(np.sum(tree.fit(ranks, classes).predict(ranks) != classes))
