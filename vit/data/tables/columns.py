"""Which of a table's columns is what: the image, the label, the patient and the split."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pandas as pd

from vit.data.dataset import SPLIT_NAMES
from vit.data.names import (
    group_key,
    hint_at_splits,
    split_named,
    splits_named,
    usual_spellings,
    value_key,
    words_of,
)
from vit.data.tables import identifiers, sheets
from vit.data.tables.fields import any_number, missing_labels
from vit.data.tables.one_hot import marked_classes
from vit.data.tables.options import TableNeeds, TableOptions
from vit.data.tables.targets import bands
from vit.text import first_few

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
NO_SPLIT_BESIDE = ("control", "invalid")  # Beside these, "test" and "valid" mean something else.
HELD_OUT_WORD = re.compile(r"\w*test|val|query|gallery|unseen|hold|held")
FLAGS = {"1": True, "yes": True, "y": True, "x": True, "0": False, "no": False, "n": False, "": False}


class Roles(NamedTuple):
    image: str
    label: str
    group: str | None
    split: str | None
    labels: tuple[str, ...]  # `label`, and any further label columns


def named(table: pd.DataFrame, name: str) -> str:
    if not (found := sheets.find_column(table, [name])):
        raise ValueError(f"there is no column {name!r}: the columns are {', '.join(table.columns)}")
    if name not in found and len(found) > 1:
        raise ValueError(f"{name!r} could be the column {found[0]!r} or {found[1]!r}")
    return name if name in found else found[0]


def _to_paste(column: str) -> str:
    """For a shell. A header's line break could not be pasted, and `named` finds it with a space as well."""
    return shlex.quote(" ".join(column.split()))


def _require_header(table: pd.DataFrame) -> None:
    if any(map(sheets.names_image, table.columns)):
        raise ValueError("it has no header: add a first row such as path,label")


def image_column(table: pd.DataFrame, name: str | None) -> str:
    _require_header(table)
    if name:
        return named(table, name)
    with_images = [
        column for column in table.columns if any(map(sheets.names_image, table[column].head(100)))
    ]
    found = with_images if len(with_images) == 1 else sheets.find_column(table, PATH_NAMES)
    if len(found) != 1:
        raise ValueError(
            f"say which column names the images with --image-column: it has {', '.join(table.columns)}"
        )
    return found[0]


class _Questions(list[str]):
    """What the user must still say about a table. It is asked in one message, so that one more run will do."""

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except ValueError as question:
            self.append(str(question))

    def ask(self) -> None:
        if len(self) > 1:
            raise ValueError(" ".join(f"({number}) {question}." for number, question in enumerate(self, 1)))
        if self:
            raise ValueError(self[0])


def find_roles(table: pd.DataFrame, options: TableOptions, needs: TableNeeds) -> Roles:
    _require_header(table)
    questions = _Questions()
    image = ""  # A role is empty for as long as its column is in question.
    with questions.collect():
        image = image_column(table, options.image_column)
    needs_labels = needs.labels != "none"
    asked = _asked_for_labels(table, options, needs)
    labels = asked or sheets.find_column(table, LABEL_NAMES)
    others = [column for column in table.columns if column != image and column not in labels]
    group = _group(table[others], options, needs)
    others = [column for column in others if column != group]
    splits = []
    with questions.collect():
        if options.version_1 and not options.split_column:
            splits = _splits_in_version_1(table, others)
        else:
            splits = split_columns(table[others], options, needs, has_labels=bool(labels) or not needs_labels)
    if needs_labels and not labels:
        labels = [column for column in others if column not in splits]
    if needs_labels and len(labels) != 1 and not asked:
        questions.append(
            f"say which column holds the labels with --label-column: it has {', '.join(table.columns)}. "
            "Several labels or measurements go with commas between them"
        )
        labels = []

    roles = Roles(image, labels[0] if labels else "", group, splits[0] if splits else None, tuple(labels))
    if not (_says_how_to_group(table, options) or options.resumed or options.version_1):
        # What a trained model takes as features was judged when it was trained.
        judged = sheets.find_column(table, options.feature_columns or ()) if needs.only_scored else []
        with questions.collect():
            unjudged = table.drop(columns=[name for name in judged if name not in roles])
            _refuse_unnamed_groups(_with_coarse_labels(unjudged, roles, needs), roles)
    questions.ask()
    return roles


def with_class_column(
    table: pd.DataFrame, options: TableOptions, note: Callable[[str], None]
) -> pd.DataFrame:
    """If --label-column names a column for each class, one column of the classes' names takes their place.

    Its heading is the option's text, so the option goes on naming it.
    """
    names = _asked_for_labels(table, options, TableNeeds())
    if len(names) < 2 or (classes := marked_classes(table[names])) is None:
        return table
    note(f"Each row marks one of the columns {first_few(names)}, which is taken as its class.")
    return table.drop(columns=names).assign(**{str(options.label_column): classes})


def _asked_for_labels(table: pd.DataFrame, options: TableOptions, needs: TableNeeds) -> list[str]:
    """The columns in --label-column, or else those that are named like a trained model's outputs."""
    text = options.label_column
    if text:
        names = [text] if sheets.find_column(table, [text]) else text.strip(",").split(",")
        return list(dict.fromkeys(named(table, name.strip()) for name in names))
    if needs.labels != "classes" and all(sheets.find_column(table, [name]) for name in needs.classes):
        return [named(table, name) for name in needs.classes]
    return []


def _says_how_to_group(table: pd.DataFrame, options: TableOptions) -> bool:
    """A table that is scored may lack the run's group column, and is then judged afresh."""
    name = options.group_column
    return bool(name and (name.lower() == "none" or sheets.find_column(table, [name])))


