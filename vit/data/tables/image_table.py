"""A table with an image and a label in each row, and perhaps a split, a patient and features."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from vit.data.dataset import SPLIT_NAMES, Cells, DataError, Split, Splits
from vit.data.images import SUFFIXES, find_images
from vit.data.tables import columns, sheets
from vit.data.tables.fields import is_blank_text, read_fields
from vit.data.tables.options import TableNeeds, TableOptions


class Finder:
    """Finds a cell's image: by its path, or in a folder given with --images by its name alone."""

    def __init__(self, table: Path, options: TableOptions) -> None:
        self.searches = options.images is not None
        self.folder = table.parent if options.images is None else Path(options.images).expanduser()
        if not self.folder.is_dir():
            raise ValueError(f"{self.folder}: no such folder of images")

    @cached_property
    def by_stem(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in find_images(self.folder) if self.searches else []:
            found[path.stem.casefold()].append(path)
        return found

    def __call__(self, cell: str) -> Path:
        """The file, or the place where it is missing."""
        name = Path(cell.replace("\\", "/"))  # Windows writes backslashes
        if (self.folder / name).is_file() or len(name.parts) != 1:
            return self.folder / name
        found = self.by_stem.get((name.stem if name.suffix.lower() in SUFFIXES else name.name).casefold(), [])
        found = [path for path in found if path.name == name.name] or found
        if len(found) > 1:
            raise ValueError(f"{cell} could be {found[0]} or {found[1]}: give its path in the table")
        return found[0] if found else self.folder / name


@contextmanager
def _reading(path: Path) -> Iterator[pd.DataFrame]:
    if path.suffix.lower() not in sheets.SUFFIXES:
        raise ValueError(
            f"{path} is not a folder or a table ({', '.join(sheets.SUFFIXES)}). Unpack it first?"
        )
    table = sheets.read_table(path)
    try:
        yield table
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


class Row(NamedTuple):
    place: int  # in the table, from 0
    split: str
    group: str  # "" for none
    label: str
    features: tuple[str, ...]


def read_image_table(
    path: Path, options: TableOptions, needs: TableNeeds, note: Callable[[str], None]
) -> Splits:
    with _reading(path) as table:
        roles = columns.find_roles(table, options, needs)
        find = Finder(path, options)
        images = [find(cell) for cell in table[roles.image]]
        cells: Cells = {}
        if needs.features:
            names = columns.find_features(table, roles, options, note)
            features = table[names].set_axis(list(options.feature_columns or names), axis=1)
            cells = read_fields(features, needs.numbers)

    rows = _checked_rows(path, table, roles, images, cells, needs)
    splits = {}
    for name in dict.fromkeys(row.split for row in rows.values()):
        splits[name] = _as_split({file: row for file, row in rows.items() if row.split == name}, cells)
    return splits


def _checked_rows(
    path: Path, table: pd.DataFrame, roles: columns.Roles, images: list[Path], cells: Cells, needs: TableNeeds
) -> dict[str, Row]:
    """Each image's row. Every bad row is reported, not only the first."""
    labels = table[roles.label].map(sheets.tidy)
    groups = table[roles.group].map(sheets.tidy) if roles.group else pd.Series("", table.index)
    groups = groups.groupby(groups.str.casefold()).transform("min")  # one spelling for each
    split_names = table[roles.split] if roles.split else ["train"] * len(table)

    problems = []
    rows: dict[Path, Row] = {}
    split_of_group: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for place, (name, image, label, said, group) in enumerate(
        zip(table[roles.image], images, labels, split_names, groups)
    ):
        split = SPLIT_NAMES.get(said.lower(), "")
        if split == "validation" and not needs.validation:
            split = "train"
        if is_blank_text(group):
            group = ""
        row = Row(place, split, group, label, tuple(str(column[place]) for column in cells.values()))

        if not name or not image.is_file():
            problem = f"no such file: {image}" if name else "no path"
        elif not label or (needs.features and is_blank_text(label) and label != "-"):
            problem = "no label"
        elif not split:
            problem = f"the split is {said!r}, not train, val or test"
        elif roles.group and not group and needs.groups == "explicit":
            problem = f"no {roles.group}, so it cannot be kept with the rest of its group"
        elif spellings.setdefault(label.casefold(), label) != label:
            problem = f"{label!r} and {spellings[label.casefold()]!r} differ only in case: make them equal or distinct"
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


def _as_split(rows: dict[str, Row], cells: Cells) -> Split:
    files = sorted(rows)  # So the order of the rows does not decide which images are set aside.
    places = [rows[file].place for file in files]
    return Split(
        images=np.array(files, dtype=object),
        labels=np.array([rows[file].label for file in files], dtype=object),
        groups=np.array([rows[file].group or file for file in files], dtype=object),
        fields={name: column[places] for name, column in cells.items()},
    )


def read_new_rows(
    path: Path, options: TableOptions, names: Sequence[str], numbers: Sequence[str]
) -> tuple[list[str], Cells]:
    """For a trained model: each row's image, which may be missing, and its cells. No label is needed."""
    with _reading(path) as table:
        find = Finder(path, options)
        images = [str(find(cell)) for cell in table[columns.image_column(table, options.image_column)]]
        features = table[[columns.named(table, name) for name in names]].set_axis(names, axis=1)
        return images, read_fields(features, numbers)
