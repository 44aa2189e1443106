"""Which split an annotated image is of: its annotations' folder says so, or their name, or its own folder."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from vit.data.annotations.locating import Located
from vit.data.names import split_named, splits_mentioned, splits_of_paths
from vit.text import first_few


def splits_of_folders(files: Iterable[Path], root: Path) -> dict[Path, str | None]:
    """For the folder of each file, the split that it or a folder above it is named for, below `root`."""
    names = {
        folder: folder.relative_to(root).parts if folder.is_relative_to(root) else ()
        for folder in {file.parent for file in files}
    }
    return splits_of_paths(names)


def split_in_name(file: Path) -> str | None:
    """Such as "validation" for instances_val2017.json."""
    mentioned = splits_mentioned(file.stem)
    return split_named(file.stem) or (mentioned.pop() if len(mentioned) == 1 else None)


def splits_of_coco_files(files: list[Path], root: Path) -> dict[Path, str | None]:
    """The folder counts before the name, unless it holds files that are named for different splits."""
    by_folder = splits_of_folders(files, root)
    by_name = {file: split_in_name(file) for file in files}
    named: dict[str | None, set[str | None]] = defaultdict(set)
    for file in files:
        named[by_folder[file.parent]].add(by_name[file])
    splits = {}
    for file in files:
        outer = by_folder[file.parent]
        is_parted = len(named[outer] - {None}) > 1
        splits[file] = (by_name[file] or outer) if is_parted else (outer or by_name[file])
    return splits


def sort_into_splits(
    located: list[Located], data: Path, root: Path, note: Callable[[str], None]
) -> dict[str, list[Located]]:
    by_folder = splits_of_folders((file for each in located for file in each.files[:1]), root)
    images_are_parted = len(set(by_folder.values()) - {None}) > 1
    if data.is_file() and not images_are_parted:
        return {"train": located}  # One file is one set of images, whatever it is called.
    if images_are_parted and len({each.split for each in located}) == 1:
        located = [each._replace(split=None) for each in located]  # Only the images' folders tell them apart.

    # A file that lists all images may lie beside one for each split.
    claimed = {file for each in located if each.split for file in each.files}
    splits: dict[str, list[Located]] = {}
    rest = []
    for each in located:
        if not each.split and not claimed.isdisjoint(each.files):
            continue
        if split := each.split or (each.files and by_folder[each.files[0].parent]):
            splits.setdefault(split, []).append(each)
        else:
            rest.append(each)

    if "train" in splits:
        # A missing image is of no split only because its folder is unknown. It is kept, to be reported.
        splits["train"] += [each for each in rest if not each.files]
        if left_out := [each.files[0].name for each in rest if each.files]:
            note(f"Images of no split are left out: {len(left_out):,} ({first_few(left_out)}).")
    elif rest:
        splits["train"] = rest
    return {name: splits[name] for name in ("train", "validation", "test") if name in splits}
