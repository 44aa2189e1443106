"""A table with an image and a label in each row, and perhaps a split, a patient and features."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from vit.data.dataset import Cells, DataError, Split, Splits
from vit.data.names import group_key, known_spellings, label_key, name_key, tidy, usual_spellings
from vit.data.tables import columns, sheets
from vit.data.tables.features import find_features
from vit.data.tables.fields import is_blank_text, missing_labels, read_fields
from vit.data.tables.finder import Finder
from vit.data.tables.label_kinds import Finding, find_kind
from vit.data.tables.options import TableNeeds, TableOptions
from vit.data.tables.targets import read_targets, strata
from vit.text import first_few


def read_cells(path: Path, options: TableOptions, is_listing: bool = False) -> pd.DataFrame:
    if path.suffix.lower() not in sheets.SUFFIXES:
        raise ValueError(
            f"{path} is not a folder or a table ({', '.join(sheets.SUFFIXES)}). Unpack it first?"
        )
    return sheets.read_table(path, first_sheet_only=bool(options.version_1), is_listing=is_listing)


@contextmanager
def reading(path: Path, options: TableOptions, cells: pd.DataFrame | None = None) -> Iterator[pd.DataFrame]:
    """The table, which is `cells` if it has been read already. Errors about it get its path."""
    table = read_cells(path, options) if cells is None else cells
    try:
        yield table
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


class Row(NamedTuple):
    place: int  # in the table, from 0
    split: str
    group: str  # "" for none
    label: str
    values: tuple[str, ...]  # its features and targets


def _say_nothing(text: str) -> None:
    pass


def kind_of_labels(path: Path, options: TableOptions, cells: pd.DataFrame | None = None) -> Finding:
    with reading(path, options, cells) as table:
        table = columns.with_class_column(table, options, _say_nothing)
        roles = columns.find_roles(table, options, TableNeeds())
        return find_kind(table[list(roles.labels)])


def read_image_table(
    path: Path, options: TableOptions, needs: TableNeeds, note: Callable[[str], None]
) -> Splits:
    with reading(path, options, read_cells(path, options, is_listing=needs.labels == "none")) as table:
        if joined := table.attrs.get("sheets"):
            note(f"The sheets {', '.join(map(repr, joined))} are read as one table.")
        if needs.labels == "classes":
            table = columns.with_class_column(table, options, _say_nothing if needs.only_scored else note)
        roles = columns.find_roles(table, options, needs)
        targets: Cells = {}
        if needs.labels == "classes":
            _require_classes(table[list(roles.labels)], options, needs)
            if not options.version_1:
                table = labelled_rows(table, roles, needs, note)
            labels = _read_labels(table[roles.label], options, needs)
        elif needs.labels == "none":
            labels = pd.Series("unlabelled", table.index)
        else:
            numbers = _known_targets(_label_cells(table, roles), needs, note)
            table = table.loc[numbers.index]
            labels = strata(numbers, needs)
            targets = {name: column.to_numpy() for name, column in numbers.items()}
        find = Finder(path, options)
        images = [find(cell) for cell in table[roles.image]]
        cells: Cells = {}
        if needs.features:
            features = find_features(table, roles, options, note)
            if features.columns.empty and not needs.may_lack_features:
                raise ValueError(
                    "it has no column to use as a feature. Name some with --feature-columns, "
                    "or for images alone use `vit train` without --fusion"
                )
            cells = read_fields(features, needs.numbers, as_typed=bool(options.version_1))

    require_some_image(path, images, options)
    rows = _checked_rows(path, table, roles, images, labels, {**cells, **targets}, options, needs)
    if not needs.only_scored:
        note(_describe_split(roles, rows))
    unused = [
        name for name in table.columns if name not in (roles.image, roles.label, roles.group, roles.split)
    ]
    if needs.could_use_features and unused:
        note(f"These columns are not used: {first_few(unused)}. To learn from them too, add --fusion concat.")
    splits = {}
    for name in dict.fromkeys(row.split for row in rows.values()):
        own_rows = {file: row for file, row in rows.items() if row.split == name}
        splits[name] = _as_split(own_rows, cells, targets)
    return splits


def require_some_image(path: Path, images: list[Path], options: TableOptions) -> None:
    """If every file is missing, the fault is the folder's, and a line for each row would bury that."""
    if len(images) > 1 and not any(image.is_file() for image in images):
        remedy = "Check --images" if options.images else "Give their folder with --images"
        raise ValueError(
            f"{path}: none of its {len(images):,} images is found, such as {images[0]}. {remedy}"
        )


