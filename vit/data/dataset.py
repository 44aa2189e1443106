"""Labelled images in splits, wherever they came from."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vit.data.groups import join_groups, originals
from vit.text import counted

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(["val", "valid", "validation", "dev"], "validation")

VALIDATION_SHARE = 0.2
VALIDATION_MOST = 5000

# A column's name -> its cells: floats with NaN for a blank, or text with "" for a blank.
Cells = Mapping[str, np.ndarray]


class DataError(ValueError):
    """Everything that is wrong with a data set: a summary, then one line for each problem."""

    def __init__(self, summary: str, problems: Sequence[str]) -> None:
        super().__init__("\n".join([summary, *problems]))
        self.summary = summary
        self.problems = problems


@dataclass(frozen=True)
class Identity:
    """Which picture each image shows, and whether the model has met it."""

    pixel_digests: np.ndarray  # These stay the same when a file's metadata or lossless format changes.
    pictures: np.ndarray  # a number that an image shares with its copies, in all splits
    looks: np.ndarray  # a hash that survives resizing, or "" for a picture that is too small or too common
    group_digests: np.ndarray  # a hash of the id of the image's group, or "" if it has none
    is_learned: np.ndarray  # whether the model or an ancestor learned from the image, a copy or its group
    is_known_by_id: np.ndarray  # whether nothing but a group's id shows that, which may be a coincidence

    def __getitem__(self, chosen: np.ndarray | slice) -> "Identity":
        return Identity(**{name: column[chosen] for name, column in vars(self).items()})

    def about_ids(self) -> str:
        """What to add to a message that leaves learned images out."""
        if not self.is_known_by_id.any():
            return ""
        return (
            f" The model knows {self.is_known_by_id.sum():,} of the images only by the id of their group. "
            "If these ids stand for others here, as another hospital's do, write a prefix such as B- before "
            "each. To evaluate, --group-column none also does."
        )


class Annotation(ABC):
    """What is to be learned of one image, where that is more than a cell can hold: a mask, or boxes."""

    @abstractmethod
    def digest(self) -> str:
        """A hash of what it says, whatever its file is called."""


@dataclass(frozen=True)
class Split:
    images: np.ndarray  # file names; or bytes, (count, height, width) or (count, height, width, 3)
    # Each image's class, by name, so that no split can number the classes differently.
    # With `targets` or `annotations` it only sorts the images into kinds, of each of which validation gets a share.
    labels: np.ndarray
    groups: np.ndarray | None = None  # such as patients: a group's images are never parted
    fields: Cells = field(default_factory=dict)  # a table's feature columns
    known_digests: np.ndarray | None = None  # kept by `hashed`
    identity: Identity | None = None  # found by `held_out.identified`
    targets: Cells = field(default_factory=dict)  # what is to be learned, if that is not one class
    annotations: np.ndarray | None = None  # an `Annotation` for each image

    @classmethod
    def of_files(cls, paths: Sequence[Path], labels: Sequence[str]) -> "Split":
        return cls(np.array([str(path) for path in paths], dtype=object), np.array(labels, dtype=object))

    @classmethod
    def of_arrays(
        cls, images: np.ndarray, numbers: Sequence[int], names: Sequence[str] | None = None
    ) -> "Split":
        return cls(images, np.array([names[n] if names else str(n) for n in numbers], dtype=object))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Split":
        groups = None if self.groups is None else self.groups[chosen]
        fields = {name: column[chosen] for name, column in self.fields.items()}
        digests = None if self.known_digests is None else self.known_digests[chosen]
        identity = None if self.identity is None else self.identity[chosen]
        targets = {name: column[chosen] for name, column in self.targets.items()}
        annotations = None if self.annotations is None else self.annotations[chosen]
        images, labels = self.images[chosen], self.labels[chosen]
        return Split(images, labels, groups, fields, digests, identity, targets, annotations)

    @property
    def on_disk(self) -> bool:
        return self.images.dtype == object

    def classes(self) -> list[str]:
        return natural_order(self.labels)

    def digests(self) -> np.ndarray:
        """A short hash of each image's contents, whatever its name."""
        if self.known_digests is not None:
            return self.known_digests
        return np.array([image_digest(image) for image in self.images], dtype=object)

    def hashed(self) -> "Split":
        """The same split with its digests kept, so that neither it nor its parts read the files for them again."""
        return replace(self, known_digests=self.digests())

    def identify(self) -> Identity:
        if self.identity is None:
            raise ValueError("this split has not been searched for copies: pass it through `identified`")
        return self.identity

    def annotated(self) -> list[Any]:
        if self.annotations is None:
            raise ValueError("these images have no annotations")
        return list(self.annotations)

    def fingerprint(self, with_groups: bool = True) -> str:
        """Changes when images, labels, targets, annotations, fields or groups do, but not when the folder moves."""
        parts = [*self.labels, *self.digests()]
        parts += [column.tolist() for column in self.fields.values()]
        parts += [column.tolist() for column in self.targets.values()]
        if self.annotations is not None:
            parts += [annotation.digest() for annotation in self.annotations]
        if with_groups and self.groups is not None:
            # A group is known by its first row. Its name may be a path, which changes when the folder moves.
            _, first_rows, group_of_row = np.unique(self.groups, return_index=True, return_inverse=True)
            parts.append(first_rows[group_of_row].tolist())
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def divide(self, share: float) -> tuple["Split", "Split"]:
        """(the rest, about `share` of each class)."""
        taken = self.choose(share)
        return self[~taken], self[taken]

    def choose(self, share: float) -> np.ndarray:
        """True for about `share` of each class. They are always the same images, and never a whole class."""
        left = Counter(self.labels)
        wanted = Counter({label: max(1, round(share * count)) for label, count in left.items()})
        taken = np.zeros(len(self), dtype=bool)
        for members in self.units():
            unit = Counter(self.labels[index] for index in members)
            is_wanted = wanted[self.labels[members[0]]] > 0
            leaves_every_class = all(left[label] > count for label, count in unit.items())
            if is_wanted and leaves_every_class:
                taken[members] = True
                left.subtract(unit)
                wanted.subtract(unit)
        return taken

    def units(self) -> list[list[int]]:
        """The rows that may be set aside, in the order of choosing. Each list is taken whole or not at all."""
        units: dict[object, list[int]] = {}
        if self.identity is None:  # Runs of version 1 depend on this order.
            for row in np.random.RandomState(0).permutation(len(self)):  # the same in every NumPy version
                units.setdefault(row if self.groups is None else self.groups[row], []).append(row)
            return list(units.values())

        # An image's place in the order follows from its contents, so other images hardly move it.
        pictures = self.identity.pictures
        if self.on_disk:
            pictures = join_groups(pictures, originals(self.images))
        unit_of = pictures if self.groups is None else join_groups(self.groups, pictures)
        for row in np.argsort(self.identity.pixel_digests.astype(str), kind="stable"):
            units.setdefault(unit_of[row], []).append(row)
        learned = set(unit_of[self.identity.is_learned])
        # The first hash of a large unit tends to come early. Its last digits do not favour any size.
        digests = self.identity.pixel_digests
        unlearned = [rows for unit, rows in units.items() if unit not in learned]
        return sorted(unlearned, key=lambda rows: digests[rows[0]][::-1])


