"""The photos in a folder. Each is in its individual's folder, or else is named as in Market-1501."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from vit.data.dataset import DataError
from vit.data.finding import count_by_kind, describe_passed_over, find_images, is_image, only
from vit.data.names import name_key
from vit.files import contents, subfolders
from vit.tasks.reid.data.names import CAMERA_FOLDER, parts_named, read_file_name
from vit.tasks.reid.data.sighting import Photo

# Market-1501 and its usual conversions have these beside the splits, whose photos they repeat.
EXTRAS = {"gt_bbox", "gt_query", "multi-query", "train_all"}
PLAIN_FOLDERS = {"images", "imgs", "photos"}


def read_folder(root: Path, note: Callable[[str], None]) -> list[Photo]:
    root = unpacked(root)
    folders = split_folders(root)
    if not folders:
        return _photos_in(root, "", note)

    photos = []
    taken: dict[str, Path] = {}
    for folder in subfolders(root):
        part = folders.get(folder)
        if name_key(folder.name) in EXTRAS:
            continue
        if not any(find_images(folder)):
            if part:
                note(f"{folder} is left out: it has no images.")
        elif part is None:
            raise ValueError(
                f"{folder} has images, but is not a train, val, test, query or gallery folder, "
                f"as {next(iter(folders)).name} beside it is. Merge it into one, or move it out of the data"
            )
        elif part in taken:
            raise ValueError(f"{taken[part]} and {folder} are both the {part} split: merge them")
        elif part == "test" and "train" in folders.values() and _is_unlabelled(unwrapped(folder)):
            note(f"{folder} is left out: nothing says whom its images show. `vit predict` can name them.")
        else:
            taken[part] = folder
            photos += _photos_in(unwrapped(folder), part, note)
    return photos


def unpacked(root: Path) -> Path:
    """The folder that holds the data. Unpacking an archive leaves one more around it."""
    inside = subfolders(root)
    if len(inside) != 1 or split_folders(root) or _has_loose_images(root):
        return root
    is_one_individual = _has_loose_images(inside[0]) and not has_named_files(inside[0])
    return root if is_one_individual else unpacked(inside[0])


def split_folders(root: Path) -> dict[Path, str]:
    """The part of the data that each folder holds, for those that are named after one."""
    parts = parts_named(folder.name for folder in subfolders(root) if name_key(folder.name) not in EXTRAS)
    if set(parts.values()) == {"validation"}:  # Val and Dev may be dogs.
        return {}
    return {root / name: part for name, part in parts.items()}


def has_named_files(folder: Path) -> bool:
    """Whether images lie in the folder itself, of which most are named as in Market-1501."""
    are_named = [read_file_name(path) is not None for path in only(is_image, contents(folder))]
    return sum(are_named) > len(are_named) / 2


def _has_loose_images(folder: Path) -> bool:
    return any(map(is_image, contents(folder)))


def _is_unlabelled(folder: Path) -> bool:
    return not subfolders(folder) and not any(map(read_file_name, contents(folder)))


def unwrapped(folder: Path) -> Path:
    """The inner folder of train/train/ or train/images/."""
    inside = subfolders(folder)
    if len(inside) != 1 or _has_loose_images(folder):
        return folder
    return inside[0] if name_key(inside[0].name) in {name_key(folder.name), *PLAIN_FOLDERS} else folder


def _photos_in(folder: Path, part: str, note: Callable[[str], None]) -> list[Photo]:
    """No file is passed over in silence."""
    individuals = subfolders(folder)
    if individuals and all(CAMERA_FOLDER.fullmatch(path.name) for path in individuals):
        raise ValueError(
            f"{individuals[0]} looks like a camera's folder, and not an individual's: "
            "arrange the photos as INDIVIDUAL/CAMERA, or list them in a table"
        )
    passed_over: Counter[str] = Counter()
    photos = _named_photos(folder, part, passed_over)
    for individual in individuals:
        others: Counter[str] = Counter()
        images = list(find_images(individual, others))
        if not images:
            cause = f"it has no readable images, only {count_by_kind(others)}" if others else "it is empty"
            note(f"{individual} is left out: {cause}.")
            continue
        photos += [Photo(path, individual.name, _camera_folder(path, individual), part) for path in images]
        passed_over += others
    if photos and passed_over:
        note(describe_passed_over(folder, passed_over))
    return photos


def _named_photos(folder: Path, part: str, passed_over: Counter[str]) -> list[Photo]:
    """Those that lie in the folder itself."""
    photos = []
    problems = []
    for path in only(is_image, filter(Path.is_file, contents(folder)), passed_over):
        if named := read_file_name(path):
            photos.append(Photo(path, named.individual, named.camera, part))
        else:
            problems.append(f"{path}: nothing says whom it shows")
    if problems:
        raise DataError(
            "each image must be in its individual's folder, or be named INDIVIDUAL_cCAMERA_…, "
            "as 0002_c1s1_000451_03.jpg is",
            problems,
        )
    return photos


def _camera_folder(path: Path, individual: Path) -> str:
    """The camera of rex/cam2/a.jpg is cam2."""
    between = path.relative_to(individual).parent.parts
    return next(filter(CAMERA_FOLDER.fullmatch, between), "")
