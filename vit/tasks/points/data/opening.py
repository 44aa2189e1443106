"""Class folders of clouds, and what shows that a folder is one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from vit.data.class_folders import as_split, listed, read_layout, with_one_spelling
from vit.data.dataset import DataError, Splits
from vit.data.finding import files_below, is_image
from vit.data.layout import find_layout
from vit.data.medium import Medium
from vit.data.names import split_named, splits_named
from vit.data.tables.options import TableOptions
from vit.files import PathLike, contents, subfolders
from vit.tasks.points.data.copies import find_copies, recognised
from vit.tasks.points.data.formats import NAMES, CloudError, is_cloud, read_shape

CLOUDS = Medium("clouds", "PLY", is_cloud, find_copies, recognised)
MOST_FOLDERS = 20  # that are looked at to choose the task
MOST_FILES = 200  # in each


def open_clouds(
    data: PathLike, table: TableOptions, note: Callable[[str], None], classes: Sequence[str] = ()
) -> Splits:
    """No file is opened yet. `classes` are those of a trained model, whose spelling is kept."""
    root = Path(data).expanduser()
    if not root.is_dir() or table.images:
        raise ValueError(f"{data} must be a folder that holds one folder of clouds ({NAMES}) for each class")
    splits = _splits_inside_classes(root, note) or read_layout(find_layout(root, note, CLOUDS), note, CLOUDS)
    return with_one_spelling(splits, classes, note)


def _splits_inside_classes(root: Path, note: Callable[[str], None]) -> Splits:
    """ModelNet's layout is chair/train and chair/test. For any other, this is empty."""
    classes = subfolders(root)
    if len(classes) == 1 and (unpacked := _splits_inside_classes(classes[0], note)):
        return unpacked
    parts = [part for folder in classes for part in subfolders(folder)]
    # In train/car beside train/train, the inner "train" is a class.
    if not any(split_named(part.name) for part in parts) or _are_splits(classes) or len(classes) < 2:
        return {}

    strays = [part for part in parts if not split_named(part.name) and any(CLOUDS.find(part))]
    strays += [path for folder in [root, *classes] for path in contents(folder) if is_cloud(path)]
    if strays:
        problems = [f"{path}: not inside CLASS/train, CLASS/val or CLASS/test" for path in strays]
        raise DataError("some clouds have no split", problems)
    found: defaultdict[str, list[tuple[Path, str]]] = defaultdict(list)
    for part in parts:
        if split := split_named(part.name):
            found[split] += [
                (path, part.parent.name) for path, _ in listed(part.parent, [part], note, CLOUDS)
            ]
    in_order = [name for name in ("train", "validation", "test") if found[name]]
    return {name: as_split(root, found[name], CLOUDS) for name in in_order}


def _are_splits(folders: list[Path]) -> bool:
    """One of them alone may be the class "train"."""
    return len(set(splits_named(folder.name for folder in folders).values())) > 1


def evidence_of_clouds(root: Path) -> str | None:
    """Photos may each have a mesh, a depth map or landmarks beside them, so clouds must far outnumber images."""
    try:
        files = [path for folder in subfolders(root)[:MOST_FOLDERS] for path in _first_files(folder)]
    except OSError:
        return None  # Whoever reads the data says what is wrong.
    clouds = list(filter(is_cloud, files))
    if not clouds:
        return None
    stems = tuple(path.stem for path in files if not is_cloud(path) and is_image(path))
    # Several arrays may have been computed from one photo, and named after it.
    follow_images = sum(path.name.startswith(stems) for path in clouds) > len(clouds) / 2
    if len(clouds) <= (8 if follow_images else 2) * len(stems) or (stems and not _are_shapes(clouds)):
        return None
    suffix, _ = Counter(path.suffix.lower() for path in clouds).most_common(1)[0]
    return f"the folders hold {suffix} files"


def _first_files(folder: Path) -> list[Path]:
    """Some from each folder inside too, so that depth/ does not hide rgb/."""
    parts = subfolders(folder)[:MOST_FOLDERS]
    own = [path for path in contents(folder)[:MOST_FILES] if not path.is_dir()]
    return own + [path for part in parts for path in islice(files_below(part), MOST_FILES)]


def _are_shapes(files: list[Path]) -> bool:
    """Whether most of a few of them can be read."""
    tried = files[:: len(files) // 5 + 1]
    readable = 0
    for file in tried:
        try:
            read_shape(file)
        except CloudError:
            continue
        readable += 1
    return readable > len(tried) / 2
