"""Which of a table's columns is what: the image, the label, the patient, the split, and the features."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from vit.data.dataset import SPLIT_NAMES
from vit.data.images import SUFFIXES
from vit.data.tables import sheets
from vit.data.tables.fields import is_blank_text, looks_numeric
from vit.data.tables.options import TableNeeds, TableOptions

PATH_NAMES = (
    "path",
    "file",
    "filename",
    "filepath",
    "image",
    "image path",
    "image id",
    "image name",
    "img id",
)
LABEL_NAMES = ("label", "labels", "class", "class name", "category", "target")
SPLIT_COLUMN_NAMES = ("split", "subset", "partition")

NUMBERED = "(id|no|nr|num|nbr|number|code|name|key)"
PERSON = re.compile(rf"(patient|subject|person|participant|donor|pat|pt){NUMBERED}?|groupid|pid")
IDENTIFIER = re.compile(
    rf"(case|lesion|study|visit|sample|record|image|img|photo|file|slide|scan|row){NUMBERED}"
    r"|index|row|name|case|lesion|mrn|ssn|uuid|fold|unnamed\d+"
)
MOST_CATEGORIES = 200


class Roles(NamedTuple):
    image: str
    label: str
    group: str | None
    split: str | None


def named(table: pd.DataFrame, name: str) -> str:
    if not (found := sheets.find_column(table, [name])):
        raise ValueError(f"there is no column {name!r}: the columns are {', '.join(table.columns)}")
    if name not in found and len(found) > 1:
        raise ValueError(f"{name!r} could be the column {found[0]!r} or {found[1]!r}")
    return name if name in found else found[0]


def image_column(table: pd.DataFrame, name: str | None) -> str:
    def is_image(text: str) -> bool:
        return Path(text).suffix.lower() in SUFFIXES

    if any(map(is_image, table.columns)):
        raise ValueError("it has no header: add a first row such as path,label")
    if name:
        return named(table, name)
    with_images = [column for column in table.columns if any(map(is_image, table[column].head(100)))]
    found = with_images if len(with_images) == 1 else sheets.find_column(table, PATH_NAMES)
    if len(found) != 1:
        raise ValueError(
            f"say which column names the images with --image-column: it has {', '.join(table.columns)}"
        )
    return found[0]


def find_roles(table: pd.DataFrame, options: TableOptions, needs: TableNeeds) -> Roles:
    image = image_column(table, options.image_column)
    labels = (
        [named(table, options.label_column)]
        if options.label_column
        else sheets.find_column(table, LABEL_NAMES)
    )
    others = [column for column in table.columns if column != image and column not in labels]
    splits = sheets.find_column(table, SPLIT_COLUMN_NAMES) or [
        column for column in others if table[column].str.lower().isin(SPLIT_NAMES).all()
    ]
    group = _group(table[others], options.group_column, needs)
    labels = labels or [column for column in others if column != group and column not in splits]
    if len(labels) != 1:
        raise ValueError(
            f"say which column holds the labels with --label-column: it has {', '.join(table.columns)}"
        )
    return Roles(image, labels[0], group, splits[0] if splits else None)


def _group(table: pd.DataFrame, name: str | None, needs: TableNeeds) -> str | None:
    if name and name.lower() == "none":
        return None
    if name and needs.groups == "optional" and not sheets.find_column(table, [name]):
        return None
    if name:
        return named(table, name)

    people = [column for column in table.columns if PERSON.fullmatch(sheets.simple(column))]
    if people and needs.groups != "explicit":
        return people[0]
    if needs.groups == "optional" or not needs.features:
        return None

    def repeats_a_code(cells: pd.Series) -> bool:
        cells = _filled(cells)
        is_named = _named_like_identifier(cells.name) or sheets.simple(cells.name) == "group"
        return (is_named or _are_codes(cells)) and cells.duplicated().any()

    if suspects := people or [column for column in table.columns if repeats_a_code(table[column])]:
        raise ValueError(
            f"the column {suspects[0]!r} looks like a group, such as a patient, and one that is on both sides of "
            f"a split inflates the scores. Give --group-column {suspects[0]}, "
            "or --group-column none if the rows are independent"
        )
    return None


def find_features(
    table: pd.DataFrame, roles: Roles, options: TableOptions, note: Callable[[str], None]
) -> list[str]:
    """The columns asked for, or else all that have no other role and are not identifiers."""
    if options.feature_columns is not None:
        chosen = [named(table, name) for name in options.feature_columns]
        if barred := [column for column in chosen if column in roles or _named_like_identifier(column)]:
            raise ValueError(f"{barred[0]!r} is the label or an identifier, so it cannot be a feature")
        return list(dict.fromkeys(chosen))

    others = [column for column in table.columns if column not in roles]
    groups = table[roles.group] if roles.group else None
    left_out = [
        column for column in others if _named_like_identifier(column) or _identifies(table[column], groups)
    ]
    if left_out:
        note(f"Left out as identifiers or free text: {', '.join(left_out)}.")
    if not (chosen := [column for column in others if column not in left_out]):
        raise ValueError("it has no column to use as a feature. For images alone, use `vit train`")
    for column in chosen:
        _check_for_label(table[column], table[roles.label], note)
    return sorted(chosen, key=sheets.simple)  # so that the order of the columns changes nothing


def _named_like_identifier(name: str) -> bool:
    words: Sequence[str] = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    simple = sheets.simple(name)
    return bool(
        {"id", "uid"} & {word.lower() for word in words}
        or PERSON.fullmatch(simple)
        or IDENTIFIER.fullmatch(simple)
    )


def _filled(cells: pd.Series) -> pd.Series:
    return cells[~cells.map(is_blank_text).astype(bool)].str.casefold()


def _are_codes(cells: pd.Series) -> bool:
    """Many values such as P07 or 12-AB3: letters and digits, with no more than one space."""
    is_code = cells.str.fullmatch(r"(?=.*\d)(?=.*[^\W\d_])[\w-]+( \d+)?") & ~cells.map(looks_numeric).astype(
        bool
    )
    return cells.nunique() > 12 and is_code.all()


def _decides(first: pd.Series, second: pd.Series) -> bool:
    """Whether each value of the first goes with only one of the second."""
    return len(set(zip(first, second))) == first.nunique()


def _identifies(cells: pd.Series, groups: pd.Series | None) -> bool:
    """Whether the values only tell rows or patients apart: a counter, a code, a name, a date or a comment."""
    filled = _filled(cells)
    if filled.str.fullmatch(r"\d+([.,]0+)?").all():
        return len(filled) >= 50 and filled.is_unique
    if filled.map(looks_numeric).mean() >= 0.5:
        return False
    one_for_each = (
        groups is not None and _decides(cells, groups) and _decides(groups, cells) and groups.nunique() > 5
    )
    return (
        one_for_each or _are_codes(filled) or filled.nunique() > min(MOST_CATEGORIES, max(12, len(cells) / 5))
    )


def _check_for_label(cells: pd.Series, labels: pd.Series, note: Callable[[str], None]) -> None:
    cells = cells.str.casefold()
    if len(cells) < 20 or cells.nunique() < 2 or not _decides(labels, cells):
        return
    if _decides(cells, labels):
        raise ValueError(
            f"the column {cells.name!r} is the label in other words, and would give a perfect, empty score: "
            "name the features with --feature-columns"
        )
    note(
        f"The column {cells.name} follows from the label. If it was filled in afterwards, the scores are too high."
    )
