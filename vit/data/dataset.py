"""Labelled images in splits, wherever they came from."""

import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(["val", "valid", "validation", "dev"], "validation")

VALIDATION_SHARE, VALIDATION_MOST = 0.2, 5000


class DataError(ValueError):
    """Everything that is wrong with a data set: a summary, then one line for each problem."""

    def __init__(self, summary: str, problems: Sequence[str]) -> None:
        super().__init__("\n".join([summary, *problems]))
        self.summary, self.problems = summary, problems


@dataclass(frozen=True)
class Split:
    images: np.ndarray  # file names; or bytes, (count, height, width) or (count, height, width, 3)
    labels: np.ndarray  # each image's class, by name, so that no split can number the classes differently
    groups: np.ndarray | None = None  # such as patients: a group's images are never parted
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)  # a table's feature columns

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
        return Split(self.images[chosen], self.labels[chosen], groups, fields)

    @property
    def on_disk(self) -> bool:
        return self.images.dtype == object

    def classes(self) -> list[str]:
        """In natural order: 2 comes before 10."""

        def natural(name: str) -> list:
            return [[int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)], name]

        return sorted(set(self.labels), key=natural)

    def digests(self) -> Iterator[str]:
        """A short hash of each image's contents, whatever its name."""
        for item in self.images:
            try:
                with Path(item).open("rb") if self.on_disk else io.BytesIO(item.tobytes()) as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            except OSError:
                digest = "unreadable"  # it is listed with the others when all files are checked
            yield digest

    def fingerprint(self) -> str:
        """Changes when images, labels or fields do, but not when the folder moves."""
        return hashlib.sha256(
            json.dumps(
                [*self.labels, *self.digests(), *(column.tolist() for column in self.fields.values())]
            ).encode()
        ).hexdigest()

    def divide(self, share: float) -> tuple["Split", "Split"]:
        """(the rest, about `share` of each class). Always the same images, and each class stays in the rest."""
        units: dict[object, list[int]] = {}
        for index in np.random.RandomState(0).permutation(len(self)):  # the same in every NumPy version
            units.setdefault(index if self.groups is None else self.groups[index], []).append(index)

        left = Counter(self.labels)
        wanted = Counter({label: max(1, round(share * count)) for label, count in left.items()})
        taken = np.zeros(len(self), dtype=bool)
        for members in units.values():
            unit = Counter(self.labels[index] for index in members)
            if wanted[self.labels[members[0]]] > 0 and all(
                left[label] > count for label, count in unit.items()
            ):
                taken[members] = True
                left.subtract(unit)
                wanted.subtract(unit)
        return self[~taken], self[taken]


Splits = dict[str, Split]  # "train", "validation" and "test", or some of them


def fingerprints(splits: Splits) -> dict[str, str]:
    return {name: split.fingerprint() for name, split in splits.items()}


def with_validation(splits: Splits) -> Splits:
    """The splits, with part of "train" set aside if there is no "validation". The test split is never used."""
    if "train" not in splits:
        raise ValueError(f"there is no train split, only {' and '.join(splits)}")
    if "validation" in splits:
        return splits
    train, validation = splits["train"].divide(min(VALIDATION_SHARE, VALIDATION_MOST / len(splits["train"])))
    if not len(validation):
        raise ValueError("every class has one image or one patient, so none can be set aside for validation")
    return splits | {"train": train, "validation": validation}