def natural_order(names: Iterable[str]) -> list[str]:
    """Each name once, with 2 before 10."""

    def natural(name: str) -> list:
        return [[int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)], name]

    return sorted(set(names), key=natural)


def describe_classes(classes: Sequence[str], noun: str = "classes") -> str:
    """Such as "2 classes (cat, dog)". The first few names show whether the right thing is being learned."""
    names = [*classes[:5], "…"] if len(classes) > 5 else classes
    return f"{counted(len(classes), noun)} ({', '.join(names)})"


def image_digest(image: str | np.ndarray) -> str:
    """A short hash of a file's bytes, or of an array's."""
    if isinstance(image, np.ndarray):
        return hashlib.sha256(image.tobytes()).hexdigest()[:16]
    try:
        with Path(image).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"  # It is listed with the others when all files are checked.


Splits = dict[str, Split]  # "train", "validation" and "test", or some of them


def describe_sizes(splits: Splits, plural: str = "images") -> str:
    """Such as "80 train, 20 validation images"."""
    return ", ".join(f"{len(split):,} {name}" for name, split in splits.items()) + f" {plural}"


def hashed(splits: Splits) -> Splits:
    return {name: split.hashed() for name, split in splits.items()}


def fingerprints(splits: Splits, with_groups: bool = True) -> dict[str, str]:
    return {name: split.fingerprint(with_groups) for name, split in splits.items()}


def with_validation(splits: Splits, share: float = VALIDATION_SHARE) -> Splits:
    """The splits, with part of "train" set aside if there is no "validation". The test split is never used."""
    if "train" not in splits:
        raise ValueError(f"there is no train split, only {' and '.join(splits)}")
    if "validation" in splits:
        return splits
    share = min(share, VALIDATION_MOST / len(splits["train"]))
    train, validation = splits["train"].divide(share)
    if not len(validation) and train.identity is not None and train.identity.is_learned.any():
        raise ValueError(
            "the model or its teacher has learned from these images or their groups, so none can be "
            f"set aside for validation: add new images, or a validation split.{train.identity.about_ids()}"
        )
    if not len(validation):
        raise ValueError(
            "every class has one image or one patient, so none can be set aside for validation. "
            "Copies count as one image"
        )
    return splits | {"train": train, "validation": validation}
