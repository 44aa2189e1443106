"""A quick look at DATA, to see whether it is meant for re-identification.

A folder for each individual looks just like a folder for each class. So it takes queries and a gallery, or cameras.
"""

from pathlib import Path

from vit.data.finding import find_images
from vit.data.glance import Glance
from vit.data.names import group_key, name_key
from vit.files import subfolders
from vit.tasks.reid.data.folders import EXTRAS, has_named_files, split_folders, unpacked, unwrapped


def evidence_of_individuals(glance: Glance) -> str | None:
    if glance.cells is not None:
        from vit.tasks.reid.data.table import evidence_in_table  # pandas is slow to import.

        return evidence_in_table(glance.cells, glance.table)
    try:
        return _evidence_in_folder(unpacked(glance.path)) if glance.path.is_dir() else None
    except OSError:
        return None  # Whoever reads the data says what is wrong.


def _evidence_in_folder(root: Path) -> str | None:
    """Names alone show nothing, since two classes may be called query and gallery."""
    parts = split_folders(root)
    folders = {part: folder for folder, part in parts.items()}
    gallery = folders.get("gallery", folders.get("test"))
    queries = folders.get("query")
    if gallery is None or queries is None:
        return None
    if has_named_files(unwrapped(queries)) and has_named_files(unwrapped(gallery)):
        return f"the images in {queries.name}/ and {gallery.name}/ are named by individual and camera"

    others = [path for path in subfolders(root) if path not in parts and name_key(path.name) not in EXTRAS]
    if _individuals(queries) & _individuals(gallery) and not any(any(find_images(path)) for path in others):
        return f"{queries.name}/ and {gallery.name}/ hold folders of the same individuals"
    return None


def _individuals(folder: Path) -> set[str]:
    return {group_key(path.name) for path in subfolders(unwrapped(folder))}
