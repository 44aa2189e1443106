"""Which folders are splits, and which are classes."""

from collections.abc import Callable
from pathlib import Path

from vit.data.dataset import SPLIT_NAMES
from vit.data.medium import IMAGES, Medium
from vit.data.names import UNLABELLED, name_key, split_named, splits_named, words_of
from vit.files import contents, subfolders

# Loaders that insist on a class folder make people put unlabelled test images into one of these.
STAND_IN_CLASSES = {"unknown", "unlabelled", "unlabeled", "images"}
FOLD_WORDS = {"fold", "kfold", "cv", "cvfold", "split", "partition", "batch", "chunk", "shard"}

# Each split's folder, and the class folders in it.
Layout = dict[str, tuple[Path, list[Path]]]


def find_layout(root: Path, note: Callable[[str], None], medium: Medium) -> Layout:
    folders = subfolders(root)
    split_of = splits_named(folder.name for folder in folders)
    # A class may be called "train" too. A split is told from it by holding folders, or by a second split.
    has_splits = len(set(split_of.values())) > 1 or any(
        _holds_folders(folder, medium) for folder in folders if folder.name in split_of
    )
    if has_splits:
        return _split_folders(folders, split_of, note, medium)
    if len(folders) == 1 and _holds_folders(folders[0], medium):  # as left by unpacking an archive
        return find_layout(folders[0], note, medium)

    _refuse_splits_as_classes(folders, medium)
    _refuse_folds_as_classes(folders, medium)
    tests = [folder for folder in folders if split_of.get(folder.name) == "test"]
    if len(folders) - len(tests) < 2:  # "test" against "control"
        tests = []
    for folder in tests:
        note(f"{folder} is left out: its {medium.plural} have no labels. If it is a class, rename it.")
    return {"train": (root, [folder for folder in folders if folder not in tests])}


def _split_folders(
    folders: list[Path], split_of: dict[str, str], note: Callable[[str], None], medium: Medium
) -> Layout:
    layout: Layout = {}
    # The training folder comes first, because its classes show whether a test folder has labels.
    for folder in sorted(folders, key=lambda folder: split_of.get(folder.name) != "train"):
        name = split_of.get(folder.name)
        inner = _unwrapped(folder, medium)
        has_files = any(medium.find(folder))
        if not has_files and name != "train":
            if name:
                note(f"{folder} is left out: it has no {medium.plural}.")
            continue
        is_for_prediction = name == "test" or (name is None and UNLABELLED & set(words_of(folder.name)))
        if is_for_prediction and "train" in layout and not _has_labels(inner, layout["train"][1]):
            note(
                f"{folder} is left out: its {medium.plural} have no labels. `vit predict` can classify them."
            )
        elif name is None or name in layout:
            problem = f"{folder} has {medium.plural}, but is not a train, val or test folder"
            if name:
                problem = f"{layout[name][0]} and {folder} are both the {name} split"
            raise ValueError(
                f"{problem}. Merge the extra folder into a split, or move it out of the data: "
                "`vit evaluate` can score it on its own afterwards"
            )
        elif not subfolders(inner):
            raise ValueError(f"{inner} must hold one folder for each class{medium.without_labels}")
        else:
            _refuse_folds_as_classes(subfolders(inner), medium)
            layout[name] = (inner, subfolders(inner))
    return layout


def _unwrapped(folder: Path, medium: Medium) -> Path:
    """Unpacking train.zip leaves train/train/. But train/train/ with images in it is the class "train"."""
    inside = subfolders(folder)
    is_wrapper = len(inside) == 1 and _holds_folders(folder, medium)
    if is_wrapper and name_key(inside[0].name) == name_key(folder.name) and _holds_folders(inside[0], medium):
        return inside[0]
    return folder


def _has_labels(folder: Path, classes: list[Path]) -> bool:
    names = {name_key(path.name) for path in subfolders(folder)}
    if names & {name_key(path.name) for path in classes}:
        return True
    stand_ins = {*STAND_IN_CLASSES, name_key(folder.name)}
    return any(name not in stand_ins and not split_named(name) for name in names)


def _refuse_splits_as_classes(folders: list[Path], medium: Medium) -> None:
    """old_train/cat beside new_test/cat, or cat/train beside cat/test, would train on the wrong thing."""
    nested = [folder for folder in folders if _holds_folders(folder, medium)]
    if len(nested) < 2:
        return
    for folder in nested:
        words = [word for path in [folder, *subfolders(folder)] for word in words_of(path.name)]
        if any(map(split_named, words)):
            raise ValueError(
                f"{folder} looks like part of a split: arrange them as train/CLASS and test/CLASS"
            )


def _refuse_folds_as_classes(folders: list[Path], medium: Medium) -> None:
    """With fold_0/cat beside fold_1/cat, a model would learn to tell the folds apart."""
    folds = [folder for folder in folders if _named_like_fold(folder.name) and _holds_folders(folder, medium)]
    inside = [{name_key(path.name) for path in subfolders(folder)} for folder in folds]
    if len(folds) > 1 and (shared := set.intersection(*inside)):
        raise ValueError(
            f"{folds[0]} and {folds[1].name} look like folds and not classes, since both hold {min(shared)}/. "
            "Merge them into one folder for each class, or arrange them as train/CLASS and val/CLASS"
        )


def _named_like_fold(name: str) -> bool:
    """Such as fold_0 or FoldA, but not vocal_fold."""
    words = words_of(name)
    is_numbered = any(map(str.isdigit, name)) or any(len(word) == 1 for word in words)
    return is_numbered and bool(FOLD_WORDS.intersection(words))


def layout_in_version_1(root: Path) -> Layout:
    """For its runs. It knew a split only by one of a few exact names, and took other folders for classes."""
    folders = subfolders(root)
    splits = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]
    if any(_holds_folders(folder, IMAGES) for folder in splits):
        return {SPLIT_NAMES[folder.name.lower()]: (folder, subfolders(folder)) for folder in splits}
    if len(folders) == 1 and _holds_folders(folders[0], IMAGES):
        return layout_in_version_1(folders[0])
    return {"train": (root, folders)}


def _holds_folders(folder: Path, medium: Medium) -> bool:
    inside = contents(folder)
    return any(path.is_dir() for path in inside) and not any(map(medium.is_file, inside))
