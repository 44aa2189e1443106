"""DATA -> splits. An image's label is its individual, and queries and gallery together are the test split."""

from collections import Counter
from pathlib import Path

import numpy as np

from vit.data.dataset import DataError, Split, Splits, natural_order
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.tasks.reid.data import tidying
from vit.tasks.reid.data.folders import read_folder
from vit.tasks.reid.data.names import camera_in_name
from vit.tasks.reid.data.sighting import NOBODY, Photo, Role, Sighting
from vit.tasks.reid.data.tidying import Note
from vit.text import counted, first_few


def open_individuals(data: PathLike, table: TableOptions, note: Note, only_scored: bool = False) -> Splits:
    """No image file is opened yet. Data that is `only_scored` need not be enough to learn from."""
    photos = _read(data, table, only_scored, note)
    photos = tidying.without_junk(photos, note)
    photos = tidying.with_gallery(photos, data, note)
    photos = tidying.with_distractors(photos, note)
    if not photos:
        raise ValueError(f"{data} has no images of individuals")
    photos = tidying.with_one_spelling(photos, note)
    photos = tidying.with_honest_validation(photos, (lambda text: None) if only_scored else note)

    # The rule that no group is both learned and scored then holds for individuals.
    are_groups = (table.group_column or "").lower() != "none"
    splits = _as_splits(photos, data, are_groups)
    if not only_scored and "train" in splits:
        _require_enough(splits["train"], data)
        if are_groups:
            _point_out_shared(splits, note)
    return splits


def _read(data: PathLike, table: TableOptions, only_scored: bool, note: Note) -> list[Photo]:
    path = Path(data).expanduser()
    if path.is_file():
        from vit.tasks.reid.data.table import read_table  # pandas is slow to import.

        photos = read_table(path, table, only_scored, note)
    elif not path.is_dir():
        raise ValueError(f"{data}: no such table or folder of data")
    elif table.images:
        raise ValueError(f"{data} is not a table, which --images needs")
    else:
        photos = read_folder(path, note)
    return [
        photo._replace(camera=photo.camera or camera_in_name(photo.path, photo.individual))
        for photo in photos
    ]


def _as_splits(photos: list[Photo], data: PathLike, are_groups: bool) -> Splits:
    rows: dict[str, list[tuple[Photo, Role]]] = {"train": [], "validation": [], "test": []}
    for photo, role in _each_once(photos, data):
        name = "test" if photo.part in ("query", "gallery") else photo.part or "train"
        rows[name].append((photo, role))
    return {name: _as_split(own, are_groups) for name, own in rows.items() if own}


def _each_once(photos: list[Photo], data: PathLike) -> list[tuple[Photo, Role]]:
    """In the order of their paths, so that a table's order decides nothing. A query may be in the gallery too."""
    listings: dict[Path, list[Photo]] = {}
    for photo in sorted(photos):
        listings.setdefault(photo.path.resolve(), []).append(photo)

    found: list[tuple[Photo, Role]] = []
    problems = []
    for listed in listings.values():
        path = listed[0].path
        parts = {photo.part for photo in listed}
        if len({(photo.individual, photo.camera) for photo in listed}) > 1:
            problems.append(f"{path}: listed with more than one individual or camera")
        elif len(parts) > 1 and parts != {"query", "gallery"}:
            problems.append(f"{path}: listed in both {' and '.join(sorted(parts))}")
        role: Role = "query" if parts == {"query"} else "gallery" if parts == {"gallery"} else "both"
        found.append((listed[0], role))
    if problems:
        raise DataError(f"{data} contradicts itself about {counted(len(problems), 'images')}", problems)
    return found


def _as_split(rows: list[tuple[Photo, Role]], are_groups: bool) -> Split:
    images = np.array([str(photo.path) for photo, _ in rows], dtype=object)
    labels = np.array([photo.individual for photo, _ in rows], dtype=object)
    # An image without a group has its file's name for one.
    groups = np.where(labels == NOBODY, images, labels) if are_groups else None
    sightings = np.array([Sighting(photo.camera, role) for photo, role in rows], dtype=object)
    return Split(images, labels, groups, annotations=sightings)


def _require_enough(train: Split, data: PathLike) -> None:
    counts = Counter(train.labels)
    if len(counts) < 2:
        raise ValueError(
            f"{data} has only the individual {train.labels[0]!r} to learn from, and training needs several"
        )
    if max(counts.values()) < 2:
        raise ValueError(
            f"each of the {len(counts):,} individuals in {data} ({first_few(train.classes(), 3)}) has a single "
            "training image, and it takes two to learn what stays the same"
        )


def _point_out_shared(splits: Splits, note: Note) -> None:
    if "test" not in splits:
        return
    tested = set(splits["test"].labels) - {NOBODY}
    met = {label for name, split in splits.items() if name != "test" for label in split.labels}
    if shared := natural_order(tested & met):
        note(
            f"{len(shared):,} of the {len(tested):,} test individuals ({first_few(shared, 3)}) are in another "
            "split too, and are not scored: the score is of new individuals. "
            "To score new photos of known ones as well, give --group-column none."
        )
