"""DATA -> splits. An image's label is its individual, and queries and gallery together are the test split."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from vit.data.dataset import DataError, Split, Splits, natural_order
from vit.data.names import group_key, tidy, usual_spellings, value_key
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.tasks.reid.data.folders import read_folder
from vit.tasks.reid.data.names import camera_in_name, spelling_key
from vit.tasks.reid.data.sighting import NOBODY, Photo, Role, Sighting
from vit.text import counted, first_few

Note = Callable[[str], None]

# Such a name stands for many individuals, or for none. -1 is Market-1501's junk.
NO_INDIVIDUAL = re.compile(r"-1|junk|unknown|unidentified|unlabell?ed|new[ _](individual|whale)")
# Market-1501's individual 0000 is no one: its photos are there to be wrong matches.
DISTRACTOR = "0000"
MARKETS_DISTRACTOR = re.compile(r"0000_c\ds\d_\d{6}_\d\d")


def open_individuals(data: PathLike, table: TableOptions, note: Note, only_scored: bool = False) -> Splits:
    """No image file is opened yet. Data that is `only_scored` need not be enough to learn from."""
    photos = _read(data, table, only_scored, note)
    photos = _without_junk(photos, note)
    photos = _with_gallery(photos, data, note)
    photos = _with_distractors(photos, note)
    if not photos:
        raise ValueError(f"{data} has no images of individuals")
    photos = _with_one_spelling(photos, note)
    photos = _with_honest_validation(photos, (lambda text: None) if only_scored else note)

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


def _without_junk(photos: list[Photo], note: Note) -> list[Photo]:
    counts = Counter(photo.individual for photo in photos)
    junk = [name for name in counts if NO_INDIVIDUAL.fullmatch(value_key(name))]
    if junk:
        images = counted(sum(counts[name] for name in junk), "images")
        note(f"Left out for showing no one individual ({first_few(junk)}): {images}.")
    return [photo for photo in photos if photo.individual not in junk]


def _with_gallery(photos: list[Photo], data: PathLike, note: Note) -> list[Photo]:
    """Beside queries, a test split is their gallery. Without queries, a gallery is a test split."""
    parts = {photo.part for photo in photos}
    if {"test", "gallery"} <= parts:
        raise ValueError(f"{data} has both a gallery and a test split: merge them, or leave one out")
    if "query" in parts:
        if not parts & {"test", "gallery"}:
            raise ValueError(
                f"{data} has queries, but no gallery in which to search for them: add one, "
                "or call the queries test, and each is searched for among the others"
            )
        return _moved(photos, "test", "gallery")
    if "gallery" in parts:
        note("There is a gallery and no query, so each of its images is searched for among the others.")
    return _moved(photos, "gallery", "test")


def _moved(photos: list[Photo], old: str, new: str) -> list[Photo]:
    return [photo._replace(part=new) if photo.part == old else photo for photo in photos]


def _with_distractors(photos: list[Photo], note: Note) -> list[Photo]:
    """Other data has a real individual 0. It is spelt otherwise, or is learned or searched for."""
    zeros = [photo for photo in photos if photo.individual == DISTRACTOR]
    others = [photo for photo in photos if photo.individual != DISTRACTOR]
    if not zeros or any(group_key(name) == "0" for name in {photo.individual for photo in others}):
        return photos
    if all(photo.part == "gallery" for photo in zeros):
        note(f"{DISTRACTOR} marks distractors, which match no query: {counted(len(zeros), 'images')}.")
        return others + [photo._replace(individual=NOBODY) for photo in zeros]
    if all(photo.part in ("test", "") and MARKETS_DISTRACTOR.match(photo.path.name) for photo in zeros):
        note(f"Left out as Market-1501's distractors ({DISTRACTOR}): {counted(len(zeros), 'images')}.")
        return others
    return photos


def _with_one_spelling(photos: list[Photo], note: Note) -> list[Photo]:
    """007 and 7 are one individual, as Rex and rex are. So it is with cameras."""
    individuals = usual_spellings((photo.individual for photo in photos), spelling_key)
    cameras = usual_spellings((photo.camera for photo in photos), spelling_key)
    if changes := [f"{name!r} as {usual!r}" for name, usual in sorted(individuals.items()) if name != usual]:
        note(f"Read as the same individual: {first_few(changes)}.")
    return [
        photo._replace(individual=tidy(individuals[photo.individual]), camera=tidy(cameras[photo.camera]))
        for photo in photos
    ]


def _with_honest_validation(photos: list[Photo], note: Note) -> list[Photo]:
    """A validation split must show how well new individuals are told apart. If it cannot, it is learned from."""
    learned = {photo.individual for photo in photos if photo.part == "train"}
    counts = Counter(photo.individual for photo in photos if photo.part == "validation")
    if not learned or not counts:
        return photos
    if shared := learned & counts.keys():
        cause = f"the two share individuals ({len(shared):,} of its {len(counts):,})"
    elif sum(count > 1 for count in counts.values()) < 2:
        cause = "fewer than two of its individuals have a second image to find"
    else:
        return photos
    note(f"The validation split joins train, since {cause}. Validation needs new individuals to search for.")
    return _moved(photos, "validation", "train")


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
