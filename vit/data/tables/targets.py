"""A table's label columns as numbers to learn: a column for each label or each measurement.

A label is 1 where it applies and 0 where it does not. NaN means that the table does not say.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from vit.data.dataset import natural_order
from vit.data.names import known_spellings, label_key, tidy, usual_spellings
from vit.data.tables import sheets
from vit.data.tables.fields import missing_labels, read_fields
from vit.data.tables.label_kinds import OTHER_SEPARATORS, combines_words, labels_in, separators_in, yes_or_no
from vit.data.tables.options import TableNeeds

UNKNOWN = {"unk", "unknown"}  # beside the usual spellings of a blank
LARGEST = 1e30  # A model computes in fp32, which ends at 3e38.
MOST_BANDS = 5

Note = Callable[[str], None]


def read_targets(table: pd.DataFrame, needs: TableNeeds, note: Note) -> pd.DataFrame:
    """`table` has only the label columns. For a trained model, the result has that model's columns."""
    if needs.labels == "measurements":
        return _under_names(_measurements(table), needs.classes)
    if len(table.columns) > 1 or _is_one_flag(table.iloc[:, 0], needs.classes):
        return _under_names(_flags(table, needs, note), needs.classes)
    return _lists(table.iloc[:, 0], needs.classes, note)


def strata(targets: pd.DataFrame, needs: TableNeeds) -> pd.Series:
    """A name for each row's kind, so that validation can get its share of every kind.

    That is the row's rarest label, or the band in which its first measurement lies.
    """
    if needs.labels == "measurements":
        return bands(targets.iloc[:, 0])
    applies = targets == 1
    rarest_first = applies[applies.sum().sort_values(kind="stable").index]
    return rarest_first.idxmax(axis=1).where(applies.any(axis=1), "no label")


def bands(numbers: pd.Series) -> pd.Series:
    """Each number's band. The bands hold equally many, and blanks have one of their own."""
    count = min(MOST_BANDS, max(1, len(numbers) // 20))
    return numbers.rank(pct=True).fillna(0).map(lambda rank: f"band {math.ceil(rank * count)}")


def _is_unknown(cells: pd.Series) -> pd.Series:
    return missing_labels(cells) | cells.str.casefold().isin(UNKNOWN)


def _measurements(table: pd.DataFrame) -> pd.DataFrame:
    known = table.mask(table.apply(_is_unknown), "")
    known.attrs = table.attrs  # The separator tells how decimals are written.
    numbers = pd.DataFrame(read_fields(known, numbers=list(table.columns)), index=table.index)
    for name, column in numbers.items():
        if (too_large := column.abs() > LARGEST).any():
            row = too_large.idxmax()
            raise ValueError(f"row {row}: {table[name][row]!r} in the column {name} is too large to learn")
    return numbers


def _is_one_flag(cells: pd.Series, known: Sequence[str]) -> bool:
    """Whether a single column says yes or no to one label, and does not list labels."""
    answers = sheets.per_value(cells[~_is_unknown(cells)], yes_or_no)
    return len(known) <= 1 and bool(answers.notna().all())


def _flags(table: pd.DataFrame, needs: TableNeeds, note: Note) -> pd.DataFrame:
    flags = table.apply(_flag)
    is_empty = table == ""
    says_no = (flags == 0).any()
    if is_empty.any(axis=None) and not says_no.any():
        note("No cell says no, so an empty cell means that the label does not apply.")
        return flags.mask(is_empty, 0.0)

    unclear = is_empty.any() & ~says_no
    if unclear.any() and not needs.only_scored:
        raise ValueError(
            f"the column {unclear.idxmax()} never says no, though others do, so its empty cells are unclear. "
            "Write 0 for no, and NA for not known"
        )
    return flags


def _flag(cells: pd.Series) -> pd.Series:
    flags = sheets.per_value(cells, yes_or_no)
    # Beside other labels, a dash is as likely to mean no as to mean nothing.
    is_wrong = flags.isna() & (~_is_unknown(cells) | (cells == "-"))
    if is_wrong.any():
        row = is_wrong.idxmax()
        raise ValueError(
            f"row {row}: {cells[row]!r} in the column {cells.name} is not yes or no. "
            "Write 1 or 0, or NA for not known"
        )
    return flags


def _lists(cells: pd.Series, known: Sequence[str], note: Note) -> pd.DataFrame:
    is_unknown = _is_unknown(cells) & (cells != "") & ~cells.isin(known)
    lists = _split(cells[~is_unknown], known)
    found = [label for labels in lists for label in labels]
    spelling = known_spellings(found, known, label_key) if known else usual_spellings(found, label_key)
    names = list(known) or natural_order(spelling.values())
    place_of = {name: place for place, name in enumerate(names)}

    flags = np.zeros((len(lists), len(names)), dtype=np.float32)
    for place, (row, labels) in enumerate(lists.items()):
        for label in labels:
            if spelling[label] not in place_of:
                raise ValueError(f"row {row}: the label {label!r} is not one that the model is trained on")
            flags[place, place_of[spelling[label]]] = 1
    if not known and (empty := (cells == "").sum()):
        note(
            f"An empty cell means that no label applies, in {empty:,} of {len(cells):,} rows. "
            "For an image that is not labelled yet, write NA."
        )
    return pd.DataFrame(flags, index=lists.index, columns=names).reindex(cells.index)


def _split(cells: pd.Series, known: Sequence[str]) -> pd.Series:
    """Each cell's labels."""
    if not known and combines_words(cells.unique()):
        return cells.map(str.split)
    has_comma_in_a_name = any("," in name for name in known)
    separators = OTHER_SEPARATORS if has_comma_in_a_name else separators_in(cells.unique())
    parts = {cell: [tidy(part) for part in labels_in(cell, separators)] for cell in cells.unique()}
    known_keys = set(map(label_key, known))
    elsewhere = {label_key(label) for labels in [known, *parts.values()] for label in labels}

    def pieces(part: str) -> list[str]:
        """Someone may have typed "itch, grew" among semicolons."""
        split = labels_in(part, ",")
        if len(split) == 1 and known and label_key(part) not in known_keys:
            split = part.split()  # The model may have learned from lists with spaces.
        return split if part not in known and elsewhere.issuperset(map(label_key, split)) else [part]

    labels = {cell: [piece for part in found for piece in pieces(part)] for cell, found in parts.items()}
    return cells.map(labels.__getitem__)


def _under_names(targets: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The columns in the order of a trained model's outputs, under its names for them."""
    if not names:
        return targets
    found = [column for name in names for column in sheets.find_column(targets, [name])[:1]]
    if all(name in targets.columns for name in names):
        found = list(names)
    elif not found:  # A model's outputs may be called LABEL_0 and LABEL_1.
        found = list(targets.columns)
    if len(found) != len(names):
        raise ValueError(
            f"the model answers with {', '.join(names)}: name a column for each with --label-column"
        )
    return targets[found].set_axis(list(names), axis=1)