def _require_classes(labels: pd.DataFrame, options: TableOptions, needs: TableNeeds) -> None:
    """Measurements and lists of labels are never taken for classes, unless the user or a trained model says so."""
    if len(labels.columns) > 1:
        raise ValueError(
            "this takes one column of classes, or a column for each class with one mark in every row. "
            "Other label columns are for the tasks multilabel and regress"
        )
    if options.are_classes or options.resumed or needs.only_scored:
        return
    kind, reason = find_kind(labels)
    if kind != "classes":
        task = "multilabel" if kind == "labels" else "regress"
        raise ValueError(
            f"{reason}. This takes one class for each image, and `vit train --task {task}` takes such a table. "
            "If they are classes, give them names such as class_17"
        )


def _label_cells(table: pd.DataFrame, roles: columns.Roles) -> pd.DataFrame:
    """An empty cell may mean that no label applies. But a split with nothing else is not labelled yet."""
    labels = table[list(roles.labels)]
    if roles.split:
        is_empty = (labels == "").all(axis=1)
        labels.loc[is_empty.groupby(columns.read_splits(table[roles.split])).transform("all")] = "NA"
    return labels


def _known_targets(labels: pd.DataFrame, needs: TableNeeds, note: Callable[[str], None]) -> pd.DataFrame:
    """The targets of the rows that have any."""
    targets = read_targets(labels, needs, note)
    is_missing = targets.isna().all(axis=1)
    _report_unlabelled(labels.iloc[:, 0], is_missing, note)
    targets = targets[~is_missing]
    if gaps := targets.isna().sum(axis=None):
        note(f"{gaps:,} cells of other rows are blank or not known. They count in no loss and no score.")
    return targets


def labelled_rows(
    table: pd.DataFrame, roles: columns.Roles, needs: TableNeeds, note: Callable[[str], None]
) -> pd.DataFrame:
    labels = table[roles.label]
    is_missing = missing_labels(labels, needs.classes)
    # NA is a class if the model has it, or if its images are in a folder of that name.
    known = set(needs.classes)
    for label, rows in table[is_missing & (labels != "")].groupby(roles.label):
        if all(PureWindowsPath(cell).parent.name == label for cell in rows[roles.image]):
            known.add(label)
    is_missing &= ~labels.isin(known)
    _report_unlabelled(labels, is_missing, note)
    return table[~is_missing]


def _report_unlabelled(labels: pd.Series, is_missing: pd.Series, note: Callable[[str], None]) -> None:
    if is_missing.all():
        raise ValueError(f"the column {labels.name!r} holds no labels")
    if is_missing.any():
        markers = ", ".join(sorted({label or "empty" for label in labels[is_missing]}))
        note(
            f"Left out for having no label ({markers}): {is_missing.sum():,} of {len(labels):,} rows, "
            f"starting with row {is_missing.idxmax()}."
        )


def _describe_split(roles: columns.Roles, rows: dict[str, Row]) -> str:
    given = f"The column {roles.split} gives the splits. " if roles.split else ""
    if not roles.group:
        return f"{given}The rows are not grouped by any column."
    count = len({row.group or file for file, row in rows.items()})
    return f"{given}The rows are grouped by {roles.group}, into {count:,} groups that are never parted."


def _read_labels(cells: pd.Series, options: TableOptions, needs: TableNeeds) -> pd.Series:
    """With one spelling for each class: the model's, or else the commonest."""
    labels = cells.map(tidy)
    if needs.classes:
        return labels.map(known_spellings(labels, needs.classes, label_key))
    return labels if options.version_1 else labels.map(usual_spellings(labels, label_key))


def _read_groups(cells: pd.Series, options: TableOptions) -> pd.Series:
    """With one spelling for each group, and "" for none."""
    groups = cells.map(tidy)
    groups = groups.map(usual_spellings(groups, name_key if options.version_1 else group_key))
    return groups.map(lambda group: "" if is_blank_text(group) else group)


