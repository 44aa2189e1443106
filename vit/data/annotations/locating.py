"""From an image's name in a file of annotations to its file. The name is often from another computer."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from vit.data.annotations.documents import Document, Entry
from vit.data.finding import find_images
from vit.data.names import name_key, split_named, words_of

# Exports keep pictures of the annotations in such folders, under the same names as the images.
PICTURES_OF_LABELS = {
    "mask",
    "masks",
    "label",
    "labels",
    "annotation",
    "annotations",
    "panoptic",
    "visualization",
}


class Located(NamedTuple):
    document: Document
    entry: Entry
    files: list[Path]  # those that the entry may stand for
    split: str | None  # if the document's name or folder says so


class Listing:
    """The images at any depth in a folder, by each ending of their path: c.jpg, b/c.jpg and a/b/c.jpg."""

    def __init__(self, folder: Path) -> None:
        self.by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self.by_stem: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        self.images = list(find_images(folder))
        for image in self.images:
            self.by_stem[image.parent, name_key(image.stem)].append(image)
            for ending in endings(image.parts[len(folder.parts) :]):
                self.by_ending[ending].append(image)

    def best_matches(self, name: PurePosixPath) -> list[Path]:
        """Those that share the longest ending with the name. The exact spelling wins."""
        found = next((self.by_ending[each] for each in endings(name.parts) if each in self.by_ending), [])
        return [image for image in found if image.name == name.name] or found


def endings(parts: Sequence[str]) -> list[tuple[str, ...]]:
    """The longest comes first."""
    keys = tuple(map(name_key, parts))
    return [keys[start:] for start in range(len(keys))]


class Locator:
    """Each answer is a list of the files that a name may stand for. It should have exactly one."""

    def __init__(self, root: Path) -> None:
        self.root = root  # Nothing above it is searched.
        self.listing = cache(Listing)

    def folders_above(self, document: Path) -> list[Path]:
        """The nearest comes first."""
        return [folder for folder in document.parents if folder.is_relative_to(self.root)]

    def coco_images(self, document: Path, names: list[PurePosixPath], split: str | None) -> list[list[Path]]:
        """They are sought together: one that is missing from train/ must not be taken from valid/."""
        exact = [below(document.parent, name) for name in names]
        if all(exact):
            return exact
        subset = document.stem.partition("_")[2]
        for folder in self.folders_above(document):
            found = [each or self.listing(folder).best_matches(name) for each, name in zip(exact, names)]
            if not any(found):
                continue
            # instances_val2017.json goes with val2017/, and CVAT's instances_default.json with images/default/.
            found = narrowed(found, folder, lambda names: not PICTURES_OF_LABELS & words_in(names[-1:]))
            found = narrowed(
                found, folder, lambda names: split is not None and split in map(split_named, names)
            )
            found = narrowed(found, folder, lambda names: subset in names)
            # A name that spells out its folder is believed, whichever split that folder is named for.
            spelt_out = [below(folder, name) if len(name.parts) > 1 else [] for name in names]
            return [first or second or third for first, second, third in zip(exact, spelt_out, found)]
        return [at_full_path(name) for name in names]

    def labelme_image(self, document: Path, name: PurePosixPath) -> list[Path]:
        """People rename an image and its JSON file together, which leaves the name inside the file stale."""
        namesakes = self.listing(document.parent).by_stem.get((document.parent, name_key(document.stem)), [])
        beside = [image for image in namesakes if image.name == name.name]
        exact = below(document.parent, name)
        if beside or (exact and name.stem == document.stem):
            return beside or exact
        return namesakes or exact

    def moved_labelme_image(self, document: Path, name: PurePosixPath) -> list[Path]:
        """In the nearest folder that holds any images."""
        for folder in self.folders_above(document):
            listing = self.listing(folder)
            if listing.images:
                renamed = PurePosixPath(document.stem + name.suffix)
                return listing.best_matches(renamed) or listing.best_matches(name) or at_full_path(name)
        return at_full_path(name)


def below(folder: Path, name: PurePosixPath) -> list[Path]:
    return [] if name.is_absolute() else if_file(os.path.normpath(folder / name))


def at_full_path(name: PurePosixPath) -> list[Path]:
    """The last resort: after a data set is copied, this is the original. //server/ is never asked."""
    return if_file(str(name)) if name.root == "/" else []


def if_file(path: str) -> list[Path]:
    return [Path(path)] if os.path.isfile(path) else []  # noqa: PTH113 (it takes any text, however long)


def words_in(names: Sequence[str]) -> set[str]:
    return {word for name in names for word in words_of(name)}


def narrowed(
    found: list[list[Path]], top: Path, is_likely: Callable[[tuple[str, ...]], bool]
) -> list[list[Path]]:
    """If the likely folders hold any of the images, no file elsewhere counts."""

    @cache
    def holds_images(folder: Path) -> bool:
        return is_likely(folder.parts[len(top.parts) :])

    likely = [[file for file in files if holds_images(file.parent)] for files in found]
    return likely if any(likely) else found
