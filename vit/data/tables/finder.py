"""From a table's cell to the image file that it names."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from vit.data.finding import SUFFIXES, find_images
from vit.data.names import name_key
from vit.data.tables.options import TableOptions


class Finder:
    """Finds a cell's image: by its path, or in a folder given with --images by its name alone."""

    def __init__(self, table: Path, options: TableOptions) -> None:
        self.searches = options.images is not None
        self.folder = table.parent if options.images is None else Path(options.images).expanduser()
        if not self.folder.is_dir():
            raise ValueError(f"{self.folder}: no such folder of images")
        self.listings: dict[Path, dict[str, list[Path]]] = {}

    def __call__(self, cell: str) -> Path:
        """The file, or the place where it is missing."""
        name = Path(cell.replace("\\", "/"))  # Windows writes backslashes
        exact = self.folder / name
        if exact.is_file():
            return exact
        found = self.search(name) if self.searches and len(name.parts) == 1 else self.spelt_otherwise(exact)
        if len(found) > 1:
            raise ValueError(f"{cell} could be {found[0]} or {found[1]}: give its exact path in the table")
        return found[0] if found else exact

    @cached_property
    def by_stem(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in find_images(self.folder):
            found[name_key(path.stem)].append(path)
        return found

    def search(self, name: Path) -> list[Path]:
        """The best matches at any depth: by the exact name, by another spelling, or with another suffix."""
        stem = name.stem if name.suffix.lower() in SUFFIXES else name.name
        found = self.by_stem.get(name_key(stem), [])
        exact = [path for path in found if name.name in (path.name, path.stem)]
        return exact or [path for path in found if name_key(path.name) == name_key(name.name)] or found

    def spelt_otherwise(self, path: Path) -> list[Path]:
        """What exists under this path, if letter case, outer spaces and Unicode form are ignored."""
        if path.exists() or path == path.parent:
            return [path]
        found = []
        for folder in self.spelt_otherwise(path.parent):
            found += self.listing(folder).get(name_key(path.name), [])
        return [each for each in found if each.name == path.name] or found

    def listing(self, folder: Path) -> dict[str, list[Path]]:
        """Each folder is listed once, however many rows need it."""
        if folder not in self.listings:
            self.listings[folder] = defaultdict(list)
            for path in sorted(folder.iterdir()) if folder.is_dir() else []:
                self.listings[folder][name_key(path.name)].append(path)
        return self.listings[folder]