def checked_splits(path: Path, cells: pd.Series, choices: str = "train, val or test") -> pd.Series:
    """Each row's split. A value that names none is reported once, however many rows have it."""
    splits = columns.read_splits(cells)
    unclear = cells[splits == ""]
    problems = [
        f"{path.name}, row {rows.index[0]}{f' and {len(rows) - 1:,} more' if len(rows) > 1 else ''}: "
        f"{cells.name} is {value!r}, not {choices}"
        for value, rows in unclear.groupby(unclear, sort=False)
    ]
    if problems:
        are_sheets = set(unclear) <= set(cells.attrs.get("sheets", ()))
        remedy = "Rename these sheets to" if are_sheets else "Replace these values with"
        raise DataError(
            f"{path} does not say clearly which rows are held out. {remedy} {choices}. "
            "If they are no splits, give --split-column none",
            problems,
        )
    return splits


def _checked_rows(
    path: Path,
    table: pd.DataFrame,
    roles: columns.Roles,
    images: list[Path],
    labels: pd.Series,
    cells: Cells,
    options: TableOptions,
    needs: TableNeeds,
) -> dict[str, Row]:
    """Each image's row. Every bad row is reported, not only the first."""
    groups = _read_groups(table[roles.group], options) if roles.group else [""] * len(table)
    splits = checked_splits(path, table[roles.split]) if roles.split else ["train"] * len(table)
    needs_group = roles.group and not needs.only_scored and not options.version_1

    problems = []
    rows: dict[Path, Row] = {}
    split_of_group: dict[str, str] = {}
    for place, (name, image, label, split, group) in enumerate(
        zip(table[roles.image], images, labels, splits, groups)
    ):
        if split == "validation" and not needs.validation:
            split = "train"
        row = Row(place, split, group, label, tuple(str(column[place]) for column in cells.values()))

        if not name or not image.is_file():
            problem = f"no such file: {image}" if name else "no path"
        elif not label:
            problem = "no label"
        elif needs_group and not group:
            problem = f"no {roles.group}, so it cannot be kept with the rest of its group"
        elif rows.setdefault(image.resolve(), row)._replace(place=place) != row:
            problem = f"{name} is listed earlier with another label or split, or other values"
        elif group and split_of_group.setdefault(group, split) != split:
            problem = f"{group} is in two splits, which would inflate the scores"
        else:
            continue
        problems.append(f"{path.name}, row {table.index[place]}: {problem}")
    if problems or not rows:
        raise DataError(f"{path} has {len(problems)} bad rows and {len(rows)} good ones", problems)
    return {str(image): row for image, row in rows.items()}


def _as_split(rows: dict[str, Row], cells: Cells, targets: Cells) -> Split:
    files = sorted(rows)  # So the order of the rows does not decide which images are set aside.
    places = [rows[file].place for file in files]
    return Split(
        images=np.array(files, dtype=object),
        labels=np.array([rows[file].label for file in files], dtype=object),
        groups=np.array([rows[file].group or file for file in files], dtype=object),
        fields={name: column[places] for name, column in cells.items()},
        targets={name: column[places] for name, column in targets.items()},
    )


def read_every_row(path: Path, options: TableOptions, note: Callable[[str], None]) -> pd.DataFrame:
    """For an audit: each labelled row's image, row number, split, group and label. A bad row is not refused."""
    needs = TableNeeds()
    with reading(path, options) as table:
        table = columns.with_class_column(table, options, note)
        roles = columns.find_roles(table, options, needs)
        _require_classes(table[list(roles.labels)], options, needs)
        table = labelled_rows(table, roles, needs, note)
        find = Finder(path, options)
        images = [str(find(cell)) if cell else "" for cell in table[roles.image]]
    if roles.group:
        note(f"The rows are grouped by {roles.group}.")
    rows = {
        "image": images,
        "row": table.index,
        "split": checked_splits(path, table[roles.split]) if roles.split else "train",
        "group": _read_groups(table[roles.group], options) if roles.group else "",
        "label": _read_labels(table[roles.label], options, needs),
    }
    return pd.DataFrame(rows, index=table.index).reset_index(drop=True)
