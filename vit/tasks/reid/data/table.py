"""The photos in a table: each row has an image and an individual, and perhaps a camera and a split."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from vit.data.dataset import DataError
from vit.data.tables import columns, sheets
from vit.data.tables.fields import is_blank_text
from vit.data.tables.finder import Finder
from vit.data.tables.image_table import checked_splits, labelled_rows, reading, require_some_image
from vit.data.tables.options import TableNeeds, TableOptions
from vit.tasks.reid.data.names import role_named
from vit.tasks.reid.data.sighting import Photo
from vit.text import first_few

# These are matched with headings in lower case, without spaces and punctuation.
NUMBERED = "(id|no|nr|number|name)"
IDENTITY = re.compile(f"(identity|individual){NUMBERED}?")
KIND_OF_INDIVIDUAL = re.compile(
    f"(animal|pet|dog|cat|cow|horse|whale|turtle|vehicle|car|object|item|product|instance|person|subject){NUMBERED}"
    "|[pv]id"
)
LABEL = re.compile("|".join(map(sheets.simple, columns.LABEL_NAMES)))
# The likeliest come first. Beside dog_id, a label may be the breed and an id the row's number.
IDENTITY_HEADINGS = [IDENTITY, KIND_OF_INDIVIDUAL, LABEL, re.compile("id|name")]
CAMERA = re.compile(f"cam(era)?(trap)?{NUMBERED}?")


class Headings(NamedTuple):
    image: str
    identity: str
    camera: str | None
    split: str | None


def read_table(
    path: Path, options: TableOptions, only_scored: bool, note: Callable[[str], None]
) -> list[Photo]:
    needs = TableNeeds(only_scored=only_scored)
    with reading(path, options) as table:
        headings = find_headings(table, options, needs)
        roles = columns.Roles(headings.image, headings.identity, None, headings.split, (headings.identity,))
        table = labelled_rows(table, roles, needs, note)
        _refuse_rounded(table[headings.identity])
        find = Finder(path, options)
        images = [find(cell) for cell in table[headings.image]]
    require_some_image(path, images, options)
    if not only_scored:
        note(_describe(table, headings))

    blank = pd.Series("", table.index)
    cameras = table[headings.camera] if headings.camera else blank
    cameras = cameras.mask(cameras.map(is_blank_text), "")
    parts = _read_parts(path, table[headings.split]) if headings.split else blank
    photos = [Photo(*row) for row in zip(images, table[headings.identity], cameras, parts)]

    problems = [
        f"{path.name}, row {row}: {f'no such file: {image}' if cell else 'no path'}"
        for (row, cell), image in zip(table[headings.image].items(), images)
        if not image.is_file()
    ]
    if problems:
        summary = f"{path} has {len(problems)} bad rows and {len(photos) - len(problems)} good ones"
        raise DataError(summary, problems)
    return photos


def find_headings(table: pd.DataFrame, options: TableOptions, needs: TableNeeds) -> Headings:
    image = columns.image_column(table, options.image_column)
    others = [column for column in table.columns if column != image]
    identity = columns.named(table, options.label_column) if options.label_column else _identity(others)
    others = [column for column in others if column != identity]

    cameras = _matching(others, CAMERA)
    if len(cameras) > 1:
        raise ValueError(f"{cameras[0]!r} and {cameras[1]!r} may both name the camera: rename one of them")
    others = [column for column in others if column not in cameras]
    splits = columns.split_columns(table[others].apply(_as_test), options, needs, has_labels=True)

    unused = [column for column in others if column not in splits]
    if identity is None and len(unused) != 1:
        raise _which_identity(list(table.columns))
    identity = identity or unused[0]
    group = options.group_column
    if group and group.lower() != "none" and columns.named(table, group) != identity:
        raise ValueError(
            f"the groups here are the individuals, which the column {identity!r} names: leave out "
            "--group-column, or name another column of individuals with --label-column"
        )
    return Headings(image, identity, next(iter(cameras), None), next(iter(splits), None))


def evidence_in_table(table: pd.DataFrame, options: TableOptions) -> str | None:
    """Individuals alone show nothing, since they may be a classifier's classes or groups."""
    try:
        headings = find_headings(table, options, TableNeeds())
    except ValueError:
        return None  # Whoever reads the table says what is wrong.
    if headings.split and (
        columns.named_like_split(headings.split) or sheets.simple(headings.split) == "set"
    ):
        roles = set(map(role_named, table[headings.split].unique()))
        if {"query", "gallery"} <= roles:
            return f"the column {headings.split} marks queries and a gallery"
    has_nothing_else = set(table.columns) <= set(headings) and not options.label_column
    if has_nothing_else and headings.camera and _matching([headings.identity], IDENTITY):
        return f"the table has the columns {headings.identity} and {headings.camera}, and no other labels"
    return None


def _matching(headings: list[str], pattern: re.Pattern[str]) -> list[str]:
    return [heading for heading in headings if pattern.fullmatch(sheets.simple(heading))]


def _identity(headings: list[str]) -> str | None:
    for pattern in IDENTITY_HEADINGS:
        found = _matching(headings, pattern)
        if len(found) > 1:
            raise _which_identity(found)
        if found:
            return found[0]
    return None


def _which_identity(headings: list[str]) -> ValueError:
    return ValueError(
        f"say which column names the individuals with --label-column: it has {', '.join(headings)}"
    )


def _as_test(cells: pd.Series) -> pd.Series:
    """Queries and gallery together are the test split, which is a word that every table may use."""
    may_be_roles = cells[cells.str.contains("quer|probe|gallery", case=False)].unique()
    return cells.mask(cells.isin(list(filter(role_named, may_be_roles))), "test")


def _read_parts(path: Path, cells: pd.Series) -> list[str]:
    roles = {cell: role_named(cell) for cell in cells.unique()}
    splits = checked_splits(path, _as_test(cells), "train, val, test, query or gallery")
    return [roles[cell] or split for cell, split in zip(cells, splits)]


def _refuse_rounded(individuals: pd.Series) -> None:
    """A spreadsheet saves a microchip's 15 digits as 9.85E+14, which makes one individual of many."""
    rounded = individuals[individuals.str.fullmatch(r"\d([.,]\d+)?[eE]\+\d\d")]
    if len(rounded):
        raise ValueError(
            f"in row {rounded.index[0]}, {individuals.name} is {rounded.iloc[0]}: a spreadsheet has rounded "
            "the number. Format the column as text, and enter the numbers again"
        )


def _describe(table: pd.DataFrame, headings: Headings) -> str:
    said = f"The column {headings.identity} gives the individuals"
    if headings.camera:
        said += f", {headings.camera} the cameras"
    if headings.split:
        said += f", {headings.split} the splits"
    unused = [column for column in table.columns if column not in headings]
    return f"{said}. Not used: {first_few(unused)}." if unused else f"{said}."
