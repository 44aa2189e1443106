"""Which of a table's columns is what: the image, the label, the patient, the split, and the features."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from vit.data import tables
from vit.data.dataset import SPLIT_NAMES
from vit.data.fields import is_blank_text, looks_numeric
from vit.data.images import SUFFIXES
from vit.data.table_options import TableOptions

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

NUMBERED = "(id|no|nr|num|number|code|name|key)"
PERSON = re.compile(rf"(patient|subject|person|participant|donor){NUMBERED}?|groupid")
IDENTIFIER = re.compile(
    rf"(case|lesion|study|visit|sample|record|image|img|photo|file|slide|scan|row){NUMBERED}"
    r"|index|row|name|mrn|ssn|uuid|fold|unnamed:\d+"
)
MOST_CATEGORIES = 200


class Roles(NamedTuple):
    image: str
    label: str
    group: str | None
    split: str | None


def named(table: pd.DataFrame, name: str) -> str:
    if not (found := tables.find_column(table, [name])):
        raise ValueError(f"there is no column {name!r}: the columns are {', '.join(table.columns)}")
    return name if name in found else found[0]


def image_column(table: pd.DataFrame, name: str | None) -> str:
    def is_image(text: str) -> bool:
        return Path(text).suffix.lower() in SUFFIXES

    if any(map(is_image, table.columns)):
        raise ValueError("it has no header: add a first row such as path,label")
    if name:
        return named(table, name)
    with_images = [column for column in table.columns if any(map(is_image, table[column].head(100)))]
    found = with_images if len(with_images) == 1 else tables.find_column(table, PATH_NAMES)
    if len(found) != 1:
        raise ValueError(
            f"say which column names the images with --image-column: it has {', '.join(table.columns)}"
        )
    return found[0]


def find_roles(table: pd.DataFrame, options: TableOptions) -> Roles:
    image = image_column(table, options.image_column)
    labels = (
        [named(table, options.label_column)]
        if options.label_column
        else tables.find_column(table, LABEL_NAMES)
    )
    others = [column for column in table.columns if column != image and column not in labels]
    splits = tables.find_column(table, SPLIT_COLUMN_NAMES) or [
        column for column in others if table[column].str.lower().isin(SPLIT_NAMES).all()
    ]
    group = _group(table[others], options)
    labels = labels or [column for column in others if column != group and column not in splits]
    if len(labels) != 1:
        raise ValueError(
            f"say which column holds the labels with --label-column: it has {', '.join(table.columns)}"
        )
    return Roles(image, labels[0], group, splits[0] if splits else None)


def _group(table: pd.DataFrame, options: TableOptions) -> str | None:
    if options.group_column:
        skip = options.purpose == "evaluate" and not tables.find_column(table, [options.group_column])
        return None if skip or options.group_column.lower() == "none" else named(table, options.group_column)
    people = [column for column in table.columns if PERSON.fullmatch(tables.simple(column))]
    if options.purpose != "crossval":
        return people[0] if people else None

    def repeats_a_code(cells: pd.Series) -> bool:
        cells = cells[cells != ""]
        is_code = _named_like_identifier(cells.name) or tables.simple(cells.name) == "group"
        is_code |= _too_varied(cells) and cells.str.fullmatch(r"[^\W\d][\w -]*\d+").all()
        return is_code and cells.duplicated().any()

    if suspects := people or [column for column in table.columns if repeats_a_code(table[column])]:
        raise ValueError(
            f"the column {suspects[0]!r} looks like a group, such as a patient, and one that is in two folds inflates "
            f"the scores. Give --group-column {suspects[0]}, or --group-column none if the rows are independent"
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
    return sorted(chosen, key=tables.simple)  # so that the order of the columns changes nothing


def _named_like_identifier(name: str) -> bool:
    words: Sequence[str] = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    simple = tables.simple(name)
    return bool(
        {"id", "uid"} & {word.lower() for word in words}
        or PERSON.fullmatch(simple)
        or IDENTIFIER.fullmatch(simple)
    )


def _too_varied(cells: pd.Series) -> bool:
    return cells.nunique() > min(MOST_CATEGORIES, max(12, len(cells) / 5))


def _identifies(cells: pd.Series, groups: pd.Series | None) -> bool:
    """Whether the values only tell rows or patients apart: a counter, a name, a date or a comment."""
    if cells.str.fullmatch(r"\d{1,15}").all():
        return (
            len(cells) >= 50
            and cells.is_unique
            and cells.astype(int).max() - cells.astype(int).min() < 1.5 * len(cells)
        )
    filled = cells[~cells.map(is_blank_text).astype(bool)].str.casefold()
    if filled.empty or filled.map(looks_numeric).mean() >= 0.5:
        return False
    one_for_each = (
        groups is not None and cells.nunique() == groups.nunique() == len(set(zip(cells, groups))) > 5
    )
    return one_for_each or _too_varied(filled)
