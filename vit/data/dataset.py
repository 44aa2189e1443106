"""Labelled images in splits, wherever they came from."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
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
        return Split(self.images[chosen], self.labels[chosen])

    @property
    def on_disk(self) -> bool:
        return self.images.dtype == object

    def classes(self) -> list[str]:
        """In natural order: 2 comes before 10."""

        def natural(name: str) -> list:
            return [[int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)], name]

        return sorted(set(self.labels), key=natural)

    def fingerprint(self) -> str:
        """Changes when images or labels are added, removed or swapped, but not when the folder moves."""
        digest = hashlib.sha256("\n".join(self.labels).encode(errors="replace"))
        if self.on_disk:
            for path in map(Path, self.images):
                digest.update(f"{path.name}:{path.stat().st_size}".encode(errors="replace"))
        else:
            digest.update(np.ascontiguousarray(self.images).data)
        return digest.hexdigest()

    def divide(self, share: float) -> tuple["Split", "Split"]:
        """(the rest, about `share` of each class). Always the same images, and each class stays in the rest."""
        shuffler = np.random.RandomState(0)  # its stream is frozen across NumPy's versions
        by_class: dict[str, list[int]] = {}
        for index in shuffler.permutation(len(self)):
            by_class.setdefault(self.labels[index], []).append(index)
        taken = np.zeros(len(self), dtype=bool)
        for members in by_class.values():
            taken[members[: min(len(members) - 1, max(1, round(share * len(members))))]] = True
        return self[~taken], self[taken]


Splits = dict[str, Split]  # "train", "validation" and "test", or some of them


def with_validation(splits: Splits) -> Splits:
    """The splits, with part of "train" set aside if there is no "validation". The test split is never used."""
    if "train" not in splits:
        raise ValueError(f"there is no train split, only {' and '.join(splits)}")
    if "validation" in splits:
        return splits
    train, validation = splits["train"].divide(min(VALIDATION_SHARE, VALIDATION_MOST / len(splits["train"])))
    if not len(validation):
        raise ValueError("every class has one image, so none can be set aside for validation")
    return splits | {"train": train, "validation": validation}
