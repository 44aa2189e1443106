"""DATA -> images in splits, without their labels. What the data holds out stays held out."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from vit.data.dataset import Split, Splits
from vit.data.finding import count_by_kind, describe_passed_over, find_images
from vit.data.glance import Glance, may_be_table
from vit.data.medium import IMAGES
from vit.data.names import splits_mentioned, splits_of_paths
from vit.data.tables.options import TableNeeds, TableOptions
from vit.files import PathLike
from vit.registry import TASKS, find_task
from vit.tasks.classify.sources import idx_files, open_data

# The scores only watch the training, so they need fewer images than a classifier's do.
VALIDATION_SHARE = 0.1
VALIDATION_MOST = 1000


def open_images(
    data: PathLike, table: TableOptions, note: Callable[[str], None], only_scored: bool = False
) -> Splits:
    splits = _open(data, table, note, only_scored)
    return {name: _without_labels(split) for name, split in splits.items()}


def _open(data: PathLike, table: TableOptions, note: Callable[[str], None], only_scored: bool) -> Splits:
    path = Path(data).expanduser()
    is_run = (path / "run.json").exists()  # A run is often named after its data, such as mnist.
    if may_be_table(path) or not path.exists() or is_run:
        return open_data(data, table, note, TableNeeds(labels="none", only_scored=only_scored))

    # Only its own task can tell a set's photos from its masks, and knows where its splits are listed.
    glance = Glance(path, table)
    for name in TASKS:
        task = find_task(name)
        if task.medium is IMAGES and (evidence := task.evidence_in(glance)):
            note(f"The images are those that the task {name} reads, since {evidence}.")
            return task.open(data, table, note)
    if path.is_file() or table.images:
        raise ValueError(f"{data} is no table, and no set that lists its images: give the folder of images")
    return idx_files(path) or _folder(path, note)


def _folder(root: Path, note: Callable[[str], None]) -> Splits:
    """Every image at any depth. A folder with a name such as val or test is that split, and all else is train."""
    passed_over: Counter[str] = Counter()
    files = list(find_images(root, passed_over))
    if not files:
        others = f", only other files: {count_by_kind(passed_over)}" if passed_over else ""
        raise ValueError(f"{root} has no images{others}")
    if passed_over:
        note(describe_passed_over(root, passed_over))

    folders = {file: file.relative_to(root).parent.parts for file in files}
    files_of = defaultdict(list)
    for file, split in splits_of_paths(folders).items():
        files_of[_split_of(folders[file], split)].append(file)
    names = [name for name in ("train", "validation", "test") if name in files_of]
    return {name: Split.of_files(files_of[name], [""] * len(files_of[name])) for name in names}


def _split_of(folders: tuple[str, ...], split: str | None) -> str:
    """A name that only hints at a test, such as external_test_2020, is held out too. That is the safe side."""
    if split:
        return split
    return "test" if any("test" in splits_mentioned(name) for name in folders) else "train"


def _without_labels(split: Split) -> Split:
    """So they decide nothing: not even which images are set aside."""
    return replace(
        split, labels=np.full(len(split), "", dtype=object), fields={}, targets={}, annotations=None
    )


def set_aside_validation(splits: Splits) -> Splits:
    if "validation" in splits:
        return splits
    whole = splits["train"]
    train, validation = whole.divide(min(VALIDATION_SHARE, VALIDATION_MOST / len(whole)))
    if not len(validation):
        raise ValueError(
            "no image can be set aside for validation: the model has learned from all of them, or they are all "
            "copies of one or of one group. Add new images, or give --all-data"
        )
    return splits | {"train": train, "validation": validation}