def _group(table: pd.DataFrame, options: TableOptions, needs: TableNeeds) -> str | None:
    name = options.group_column
    if name and name.lower() == "none":
        return None
    if name and (not needs.only_scored or sheets.find_column(table, [name])):
        return named(table, name)

    people = [column for column in table.columns if identifiers.named_like_person(column)]
    if not options.version_1:
        people = [column for column in people if len(identifiers.filled(table[column]))]
        people.sort(key=lambda column: not identifiers.repeats(table[column]))
    return people[0] if people else None


def _with_coarse_labels(table: pd.DataFrame, roles: Roles, needs: TableNeeds) -> pd.DataFrame:
    """Groups are found by their labels. If each animal had a weight of its own, its id would pass for a class's."""
    if needs.labels == "classes" or not roles.label:
        return table
    cells = table[roles.label]
    if needs.labels == "measurements":
        return table.assign(**{roles.label: bands(sheets.per_value(cells, any_number).astype(float))})
    return table.assign(**{roles.label: cells.replace("", "no label")})


def _refuse_unnamed_groups(table: pd.DataFrame, roles: Roles) -> None:
    if roles.group and identifiers.repeats(table[roles.group]):
        return
    # A row that is listed twice, or has no label, shows nothing about groups.
    if roles.image:
        table = table.drop_duplicates(roles.image)
    if roles.label:
        table = table[~missing_labels(table[roles.label])]
    labels = table[roles.label] if roles.label else pd.Series("unknown", table.index)
    others = [column for column in table.columns if column not in (*roles, *roles.labels)]
    suspects = [
        column for column in others if identifiers.looks_like_group(_padded_alike(table[column]), labels)
    ]
    if suspects:
        column = max(suspects, key=identifiers.named_like_identifier)
        raise ValueError(
            f"the column {column!r} looks like a group, such as a patient, and one that is on both sides of "
            f"a split inflates the scores. Give --group-column {_to_paste(column)}, "
            "or --group-column none if the rows are independent and it is only a sub-type or a measurement"
        )


def _padded_alike(cells: pd.Series) -> pd.Series:
    """With one spelling for 00100 and 100, so that they count as a repeat."""
    return cells.map(usual_spellings(cells, group_key)) if cells.str.match(r"0\d").any() else cells


def split_columns(
    table: pd.DataFrame, options: TableOptions, needs: TableNeeds, has_labels: bool
) -> list[str]:
    """The split column, if there is one. A column that may be one is never passed over."""
    name = options.split_column
    if name and name.lower() == "none":
        return []
    if name and (not needs.only_scored or sheets.find_column(table, [name])):
        return [named(table, name)]

    may_be_labels = not has_labels and len(table.columns) == 1
    found = [column for column in table.columns if _holds_splits(table[column], may_be_labels)]
    found.sort(key=lambda column: not named_like_split(column))
    flags = [column for column in table.columns if _flagged_split(table[column]) and not may_be_labels]
    if len(found) > 1 or (flags and not found):
        suspects = found or flags
        raise ValueError(
            f"{' or '.join(map(repr, suspects))} may say which rows are held out. "
            f"Give --split-column {_to_paste(suspects[0])}, or --split-column none"
        )
    return found


def named_like_split(name: str) -> bool:
    """Such as subset, data_split or train_or_test."""
    words = words_of(name)
    splits = {split_named(word) for word in words} - {None}
    return sheets.simple(name) in SPLIT_COLUMN_NAMES or "split" in words or len(splits) > 1


def _holds_splits(cells: pd.Series, may_be_labels: bool) -> bool:
    values = identifiers.filled(cells)
    if not 0 < values.nunique() <= identifiers.FEW_VALUES:
        return sheets.simple(cells.name) in SPLIT_COLUMN_NAMES
    split_of = splits_named(cells.unique())
    share = cells.isin(list(split_of)).sum() / len(values)
    if may_be_labels:  # The classes may be "train" and "bus".
        return share == 1
    if named_like_split(cells.name) or len(set(split_of.values())) > 1 or hint_at_splits(cells.unique()):
        return True
    if values.isin(NO_SPLIT_BESIDE).any():
        return False
    if {"tr", "te"} <= set(values):
        return True
    if share == 0 or share >= 0.5:
        return share > 0
    # A few trains among cars and buses are no training split. Beside one, something is held out.
    if {value_key(cell) for cell in split_of} == {"train"} and values.nunique() == 3:
        return any(HELD_OUT_WORD.fullmatch(word) for cell in cells.unique() for word in words_of(cell))
    return values.nunique() <= 3


def _flagged_split(cells: pd.Series) -> str | None:
    """The split that a column of yes and no, such as is_valid, stands for."""
    split = split_named(" ".join(word for word in words_of(cells.name) if word not in ("is", "in", "for")))
    return split if split and all(value_key(cell) in FLAGS for cell in cells.unique()) else None


def read_splits(cells: pd.Series) -> pd.Series:
    """Each row's split, or "" if its cell names none."""
    if flagged := _flagged_split(cells):
        other = "test" if flagged == "train" else "train"
        return cells.map(lambda cell: flagged if FLAGS[value_key(cell)] else other)
    split_of = splits_named(cells.unique())
    return cells.map(lambda cell: split_of.get(cell, ""))


def _splits_in_version_1(table: pd.DataFrame, others: list[str]) -> list[str]:
    by_values = [column for column in others if table[column].str.lower().isin(SPLIT_NAMES).all()]
    return sheets.find_column(table, SPLIT_COLUMN_NAMES) or by_values
