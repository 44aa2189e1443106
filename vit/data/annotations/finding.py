"""Which files in a folder hold annotations. Only the ends of a file are read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from vit.files import is_hidden

Format = Literal["COCO", "LabelMe"]

DEEPEST = 4  # folders below the data set's own, as in export/train/batch-1/annotations/
GLIMPSE = 2**16  # bytes
COCO_KEYS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
COCO_FIELDS = re.compile(rb'"(file_name|image_id|category_id|segmentation)"\s*:')
LABELME_KEYS = re.compile(rb'"imagePath"\s*:|"shapes"\s*:\s*\[\s*\{[^{}]*"label"\s*:')
# A file of such a name is listed whatever it holds, so that a damaged one is reported and not passed over.
COCO_NAMES = re.compile(r"instances_.*|.*\.coco")
# COCO keeps these beside its instances. They describe the same images, and are hundreds of megabytes long.
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_", "labels_")


def find_annotation_files(data: Path) -> dict[Path, Format]:
    """`data` is a folder, or one such file."""
    files = list(json_files(data))
    with_instances = {path.parent for path in files if path.name.startswith("instances_")}
    files = [
        path for path in files if not (path.parent in with_instances and path.name.startswith(OTHER_TASKS))
    ]
    return {path: kind for path in files if (kind := format_of(path))}


def json_files(data: Path) -> Iterator[Path]:
    """A folder may hold a million images, so their names are not made into paths. No folder is listed twice."""
    if data.is_file() and data.suffix.lower() == ".json":
        yield data
    visited = set()
    for name, folders, files in os.walk(data, followlinks=True):
        folder = Path(name)
        if folder.resolve() in visited:
            folders.clear()
            continue
        visited.add(folder.resolve())
        is_deepest = len(folder.relative_to(data).parts) == DEEPEST
        folders[:] = [] if is_deepest else sorted(each for each in folders if not is_hidden(each))
        names = sorted(file for file in files if file.lower().endswith(".json") and not is_hidden(file))
        yield from filter(Path.is_file, (folder / file for file in names))


def format_of(path: Path) -> Format | None:
    ends = ends_of(path)
    if LABELME_KEYS.search(ends):
        return "LabelMe"
    if (COCO_KEYS.search(ends) and COCO_FIELDS.search(ends)) or COCO_NAMES.fullmatch(path.stem):
        return "COCO"
    return None


def ends_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.read(GLIMPSE)
            file.seek(max(len(start), path.stat().st_size - GLIMPSE))
            return (start + file.read()).replace(b"\0", b"")  # Windows PowerShell saves text as UTF-16.
    except OSError:
        return b""  # It may be nothing to do with the data. If it is needed, reading it says what is wrong.
