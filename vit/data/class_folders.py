"""From class folders to splits: each file with the name of its class."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vit.data.dataset import DataError, Split, Splits
from vit.data.finding import count_by_kind, describe_passed_over, only
from vit.data.layout import Layout
from vit.data.medium import Medium
from vit.data.names import known_spellings, name_key, usual_spellings, value_key
from vit.files import PathLike, contents


def read_layout(layout: Layout, note: Callable[[str], None], medium: Medium) -> Splits:
    return {
        name: as_split(root, listed(root, folders, note, medium), medium)
        for name, (root, folders) in layout.items()
    }


def with_one_spelling(splits: Splits, classes: Sequence[str], note: Callable[[str], None]) -> Splits:
    """Cat, cat and "cat " are one class. It is spelt as the model has it, or else as most training images do."""
    if not classes:
        labels = splits.get("train", next(iter(splits.values()))).labels
        classes = list(usual_spellings(labels, name_key).values())
    names = {label for split in splits.values() for label in split.labels}
    spelling = known_spellings(names, classes, value_key)
    if changes := [f"{name!r} as {spelling[name]!r}" for name in sorted(names) if spelling[name] != name]:
        note(f"Read as the same class: {', '.join(changes)}.")
    return {
        name: replace(split, labels=np.array([spelling[label] for label in split.labels], dtype=object))
        for name, split in splits.items()
    }


def listed(
    root: Path, folders: list[Path], note: Callable[[str], None], medium: Medium
) -> list[tuple[Path, str]]:
    """Each of the medium's files with its class. No other file is passed over in silence."""
    found = []
    passed_over: Counter[str] = Counter()
    for folder in folders:
        others: Counter[str] = Counter()
        files = list(medium.find(folder, others))
        if others and not files:
            raise ValueError(
                f"the class folder {folder} has no readable {medium.plural}, only other files: "
                f"{count_by_kind(others)}. Convert them to {medium.usual_format}, or move the folder out of the data"
            )
        if not files:
            note(f"{folder} is left out: it is empty.")
        found += [(path, folder.name) for path in files]
        passed_over += others

    loose = list(only(medium.is_file, filter(Path.is_file, contents(root)), passed_over))
    if found and loose:
        raise DataError(
            f"some {medium.plural} have no class{medium.without_labels}",
            [f"{path}: not inside a class folder" for path in loose],
        )
    if found and passed_over:
        note(describe_passed_over(root, passed_over, medium.plural))
    return found


def as_split(root: Path, found: list[tuple[Path, str]], medium: Medium) -> Split:
    if not found:
        raise ValueError(
            f"{root} must hold one folder of {medium.plural} for each class{medium.without_labels}"
        )
    return Split.of_files(*zip(*found))


def require_two_classes(data: PathLike, splits: Splits, medium: Medium) -> None:
    if "train" in splits and len(classes := splits["train"].classes()) < 2:
        raise ValueError(
            f"{data} has only the class {classes[0]!r}, and training needs two or more{medium.without_labels}"
        )
