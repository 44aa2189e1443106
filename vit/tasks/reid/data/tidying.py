"""Each step takes the photos as the data lists them, puts one thing right, and says what it has done."""

import re
from collections import Counter
from collections.abc import Callable

from vit.data.names import group_key, tidy, usual_spellings, value_key
from vit.files import PathLike
from vit.tasks.reid.data.names import spelling_key
from vit.tasks.reid.data.sighting import NOBODY, Photo
from vit.text import counted, first_few

Note = Callable[[str], None]

# Such a name stands for many individuals, or for none. -1 is Market-1501's junk.
NO_INDIVIDUAL = re.compile(r"-1|junk|unknown|unidentified|unlabell?ed|new[ _](individual|whale)")
# Market-1501's individual 0000 is no one: its photos are there to be wrong matches.
DISTRACTOR = "0000"
MARKETS_DISTRACTOR = re.compile(r"0000_c\ds\d_\d{6}_\d\d")


def without_junk(photos: list[Photo], note: Note) -> list[Photo]:
    counts = Counter(photo.individual for photo in photos)
    junk = [name for name in counts if NO_INDIVIDUAL.fullmatch(value_key(name))]
    if junk:
        images = counted(sum(counts[name] for name in junk), "images")
        note(f"Left out for showing no one individual ({first_few(junk)}): {images}.")
    return [photo for photo in photos if photo.individual not in junk]


def with_gallery(photos: list[Photo], data: PathLike, note: Note) -> list[Photo]:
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


def with_distractors(photos: list[Photo], note: Note) -> list[Photo]:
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


def with_one_spelling(photos: list[Photo], note: Note) -> list[Photo]:
    """007 and 7 are one individual, as Rex and rex are. So it is with cameras."""
    individuals = usual_spellings((photo.individual for photo in photos), spelling_key)
    cameras = usual_spellings((photo.camera for photo in photos), spelling_key)
    if changes := [f"{name!r} as {usual!r}" for name, usual in sorted(individuals.items()) if name != usual]:
        note(f"Read as the same individual: {first_few(changes)}.")
    return [
        photo._replace(individual=tidy(individuals[photo.individual]), camera=tidy(cameras[photo.camera]))
        for photo in photos
    ]


def with_honest_validation(photos: list[Photo], note: Note) -> list[Photo]:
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
