"""A table with a path and a label in each row, and perhaps a split and a patient."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from vit.data import tables
from vit.data.dataset import SPLIT_NAMES, DataError, Split, Splits
from vit.data.images import SUFFIXES

PATH_NAMES = ("path", "file", "filename", "filepath", "image", "image path")
LABEL_NAMES = ("label", "labels", "class", "class name", "category", "target")
SPLIT_COLUMN_NAMES = ("split", "subset", "partition")
GROUP_NAMES = [f"{who}{suffix}" for who in ("patient", "subject", "person") for suffix in (" id", "")] + [
    "group id"
]


def read_image_table(path: Path, label_column: str | None = None) -> Splits:
    """Paths are relative to the table's folder. Every bad row is reported, not only the first."""
    if path.suffix.lower() not in tables.SUFFIXES:
        raise ValueError(
            f"{path} is not a folder or a table ({', '.join(tables.SUFFIXES)}). Unpack it first?"
        )
    table = tables.read_table(path)
    paths, labels, split_names, groups = _columns(table, path, label_column)

    problems = []
    rows: dict[Path, tuple[str, str, str]] = {}
    split_of_group: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for number, name, label, split, group in zip(table.index, paths, labels, split_names, groups):
        image = path.parent / name.replace("\\", "/")  # Windows writes backslashes
        label = " ".join(label.split())  # pasted text brings other kinds of space
        label, group = (
            re.sub(r"^(\d+)[.,]0+$", r"\1", x) for x in (label, group)
        )  # spreadsheets write 3 as 3.0
        entry = (label, SPLIT_NAMES.get(split.lower(), ""), group.casefold() or str(image.resolve()))
        if not name or not image.is_file():
            problem = f"no such file: {image}" if name else "no path"
        elif not label:
            problem = "no label"
        elif not entry[1]:
            problem = f"the split is {split!r}, not train, val or test"
        elif spellings.setdefault(label.casefold(), label) != label:
            problem = f"{label!r} and {spellings[label.casefold()]!r} differ only in case: make them equal or distinct"
        elif rows.setdefault(image.resolve(), entry) != entry:
            problem = f"{name} is listed earlier with another label or split"
        elif split_of_group.setdefault(entry[2], entry[1]) != entry[1]:
            problem = f"{group} is in two splits, which would inflate the scores"
        else:
            continue
        problems.append(f"{path.name}, row {number}: {problem}")
    if problems or not rows:
        raise DataError(f"{path} has {len(problems)} bad rows and {len(rows)} good ones", problems)

    splits = {}
    for split in dict.fromkeys(split for _, split, _ in rows.values()):
        # Sorted, so that the order of the rows does not decide which images are set aside.
        members = sorted(
            (str(image), label, group) for image, (label, own, group) in rows.items() if own == split
        )
        splits[split] = Split(*np.array(members, dtype=object).T)
    return splits


def _columns(table: pd.DataFrame, path: Path, label_column: str | None) -> tuple[list[str], ...]:
    def is_image(text: str) -> bool:
        return Path(text).suffix.lower() in SUFFIXES

    if any(map(is_image, table.columns)):
        raise ValueError(f"{path} has no header: add a first row such as path,label")
    listing = f"its columns are {', '.join(table.columns)}"

    with_images = [column for column in table.columns if any(map(is_image, table[column].head(100)))]
    paths = with_images if len(with_images) == 1 else tables.find_column(table, PATH_NAMES)
    if len(paths) != 1:
        raise ValueError(f"{path} needs one column of image files, named path: {listing}")

    labels = tables.find_column(table, [label_column] if label_column else LABEL_NAMES)
    groups = [
        column for name in GROUP_NAMES for column in tables.find_column(table, [name]) if column not in labels
    ]
    splits = tables.find_column(table, SPLIT_COLUMN_NAMES) or [
        column
        for column in table.columns
        if column not in labels and table[column].str.lower().isin(SPLIT_NAMES).all()
    ]
    if not labels and not label_column:
        labels = [column for column in table.columns if column not in paths + splits + groups]
    if len(labels) != 1:
        raise ValueError(f"{path}: say which column holds the labels with --label-column: {listing}")

    def cells(columns: list[str], default: str = "") -> list[str]:
        return list(table[columns[0]]) if columns else [default] * len(table)

    return cells(paths), cells(labels), cells(splits, "train"), cells(groups)
